"""Whether this copy of a movable job is the one that runs. jobs/handover.sh is the other half."""

import os
import time
from contextlib import suppress

from .files import read_text

TICK_S = 0.5


def may_run(folder: str) -> bool:
    """Claims the job for this cluster, after which it can no longer be moved."""
    if not os.path.exists(f"{folder}/movable"):
        return True
    if os.path.exists(f"{folder}/arriving") and not _is_admitted(folder):
        return False
    return _decide(f"{folder}/claim", "movable") == "movable"


def is_arriving(folder: str) -> bool:
    return os.path.exists(f"{folder}/arriving") and not _target(f"{folder}/arrival")


def is_closed(folder: str) -> bool:
    return _target(f"{folder}/claim") == "moved.json" or _target(f"{folder}/arrival") == "lapsed"


def _is_admitted(folder: str) -> bool:
    """It waits until the cluster that it comes from has given it up."""
    deadline = time.monotonic() + int(read_text(f"{folder}/arriving").partition(" ")[2] or 0)
    while not _target(f"{folder}/arrival") and time.monotonic() < deadline:
        time.sleep(TICK_S)
        os.listdir(folder)  # so that NFS forgets that the link was absent
    return _decide(f"{folder}/arrival", "lapsed") == "arriving"


def _decide(link: str, wish: str) -> str:
    """The first to make the link decides, on NFS too."""
    with suppress(FileExistsError):
        os.symlink(wish, link)
    return os.readlink(link)


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
