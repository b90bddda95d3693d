"""What every benchmark needs: a clock, a line of result, and the lab."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.acceptance.laptop import Laptop
from tests.lab import lifecycle
from tests.lab.lab import Lab
from tests.lab.machines import run
from tests.lab.slow_link import delayed

DELAY_MS = 50


def seconds(action, repeats=1):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def in_turns(*actions, repeats):
    """The median time of each. They alternate, so that a busy moment costs them alike."""
    rounds = [[*map(seconds, actions)] for _ in range(repeats)]
    return [*map(statistics.median, zip(*rounds, strict=True))]


def report(what, ours, peer, theirs, unit="s"):
    print(f"{what}: {ours:.4g} {unit}; {peer}: {theirs:.4g} {unit}; ratio {ours / theirs:.3f}", flush=True)


@contextmanager
def lab_laptop(ssh_config="", packages=(), delay_ms=DELAY_MS):
    """A new user's, with that round trip to the bastion."""
    if reason := lifecycle.why_not():
        sys.exit(reason)
    with ExitStack() as undo:
        if packages and not lifecycle.are_installed(packages):
            lifecycle.install_packages(packages)
            lifecycle.down()  # a host that is running may not see new programs through its overlay
        if not lifecycle.is_up():
            lifecycle.up()
            undo.callback(lifecycle.down)
        laptop = Laptop(Path(undo.enter_context(tempfile.TemporaryDirectory())), Lab().add_user())
        (laptop.user.home / ".bashrc").unlink()  # rsync fails on a .bashrc that prints
        undo.callback(laptop.user.empty_home)
        if delay_ms:
            undo.enter_context(delayed(laptop.user, delay_ms, ssh_config))
        undo.callback(laptop.close)
        yield laptop


def plain_ssh(laptop):
    return ["ssh", "-F", str(laptop.user.ssh_config)]


@contextmanager
def shared_ssh(laptop):
    """ssh as practised users have it: through a ControlMaster, so that it does not log in each time."""
    ssh = [*plain_ssh(laptop), "-o", f"ControlPath={laptop.folder}/master"]
    subprocess.run([*ssh, "-MNf", "login"], check=True)
    try:
        yield ssh
    finally:
        run(*ssh, "-O", "exit", "login")
