"""Tables: a name and a number on each row, or names in a header and numbers in the rows below."""

from __future__ import annotations

import re

from provision_agent.training.printed.names import COUNTER_OF, SPLITS, is_bookkeeping, is_measure
from provision_agent.training.printed.steps import NUMBER, Step, is_fraction, number_in

MAX_ROWS = 500
MAX_COLUMNS = 40

_NAMED_ROW = re.compile(
    rf" *\| (?P<indent> *)(?P<name>[a-z][\w/@.-]*(?: [\w/@.-]+){{0,3}})[ |]{{2,}}(?:(?P<value>{NUMBER}) *)?\| *"
)
_ANY_ROW = re.compile(r" *\|[^|\w]*\w[^|]*(?:\|[^|]*)?\| *")
_BAR = re.compile(r": +\d+%(?:\|[^|]*\|| [\u2500-\u257f]+) *(?:(\d{1,18})/(\d{1,18}))?")
_GAP = re.compile(r"\s*[|\t]\s*| {2,}")
_NAME = re.compile(r"(?:([a-z]+)\()?([a-z#][\w/@.:% -]{0,40})\)?")
_CELL = re.compile(rf"(?P<value>{NUMBER})(?:/(?P<total>\d{{1,12}}))?%?")
_HEADER_CELL = re.compile(r"[^\s|]+(?: [^\s|]+)*")
_BLANK = ("", "+", "-", "*", "none", "n/a")
_SPACYS_COUNTERS = re.compile(r"\Ae +#(?= )")
_LABEL = re.compile(rf"all|{SPLITS}")


class NamedRows:
    """As stable-baselines3, Ray and Lightning's `test` print them. The table is one step."""

    def __init__(self) -> None:
        self.rows: dict[str, str] = {}
        self._section = ""

    def take(self, text: str) -> bool:
        """Whether the line is a row."""
        row = _NAMED_ROW.fullmatch(text) if "|" in text else None
        if not row:
            return bool(self.rows and _ANY_ROW.fullmatch(text))
        name = row["name"].replace(" ", "_")
        if not row["value"]:
            self._section = name if name.endswith("/") else ""
        elif len(self.rows) < MAX_ROWS:
            self.rows[name if name in COUNTER_OF or not row["indent"] else self._section + name] = row[
                "value"
            ]
        return True

    def end(self) -> list[Step]:
        """A table of settings or of quotas has no counter, and no measure with a fraction."""
        rows, self.rows, self._section = self.rows, {}, ""
        if not rows:
            return []
        step = Step({}, {})
        for name, text in rows.items():
            if COUNTER_OF.get(name) in ("step", "epoch"):
                step.set_counter(name, number_in(text))
            elif not is_bookkeeping(name):
                step.values[name] = number_in(text)
        is_counted = len(step.measured) < len(step.values)
        signs = (is_counted + is_measure(name) + is_fraction(rows[name]) for name in step.measured)
        return [step] if max(signs, default=0) >= 2 else []


class Columns:
    """As ultralytics, fastai and skorch print them. Each row is a step."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._spans: list[tuple[int, int]] = []  # where each name stands in the header

    def take_header(self, text: str) -> bool:
        cells = _cells(_SPACYS_COUNTERS.sub("epoch  step ", text))[0]
        if not 2 <= len(cells) <= MAX_COLUMNS:
            return False
        names: list[str] = []
        group = ""
        for cell in cells:
            found = _NAME.fullmatch(cell)
            if not found or cell.count(" ") > 2 or re.search(r"[ :]\d", cell):
                return False
            group, name = found[1] or group, found[2].replace(" ", "_")
            names.append(f"{group}_{name}" if group and (len(name) == 1 or name in names) else name)
        measures = sum(map(is_measure, names))
        if measures + any(name in COUNTER_OF for name in names) < 2:
            return False
        self.names, self._spans = names, [found.span() for found in _HEADER_CELL.finditer(text)]
        return True

    def read_row(self, text: str) -> Step | None:
        if not self.names:
            return None
        cells, bar = _cells(text, self.names)
        if 2 < len(cells) < len(self.names) == len(self._spans) and not bar:
            cells = self._aligned(text)
        if len(cells) != len(self.names):
            return None
        label = cells[0] if _LABEL.fullmatch(cells[0]) else ""
        if not all(
            cell[:1].isdigit() or _CELL.fullmatch(cell) or cell in _BLANK for cell in cells[bool(label) :]
        ):
            return None
        step = Step({}, {})
        for name, found in zip(self.names, map(_CELL.fullmatch, cells)):
            if found and name in COUNTER_OF:
                step.set_counter(name, number_in(found["value"]))
                step.totals.update({COUNTER_OF[name]: float(found["total"])} if found["total"] else {})
            elif found and not is_bookkeeping(name) and (_may_be_whole(name) or is_fraction(found["value"])):
                step.values[name if label in ("", "all") else f"{label}_{name}"] = number_in(found["value"])
        if bar and bar[1] and "epoch" in step.values:
            step.values["step_in_epoch"], step.totals["step_in_epoch"] = float(bar[1]), float(bar[2])
        if not label and step.measured and len(step.measured) == len(step.values):
            self.names = []  # with nothing to count them, later rows are of other classes or models
        return step if step.measured else None

    def _aligned(self, text: str) -> list[str]:
        """With cells missing, each of the others must stand under one name alone."""
        cells = [""] * len(self._spans)
        for cell in re.finditer(r"[^\s|]+", text):
            above = [
                at for at, (start, end) in enumerate(self._spans) if start < cell.end() and cell.start() < end
            ]
            if len(above) != 1 or cells[above[0]]:
                return []
            cells[above[0]] = cell[0]
        return cells if cells[0] else []


def _may_be_whole(name: str) -> bool:
    """In other columns a whole number is a count or a size."""
    return is_measure(name) or name == "lr" or name.endswith(("_p", "_r"))


def _cells(text: str, names: list[str] | None = None) -> tuple[list[str], re.Match[str] | None]:
    """A row or a header may be a bar's title."""
    bar = _BAR.search(text) if "%" in text else None
    text = text[: bar.start() if bar else None].strip(" \t|")
    if names or (text.partition(" ")[0].partition(",")[0] in COUNTER_OF and not _GAP.search(text)):
        return re.split(r"[\s|]+" if " " in text or "\t" in text else r"[,|]", text), bar
    return _GAP.split(text), bar
