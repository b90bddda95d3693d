"""Append-only files of JSON lines. Each has one writer, because NFS cannot append safely from two."""

from __future__ import annotations

import json
import math
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import AbstractSet, Any, Iterable, Iterator

from provision_agent.supervisor.schedulers import node_name

FORMAT = 1
FOLDER_VARIABLE = "PROVISION_SPOOL"
MAX_NAMES = 200  # each name is a time series
MAX_MAIN_NAMES = 50  # more, for those that matter most: a flood of per-layer values must not hide the loss
MAX_VITAL_NAMES = 10
MAX_NAME_LENGTH = 100
MAX_AHEAD_MS = 1000
MAX_OWED_BYTES = 4 << 20
SEGMENT_BYTES, MAX_SEGMENTS, MAX_AGE_S = 8 << 20, 32, 30 * 86400

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_VITAL_NAME = re.compile(r"(?i)((train|val|valid|eval|test|total)[_/])?loss|step|epoch")
_MAIN_NAME = re.compile(r"(?i)(loss|acc|accuracy|step|epoch)$|^loss")


def has_room_for(name: str, taken: int) -> bool:
    """The last places are kept, so that an accuracy for each of a thousand classes does not crowd out the loss."""
    if taken < MAX_NAMES + MAX_MAIN_NAMES:
        return taken < MAX_NAMES or bool(_MAIN_NAME.search(name))
    return taken < MAX_NAMES + MAX_MAIN_NAMES + MAX_VITAL_NAMES and bool(_VITAL_NAME.fullmatch(name))


def plain(value: float) -> float | str:
    """JSON has no NaN."""
    return value if math.isfinite(value) else str(value)


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        self._owed = bytearray()
        self._tried_at: int | None = None

    @property
    def is_behind(self) -> bool:
        return bool(self._owed)

    def append(self, text: str) -> None:
        """What a full disk does not take is kept, within bounds, and goes first the next time."""
        if len(self._owed) < MAX_OWED_BYTES:
            self._owed += text.encode("ascii")
        if not self._owed:
            return
        # Opened each time: a shared file system shows other machines only what has been closed.
        with self.path.open("ab") as file:
            if self._tried_at is not None:
                del self._owed[: max(0, file.tell() - self._tried_at)]
            self._tried_at = file.tell()
            file.write(bytes(self._owed))
        self.size, self._tried_at = self._tried_at + len(self._owed), None
        self._owed.clear()


def write_parameters(folder: str, parameters: dict[str, str]) -> None:
    """Each record holds them all, and replaces the one before."""
    node = node_name()
    record = {"format": FORMAT, "time_ms": int(time.time() * 1000), "node": node, "parameters": parameters}
    _File(Path(folder, f"parameters-{node}-{os.getpid()}.jsonl")).append(_encode(record) + "\n")


class SystemSpool:
    """Readings of the hardware, in segments, of which the oldest go."""

    def __init__(self, folder: str, node: str) -> None:
        self._folder, self._node = Path(folder), node
        self._file = self._begin_segment()
        # Before this process, if it follows an agent that was killed.
        self.began = min(int(path.stem[-13:]) for path in [self._file.path, *self._segments()]) / 1000

    def write(self, tables: list[Any], moment: float) -> None:
        if self._file.size >= SEGMENT_BYTES:
            self._file = self._begin_segment()
        record = {"format": FORMAT, "time_ms": int(moment * 1000), "node": self._node, "tables": tables}
        self._file.append(_encode(record) + "\n")

    def _segments(self) -> list[Path]:
        """The newest first."""
        return sorted(self._folder.glob(f"system-{self._node}-{'[0-9]' * 13}.jsonl"), reverse=True)

    def _begin_segment(self) -> _File:
        earlier = self._segments()
        for count, path in enumerate(earlier, start=1):
            with suppress(OSError):
                if count >= MAX_SEGMENTS or time.time() - path.stat().st_mtime > MAX_AGE_S:
                    path.unlink()
        number = max([int(time.time() * 1000), *(int(path.stem[-13:]) + 1 for path in earlier[:1])])
        return _File(self._folder / f"system-{self._node}-{number}.jsonl")


