"""From a stream's records to time series, no more of them than a job may have. Pure."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from provision.core.records import Record
from provision.metrics import spool
from provision.metrics.remote_write import STALE, Batch, encode_labels

MAX_SERIES = 5000  # for each attempt: about 60 GPUs
MAX_LABEL_LENGTH = 200
_NAME = re.compile(r"[a-z]\w{0,99}", re.ASCII)
_pack = struct.Struct("<d").pack


class SeriesEncoder:
    def __init__(
        self,
        labels: dict[str, str],
        known: list[dict[str, str]],
        limit: int = MAX_SERIES,
        *,
        parameters: str = "",
    ) -> None:
        self._labels, self._limit, self._parameters = labels, limit, parameters
        self.known = {encode_labels(each): each for each in known}
        self.superseded: set[tuple[str, str]] = set()  # by source and name: a better source reports it too
        self.dropped: set[bytes] = set()
        self._columns: dict[object, dict[str, list[bytes | None]]] = defaultdict(dict)

    def batch(self, records: Iterable[Record], earliest_ms: int, latest_ms: int) -> Batch:
        batch: Batch = defaultdict(list)
        records = [*records]
        for record in records:
            with suppress(*spool.MALFORMED):
                self._end_superseded(batch, record, earliest_ms < record["time_ms"] < latest_ms)
        for record in records:
            if earliest_ms < record["time_ms"] < latest_ms and not record.get("crowded"):
                with suppress(*spool.MALFORMED):
                    for label_sets, columns in record.get("tables") or self._as_tables(record):
                        self._add(batch, record, label_sets, columns)
                        if self._parameters and "job_info" in columns:
                            self._add(
                                batch,
                                record,
                                [{"parameters": self._parameters}],
                                {"job_parameters_info": [1]},
                            )
        batch.pop(None, None)  # type: ignore[call-overload]
        return batch

    def key(self, name: str, node: str, own: dict[str, str], is_exempt: bool = False) -> bytes | None:
        if len(own) > 10 or not _NAME.fullmatch(name) or not all(map(_NAME.fullmatch, own)):
            return None
        labels = {"node": node} | own | self._labels | {"__name__": f"provision_{name}"}
        labels = {label: str(text)[:MAX_LABEL_LENGTH] for label, text in labels.items()}
        key = encode_labels(labels)
        if key not in self.known and len(self.known) >= self._limit and not is_exempt:
            if len(self.dropped) < 10 * self._limit:
                self.dropped.add(key)
            return None
        self.known[key] = labels
        return key

    def _add(self, batch: Batch, record: Record, label_sets: list[dict[str, str]], columns: Record) -> None:
        if len(self._columns) > self._limit:
            self._columns.clear()
        node, moment = record["node"], record["time_ms"]
        known = self._columns[(node, *(tuple(labels.items()) for labels in label_sets))]
        for name, values in columns.items():
            keys = known.get(name)
            if keys is None or len(keys) < len(values):
                keys = known[name] = [self.key(name, node, labels) for labels in label_sets[: len(values)]]
            for key, value in zip(keys, values, strict=False):
                try:
                    batch[key].append((moment, _pack(float(value))))  # type: ignore[index]
                except spool.MALFORMED:
                    continue

    def _end_superseded(self, batch: Batch, record: Record, is_in_time: bool) -> None:
        for name in record.get("superseded", ()):
            if (record["source"], name) not in self.superseded and len(self.superseded) < self._limit:
                self.superseded.add((record["source"], name))
                for key, labels in self.known.items() if is_in_time else ():
                    if (labels.get("source"), labels.get("name")) == (record["source"], name):
                        batch[key].append((record["time_ms"], STALE))

    def _as_tables(self, record: Record) -> list[Any]:
        source, values = record["source"], record["values"]
        if self.superseded:
            values = {name: value for name, value in values.items() if (source, name) not in self.superseded}
        own = {"source": source, "rank": str(record.get("rank") or "")}
        return [([{"name": name, **own} for name in values], {"training_metric": [*values.values()]})]
