"""Reading the agent's spool. Pure, and trusting nothing: a shared file system can return half a line or NULs."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from provision.monitoring.remote_write import Point
from provision.records import FORMAT, Record

_METRIC = re.compile(r"provision_\w+", re.ASCII)
_LABEL = re.compile(r"[a-z]\w*", re.ASCII)


def whole_lines(data: bytes, is_settled: bool) -> bytes:
    """NULs at the end of a growing file are data still to come; in a file at rest they are just a bad line."""
    if not is_settled:
        data = data.partition(b"\0")[0]
    return data[: data.rfind(b"\n") + 1]


def points(lines: bytes, labels: dict[str, str], correction_ms: int = 0) -> Iterator[Point]:
    for line in lines.splitlines():
        with suppress(ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            yield from _points_of(json.loads(line.rpartition(b"\0")[2]), labels, correction_ms)


def _points_of(record: Record, labels: dict[str, str], correction_ms: int) -> list[Point]:
    time_ms, found = int(record["time_ms"]) + correction_ms, []
    if record["format"] > FORMAT or not 0 < time_ms < 1 << 62:
        return []
    for name, own, value in record["samples"]:
        if _METRIC.fullmatch(name) and all(map(_LABEL.fullmatch, own)):
            every = {**own, **labels, "node": record["node"], "__name__": name}
            clean = ((key, text.encode(errors="replace").decode()) for key, text in every.items() if text)
            found.append(Point(tuple(sorted(clean)), time_ms, float(value)))
    return found
