"""The reader of a job's log."""

from __future__ import annotations

import time

from provision_agent.training.parser import Parser
from provision_agent.training.reader import Reader, Tail, TimedStep

LONGEST_SPREAD_S = 6


class PrintedReader(Reader):
    source = "printed"

    def __init__(self, tail: Tail, patterns: list[str]) -> None:
        self._tail, self._parser, self._looked_at = tail, Parser(patterns), time.time()

    def read(self, is_last: bool) -> list[TimedStep]:
        """A line does not say when it was printed, so those since the last look are spread over that time."""
        start, end = self._looked_at, time.time()
        start, self._looked_at = max(start, end - LONGEST_SPREAD_S), end
        steps = list(self._parser.feed(self._tail.read()))
        self.is_behind = self._tail.is_behind
        steps += self._parser.finish() if is_last and not self.is_behind else []
        return [(start + (end - start) * at / len(steps), *step) for at, step in enumerate(steps, start=1)]
