"""The reader of what `provision_agent.log` has spooled."""

from __future__ import annotations

import json
import os
from contextlib import suppress

from provision_agent.supervisor.schedulers import node_name
from provision_agent.training.reader import Reader, Tail, TimedStep


class LoggedReader(Reader):
    source, is_spooled = "log", True

    def __init__(self, folder: str) -> None:
        self._folder, self._prefix = folder, f"training-log-{node_name()}-"
        self._files: dict[str, tuple[Tail, bytearray]] = {}

    def read(self, is_last: bool) -> list[TimedStep]:
        """A few steps of each batch are enough to tell the pace by."""
        for name in os.listdir(self._folder):  # noqa: PTH208 - pathlib would double the agent's cost
            if name.startswith(self._prefix) and name not in self._files:
                self._files[name] = Tail(f"{self._folder}/{name}"), bytearray()
        steps = []
        for tail, held in self._files.values():
            held += tail.read()
            while tail.is_behind:
                held[:] = held[-1000:] + tail.read()
            *lines, held[:] = held.split(b"\n")
            earlier = {line.count(b":"): at for at, line in enumerate(lines[:-50])}  # one of each shape
            for line in [lines[at] for at in sorted({0, *earlier.values()}) if earlier] + lines[-50:]:
                with suppress(ValueError, KeyError, TypeError, AttributeError):
                    record = json.loads(line)
                    values = {name: float(value) for name, value in record["values"].items()}
                    if not record.get("rank"):
                        steps.append((record["time_ms"] / 1000, values, record.get("totals", {})))
        return steps
