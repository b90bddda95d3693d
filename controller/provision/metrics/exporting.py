"""`provision metrics export`: a job's series as CSV or JSON."""

import csv
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import TextIO

from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics import history
from provision.metrics.cache import MetricStream, SpoolCache
from provision.metrics.fetching import fetch
from provision_agent.spool import plain

SeriesJson = dict[str, list[float | str]]
_ABOUT_A_STEP = ("timestamp", "node", "attempt", "source", "rank")


def recorded(tracker: Tracker, jobs: Sequence[JobInfo]) -> dict[str, list[MetricStream]]:
    """By job, brought up to date."""
    for home, root in {(job.home, job.layout.root) for job in jobs}:
        ids = [job.id for job in jobs if job.home == home]
        fetch(SpoolCache(tracker.name, root), tracker.remote_at(home), ids, tracker.ui)
    return {job.id: SpoolCache(tracker.name, job.layout.root).of_job(job.id) for job in jobs}


def curves_of(streams: list[MetricStream], resources: bool) -> dict[str, history.Curve]:
    curves = history.training_curves(streams)
    if resources:
        for series, curve in history.system_curves(streams).items():
            labels = ",".join(f'{name}="{text}"' for name, text in (("node", series.node), *series.labels))
            curves[f"provision_{series.name}{{{labels}}}"] = curve
    return curves


def as_json(curves: dict[str, history.Curve]) -> dict[str, SeriesJson]:
    return {
        "series": {name: [*map(plain, curve.values)] for name, curve in curves.items()},
        "steps": {name: [*curve.steps] for name, curve in curves.items() if curve.steps},
        "times": {name: [*curve.times] for name, curve in curves.items()},
    }


def write_csv(streams: list[MetricStream], resources: bool, file: TextIO) -> None:
    rows = _resource_rows(streams) if resources else _step_rows(streams)
    csv.writer(file, lineterminator="\n").writerows([_as_cell(cell) for cell in row] for row in rows)


def _step_rows(streams: list[MetricStream]) -> Iterator[list[object]]:
    names = [*{name: None for record in history.training_records(streams) for name in record["values"]}]
    names.sort(key=lambda name: name not in history.COUNTERS)
    yield [*_ABOUT_A_STEP, *(f"{name} (value)" if name in _ABOUT_A_STEP else name for name in names)]
    for record in history.training_records(streams):
        about = [_iso(record["time_ms"] / 1000), record["node"], record["attempt"], record["source"]]
        yield [*about, record.get("rank", 0), *(record["values"].get(name, "") for name in names)]


def _resource_rows(streams: list[MetricStream]) -> Iterator[list[object]]:
    yield ["timestamp", "node", "metric", "labels", "value"]
    for moment, series, value in history.system_rows(streams):
        labels = " ".join(map("=".join, series.labels))
        yield [_iso(moment), series.node, f"provision_{series.name}", labels, value]


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, timezone.utc).isoformat(timespec="milliseconds")


def _as_cell(cell: object) -> object:
    """Text that a spreadsheet would not run, nor a terminal obey."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    text = "".join(character if character.isprintable() else " " for character in str(cell))
    return f"'{text}" if re.match(r"\s*[=+@-]", text) else text
