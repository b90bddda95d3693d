"""`provision metrics export`: a job's series as CSV or JSON."""

import csv
import math
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import TextIO

from provision.core.records import Record
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics import history
from provision.metrics.cache import MetricStream, SpoolCache
from provision.metrics.curves import Curve, Track, quantities
from provision.metrics.fetching import fetch
from provision.metrics.notices import log_unreadable
from provision_agent.spool import plain
from provision_agent.training.reader import COUNTERS

SeriesJson = dict[str, list[float | str]]
_ABOUT_A_STEP = ("timestamp", "node", "attempt", "source", "rank")


def recorded(tracker: Tracker, jobs: Sequence[JobInfo]) -> dict[str, list[MetricStream]]:
    """By job, brought up to date."""
    for home, root in {(job.home, job.layout.root) for job in jobs}:
        ids = [job.id for job in jobs if job.home == home]
        fetch(SpoolCache(tracker.name, root), tracker.remote_at(home), ids, tracker.ui)
    found = {job.id: SpoolCache(tracker.name, job.layout.root).of_job(job.id) for job in jobs}
    for job, streams in found.items():
        if any(stream.note.get("is_incomplete") for stream in streams):
            tracker.ui.tell("warning", log_unreadable(job))
    return found


def curves_of(streams: list[MetricStream], resources: bool) -> dict[str, Curve]:
    curves = history.training_curves(streams)
    if resources:
        for series, curve in history.system_curves(streams).items():
            labels = ",".join(f'{name}="{text}"' for name, text in (("node", series.node), *series.labels))
            curves[f"provision_{series.name}{{{labels}}}"] = curve
    return curves


def as_json(curves: dict[str, Curve]) -> dict[str, SeriesJson]:
    return {
        "series": {name: [*map(plain, curve.values)] for name, curve in curves.items()},
        "steps": {name: [*curve.steps] for name, curve in curves.items() if curve.steps},
        "times": {name: [*curve.times] for name, curve in curves.items()},
    }


def write_csv(streams: list[MetricStream], resources: bool, file: TextIO) -> None:
    rows = _resource_rows(streams) if resources else _step_rows(streams)
    csv.writer(file, lineterminator="\n").writerows([as_cell(cell) for cell in row] for row in rows)


def _step_rows(streams: list[MetricStream]) -> Iterator[list[object]]:
    """A record keeps its counters, and those of its values that are in a curve. Other ranks' records are whole."""
    names: dict[str, None] = {}
    chosen: dict[tuple[str, str], tuple[str, Track]] = {}
    for name, quantity in quantities(_noting_names(history.training_records(streams), names)).items():
        for part in quantity:
            key = part.source, part.name
            chosen[key] = name, chosen[key][1].followed_by(part) if key in chosen else part
            names.update({name: None} | ({"step": None} if part.has_steps else {}))
    columns = sorted(names, key=lambda name: name not in COUNTERS)
    yield [*_ABOUT_A_STEP, *(f"{name} (value)" if name in _ABOUT_A_STEP else name for name in columns)]
    for row, record in enumerate(history.training_records(streams)):
        values = record["values"] if record.get("rank") else _chosen_values(row, record, chosen)
        if values:
            about = [_iso(record["time_ms"] / 1000), record["node"], record["attempt"], record["source"]]
            yield [*about, record.get("rank", 0), *(values.get(name, "") for name in columns)]


def _noting_names(records: Iterator[Record], names: dict[str, None]) -> Iterator[Record]:
    """Those of other ranks, which no curve has."""
    for record in records:
        names.update(dict.fromkeys(record["values"]) if record.get("rank") else {})
        yield record


def _chosen_values(
    row: int, record: Record, chosen: dict[tuple[str, str], tuple[str, Track]]
) -> dict[str, float]:
    values, counters = {}, {name: value for name, value in record["values"].items() if name in COUNTERS}
    is_counters_only = len(counters) == len(record["values"])
    for own_name, value in record["values"].items():
        name, track = chosen.get((record["source"], own_name), ("", None))
        if track and (own_name not in COUNTERS or is_counters_only):
            at = bisect_left(track.rows, row)
            if at < len(track.rows) and track.rows[at] == row:
                values[name] = value
                if track.has_steps and math.isfinite(track.curve.steps[at]):
                    counters["step"] = track.curve.steps[at]
    return values and values | counters


def _resource_rows(streams: list[MetricStream]) -> Iterator[list[object]]:
    yield ["timestamp", "node", "metric", "labels", "value"]
    for moment, series, value in history.system_rows(streams):
        labels = " ".join(map("=".join, series.labels))
        yield [_iso(moment), series.node, f"provision_{series.name}", labels, value]


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, timezone.utc).isoformat(timespec="milliseconds")


def as_cell(cell: object) -> object:
    """Text that a spreadsheet would not run, nor a terminal obey."""
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() and abs(cell) < 1e15 else cell
    text = "".join(character if character.isprintable() else " " for character in str(cell))
    return f"'{text}" if re.match(r"\s*[=+@-]", text) else text
