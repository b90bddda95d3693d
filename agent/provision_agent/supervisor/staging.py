"""Copies of data sets on the node's own disk, for as long as the job runs. Each node's has the same path."""

import os
import pwd
import shutil
import subprocess
from contextlib import contextmanager, suppress
from typing import Iterator, Optional

from .attempt import Attempt
from .files import make_private, names_in, read_text, say, write_text
from .processes import is_alive, output_of
from .schedulers import node_name, told
from .settings import SupervisorSettings

_PREFIX = "provision-stage-"
MEASURE_TIMEOUT_S = 3600


@contextmanager
def staged_data(
    settings: SupervisorSettings, attempt: Attempt, work: str, restores_links: bool = True
) -> Iterator[None]:
    stage = _new_stage(settings, attempt) if settings.staged else None
    if not stage:
        yield
        return
    mark = attempt / f"staging-{node_name()}"
    try:
        write_text(mark, "")
        for name, source in settings.staged.items():
            _copy(name, source, stage)
            _link(f"{stage}/{name}", f"{work}/{name}")
        os.remove(mark)
        yield
    finally:
        for name, source in settings.staged.items() if restores_links else ():
            with suppress(OSError):
                _link(source, f"{work}/{name}")
        _remove(stage)


def _new_stage(settings: SupervisorSettings, attempt: Attempt) -> Optional[str]:
    own = (settings.local_scratch or "").replace("{user}", pwd.getpwuid(os.getuid()).pw_name)
    first, slash, rest = own.partition("/")
    own = os.path.expandvars(os.path.expanduser(first)) + slash + rest
    for scratch in (own, told("scratch"), os.environ.get("TMPDIR", ""), "/tmp"):
        if os.path.isabs(scratch):
            with suppress(OSError):
                make_private(scratch)
                _remove_abandoned(scratch)
                stage = f"{scratch}/{_PREFIX}{os.path.basename(attempt.folder)}-{attempt.number}"
                os.mkdir(stage, 0o700)
                write_text(f"{stage}/.owner", f"{os.getpid()}\n")
                return stage
    return None


def _remove_abandoned(scratch: str) -> None:
    """What a killed job left."""
    for path in (f"{scratch}/{name}" for name in names_in(scratch, _PREFIX)):
        with suppress(OSError, ValueError):
            if os.lstat(path).st_uid == os.getuid() and not is_alive(int(read_text(f"{path}/.owner"))):
                _remove(path)


def _copy(name: str, source: str, stage: str) -> None:
    say(f"staging {name} to {os.path.dirname(stage)}")
    target = f"{stage}/{name}"
    os.makedirs(os.path.dirname(target), exist_ok=True)
    size_kib = int((output_of("du", "-skL", source, timeout_s=MEASURE_TIMEOUT_S) or "0").split()[0])
    if size_kib << 10 > shutil.disk_usage(stage).free * 0.9 or subprocess.call(["cp", "-RL", source, target]):
        say(f"{name} does not fit there, so it is read where it is")
        _remove(target)
        os.symlink(source, target)


def _link(target: str, path: str) -> None:
    """In one step, since every node makes it."""
    temporary = f"{path}.{os.uname().nodename}-{os.getpid()}"
    os.symlink(target, temporary)
    os.replace(temporary, path)


def _remove(path: str) -> None:
    subprocess.call(["sh", "-c", 'chmod -R u+w "$0" 2>/dev/null; rm -rf "$0"', path])
