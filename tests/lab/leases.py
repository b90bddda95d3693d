"""Labs are numbered, and one process at a time owns a number. Lab 0 is for people and benchmarks."""

from pathlib import Path

from filelock import FileLock, Timeout

LABS = Path("/var/tmp/provision-labs")
KEPT = LABS / "kept"  # what runs with --reuse-install share
NUMBERS = range(1, 100)  # an interface's name has room for two digits
_held = []


def try_lease(number):
    """It lasts until this process ends, however that happens."""
    lock = FileLock(LABS / f"{number}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    _held.append(lock)
    return True


def run_folder(number):
    """What the workers of a test run share, by the number of its first process."""
    return LABS / f"run-{number}"


def lease_any():
    return next(filter(try_lease, NUMBERS))
