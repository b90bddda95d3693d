"""The causes in causes.toml, and the lines of a log that show them."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import field
from enum import IntEnum
from itertools import accumulate
from pathlib import Path
from typing import Any

import tomli

from provision.core.frozen import frozen

_CONTEXT_LINES = 6


class Kind(IntEnum):
    """What a sign tells. Of two failures in a log, the higher kind is nearer the cause."""

    QUIET = 0  # the job goes on, to no purpose
    SIGNAL = 1  # a process was stopped, as launchers do to clean up
    EXIT = 2  # a launcher or a peer noticed that a process had gone
    UNEXPLAINED = 3  # an error of no known cause
    STOP = 4  # someone stopped the job, so what follows is clean-up
    INCIDENTAL = 5  # a command failed, which a script usually survives
    CONSEQUENCE = 6  # what the other processes see when one fails
    ERROR = 7  # a known way to die
    ROOT = 8  # a fault of the set-up, which may show only as a warning and leave the exit status 0
    VERDICT = 9  # the reason for whatever error comes with it
    ENDING = 10  # the scheduler ended the job


@frozen
class Cause:
    name: str
    summary: str
    advice: str
    advice_for: dict[str, str] = field(default_factory=dict)
    explains: str = ""
    is_probed: bool = False  # programs try this and catch the error
    example: str = ""  # of a cause that is found without a sign


@frozen
class Sign:
    cause: Cause
    kind: Kind
    pattern: str
    example: str
    context: str = ""  # what one of the lines just before must show


@frozen
class Hit:
    order: int  # of its sign in the catalogue
    cause: Cause
    kind: Kind
    line: int
    detail: str


def _read(tables: dict[str, Any]) -> tuple[dict[str, Cause], list[Sign]]:
    causes, signs = {}, []
    for name, table in tables.items():
        kinds = [key for key in table if key.upper() in Kind.__members__]
        causes[name] = Cause(name, **{key: value for key, value in table.items() if key not in kinds})
        signs += [Sign(causes[name], Kind[key.upper()], *sign) for key in kinds for sign in table[key]]
    return causes, signs


_DATA = tomli.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
BY_NAME, SIGNS = _read(_DATA["causes"])
HARMLESS: dict[str, str] = dict(_DATA["harmless"])  # each pattern, with its example


class _Text:
    """One search over all distinct lines is far quicker than a search for each line."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._numbers: dict[str, list[int]] = {}
        for number, line in enumerate(lines):
            self._numbers.setdefault(line, []).append(number)
        self._lines = [*self._numbers]
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._text = "\n".join(self._lines)

    def find(self, pattern: str) -> Iterator[tuple[int, str]]:
        """The number of each line that matches, and the pattern's first group."""
        compiled, position = re.compile(pattern, re.MULTILINE), 0
        while position < len(self._text) and (found := compiled.search(self._text, position)):
            index = bisect_right(self._starts, found.start()) - 1
            position = self._starts[index + 1]
            # A match may have run on into the next line.
            if own := compiled.search(self._lines[index]):
                detail = own[1] if own.lastindex else ""
                yield from ((number, detail) for number in self._numbers[self._lines[index]])


def find_signs(lines: Sequence[str]) -> tuple[dict[int, list[Hit]], set[int]]:
    """By line, the signs that it shows; and the lines that are known to be harmless."""
    text = _Text(lines)
    hits: dict[int, list[Hit]] = {}
    for order, sign in enumerate(SIGNS):
        context = {number for number, _ in text.find(sign.context)} if sign.context else None
        for number, detail in text.find(sign.pattern):
            if context is None or not context.isdisjoint(range(number - _CONTEXT_LINES, number)):
                hits.setdefault(number, []).append(Hit(order, sign.cause, sign.kind, number, detail))
    return hits, {number for pattern in HARMLESS for number, _ in text.find(pattern)}
