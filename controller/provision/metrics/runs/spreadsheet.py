"""The table of runs as CSV, with every parameter and value."""

import csv
from datetime import datetime, timezone
from typing import TextIO

from provision.jobs.parameters import comparable
from provision.metrics.exporting import as_cell
from provision.metrics.runs.table import RunTable

_ABOUT = ("job", "cluster", "name", "state", "commit", "dirty", "gpu_hours", "elapsed_s")


def write_csv(table: RunTable, file: TextIO) -> None:
    runs, values = table.runs, table.value_names
    parameters = [
        *dict.fromkeys([*table.parameter_names, *(name for run in runs for name in run.parameters)])
    ]
    judged = [name for name in values if any(name in run.best for run in runs)]
    head = [*_ABOUT, "submitted"]
    for kind, names in (("parameter", parameters), ("last", values), ("best", [f"best_{n}" for n in judged])):
        taken = {*head}
        head += [f"{name} ({kind})" if name in taken else name for name in names]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, head))
    for run in runs:
        row = [getattr(run, name) for name in _ABOUT]
        row.append(datetime.fromtimestamp(run.submitted, timezone.utc).isoformat(timespec="seconds"))
        row += [*map(run.parameters.get, parameters), *map(run.last.get, values), *map(run.best.get, judged)]
        writer.writerow(map(_cell, row))


def _cell(cell: object) -> object:
    """A negative number is no formula, and stays a number."""
    is_number = isinstance(cell, str) and not isinstance(comparable(cell), str)
    return "" if cell is None else cell if is_number else as_cell(cell)
