"""Prometheus's remote-write protocol, version 1. prometheus-client has no sender, and the message is tiny."""

import logging
import re
import struct
from collections.abc import Callable
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

import cramjam

from provision.core.errors import ProvisionError, TemporaryError
from provision.core.frozen import frozen

if TYPE_CHECKING:
    import requests

STALE = struct.pack("<Q", 0x7FF0000000000002)  # the NaN that ends a series
Sample = tuple[int, bytes]  # milliseconds, and a packed double
Batch = dict[bytes, list[Sample]]  # by encoded labels
_HEADERS = {
    "Content-Encoding": "snappy",
    "Content-Type": "application/x-protobuf",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
_TOO_OLD = re.compile(r"out of bounds|too old|timestamp-too-old|too far in the past")
_OUT_OF_ORDER = re.compile(r"out.of.order")
# A server with no window takes nothing from more than about an hour before its newest sample.
HOPELESS_AGE_MS = 3600_000

log = logging.getLogger(__name__)


@frozen
class Destination:
    name: str
    url: str
    cursors: Path  # the folder that remembers what it has taken
    window_s: int  # how late a sample may be; with none, the oldest must go first
    headers: Callable[[], dict[str, str]] = dict
    verify: bool | str = True
    log_segments: Callable[[], list[int]] = list  # see rewinding.py

    @cached_property
    def _session(self) -> "requests.Session":
        import requests  # slow to import, and most commands have nothing to send

        from provision.core.downloads import SystemTrust

        session = requests.Session()
        if self.verify is True:
            session.mount("https://", SystemTrust())
        session.trust_env = not self.url.startswith("http://127.0.0.1:")  # a proxy has no business there
        return session

    def send(self, batch: Batch, now_ms: int) -> int:
        """Returns how many samples were refused for good. Raises where it is worth trying again."""
        batch = {labels: samples for labels, samples in batch.items() if samples}
        if not batch or not (refusal := self._post(encode(batch))):
            return 0
        # One bad sample discards the whole request, and identical resends are harmless: halve until it is alone.
        times = sorted({moment for samples in batch.values() for moment, _ in samples})
        is_too_old = _TOO_OLD.search(refusal)
        is_past_saving = is_too_old and times[-1] < now_ms - HOPELESS_AGE_MS and not self.window_s
        is_late = is_too_old or _OUT_OF_ORDER.search(refusal)
        if is_past_saving or (len(times) == 1 and (len(batch) == 1 or is_late)):
            log.warning("%s refused samples from %d: %s", self.name, times[0], refusal[:200])
            return sum(map(len, batch.values()))
        if len(times) > 1:
            middle = times[len(times) // 2]
            halves = [
                {
                    labels: [each for each in samples if (each[0] < middle) == is_first]
                    for labels, samples in batch.items()
                }
                for is_first in (True, False)
            ]
        else:
            series = [*batch.items()]
            halves = [dict(series[: len(series) // 2]), dict(series[len(series) // 2 :])]
        return sum(self.send(half, now_ms) for half in halves)

    def _post(self, message: bytes) -> str | None:
        """Returns the words of a refusal."""
        body, headers = bytes(cramjam.snappy.compress_raw(message)), _HEADERS | self.headers()
        try:
            response = self._session.post(
                self.url, body, headers=headers, timeout=60, verify=self.verify, allow_redirects=False
            )
        except OSError as error:
            cause = f"{self.name} does not answer: {type(error).__name__}"
            raise TemporaryError(cause, "its metrics are kept") from error
        if response.status_code < 300:
            return None
        if response.status_code == HTTPStatus.BAD_REQUEST:
            return response.text.strip() or "bad request"
        cause = f"{self.name} answered {response.status_code}: {response.text.strip()[:200]}"
        if response.status_code >= 500 or response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            raise TemporaryError(cause, "its metrics are kept")
        raise ProvisionError(cause, "check `remote_write`")


def encode_labels(labels: dict[str, str]) -> bytes:
    pairs = ((name.encode(), text.encode(errors="replace")) for name, text in sorted(labels.items()) if text)
    return b"".join(_field(1, _field(1, name) + _field(2, text)) for name, text in pairs)


def encode(batch: Batch) -> bytes:
    """A WriteRequest: series (1) of labels (1) and samples (2), each a value (1) and a time (2)."""
    frames = {}  # by time: what goes before a sample's value, and what after
    for moment in {moment for samples in batch.values() for moment, _ in samples}:
        stamp = _varint(moment)
        frames[moment] = bytes([0x12, 10 + len(stamp), 0x09]), b"\x10" + stamp
    return b"".join(
        _field(1, labels + b"".join([value.join(frames[moment]) for moment, value in sorted(samples)]))
        for labels, samples in batch.items()
    )


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
