"""Finding the files that this attempt's trainers write, and what their readers have in common."""

from __future__ import annotations

import heapq
import math
import os
import stat
import time
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Callable, Container, Dict, Iterable, Iterator, NamedTuple, Sequence, Tuple

from provision_agent.training.reader import COUNTERS, Reader, TimedStep

MAX_FOLDERS, MAX_ENTRIES = 500, 5000  # in a search, and in a folder
MAX_FILES = 1000  # for each reader
SEARCH_EVERY_S, LONGEST_SEARCH_PAUSE_S = 2.0, 60.0
EARLY_SEARCHES_S = 2.0
READ_FOR_S = 1.0  # at a time
CLOCKS_DIFFER_S = 60
HYDRA_FOLDER = ".hydra"

# Its time, its step, and its values.
Event = Tuple[float, float, Dict[str, float]]


class Folder(NamedTuple):
    path: Path
    files: list[str]  # without links, which lead to what others wrote
    folders: list[str]
    is_shared: bool  # other jobs may write here too


class JobFiles:
    """One search serves every reader."""

    def __init__(
        self,
        own: Sequence[str],
        since: float,
        shared: Sequence[str] = (),
        pids: Container[int] = (),
        written_since: float | None = None,
    ) -> None:
        """The attempt began at `since` by the node's clock, and at `written_since` by the file system's."""
        self._tops = [*((path, False) for path in own), *((path, True) for path in shared)]
        self.since, self._written_since = since, since if written_since is None else written_since
        self.has_process: Callable[[int], bool] = pids.__contains__
        self.visitors: list[Callable[[Folder], None]] = []
        self._search_at, self._early_s, self.has_ended = 0.0, 0.0, False
        self.written_until = math.inf  # what changes later is another attempt's or job's

    def has_changed(self, folder: Path) -> bool:
        return folder.stat().st_mtime >= self._written_since

    def is_new(self, found: os.stat_result) -> bool:
        """What came with the job's code, or from an earlier job or attempt, is older."""
        is_recent = self._written_since <= found.st_mtime < max(time.time(), self._written_since) + 3600
        return is_recent and stat.S_ISREG(found.st_mode)

    def search(self, is_last: bool) -> None:
        """Only when one is due: a large or slow tree is searched less often."""
        started = time.monotonic()
        if self.has_ended or (started < self._search_at and not is_last):
            return
        self._search_at, self.has_ended = started + LONGEST_SEARCH_PAUSE_S, is_last
        for top, is_shared in self._tops:
            for folder in self._walk(top, is_shared):
                for visit in self.visitors:
                    with suppress(FileNotFoundError, PermissionError, NotADirectoryError):
                        visit(folder)
        pause = max(SEARCH_EVERY_S, 1000 * (time.monotonic() - started))
        self._search_at = started + min(pause, LONGEST_SEARCH_PAUSE_S)

    def search_now(self) -> None:
        self._search_at = 0.0
        self.search(is_last=False)

    def search_early(self) -> None:
        """Until such searches have taken EARLY_SEARCHES_S in all."""
        if self._early_s < EARLY_SEARCHES_S:
            started = time.monotonic()
            try:
                self.search_now()
            finally:
                self._early_s += time.monotonic() - started

    def _walk(self, top: str, is_shared: bool) -> Iterator[Folder]:
        """Folders that have changed go first, and the newest of them, so that data cannot use up the search."""
        waiting = [(0, 0.0, top)]
        for _ in range(MAX_FOLDERS):
            if not waiting:
                return
            level, _, path = heapq.heappop(waiting)
            files, folders = [], []
            with suppress(FileNotFoundError, PermissionError, NotADirectoryError), os.scandir(
                path
            ) as entries:
                for entry in islice(entries, MAX_ENTRIES):
                    if entry.is_file(follow_symlinks=False):
                        files.append(entry.name)
                    elif entry.is_dir(follow_symlinks=False) and _is_searched(entry.name):
                        folders.append(entry.name)
                        with suppress(FileNotFoundError):
                            changed = entry.stat().st_mtime
                            is_old = changed < self._written_since
                            heapq.heappush(waiting, (level + is_old, -changed, entry.path))
            yield Folder(Path(path), files, folders, is_shared)


