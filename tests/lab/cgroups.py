"""A subtree of the machine's cgroups for each compute node, which its Slurm takes for the root.

Only version 1's freezer and devices are used. A job that moved to a memory cgroup of ours would leave the limit
that the machine has put on the whole test run.
"""

import os
from contextlib import suppress
from pathlib import Path

from tests.lab.machines import on
from tests.lab.topology import HOSTS

MOUNT = "/run/cgroup"
_CONTROLLERS = ("freezer", "devices")


def _subtree(controller, node):
    return Path("/sys/fs/cgroup", controller, HOSTS[node].namespace)


def are_available():
    """Not where the run is itself confined by these controllers, since jobs would escape from that."""
    if not Path("/proc/self/cgroup").exists():
        return False
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    return all(
        own.get(each) == "/" and os.access(f"/sys/fs/cgroup/{each}/tasks", os.W_OK) for each in _CONTROLLERS
    )


def attach(node):
    for controller in _CONTROLLERS:
        (subtree := _subtree(controller, node)).mkdir(exist_ok=True)
        on(node, f"mkdir -p {MOUNT}/{controller}; mount --bind {subtree} {MOUNT}/{controller}")


def thaw():
    """A suspended job cannot die, and would keep its host alive."""
    for node in HOSTS:
        for folder, _, _ in os.walk(_subtree("freezer", node)):
            with suppress(FileNotFoundError):
                Path(folder, "freezer.state").write_text("THAWED")


def remove():
    for subtree in (_subtree(controller, node) for controller in _CONTROLLERS for node in HOSTS):
        for folder, _, _ in os.walk(subtree, topdown=False):
            Path(folder).rmdir()
