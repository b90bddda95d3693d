"""Which of the node's processes are the job's, and what /proc says of them."""

from __future__ import annotations

import os
from contextlib import suppress

from provision_agent.spool import FOLDER_VARIABLE


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)


def fields(path: str) -> dict[bytes, int]:
    """Lines of a name and a number."""
    pairs = (row[:2] for row in map(bytes.split, read(path).splitlines()) if len(row) > 1)
    return {name.rstrip(b":"): int(text) for name, text in pairs if text.isdigit() and len(text) <= 20}


def status(pid: int) -> list[bytes]:
    """/proc/PID/stat from its third field on."""
    return read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def is_the_jobs(pid: int) -> bool:
    """By a variable that all of them inherit, also through srun."""
    mark = os.fsencode(f"{FOLDER_VARIABLE}={os.environ[FOLDER_VARIABLE]}\0")
    return os.stat(f"/proc/{pid}").st_uid == os.getuid() and mark in read(f"/proc/{pid}/environ")  # noqa: PTH116


def describe_process(pid: int) -> tuple[str, str]:
    """Its name, and whose it is. In a container the driver's numbers are the host's, and mean nothing here."""
    with suppress(OSError):
        name = read(f"/proc/{pid}/comm").decode(errors="replace").strip()
        return name, "job" if is_the_jobs(pid) else "other"
    return "unknown", "unknown"


class ProcessTree:
    def __init__(self, head: int) -> None:
        self.members = {head}
        self.ever = {head}
        self._strangers: set[int] = set()

    def refresh(self) -> set[int]:
        """Each process is looked at once."""
        alive = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
        self.members &= alive
        self._strangers &= alive
        for pid in sorted(alive - self.members - self._strangers):
            with suppress(OSError, IndexError):
                if int(status(pid)[1]) in self.members or is_the_jobs(pid):
                    self.members.add(pid)
                    continue
            self._strangers.add(pid)
        if len(self.ever) < 100_000:
            self.ever |= self.members
        return self.members
