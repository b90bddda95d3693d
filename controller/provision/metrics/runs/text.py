"""The table of runs as lines that fit a terminal. Pure."""

from collections.abc import Iterator
from typing import NamedTuple

from provision.core.formatting import clock, some
from provision.core.safe_text import printable
from provision.metrics.runs.importance import importance
from provision.metrics.runs.table import Run, RunTable

MAX_CELL, MAX_HEAD = 24, 32
GAP = "  "
FIRST_PARAMETERS = 3  # these go before all values but the first
_JOB, _PARAMETER, _STATE, _VALUE, _ABOUT = range(5)  # from left to right


class Column(NamedTuple):
    place: int
    head: str
    cells: list[str]

    @property
    def width(self) -> int:
        return max(map(len, [self.head, *self.cells]))


def table_lines(table: RunTable, width: int, as_tasks: bool = False) -> list[str]:
    """The columns that matter most, and a line naming the rest. `as_tasks` is for the runs of one sweep."""
    shown: list[Column] = []
    hidden: list[str] = []
    used, full = -len(GAP), set()
    for column in _by_priority(table, as_tasks):
        # A narrow column does not take the place of a more important one of its kind.
        if len(shown) < 2 or (column.place not in full and used + len(GAP) + column.width <= width):
            shown.append(column)
            used += len(GAP) + column.width
        else:
            hidden.append(column.head)
            full.add(column.place)
    shown.sort(key=lambda column: column.place)
    widths = [column.width for column in shown]
    rows = zip(*([column.head, *column.cells] for column in shown), strict=True)
    lines = [GAP.join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if hidden:
        note = f"Not shown: {some(hidden)}"
        lines.append(note if len(note) <= width else f"Columns not shown: {len(hidden):,}")
    return lines


def _by_priority(table: RunTable, as_tasks: bool) -> Iterator[Column]:
    runs, parameters = table.runs, [*_parameter_columns(table)]
    names = [name for name in table.value_names if not table.is_parameter(name)]
    results = [name for name in names if importance(name) <= 2 or name == table.sorted_by] or names[:1]
    if as_tasks:
        yield Column(_JOB, "TASK", [run.job.rpartition("_")[2] for run in runs])
    else:
        yield Column(_JOB, "JOB", [printable(run.job) for run in runs])
    lead = [*_value_columns(runs, results[0], with_best=True)] if results else []
    yield from lead[::-1] if table.sorted_by else lead[:1]
    yield Column(_STATE, "STATE", [run.state + " (diverged)" * run.has_diverged for run in runs])
    yield from parameters[:FIRST_PARAMETERS]
    yield from [] if table.sorted_by else lead[1:]
    yield from (column for name in results[1:3] for column in _value_columns(runs, name))
    yield from _about_columns(runs, as_tasks)
    yield from parameters[FIRST_PARAMETERS:]
    rest = [*results[3:], *(name for name in names if name not in results)]
    yield from (column for name in rest for column in _value_columns(runs, name))


def _parameter_columns(table: RunTable) -> Iterator[Column]:
    """One that a trainer saved under a longer name, as `optim.lr` for `lr`, is shown once."""
    seen = set()
    names = table.parameter_names if len(table.runs) > 1 else [*table.runs[0].parameters]
    for name in sorted(names, key=lambda name: name != table.sorted_by):
        if (key := (name.rpartition(".")[2], *table.column(name))) not in seen:
            seen.add(key)
            cells = [_shortened(run.parameters.get(name, ""), MAX_CELL) for run in table.runs]
            yield Column(_PARAMETER, _shortened(name, MAX_HEAD), cells)


def _value_columns(runs: list[Run], name: str, with_best: bool = False) -> Iterator[Column]:
    head, last = _shortened(name, MAX_HEAD), [_number(run.last.get(name)) for run in runs]
    best = [_number(run.best.get(name)) for run in runs] if with_best else []
    yield Column(_VALUE, head, last)
    if any(one and one != other for one, other in zip(best, last, strict=False)):
        yield Column(_VALUE, f"best {head}", best)


def _about_columns(runs: list[Run], as_tasks: bool) -> Iterator[Column]:
    if len({run.cluster for run in runs}) > 1:
        yield Column(_ABOUT, "CLUSTER", [_shortened(run.cluster, MAX_CELL) for run in runs])
    if not as_tasks and any(run.commit for run in runs):
        commits = [
            f"{printable(run.commit)[:7]}{'*' * bool(run.dirty)}" if run.commit else "" for run in runs
        ]
        yield Column(_ABOUT, "COMMIT", commits)
    if not as_tasks and any(run.gpu_hours for run in runs):
        yield Column(_ABOUT, "GPU-HOURS", [f"{run.gpu_hours:.2f}" for run in runs])
    times = ["" if run.elapsed_s is None else clock(run.elapsed_s) for run in runs]
    yield Column(_STATE if as_tasks else _ABOUT, "TIME", times)


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.6g}"


def _shortened(text: str, length: int) -> str:
    """In the middle, since paths and names differ at either end."""
    plain, half = printable(text), length // 2 - 1
    return plain if len(plain) <= length else f"{plain[:half]}..{plain[-half:]}"
