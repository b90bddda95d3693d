"""A shell on a cluster's last login, started before the settings and `ssh -G` have said that it is the one wanted.

That hides the round trip that a shell takes to start. Nothing is sent to one that turns out to be on another route.
"""

from typing import TYPE_CHECKING

from provision.core import cluster_state
from provision.core.ui import UI
from provision.ssh.daemon_client import Daemon, DaemonRemote, connected
from provision.ssh.idle_shells import IdleShells
from provision.ssh.remote import Remote

if TYPE_CHECKING:
    from provision.ssh.route import Route

_started: dict[str, tuple[Daemon, IdleShells]] = {}  # by route


def start(reference: str | None) -> bool:
    """Returns whether the daemon holds that login."""
    if not (key := reference and cluster_state.route_of(reference)):
        return False
    if not (started := _take(key)):
        if not (daemon := connected(key)):
            return False
        started = daemon, IdleShells()
        started[1].start_one(DaemonRemote(daemon, key, str(reference)).stream)
    _started[key] = started
    return True


def log_in(route: "Route", ui: UI) -> Remote | None:
    """With the shell that was started on this route, if there is one."""
    if not (started := _take(route.key)):
        return None
    daemon, shells = started
    remote = daemon.log_in(route, ui)
    remote.idle_shells = shells
    return remote


def _take(key: str) -> tuple[Daemon, IdleShells] | None:
    """Only while its shell waits, which is so briefly that the daemon need not be looked at again."""
    started = _started.pop(key, None)
    return started if started and started[1].has_one else None
