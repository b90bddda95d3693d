"""What a reader of training values offers. docs/architecture.md says how to add one."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Dict, Tuple

# The best first: what is deliberate, then what is written soonest and most exactly.
SOURCES = ("log", "lightning", "mlflow", "wandb", "tensorboard", "huggingface", "printed")
COUNTERS = ("step", "step_in_epoch", "epoch")
READ_BYTES = 1 << 20  # at a time

# Its time, its values, and what its counters go up to.
TimedStep = Tuple[float, Dict[str, float], Dict[str, float]]


class Reader:
    source: str
    is_spooled = False  # by whoever wrote it
    is_behind = False  # it has more to read at once
    is_expected = False  # its trainer has begun a file, to which it may yet flush what others have reported

    def read(self, is_last: bool) -> list[TimedStep]:
        """The steps since the last call."""
        raise NotImplementedError


class Tail:
    def __init__(self, path: str, offset: int = 0) -> None:
        self.path, self.offset = Path(path), offset
        self.is_behind = False

    def read(self) -> bytes:
        with self.path.open("rb") as file:
            if os.fstat(file.fileno()).st_size < self.offset:
                self.offset = 0
            file.seek(self.offset)
            data = file.read(READ_BYTES)
        self.offset, self.is_behind = self.offset + len(data), len(data) == READ_BYTES
        return data
