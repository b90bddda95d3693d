"""What a job printed or logged too late for its agent, which must not hold the allocation and may be killed with it.

The agent keeps a bookmark in the attempt's folder, and removes it once it has read everything. If one is left,
the controller's metrics/unread.sh runs this module on the login node, a few seconds at a time.
"""

from __future__ import annotations

import json
import os
import pickle
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, Iterable, NamedTuple

from provision_agent.spool import TrainingSpool
from provision_agent.supervisor.attempt import BOOKMARK_ROOM, READERS_ROOM, RENEW_EVERY_S, Attempt
from provision_agent.supervisor.schedulers import node_name
from provision_agent.training.files import FileReader, SpooledValues
from provision_agent.training.printed.parser import Parser
from provision_agent.training.printed.reader import CHECKED_BYTES
from provision_agent.training.printed.steps import Step
from provision_agent.training.reader import READ_BYTES

FILE = "unread"  # three lines: the Python, the agent's folder, and JSON
READERS = "unread.readers"  # those of trainers' files, as they stood
LONGEST_PAUSE_S = 60  # between two bookmarks
TURN_S, STALE_LOCK_S = 10, 120
CONTEXT_BYTES = 256 << 10  # read again, for a table's header or the last bar


class ReaderState(NamedTuple):
    reader: FileReader
    superseded: set[str]
    spooled: SpooledValues
    spool_size: int  # what lies beyond it was read later, and is not to be written again


class Bookmark:
    def __init__(self, attempt: Path, patterns: list[str]) -> None:
        self._path = attempt / FILE
        self._about = {"node": node_name(), "pid": os.getpid(), "patterns": patterns}
        self._logs: list[dict[str, Any]] = []
        self._began = self._due = self._readers_due = time.monotonic()

    def begin(self, logs: list[dict[str, Any]], readers: Iterable[ReaderState]) -> None:
        """In room that the supervisor set aside, since the disk may be full already, and stay so."""
        with suppress(OSError):  # which is no reason to leave the logs without theirs
            _fill(self._path.with_name(READERS_ROOM), self._path.with_name(READERS), _pickled(readers))
        _fill(self._path.with_name(BOOKMARK_ROOM), self._path, _encoded(self._state(logs, [])))

    def move(self, logs: list[dict[str, Any]], superseded: Iterable[str], is_last: bool) -> None:
        """Seldom, since steps that were spooled after it are told by their number."""
        now = time.monotonic()
        if is_last or (now >= self._due and logs != self._logs):
            self._logs, self._due = logs, now + min(now - self._began, LONGEST_PAUSE_S)
            if is_last:  # another job may write to the same file
                logs = [{**log, "end": Path(log["path"]).stat().st_size} for log in logs]
            _save(self._path, self._state(logs, superseded))

    def _state(self, logs: list[dict[str, Any]], superseded: Iterable[str]) -> dict[str, Any]:
        return {**self._about, "time": time.time(), "superseded": [*superseded], "logs": logs}

    def hand_over(self, readers: Iterable[ReaderState], is_last: bool) -> None:
        """As seldom."""
        now = time.monotonic()
        if is_last or now >= self._readers_due:
            self._readers_due = now + min(now - self._began, LONGEST_PAUSE_S)
            _save_readers(self._path.with_name(READERS), [*readers])

    def remove(self) -> None:
        self._path.unlink()


def read_on(attempt: Path) -> None:
    """For one turn. Two laptops may ask at once."""
    lock = attempt / f"{FILE}.lock"
    with suppress(OSError):
        if time.time() - lock.stat().st_mtime > STALE_LOCK_S:
            lock.rmdir()
    try:
        lock.mkdir()
    except FileExistsError:
        time.sleep(1)
        return
    try:
        if (attempt / FILE).exists():
            _take_turn(attempt)
    finally:
        lock.rmdir()


def _take_turn(attempt: Path) -> None:
    state = json.loads((attempt / FILE).read_bytes().splitlines()[-1])
    this = Attempt.at(str(attempt))
    next_starts = Attempt(this.folder, this.number + 1).notes.get("log_sizes", "").split()
    for stream, log in enumerate(state["logs"]):
        if "end" not in log:
            log["end"] = (
                int(next_starts[stream]) if next_starts[stream:] else Path(log["path"]).stat().st_size
            )
        if not log.get("is_read"):
            spool = TrainingSpool(str(attempt / "spool"), "printed", 0, stream, state["node"], state["pid"])
            with Path(log["path"]).open("rb") as file:
                _read_log(file, log, state, spool)
            _save(attempt / FILE, state)
    if all(log.get("is_read") for log in state["logs"]) and _read_files(attempt, state):
        (attempt / FILE).unlink()


