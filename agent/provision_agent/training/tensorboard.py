"""Scalars in TensorBoard's event files: length-prefixed protocol buffers, read with no library."""

from __future__ import annotations

import os
import re
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Iterator

from provision_agent.training.reader import Reader, TimedStep

MAX_EVENT_BYTES = 1 << 16  # larger ones are images and graphs
MAX_FOLDERS, MAX_EVENTS = 500, 20_000
_FLOAT, _DOUBLE = 1, 2


def scalars_of(event: bytes) -> tuple[float, int, dict[str, float]]:
    """Its time, its step, and its values by tag."""
    top, values = dict(_fields(event)), {}
    for _, encoded in _fields(top.get(5, b"")):
        value = dict(_fields(encoded))
        tensor = dict(_fields(value.get(8, b"")))
        is_scalar = tensor.get(1) in (_FLOAT, _DOUBLE) and not tensor.get(2)
        content = value.get(2) or (is_scalar and (tensor.get(4) or tensor.get(5) or tensor.get(6)))
        if content and len(content) in (4, 8):
            number = struct.unpack("<f" if len(content) == 4 else "<d", content)[0]
            tag = value[1].decode(errors="replace")
            values[tag] = float(f"{number:.7g}") if len(content) == 4 else number
    step = top.get(2, 0)
    return struct.unpack("<d", top[1])[0], step - (step >> 63 << 64), values  # two's complement


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    at = 0

    def varint() -> int:
        nonlocal at
        number = 0
        for shift in range(0, 70, 7):
            number, at = number | (message[at] & 0x7F) << shift, at + 1
            if message[at - 1] < 0x80:
                break
        return number

    while at < len(message):
        number, kind = divmod(varint(), 8)
        if kind == 0:
            yield number, varint()
        else:
            size = varint() if kind == 2 else {1: 8, 5: 4}[kind]
            yield number, message[at : at + size]
            at += size


class TensorBoardReader(Reader):
    source = "tensorboard"

    def __init__(self, folders: list[str], since: float, is_ours: Callable[[int], bool] | None) -> None:
        """In a folder that other jobs share, `is_ours` tells by the process number in a file's name."""
        self._folders, self._since, self._is_ours = folders, since, is_ours
        self._offsets: dict[str, int] = {}
        self._search_at = 0.0

    def read(self, is_last: bool) -> list[TimedStep]:
        if is_last or time.monotonic() >= self._search_at:
            self._search()
        events: list[tuple[float, int, dict[str, float]]] = []
        for path in self._offsets:
            with suppress(OSError):
                events += self._read(path)
        steps: list[TimedStep] = []
        for moment, step, values in sorted(events, key=lambda event: event[0]):
            if steps and steps[-1][1]["step"] == step and steps[-1][1].keys().isdisjoint(values):
                steps[-1][1].update(values)
            else:
                steps.append((moment, {**values, "step": step}, {}))
        return steps

    def _search(self) -> None:
        started = time.monotonic()
        for top in self._folders:
            for _, (folder, inner, files) in zip(range(MAX_FOLDERS), os.walk(top)):
                inner[:] = [name for name in inner if len(files) < 1000 and not name.startswith((".", "__"))]
                for name in (name for name in files if "tfevents" in name):
                    pids = map(int, re.findall(r"\.(\d+)(?=\.)", name))
                    if not self._is_ours or any(map(self._is_ours, pids)):
                        self._offsets.setdefault(str(Path(folder, name)), 0)
        self._search_at = started + max(5, 500 * (time.monotonic() - started))

    def _read(self, path: str) -> Iterator[tuple[float, int, dict[str, float]]]:
        with Path(path).open("rb") as file:
            found = os.fstat(file.fileno())
            for _ in range(MAX_EVENTS if found.st_mtime >= self._since - 60 else 0):
                file.seek(self._offsets[path])
                size = int.from_bytes(file.read(12)[:8], "little")
                if not size or self._offsets[path] + size + 16 > found.st_size:
                    return
                self._offsets[path] += size + 16
                with suppress(LookupError, TypeError, AttributeError, struct.error):
                    event = scalars_of(file.read(size)) if size <= MAX_EVENT_BYTES else None
                    if event and event[2] and self._since <= event[0] < time.time() + 60:
                        yield event
