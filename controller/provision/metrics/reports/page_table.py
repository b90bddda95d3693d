"""The table of runs as the page's script takes it. A cell is its text, and its number if it has one. Pure."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from provision.core.formatting import span
from provision.jobs.parameters import comparable
from provision.metrics.runs.table import Run, RunTable

MAX_COLUMNS = 40  # of parameters, and again of values
FIRST_PARAMETERS, FIRST_VALUES = 4, 3  # the rest go last
Cell = tuple[str, float | None]


def table_data(table: RunTable, as_tasks: bool) -> dict[str, Any]:
    """`ranking` has the runs' numbers, the best first by the value that matters most.

    `as_tasks` is for the runs of one sweep, which go by their numbers.
    """
    headings, order = [*_headings(table, as_tasks)], [*range(len(table.runs))]
    lead = next((name for name in _value_names(table)[:1] if table.higher_is_better(name) is not None), None)
    is_descending = bool(lead and table.higher_is_better(lead))
    if lead:
        last = [run.last.get(lead, math.nan) * (-1 if is_descending else 1) for run in table.runs]
        order.sort(key=lambda at: last[at] if math.isfinite(last[at]) else math.inf)
    sort = {"key": f"value:{lead}" if lead else "job", "is_descending": is_descending}
    return {"headings": headings, "sort": sort, "ranking": order}


def rows_data(table: RunTable, as_tasks: bool) -> list[dict[str, Any]]:
    names = _value_names(table)
    return [_row(table, run, names, as_tasks) for run in table.runs]


def _row(table: RunTable, run: Run, names: list[str], as_tasks: bool) -> dict[str, Any]:
    cells: dict[str, Cell] = {
        "job": (run.job.rpartition("_")[2] if as_tasks else run.job, None),
        "state": (run.state + " (diverged)" * run.has_diverged, None),
        "cluster": (run.cluster, None),
        "commit": (f"{run.commit[:7]}{'*' * bool(run.dirty)}" if run.commit else "", None),
        "gpu_hours": (f"{run.gpu_hours:.2f}", run.gpu_hours),
        "time": ("" if run.elapsed_s is None else span(run.elapsed_s), run.elapsed_s),
    }
    for name in table.parameter_names[:MAX_COLUMNS]:
        if name in run.parameters:
            cells[f"parameter:{name}"] = (run.parameters[name], _finite(comparable(run.parameters[name])))
    return {
        "key": f"{run.cluster}/{run.job}",
        "label": table.label(run),
        "cells": cells | _value_cells(names, run.last),
        "best": _value_cells(names, run.best),
    }


def _value_names(table: RunTable) -> list[str]:
    return [name for name in table.value_names if not table.is_parameter(name)][:MAX_COLUMNS]


def _headings(table: RunTable, as_tasks: bool) -> Iterator[dict[str, str | None]]:
    def heading(
        key: str, title: str, kind: str = "text", is_higher: bool | None = None
    ) -> dict[str, str | None]:
        better = None if is_higher is None else "higher" if is_higher else "lower"
        return {"key": key, "title": title, "kind": kind, "better": better}

    parameters = [heading(f"parameter:{name}", name, "parameter") for name in table.parameter_names]
    values = [
        heading(f"value:{name}", name, "value", table.higher_is_better(name)) for name in _value_names(table)
    ]
    yield heading("job", "Task" if as_tasks else "Run")
    # The value that ranks them stays in sight on a narrow window.
    yield from (*values[:1], *parameters[:FIRST_PARAMETERS], *values[1:FIRST_VALUES])
    yield heading("state", "State", "state")
    if len({run.cluster for run in table.runs}) > 1:
        yield heading("cluster", "Cluster")
    if any(run.commit for run in table.runs):
        yield heading("commit", "Commit")
    if any(run.gpu_hours for run in table.runs):
        yield heading("gpu_hours", "GPU-hours", "number")
    yield heading("time", "Time", "number")
    yield from (*parameters[FIRST_PARAMETERS:MAX_COLUMNS], *values[FIRST_VALUES:])


def _value_cells(names: list[str], values: Mapping[str, float]) -> dict[str, Cell]:
    return {
        f"value:{name}": (f"{values[name]:.6g}", _finite(values[name])) for name in names if name in values
    }


def _finite(value: float | str | None) -> float | None:
    """JSON has no NaN and no infinity."""
    return value if isinstance(value, int | float) and math.isfinite(value) else None
