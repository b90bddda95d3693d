"""Append-only files of JSON lines. Each has one writer, because NFS cannot append safely from two."""

from __future__ import annotations

import json
import math
import os
import socket
import time
from pathlib import Path
from typing import NamedTuple

FORMAT = 1
FOLDER_VARIABLE = "PROVISION_SPOOL"


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


class Spool:
    def __init__(self, folder: str, writer: str) -> None:
        self.pid = os.getpid()
        self._node = socket.gethostname().partition(".")[0]
        self._path = Path(folder, f"{writer}-{self._node}-{self.pid}.jsonl")
        self._last_ms = 0

    def write(self, samples: list[Sample]) -> None:
        # Prometheus refuses two values for one millisecond.
        self._last_ms = max(self._last_ms + 1, int(time.time() * 1000))
        rows = [
            [name, labels, value if math.isfinite(value) else str(value)] for name, labels, value in samples
        ]
        record = {"format": FORMAT, "time_ms": self._last_ms, "node": self._node, "samples": rows}
        # Opened each time: a shared file system shows other machines only what has been closed.
        with self._path.open("a", encoding="ascii") as file:
            file.write(json.dumps(record, separators=(",", ":")) + "\n")