def _is_searched(folder: str) -> bool:
    return folder == HYDRA_FOLDER or not folder.startswith((".", "__"))


class FileReader(Reader):
    """A subclass finds its files, and reads on in one."""

    has_times = True  # or else its steps are spread between two flushes

    def __init__(self, files: JobFiles) -> None:
        self.files = files
        self.unfinished: set[str] = set()  # those that `events` did not read to their end
        self._seen: dict[str, tuple[int, int]] = {}  # each one's size and time, when it was last read
        files.visitors.append(self._visit)

    def find(self, folder: Folder) -> Iterable[str]:
        """The names of its files there."""
        raise NotImplementedError

    def events(self, path: str) -> Iterable[Event]:
        """Those since the last call."""
        raise NotImplementedError

    def expect(self) -> None:
        self.is_expected = True

    def follow(self, path: str) -> None:
        with suppress(FileNotFoundError):
            if path not in self._seen and len(self._seen) < MAX_FILES and self.files.is_new(os.lstat(path)):
                self._seen[path] = 0, 0
                self.expect()

    def check_unfinished(self) -> None:
        """Raises if one can no longer be read, which `read` passes over."""
        for path in self.unfinished:
            Path(path).open("rb").close()

    def read(self, is_last: bool) -> list[TimedStep]:
        self.files.search(is_last)
        events: list[Event] = []
        deadline = time.monotonic() + READ_FOR_S
        for path in self._changed():
            if time.monotonic() < deadline:
                self.unfinished.discard(path)
                with suppress(OSError):
                    events.extend(self.events(path))
        self.is_behind = bool(self.unfinished)
        since, until = self.files.since, time.time() + CLOCKS_DIFFER_S
        return _as_steps(
            event for event in events if event[2] and since <= event[0] < until and abs(event[1]) < 1e19
        )

    def _visit(self, folder: Folder) -> None:
        for name in self.find(folder):
            self.follow(str(folder.path / name))

    def _changed(self) -> list[str]:
        """The oldest first."""
        for path, seen in self._seen.items():
            with suppress(FileNotFoundError, PermissionError):
                found = os.lstat(path)
                is_ours = stat.S_ISREG(found.st_mode) and found.st_mtime <= self.files.written_until
                if (found.st_size, found.st_mtime_ns) != seen and is_ours:
                    self._seen[path] = found.st_size, found.st_mtime_ns
                    self.unfinished.add(path)
        return sorted(self.unfinished, key=lambda path: self._seen[path][1])


class SpooledValues:
    """Those that a reader has yet to come to, and that a killed agent has spooled already."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, records: Iterable[dict[str, Any]]) -> None:
        self._counts.update(name for each in records for name in each["values"] if name != "step")

    def leave_out(self, steps: list[TimedStep]) -> list[TimedStep]:
        """By name, since how files' values fall into steps depends on when they are read."""
        if not self._counts:
            return steps
        new = []
        for moment, values, totals in steps:
            old = Counter(name for name in values if name in self._counts)
            self._counts -= old
            values = {name: value for name, value in values.items() if name not in old}
            if values.keys() - {*COUNTERS} or not old:
                new.append((moment, values, totals))
        return new


def spread(rows: Sequence[tuple[float, dict[str, float]]], start: float, end: float) -> Iterator[Event]:
    """For steps that do not say when they were taken."""
    for at, (step, values) in enumerate(rows, start=1):
        yield start + (end - start) * at / len(rows), step, values


def _as_steps(events: Iterable[Event]) -> list[TimedStep]:
    steps: list[TimedStep] = []
    for moment, step, values in sorted(events, key=lambda event: event[0]):
        if steps and steps[-1][1]["step"] == step and steps[-1][1].keys().isdisjoint(values):
            steps[-1][1].update(values)
        else:
            steps.append((moment, {**values, "step": step}, {}))
    return steps
