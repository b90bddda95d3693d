"""Reading the agent's records. Pure, and trusting nothing: a shared file system can return half a line or NULs."""

import json
import re
from collections.abc import Iterator
from typing import Any

from provision.core.records import FORMAT, Record

MAX_RECORD_BYTES = 1 << 20
# What handling a record of the wrong shape can raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)
_START = re.compile(rb'\{"format": ?\d+,')  # a training value of that name has a decimal point
_TIME = re.compile(rb'"time_ms": ?(\d{1,15})')


def whole_lines(data: bytes, is_settled: bool) -> bytes:
    """NULs at the end of a growing file are data still to come; in a file at rest they are just a bad line."""
    if not is_settled:
        data = data.partition(b"\0")[0]
    end = data.rfind(b"\n") + 1
    # A line that is too long to wait for is passed over.
    return data if len(data) - end > MAX_RECORD_BYTES else data[:end]


def time_of(line: bytes) -> int | None:
    found = _TIME.search(line, 0, 200)
    return int(found[1]) if found else None


def records_in(lines: bytes, correction_ms: int = 0) -> Iterator[Record]:
    for line in lines.split(b"\n"):
        try:
            if 0 < len(line) <= MAX_RECORD_BYTES:
                record = _last_record(line)
                record["time_ms"] = int(record["time_ms"]) + correction_ms
                is_known = record["format"] <= FORMAT
                if is_known and 0 < record["time_ms"] < 1 << 42 and type(record["node"]) is str:
                    yield record
        except MALFORMED:
            continue


def _last_record(line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:  # a torn one may stand before it
        return json.loads(line[max((found.start() for found in _START.finditer(line)), default=0) :])
