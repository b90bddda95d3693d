"""The metrics.csv of Lightning's CSVLogger, which writes the whole file anew whenever it gains a column."""

from __future__ import annotations

import csv
import json
import math
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from provision_agent.training import lightning_plugin
from provision_agent.training.files import MAX_FILES, Event, FileReader, Folder, JobFiles, spread
from provision_agent.training.reader import READ_BYTES, TimedStep

FILE = "metrics.csv"
MAX_LINE = 1 << 16
FIRST_SPREAD_S = 2.5
_VERSION = re.compile(r"version_\d+")


class LightningReader(FileReader):
    source, has_times = "lightning", False

    def __init__(self, files: JobFiles) -> None:
        super().__init__(files)
        self._tables: dict[str, _Table] = {}
        self._awaited: set[str] = set()  # named by a trainer, which may end before it has written them

    def find(self, folder: Folder) -> Iterator[str]:
        """Where jobs share a folder, only the trainer itself can say which file is its own."""
        is_a_log = "hparams.yaml" in folder.files or _VERSION.fullmatch(folder.path.name)
        if is_a_log and not folder.is_shared:
            if FILE in folder.files:
                yield FILE
            elif self.files.has_changed(folder.path):
                self.expect()

    def follow(self, path: str) -> None:
        super().follow(os.path.realpath(path))  # the trainer and the search may spell it differently

    def heed_trainer(self, attempt: Path) -> tuple[float, float] | None:
        """From the file that lightning_plugin.py writes. Returns a time, and how much of the run was done."""
        path = attempt / lightning_plugin.FILE
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError), path.open("rb") as file:
            state = json.loads(file.read(MAX_LINE))
            if len(self._awaited) < MAX_FILES:
                self._awaited |= {*map(os.path.realpath, state["files"])} - self._seen.keys()
            return float(state["time"]), float(state["done"])
        return None

    def read(self, is_last: bool) -> list[TimedStep]:
        for path in self._awaited:
            with suppress(OSError):
                self.follow(path)
        if not self._awaited.isdisjoint(self._seen):
            self._awaited.difference_update(self._seen)
            self.files.search_now()  # for that of a trainer just before, whose rows come first
        return super().read(is_last)

    def events(self, path: str) -> Iterator[Event]:
        table = self._tables.setdefault(path, _Table(Path(path)))
        rows, now = table.read(), time.time()
        if table.is_behind:
            self.unfinished.add(path)
        if rows:
            end = max(self.files.since, min(now, table.changed_at))
            # A resumed trainer begins a new file, whose rows must not mingle with the last of the old one.
            begun = max(end - FIRST_SPREAD_S, *(each.last_row_at for each in self._tables.values()))
            start, table.last_row_at = table.last_row_at or begun, end
            yield from spread(rows, max(self.files.since, min(start, end)), end)


class _Table:
    def __init__(self, path: Path) -> None:
        self._path, self._header = path, b""
        self._first_row: dict[str, str] = {}
        self._offset = self._passed = self._taken = 0  # bytes and rows in this writing, and rows in any
        self.changed_at = self.last_row_at = 0.0
        self.is_behind = False

    def read(self) -> list[tuple[float, dict[str, float]]]:
        self.is_behind = False
        with self._path.open("rb", buffering=0) as file:
            head = file.read(2 * MAX_LINE)
            if head.count(b"\n") < 2:
                return []
            header, first = head.split(b"\n", 2)[:2]
            names = _cells(header)
            if "step" not in names:
                return []
            first_row = {name: cell for name, cell in zip(names, _cells(first)) if cell}
            is_another = first_row != self._first_row  # a later trainer has taken the folder over
            if is_another or header != self._header:
                self._offset, self._passed = len(header) + 1, 0
                self._taken = 0 if is_another else self._taken
                self._header, self._first_row = header, first_row
            file.seek(self._offset)
            data = file.read(READ_BYTES)
            file.seek(0)
            if file.read(len(header) + 1) != header + b"\n":
                return []  # it is being rewritten, and so will be read again
            self.changed_at = os.fstat(file.fileno()).st_mtime
        self.is_behind = len(data) == READ_BYTES
        *lines, rest = data.split(b"\n")
        self._offset += len(data) - len(rest) if lines or not self.is_behind else len(data)
        fresh = lines[max(0, self._taken - self._passed) :]
        self._passed += len(lines)
        self._taken = max(self._taken, self._passed)
        rows = (_numbers(names, _cells(line)) for line in fresh)
        return [(row.pop("step"), row) for row in rows if math.isfinite(row.get("step", math.nan))]


def _cells(line: bytes) -> list[str]:
    with suppress(csv.Error):
        if len(line) <= MAX_LINE:
            return next(csv.reader([line.decode(errors="replace")]), [])
    return []


def _numbers(names: list[str], cells: list[str]) -> dict[str, float]:
    values = {}
    for name, cell in zip(names, cells) if len(names) == len(cells) else ():
        if cell:
            with suppress(ValueError):
                values[name] = float(cell)
    return values
