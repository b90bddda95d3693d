"""The trainer_state.json of Hugging Face's Trainer. Each checkpoint has one, with the run's whole history."""

from __future__ import annotations

import json
import os
import re
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator, NamedTuple

from provision_agent.training.files import Event, FileReader, Folder, JobFiles, spread
from provision_agent.training.reader import TimedStep

FILE = "trainer_state.json"
MAX_BYTES = 32 << 20  # of one file
MAX_EARLIER_BYTES = 64 << 20  # of all that were there before this attempt
_CHECKPOINT = re.compile(r"(?:tmp-)?checkpoint-\d+")


class _History(NamedTuple):
    length: int
    digest: int

    @classmethod
    def of(cls, entries: list[str]) -> _History:
        return cls(len(entries), _checksum("".join(entries)))


class HuggingFaceReader(FileReader):
    source, has_times = "huggingface", False

    def __init__(self, files: JobFiles) -> None:
        super().__init__(files)
        self._earlier: dict[Path, _History | None] = {}  # the checkpoints that it may resume from
        self._earlier_bytes = 0
        self._runs: dict[Path, list[int]] = {}  # by output folder: the hash of each entry so far
        self._saved_at = files.since
        self._totals: dict[str, float] = {}

    def find(self, folder: Folder) -> Iterator[str]:
        """Nothing in it says which job wrote it, so none is read where jobs share a folder."""
        path = folder.path / FILE
        if FILE not in folder.files or folder.is_shared:
            return
        found = path.stat()
        if self.files.is_new(found):
            self._earlier.pop(path, None)
            if not _is_downloaded(folder.path):
                yield FILE
        elif path not in self._earlier and self._earlier_bytes + found.st_size <= MAX_EARLIER_BYTES:
            self._earlier_bytes += found.st_size
            entries = _load(path)[0]
            self._earlier[path] = _History.of([*map(repr, entries)]) if entries else None

    def expect(self) -> None:
        """What is printed is not held back for it."""

    def read(self, is_last: bool) -> list[TimedStep]:
        return [(moment, values, self._totals) for moment, values, _ in super().read(is_last)]

    def events(self, path: str) -> Iterator[Event]:
        folder = Path(path).parent
        entries, total = _load(Path(path))
        if not entries:
            return
        texts = [*map(repr, entries)]
        run, hashes = (
            folder.parent if _CHECKPOINT.fullmatch(folder.name) else folder,
            [*map(_checksum, texts)],
        )
        # A copy of a checkpoint, such as the best one, has nothing new.
        known = max((_in_common(hashes, each) for each in self._runs.values()), default=0)
        if known < len(hashes):
            self._runs[run] = hashes
        rows = [_row(entry) for entry in entries[max(known, self._inherited(texts)) :]]
        start, end = self._saved_at, max(self._saved_at, min(time.time(), os.lstat(path).st_mtime))
        self._saved_at, self._totals = end, {"step": total} if 0 < total < 1e18 else {}
        yield from spread([(row.pop("step"), row) for row in rows if "step" in row], start, end)

    def _inherited(self, texts: list[str]) -> int:
        """How much of a history an earlier job or attempt logged."""
        earlier = filter(None, self._earlier.values())
        return max((each.length for each in earlier if _History.of(texts[: each.length]) == each), default=0)


def _checksum(text: str) -> int:
    """Unlike `hash`, it is the same in the process that takes over from a killed agent."""
    return zlib.crc32(text.encode())


def _load(path: Path) -> tuple[list[Any], float]:
    """Its history, and the run's length. One that is half written has neither, and is read when it has grown."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        if path.stat().st_size <= MAX_BYTES:
            state = json.loads(path.read_bytes())
            entries = [sorted(entry.items()) for entry in state["log_history"]]
            return entries, float(state.get("max_steps") or 0)
    return [], 0


def _row(entry: list[tuple[str, Any]]) -> dict[str, float]:
    return {
        name: float(value)
        for name, value in entry
        if type(value) is float or (type(value) is int and abs(value) < 1e300)
    }


def _in_common(ours: list[int], theirs: list[int]) -> int:
    differences = (at for at, (one, other) in enumerate(zip(ours, theirs)) if one != other)
    return next(differences, min(len(ours), len(theirs)))


def _is_downloaded(folder: Path) -> bool:
    """A model from the Hub often comes with the state of its own training."""
    marks = [
        folder / ".gitattributes",
        *(each / ".cache/huggingface/download" for each in (folder, folder.parent)),
    ]
    return any(each.exists() for each in marks)
