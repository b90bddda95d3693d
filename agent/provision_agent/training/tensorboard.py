"""Scalars in TensorBoard's event files, which hold length-prefixed protocol buffers."""

from __future__ import annotations

import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from provision_agent.training.files import Event, FileReader, Folder, JobFiles
from provision_agent.training.protobuf import fields, signed

MAX_EVENT_BYTES = 1 << 16  # larger ones are images and graphs
MAX_EVENTS = 20_000  # at a time
_FLOAT, _DOUBLE = 1, 2
_HELD_OUT = re.compile(r"val|valid|validation|eval|test")


def scalars_of(event: bytes) -> tuple[float, int, dict[str, float]]:
    """Its time, its step, and its values by tag."""
    top, values = dict(fields(event)), {}
    for _, encoded in fields(top.get(5, b"")):
        value = dict(fields(encoded))
        tensor = dict(fields(value.get(8, b"")))
        is_scalar = tensor.get(1) in (_FLOAT, _DOUBLE) and not tensor.get(2)
        content = value.get(2) or (is_scalar and (tensor.get(4) or tensor.get(5) or tensor.get(6)))
        if content and len(content) in (4, 8):
            number = struct.unpack("<f" if len(content) == 4 else "<d", content)[0]
            tag = value[1].decode(errors="replace")
            values[tag] = float(f"{number:.7g}") if len(content) == 4 else number
    return struct.unpack("<d", top[1])[0], signed(top.get(2, 0)), values


class TensorBoardReader(FileReader):
    source = "tensorboard"

    def __init__(self, files: JobFiles) -> None:
        super().__init__(files)
        self._offsets: dict[str, int] = {}

    def find(self, folder: Folder) -> Iterator[str]:
        """Where jobs share a folder, the process number in a file's name tells whose it is."""
        for name in (name for name in folder.files if "tfevents" in name):
            pids = map(int, re.findall(r"\.(\d+)(?=\.)", name))
            if not folder.is_shared or any(map(self.files.has_process, pids)):
                yield name

    def events(self, path: str) -> Iterator[Event]:
        offset, folder = self._offsets.get(path, 0), Path(path).parent
        with Path(path).open("rb") as file:
            length = os.fstat(file.fileno()).st_size
            for _ in range(MAX_EVENTS):
                file.seek(offset)
                size = int.from_bytes(file.read(12)[:8], "little")
                if not size or offset + size + 16 > length:
                    return
                offset = self._offsets[path] = offset + size + 16
                with suppress(LookupError, TypeError, AttributeError, struct.error):
                    if size <= MAX_EVENT_BYTES:
                        moment, step, values = scalars_of(file.read(size))
                        yield moment, step, {_named(tag, folder): value for tag, value in values.items()}
        self.unfinished.add(path)


def _named(tag: str, folder: Path) -> str:
    """Keras gives training and validation the same tags, in two folders."""
    is_beside_training = _HELD_OUT.fullmatch(folder.name) and not _HELD_OUT.search(tag)
    return f"{folder.name}/{tag}" if is_beside_training and folder.with_name("train").is_dir() else tag
