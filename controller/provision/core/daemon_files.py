"""What the daemon and its clients agree on."""

from pathlib import Path

from provision.core.home import state_folder

# Raised when an old daemon must give way whatever logins it holds: it cannot serve a new command, or is unsafe.
PROTOCOL = 3
NO_PROMETHEUS = "--no-monitor"  # an argument of the daemon's


def folder() -> Path:
    return state_folder() / "daemon"


def address_file() -> Path:
    """Readable by this user only: it holds the key."""
    return folder() / "daemon.json"


def logins_file() -> Path:
    return folder() / "logins.json"


def tunnels_file() -> Path:
    return folder() / "tunnels.json"


def stopped_file() -> Path:
    """Left by `daemon stop`, so that the next daemon can tell that from a crash."""
    return folder() / "stopped"


def log_file() -> Path:
    return folder() / "daemon.log"