def _read_files(attempt: Path, state: dict[str, Any]) -> bool:
    """Returns whether they have all been read."""
    path, deadline = attempt / READERS, time.monotonic() + TURN_S
    if not path.exists():
        return True
    left = [ReaderState(*each) for each in pickle.loads(path.read_bytes())]
    files = left[0].reader.files
    files.written_until = _end_of(Attempt.at(str(attempt)))
    files.search(is_last=True)
    while left and time.monotonic() < deadline:
        reader, superseded, spooled, size = left.pop(0)
        spool = TrainingSpool(str(attempt / "spool"), reader.source, node=state["node"], pid=state["pid"])
        spool.end_torn_line()
        spool.count_earlier()
        spooled.add(spool.after(size))
        while True:
            reader.check_unfinished()
            spool.write(spooled.leave_out(reader.read(is_last=True)), superseded)
            if not reader.is_behind or time.monotonic() >= deadline:
                break
        if reader.is_behind:
            left.insert(0, ReaderState(reader, superseded, spooled, spool.size))
    _save_readers(path, left)
    return not left


def _end_of(attempt: Attempt) -> float:
    """By the file system's clock. One that was killed outright has only its lease to show."""
    exit_record, next_owner = (
        Path(attempt / "exit"),
        Path(Attempt(attempt.folder, attempt.number + 1) / "owner"),
    )
    if exit_record.exists():
        return exit_record.stat().st_mtime
    end = Path(attempt / "lease").stat().st_mtime + RENEW_EVERY_S
    return min(end, next_owner.stat().st_mtime) if next_owner.exists() else end


def _save_readers(path: Path, readers: list[ReaderState]) -> None:
    if readers:
        _replace(path, _pickled(readers))
    elif path.exists():
        path.unlink()


def _pickled(readers: Iterable[ReaderState]) -> bytes:
    """As plain tuples, since on the login node this module is `__main__`."""
    return pickle.dumps([*map(tuple, readers)], protocol=4)


def _read_log(file: BinaryIO, log: dict[str, Any], state: dict[str, Any], spool: TrainingSpool) -> None:
    spool.end_torn_line()
    spooled, parser = spool.count_earlier(), Parser(state["patterns"])
    start = file.seek(max(log["start"], log["offset"] - CONTEXT_BYTES))
    last_bytes = file.read(log["offset"] - start)
    if zlib.crc32(last_bytes[-CHECKED_BYTES:]) != log["checksum"] or log["end"] < log["offset"]:
        raise OSError(f"{log['path']} has been overwritten")
    list(parser.feed(last_bytes))
    for _ in range(2 * log["is_idle"]):  # what had waited was given up then
        parser.pause()
    deadline = time.monotonic() + TURN_S
    while not log.get("is_read") and time.monotonic() < deadline:
        data = file.read(min(READ_BYTES, log["end"] - log["offset"]))
        steps: list[Step] = [*(parser.feed(data) if data else parser.finish())]
        moment = max(state["time"], spool.last_ms / 1000)
        new = steps[max(0, spooled - log["steps"]) :]
        spool.write([(moment, *step) for step in new], {*state["superseded"]})
        last_bytes = (last_bytes + data)[-CHECKED_BYTES:]
        log.update(offset=log["offset"] + len(data), steps=log["steps"] + len(steps), is_read=not data)
        log.update(checksum=zlib.crc32(last_bytes), is_idle=False)


def _save(path: Path, state: dict[str, Any]) -> None:
    _replace(path, _encoded(state))


def _encoded(state: dict[str, Any]) -> bytes:
    return os.fsencode("\n".join([sys.executable, str(Path(__file__).parents[2]), json.dumps(state)]))


def _fill(room: Path, path: Path, content: bytes) -> None:
    with room.open("rb+") as file:
        file.write(content)
        file.truncate()
    room.replace(path)


def _replace(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{FILE}-{os.getpid()}")
    temporary.write_bytes(content)
    temporary.replace(path)


if __name__ == "__main__":
    read_on(Path(sys.argv[1]))
