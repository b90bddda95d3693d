"""The history and configuration in wandb's run files, online or offline: protocol buffers in LevelDB's log format."""

from __future__ import annotations

import json
import math
import os
import re
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterable, Iterator

from provision_agent.processes import read
from provision_agent.training.files import Event, FileReader, Folder, JobFiles
from provision_agent.training.protobuf import fields, signed
from provision_agent.training.reader import READ_BYTES, TimedStep
from provision_agent.training.redaction import MAX_PARAMETERS, storable

MAX_RECORD_BYTES = 1 << 20
_MAGIC, _BLOCK = b":W&B\xe1\xbe\x00", 32768
_HEAD = struct.Struct("<IHB")  # of a chunk: its checksum, length and kind
_FULL, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4
_CONFIG, _RUN = 5, 17  # kinds of record
_RUN_FILE = re.compile(r"run-.+\.wandb")
# wandb's own step only counts calls, unless it is given. Trainers log theirs beside the values.
_TRAINERS_STEPS = ("trainer/global_step", "train/global_step")
_OWN_STEPS = ("global_step", "step", "iter", "iteration")


class WandbReader(FileReader):
    source = "wandb"

    def __init__(self, files: JobFiles, pids: Iterable[int] = ()) -> None:
        """`pids` are the job's processes, as they come and go."""
        super().__init__(files)
        self._pids = pids
        self._is_service: dict[int, bool] = {}
        self._runs: dict[str, _Run] = {}

    def find(self, folder: Folder) -> Iterator[str]:
        for name in filter(_RUN_FILE.fullmatch, folder.files):
            if not folder.is_shared or self._is_ours(folder.path):
                yield name

    def follow(self, path: str) -> None:
        super().follow(os.path.realpath(path))

    def read(self, is_last: bool) -> list[TimedStep]:
        self.follow_services()
        return super().read(is_last)

    def follow_services(self) -> None:
        self._is_service = {pid: self._is_service[pid] for pid in self._pids if pid in self._is_service}
        for pid in () if self.files.has_ended else self._pids:
            with suppress(OSError):
                self._follow_open_runs(pid)

    def events(self, path: str) -> Iterator[Event]:
        run = self._runs.setdefault(path, _Run(Path(path)))
        for record in run.records():
            with suppress(LookupError, TypeError, ValueError, AttributeError, RecursionError):
                values = history_of(record)
                if values:
                    moment, step = values["_timestamp"], run.step_of(values)
                    yield moment, step, {name: each for name, each in values.items() if name[:1] != "_"}
                elif len(run.config) < MAX_PARAMETERS:
                    run.config.update(storable(config_of(record), os.environ))
        if run.is_behind:
            self.unfinished.add(path)

    def configs(self) -> list[dict[str, str]]:
        return [run.config for run in self._runs.values()]

    def _follow_open_runs(self, pid: int) -> None:
        """wandb's service holds a run's file open, wherever WANDB_DIR has put it."""
        if pid not in self._is_service:
            self._is_service[pid] = read(f"/proc/{pid}/comm").startswith(b"wandb")
        for link in Path(f"/proc/{pid}/fd").iterdir() if self._is_service[pid] else ():
            target = os.readlink(link)
            if _RUN_FILE.fullmatch(target.rpartition("/")[2]):
                self.follow(target)

    def _is_ours(self, run: Path) -> bool:
        with (run / "logs/debug.log").open("rb") as file:
            found = re.search(rb"MainThread:(\d{1,9}) ", file.read(4096))
        return bool(found and self.files.has_process(int(found[1])))


class _Run:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, len(_MAGIC)
        self._held: bytes | None = None  # the start of a record that goes on in the next block
        self._counter, self._step = "", -math.inf
        self.config: dict[str, str] = {}
        self.is_behind = False

    def records(self) -> Iterator[bytes]:
        for kind, chunk in self._chunks():
            if kind in (_FULL, _FIRST):
                self._held = chunk
            elif kind in (_MIDDLE, _LAST) and self._held is not None and len(self._held) < MAX_RECORD_BYTES:
                self._held += chunk
            else:
                self._held = None
            if kind in (_FULL, _LAST) and self._held is not None:
                record, self._held = self._held, None
                yield record

    def step_of(self, values: dict[str, float]) -> float:
        """A step that was logged as a value holds until the next."""
        for name in _TRAINERS_STEPS:
            if name in values:
                self._counter, self._step = name, values.pop(name)
        self._counter = self._counter or next((name for name in _OWN_STEPS if name in values), "")
        if self._counter in _OWN_STEPS:
            step = values.get(self._counter, self._step)
            # One that goes back counts within an epoch.
            self._counter, self._step = self._counter if step >= self._step else "_step", step
        return values["_step"] if self._counter in ("", "_step") else self._step

    def _chunks(self) -> Iterator[tuple[int, bytes]]:
        """A damaged one has the kind 0, and costs the rest of its block."""
        with self._path.open("rb") as file:
            is_known = file.read(len(_MAGIC)) == _MAGIC
            start = file.seek(self._offset)
            data = file.read(READ_BYTES) if is_known else b""
        self.is_behind = len(data) == READ_BYTES
        while self._offset - start + _HEAD.size <= len(data):
            at, left = self._offset - start, _BLOCK - self._offset % _BLOCK
            if left < _HEAD.size:
                self._offset += left
                continue
            checksum, length, kind = _HEAD.unpack_from(data, at)
            chunk = data[at + _HEAD.size : at + _HEAD.size + length]
            if len(chunk) == length <= left - _HEAD.size and zlib.crc32(bytes([kind]) + chunk) == checksum:
                self._offset += _HEAD.size + length
                yield kind, chunk
            elif at + left <= len(data):
                self._offset += left
                yield 0, b""
            else:
                return  # the rest of it may yet come


def history_of(record: bytes) -> dict[str, float]:
    """The numbers of one step, with nested names joined as wandb joins them. Other records have none."""
    history = next((content for number, content in fields(record) if number == 2), b"")
    row: dict[str, Any] = {}
    for number, content in fields(history):
        if number == 1:
            row.update(_item(content))
        elif number == 2:
            row.setdefault("_step", signed(dict(fields(content)).get(1, 0)))
    media = tuple(name[: -len("_type")] for name in row if name.endswith("._type"))
    return {
        name: float(value)
        for name, value in row.items()
        if type(value) in (int, float) and not name.startswith(media) and not 1e308 < abs(value) < math.inf
    }


def config_of(record: bytes) -> dict[str, str]:
    """What the start of a run, or a later change, sets in its configuration. Other records have none."""
    parts = dict(fields(record))
    config = parts.get(_CONFIG) or dict(fields(parts.get(_RUN, b""))).get(4, b"")
    items = (pair for number, item in fields(config) if number == 1 for pair in _item(item, with_lists=True))
    return {
        name: value if isinstance(value, str) else json.dumps(value)
        for name, value in items
        if not name.startswith("_wandb")
    }


def _item(item: bytes, with_lists: bool = False) -> Iterator[tuple[str, Any]]:
    path, value = [], None
    for number, content in fields(item):
        if number in (1, 2):
            path.append(content.decode(errors="replace"))
        elif number == 5:
            value = signed(content)
        elif number == 6 and len(content) == 8:
            value = struct.unpack("<d", content)[0]
        elif number in (8, 16) and content and (with_lists or content[:1] != b"["):
            value = json.loads(content.decode(errors="replace"))
    return _flattened(".".join(path), value)


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}", inner)
    else:
        yield name, value
