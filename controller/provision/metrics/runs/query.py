"""Filtering and ranking runs. Pure."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from provision.core.errors import UsageError, nearest
from provision.core.formatting import some
from provision.core.frozen import frozen
from provision.jobs.parameters import comparable
from provision.metrics.runs.table import Run, RunTable

FIELDS = ("job", "cluster", "name", "state", "commit", "dirty", "gpu_hours", "elapsed_s", "submitted")
_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_CONDITION = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*")
Cell = float | str | None


@frozen
class RunFilter:
    name: str
    sign: str
    text: str

    @classmethod
    def parse(cls, typed: str) -> "RunFilter":
        if not (found := _CONDITION.fullmatch(typed)):
            raise UsageError(
                f"'{typed}' is not a condition", "write it as lr=0.1 or 'val_loss<0.5', in quotes"
            )
        if found[2] in _ORDERS and isinstance(comparable(found[3]), str):
            raise UsageError(f"'{typed}' needs a number after {found[2]}", "compare text with = or !=")
        return cls(*found.groups())

    def admits(self, cell: Cell) -> bool:
        wanted = comparable(self.text)
        if self.sign in _ORDERS:
            return isinstance(cell, int | float) and _ORDERS[self.sign](cell, wanted)
        pattern = {"state": self.text.upper(), "commit": f"{self.text}*"}.get(self.name, self.text)
        is_equal = cell == wanted or (cell is not None and fnmatchcase(str(cell), pattern))
        return is_equal != (self.sign == "!=")


@frozen
class RunQuery:
    sort: str | None
    by_last: bool
    filters: list[RunFilter]
    directions: dict[str, bool]
    limit: int | None

    @classmethod
    def checked(
        cls,
        sort: str | None,
        by_last: bool,
        where: Sequence[str],
        maximize: Sequence[str],
        minimize: Sequence[str],
        limit: int | None,
    ) -> "RunQuery":
        """Before any login. A direction with no `sort` sorts by that name."""
        if both := sorted({*maximize} & {*minimize}):
            raise UsageError(f"{both[0]} is both maximized and minimized", "leave one of them out")
        if limit is not None and limit < 1:
            raise UsageError(f"limit cannot be {limit}", "give 1 or more, or leave it out")
        directions = dict.fromkeys(maximize, True) | dict.fromkeys(minimize, False)
        if not (sort := sort or next(iter(directions), None)) and by_last:
            raise UsageError("--last belongs to --sort", "add --sort NAME")
        return cls(sort, by_last, [*map(RunFilter.parse, where)], directions, limit)

    def table(self, runs: list[Run], unreachable: Mapping[str, str]) -> RunTable:
        whole = RunTable(runs, self.directions)
        for name in filter(None, [self.sort, *self.directions, *(each.name for each in self.filters)]):
            _check_known(whole, name)
        for each in self.filters:
            is_text = isinstance(comparable(each.text), str)  # loss=mse, beside the value of that name
            cell_of = _cells(whole, each.name, is_text)
            runs = [run for run in runs if each.admits(cell_of(run))]
        runs = [run.judged(self.directions) for run in runs]
        if self.sort:
            runs = self._ranked(whole, runs, self.sort)[: self.limit]
        elif self.limit:
            runs = runs[-self.limit :]
        return RunTable(runs, self.directions, self.sort, unreachable)

    def _ranked(self, table: RunTable, runs: list[Run], name: str) -> list[Run]:
        """Those that diverged come after the sound ones, however well they began, and those with no value last."""
        cell_of, is_higher = _cells(table, name), bool(table.higher_is_better(name))
        is_value = name in table.value_names and not table.is_parameter(name)

        def rank(run: Run) -> tuple[int, float, str]:
            cell = cell_of(run)
            if cell is None or isinstance(cell, str):
                return (3, 0, "") if cell is None else (2, 0, cell)
            has_diverged = is_value and (run.has_diverged or not math.isfinite(cell))
            number = run.best.get(name, cell) if is_value and not self.by_last else cell
            if not math.isfinite(number):
                return 2, 0, ""
            return has_diverged, -number if is_higher else number, ""

        return sorted(runs, key=rank)


def _cells(table: RunTable, name: str, is_text: bool = False) -> Callable[[Run], Cell]:
    """A value's cell is its last."""
    if (
        name in table.value_names
        and not table.is_parameter(name)
        and not (is_text and name in table.parameter_names)
    ):
        return lambda run: run.last.get(name)
    if name == "dirty":
        return lambda run: None if run.dirty is None else str(run.dirty).lower()
    if name in FIELDS and (name == "state" or not table.is_parameter(name)):
        return operator.attrgetter(name)
    return lambda run: comparable(run.parameters.get(name))


def _check_known(table: RunTable, name: str) -> None:
    """Until some run has a value, a typo cannot be told from a name that is still to come."""
    if table.value_names and name not in (*FIELDS, *table.value_names) and not table.is_parameter(name):
        names = [*table.value_names, *table.parameter_names]
        close = nearest(name, [*names, *FIELDS])
        hint = f"did you mean '{close}'?" if close else f"choose from: {some(names)}"
        raise UsageError(f"no run has a value or a parameter '{name}'", hint)
