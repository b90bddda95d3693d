"""Prometheus's remote-write protocol, version 1. prometheus-client has no sender, and the message is tiny."""

import logging
import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import cramjam
import requests

from provision.errors import NotYet

BATCH = 5000
_HEADERS = {
    "Content-Encoding": "snappy",
    "Content-Type": "application/x-protobuf",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}

log = logging.getLogger(__name__)


class Point(NamedTuple):
    labels: tuple[tuple[str, str], ...]  # sorted, none empty, __name__ among them
    time_ms: int
    value: float


def send(url: str, points: Sequence[Point]) -> int:
    """Returns how many points Prometheus refused. Raises if it is worth trying again."""
    with requests.Session() as session:
        session.trust_env = False  # a proxy has no business with loopback
        batches = (points[start : start + BATCH] for start in range(0, len(points), BATCH))
        return sum(_send_batch(session, f"{url}/api/v1/write", batch) for batch in batches)


def _send_batch(session: requests.Session, url: str, points: Sequence[Point]) -> int:
    try:
        body = bytes(cramjam.snappy.compress_raw(encode(points)))
        response = session.post(url, data=body, headers=_HEADERS, timeout=30)
    except requests.RequestException as error:
        raise NotYet("Prometheus does not answer", "see `provision status`") from error
    if response.ok:
        return 0
    if response.status_code != requests.codes.bad_request:
        raise NotYet(
            f"Prometheus answered {response.status_code}: {response.text[:200]}", "see `provision status`"
        )
    if len(points) == 1:
        log.warning("Prometheus refused %s: %s", points[0], response.text.strip())
        return 1
    # One bad sample discards the whole request, and identical resends are harmless: halve until it is alone.
    middle = len(points) // 2
    return _send_batch(session, url, points[:middle]) + _send_batch(session, url, points[middle:])


def encode(points: Sequence[Point]) -> bytes:
    """A WriteRequest: series (1) of labels (1) and samples (2)."""
    series = defaultdict(list)
    for point in points:
        series[point.labels].append(point)
    message = bytearray()
    for labels, samples in series.items():
        parts = [_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in labels]
        parts += [
            _field(2, b"\x09" + struct.pack("<d", sample.value) + b"\x10" + _varint(sample.time_ms))
            for sample in sorted(samples, key=lambda sample: sample.time_ms)
        ]
        message += _field(1, b"".join(parts))
    return bytes(message)


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
