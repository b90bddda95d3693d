"""MLflow's file store: in each run's `metrics`, a file for each name, with a line for each value."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Iterator

from provision_agent.training.files import MAX_FILES, Event, FileReader, Folder, JobFiles
from provision_agent.training.reader import Tail

MAX_LINE = 4096
_RUN = re.compile(r"[0-9a-f]{32}")


class MlflowReader(FileReader):
    source = "mlflow"

    def __init__(self, files: JobFiles) -> None:
        super().__init__(files)
        self._names: dict[str, str] = {}
        self._tails: dict[str, tuple[Tail, bytes]] = {}

    def find(self, folder: Folder) -> Iterator[str]:
        """Nothing in a run says which job made it, so none is read where jobs share a folder."""
        if "meta.yaml" in folder.files and _RUN.fullmatch(folder.path.name) and not folder.is_shared:
            top = folder.path / "metrics"
            paths = (Path(inner, name) for inner, _, names in os.walk(top) for name in names)
            for path in islice(paths, MAX_FILES):
                name = path.relative_to(top).as_posix()
                if not name.startswith("system/"):  # the machine's, on a count of their own
                    self._names[str(path)] = name
                    yield f"metrics/{name}"

    def events(self, path: str) -> Iterator[Event]:
        tail, held = self._tails.get(path) or (Tail(path), b"")
        *lines, held = (held + tail.read()).split(b"\n")
        self._tails[path] = tail, held[:MAX_LINE]
        if tail.is_behind:
            self.unfinished.add(path)
        for line in lines:
            with suppress(ValueError, OverflowError):
                time_ms, value, step = line.split(b" ")[:3]
                yield int(time_ms) / 1000, float(int(step)), {self._names[path]: float(value)}
