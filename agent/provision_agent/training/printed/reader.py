"""The reader of a job's log."""

from __future__ import annotations

import time
import zlib
from typing import Any

from provision_agent.training.printed.parser import Parser
from provision_agent.training.reader import Reader, Tail, TimedStep

LONGEST_SPREAD_S = 6
CHECKED_BYTES = 256


class PrintedReader(Reader):
    source = "printed"

    def __init__(self, tail: Tail, patterns: list[str]) -> None:
        self._tail, self._parser, self._looked_at = tail, Parser(patterns), time.time()
        self._start, self._steps = tail.offset, 0
        self._last_bytes, self._is_idle = b"", False

    def read(self, is_last: bool) -> list[TimedStep]:
        """A line does not say when it was printed, so those since the last look are spread over that time."""
        start, end = self._looked_at, time.time()
        start, self._looked_at = max(start, end - LONGEST_SPREAD_S), end
        data = self._tail.read()
        if self._tail.offset == len(data):  # it may have been emptied
            self._start, self._last_bytes = 0, b""
        self._last_bytes = (self._last_bytes + data[-CHECKED_BYTES:])[-CHECKED_BYTES:]
        self.is_behind, self._is_idle = self._tail.is_behind, not data
        steps = list(self._parser.feed(data))
        if not self.is_behind:
            steps += self._parser.finish() if is_last else self._parser.pause()
        self._steps += len(steps)
        return [(start + (end - start) * at / len(steps), *step) for at, step in enumerate(steps, start=1)]

    def bookmark(self) -> dict[str, Any]:
        """Where another process can go on from."""
        return {
            "path": str(self._tail.path),
            "start": self._start,
            "offset": self._tail.offset,
            "checksum": zlib.crc32(self._last_bytes),
            "steps": self._steps,
            "is_idle": self._is_idle,
        }