def _records(path: Path, offset: int) -> Iterator[dict[str, Any]]:
    with path.open("rb") as lines:
        lines.seek(offset)
        for line in lines:
            with suppress(ValueError):
                yield json.loads(line)


class TrainingSpool:
    """Every step of one source. It is never cut short."""

    def __init__(
        self,
        folder: str,
        source: str,
        rank: int = 0,
        stream: int = 0,
        node: str | None = None,
        pid: int | None = None,
    ) -> None:
        """With the node and the process of a writer that has ended, it goes on with that one's file."""
        node = node or node_name()
        self._stem = f"training-{source}{stream or ''}-{node}-"
        self._file = _File(Path(folder, f"{self._stem}{pid or os.getpid()}.jsonl"))
        self._about = _encode({"node": node, "source": source, **({"rank": rank} if rank else {})})[1:-1]
        self._names: set[str] = set()
        self.last_ms = 0

    def write(
        self,
        steps: Iterable[tuple[float, dict[str, float], dict[str, float]]],
        superseded: AbstractSet[str] = frozenset(),
    ) -> None:
        """Each step is a time, values, and the totals that any counters among them go up to.

        A superseded name is one that a better source reports too. It is kept, but not sent to Prometheus.
        """
        self._file.append("".join([self._line(*step, superseded) for step in steps]))

    @property
    def is_behind(self) -> bool:
        """A full disk has not taken all that it was given."""
        return self._file.is_behind

    def end_torn_line(self) -> None:
        """A writer that met a full disk may have left one, which would swallow the next."""
        with suppress(FileNotFoundError), self._file.path.open("rb+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read(1) not in (b"", b"\n"):
                file.write(b"\n")

    def earlier(self) -> Iterator[dict[str, Any]]:
        """The steps that an agent wrote before it was killed."""
        for path in self._file.path.parent.glob(f"{self._stem}*.jsonl"):
            yield from _records(path, 0)

    @property
    def size(self) -> int:
        """Of this writer's file."""
        return self._file.path.stat().st_size if self._file.path.exists() else 0

    def after(self, offset: int) -> Iterator[dict[str, Any]]:
        """The steps that this writer's file has gained since it had that size."""
        return _records(self._file.path, offset) if self.size else iter(())

    def count_earlier(self) -> int:
        """This agent's times go on from theirs."""
        count = 0
        for record in self.earlier():
            self.last_ms, count = max(self.last_ms, record["time_ms"]), count + 1
        return count

    def _line(
        self, moment: float, values: dict[str, float], totals: dict[str, float], superseded: AbstractSet[str]
    ) -> str:
        now_ms, more = int(moment * 1000), f',"totals":{_encode(totals)}' if totals else ""
        # Prometheus takes one value for each millisecond. Steps that come faster for long are only kept here.
        if self.last_ms - now_ms < MAX_AHEAD_MS:
            self.last_ms = max(self.last_ms + 1, now_ms)
        else:
            more += ',"crowded":true'
        if not self._names.issuperset(values):
            values = {name[:MAX_NAME_LENGTH]: value for name, value in values.items()}
            for name in values:
                if has_room_for(name, len(self._names)):
                    self._names.add(name)
            values = {name: value for name, value in values.items() if name in self._names}
        if superseded and not superseded.isdisjoint(values):
            more += f',"superseded":{_encode([name for name in values if name in superseded])}'
        is_finite = math.isfinite(sum(values.values()))
        text = _encode(values if is_finite else {name: plain(value) for name, value in values.items()})
        return f'{{"format":{FORMAT},"time_ms":{self.last_ms},{self._about},"values":{text}{more}}}\n'
