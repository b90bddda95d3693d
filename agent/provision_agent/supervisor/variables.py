"""The variables that a job gets besides its own. docs/jobs.md lists them."""

import os
import re
import shlex
from typing import Dict

from .attempt import Attempt
from .entry_points import ARCHIVE
from .files import read_text
from .program import MARK
from .schedulers import told
from .settings import SupervisorSettings

_INHERITED_PATH = "PROVISION_INHERITED_PATH"
# Named one by one, since the environment may hold secrets.
_FOR_SESSIONS = re.compile(
    r"PROVISION_(ROOT|JOB|RESTARTS|WORK|DONE|SPOOL|TASK)|PYTHONPATH|MASTER_(ADDR|PORT)|NNODES|NODE_RANK|NPROC_PER_NODE"
)


def restore_path() -> None:
    """A profile may have dropped folders that the login itself had."""
    folders = os.environ.get("PATH", os.defpath).split(":")
    inherited = os.environ.pop(_INHERITED_PATH, "").split(":")
    os.environ["PATH"] = ":".join([*folders, *(each for each in inherited if each and each not in folders)])


def job_environment(
    settings: SupervisorSettings, attempt: Attempt, work: str, restarts: int, nodes: int
) -> Dict[str, str]:
    own, number = os.environ, told("job_id")
    defaults = {
        "NNODES": str(nodes),
        "NPROC_PER_NODE": str(max(settings.gpus, 1)),
        "MASTER_ADDR": os.uname().nodename if nodes > 1 else "127.0.0.1",
        "MASTER_PORT": str(_free_port(int(number) if number.isdigit() else os.getpid())),
    }
    if nodes == 1:  # on several, every task that a script starts would take itself for the first
        defaults["NODE_RANK"] = "0"
    if settings.on_each_node:
        defaults["WORLD_SIZE"] = str(nodes * max(settings.gpus, 1))
    imports = [own.get("PYTHONPATH"), settings.agent_folder, f"{settings.agent_folder}/{ARCHIVE}"]
    ours = {
        "PROVISION_ROOT": settings.root,
        "PROVISION_JOB": os.path.basename(attempt.folder),
        "PROVISION_RESTARTS": str(restarts),
        "PROVISION_WORK": work,
        "PROVISION_DONE": attempt / "done",
        "PROVISION_SPOOL": attempt / "spool",
        "PYTHONPATH": ":".join(filter(None, imports)),
    }
    # Every shell so far was replaced, and a `bash -c` would take itself for sshd's.
    if own.get("SHLVL") == "0":
        ours["SHLVL"] = "1"
    return {**{name: value for name, value in defaults.items() if name in settings.rendezvous}, **own, **ours}


def session_lines(environment: Dict[str, str], attempt: Attempt, with_gpus: bool, own: Dict[str, str]) -> str:
    """For a session that enters the job."""
    gpus = ("CUDA_DEVICE_ORDER", "CUDA_VISIBLE_DEVICES") if with_gpus else ()
    values = {
        name: value for name, value in environment.items() if _FOR_SESSIONS.fullmatch(name) or name in gpus
    }
    values.update({**own, MARK: attempt.path})
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in values.items())


def _free_port(seed: int) -> int:
    """Below the range that the kernel hands out. Starting from the job's number keeps apart two that start together."""
    sockets = read_text("/proc/net/tcp") + read_text("/proc/net/tcp6")
    taken = set(re.findall(r"(?m)^ *\d+: \w+:(\w{4}) ", sockets))
    ports = (20000 + (seed + 101 * step) % 12000 for step in range(12000))
    return next(port for port in ports if f"{port:04X}" not in taken)
