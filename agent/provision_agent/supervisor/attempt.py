"""One run of a job, and the files that tell the laptop about it. jobs/ledger.sh reads them."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import Dict, List

from .files import make_private, names_in, read_text, write_text
from .processes import is_alive

LEASE_S, RENEW_EVERY_S = 90, 10
RESERVE_BYTES = 64 << 10
BOOKMARK_ROOM, READERS_ROOM = ".bookmark", ".readers"


class Attempt:
    def __init__(self, folder: str, number: int) -> None:
        self.folder, self.number = folder, number  # the job's, or the task's
        self.path = f"{folder}/attempt-{number}"

    @classmethod
    def at(cls, path: str) -> "Attempt":
        return cls(os.path.dirname(path), int(path.rpartition("-")[2]))

    @classmethod
    def latest(cls, folder: str) -> "Attempt":
        return cls(folder, max(_numbers(folder), default=0))

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def claim(self) -> None:
        """A doubled submit runs once."""
        make_private(self.folder)
        try:
            os.mkdir(self.path)
        except FileExistsError:
            sys.exit(0)
        os.mkdir(self / "spool")
        write_text(self / "owner", f"{os.uname().nodename} {os.getpid()}\n")
        # The program may fill the disk, and its end has to be recorded all the same.
        write_text(self / ".exit", "   ")
        write_text(self / BOOKMARK_ROOM, " " * 4096)
        write_text(self / READERS_ROOM, " " * 16384)
        write_text(self / ".reserve", os.urandom(RESERVE_BYTES // 2).hex())
        threading.Thread(target=self._keep_lease, daemon=True).start()

    def _keep_lease(self) -> None:
        while True:
            with suppress(OSError), open(self / "lease", "a"):
                os.utime(self / "lease")
            time.sleep(RENEW_EVERY_S)

    def note(self, name: str, value: object) -> None:
        """The last line for each name counts."""
        with suppress(OSError), open(self / "notes", "ab") as file:
            file.write(os.fsencode(f"{name}={value}\n"))

    def is_disk_full(self) -> bool:
        try:
            with open(self / ".room", "wb") as file:
                file.write(os.urandom(RESERVE_BYTES))
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            return True
        finally:
            with suppress(OSError):
                os.remove(self / ".room")
        return False

    def end(self, status: int, notes: Dict[str, object]) -> None:
        for name in (".reserve", BOOKMARK_ROOM, READERS_ROOM):
            with suppress(OSError):
                os.remove(self / name)
        for name, value in {**notes, "ended": int(time.time())}.items():
            self.note(name, value)
        with suppress(OSError):  # the scheduler still has the status
            with open(self / ".exit", "r+") as file:
                file.write(str(status))
                file.truncate()
            os.replace(self / ".exit", self / "exit")

    def has(self, name: str) -> bool:
        return name in names_in(self.path, name)

    @property
    def notes(self) -> Dict[str, str]:
        return dict(line.partition("=")[::2] for line in read_text(self / "notes").splitlines())

    @property
    def has_succeeded(self) -> bool:
        return read_text(self / "exit") == "0"

    @property
    def is_running(self) -> bool:
        """From another node the lease is all there is to go by."""
        times = [os.path.getmtime(path) for path in (self.path, self / "lease") if os.path.exists(path)]
        if os.path.exists(self / "exit") or time.time() - max(times, default=0) >= LEASE_S:
            return False
        node, _, pid = read_text(self / "owner").strip().partition(" ")
        return node != os.uname().nodename or is_alive(int(pid))

    def noted_so_far(self, name: str) -> List[str]:
        """By this attempt and all before it."""
        texts = (read_text(Attempt(self.folder, number) / "notes") for number in _numbers(self.folder))
        pairs = (line.partition("=") for text in texts for line in text.splitlines())
        return [value for key, _, value in pairs if key == name]


def _numbers(folder: str) -> List[int]:
    return [int(name[8:]) for name in names_in(folder, "attempt-") if name[8:].isdigit()]
