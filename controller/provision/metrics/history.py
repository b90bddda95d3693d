"""A job's recorded numbers, read from the laptop's cache. Prometheus is not needed."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import itemgetter
from typing import NamedTuple

from provision.core import records
from provision.core.records import Record
from provision.metrics import spool
from provision.metrics.cache import MetricStream
from provision.metrics.curves import Curve, curve_of, quantities
from provision_agent.readings import rows
from provision_agent.training.reader import SOURCES


class Series(NamedTuple):
    name: str
    node: str
    labels: tuple[tuple[str, str], ...]

    def label(self, name: str) -> str | None:
        return dict(self.labels).get(name)


def training_records(streams: Iterable[MetricStream], last_bytes: int | None = None) -> Iterator[Record]:
    for stream in streams:
        files = [stream.records(path, last_bytes) for path in stream.files("training-")]
        yield from as_training(heapq.merge(*files, key=itemgetter("time_ms")), stream.attempt)


def parameter_records(streams: Iterable[MetricStream]) -> Iterator[Record]:
    for stream in streams:
        for path in stream.files("parameters-"):
            yield from stream.records(path)


def as_training(found: Iterable[Record], attempt: int) -> Iterator[Record]:
    """With their values as numbers, and their attempt."""
    for record in found:
        with suppress(*spool.MALFORMED):
            if record["source"] in SOURCES:
                values = record["values"] = {name: float(value) for name, value in record["values"].items()}
                record["totals"] = {name: float(value) for name, value in record.get("totals", {}).items()}
                if "superseded" in record:
                    record["superseded"] = [name for name in record["superseded"] if name in values]
                record["attempt"] = attempt
                yield record


def training_curves(
    streams: Iterable[MetricStream], last_bytes: int | None = None, is_live: bool = False
) -> dict[str, Curve]:
    """Each quantity once, from its best source."""
    found = quantities(training_records(streams, last_bytes), is_live)
    return {name: curve_of(quantity) for name, quantity in found.items()}


def system_rows(
    streams: Iterable[MetricStream], last_bytes: int | None = None
) -> Iterator[tuple[float, Series, float]]:
    known: dict[object, Series] = {}
    for stream in streams:
        paths = stream.files("system-")
        if last_bytes:  # each node's last two segments
            newest = {*{path.name[: -len("0000000000000.jsonl")]: path for path in paths}.values()}
            paths = [path for at, path in enumerate(paths) if newest.intersection(paths[at : at + 2])]
        for record in (each for path in paths for each in stream.records(path, last_bytes)):
            with suppress(*spool.MALFORMED):
                for name, labels, value in rows(record["tables"]):
                    key = name, record["node"], *labels.items()
                    if not (series := known.get(key)):
                        pairs = tuple((label, str(text)) for label, text in labels.items())
                        series = known[key] = Series(name, record["node"], pairs)
                    yield record["time_ms"] / 1000, series, float(value)


def system_curves(streams: Iterable[MetricStream], last_bytes: int | None = None) -> dict[Series, Curve]:
    curves: dict[Series, Curve] = defaultdict(Curve)
    for moment, series, value in system_rows(streams, last_bytes):
        curve = curves[series]
        curve.times.append(moment)
        curve.values.append(value)
    return dict(curves)


def dropped_series(streams: Iterable[MetricStream]) -> int:
    caps = (records.load(stream.folder / "capped.json") for stream in streams)
    return max((cap.get("dropped_series", 0) for cap in caps), default=0)
