"""The configuration that Hydra, Lightning and wandb save, as one flat set of parameters in the spool."""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Iterable

from provision_agent.spool import write_parameters
from provision_agent.training.files import HYDRA_FOLDER, Folder, JobFiles
from provision_agent.training.flat_yaml import read_flat
from provision_agent.training.redaction import MAX_PARAMETERS, storable

MAX_FILES, MAX_FILE_BYTES = 20, 256 << 10
MAX_WRITES = 20  # a program may change its wandb configuration at every step


class SavedParameters:
    def __init__(self, spool_folder: str, files: JobFiles) -> None:
        self._spool_folder, self._files = spool_folder, files
        self._read: dict[Path, tuple[int, dict[str, str]]] = {}  # each file's time, and its values
        self._written: dict[str, str] = {}
        self._writes = 0
        files.visitors.append(self._visit)

    def record(self, of_wandb: Iterable[dict[str, str]], is_last: bool) -> None:
        for path, (read_at, _) in self._read.items():
            with suppress(OSError):
                changed_at = path.stat().st_mtime_ns
                if changed_at != read_at:
                    self._read[path] = changed_at, _values_in(path)
        hydra, lightning = (
            [
                values
                for path, (_, values) in self._read.items()
                if (path.parent.name == HYDRA_FOLDER) == wanted
            ]
            for wanted in (True, False)
        )
        found: dict[str, str] = {}
        for source in (hydra, lightning, of_wandb):
            found.update({name: value for name, value in _agreed(source).items() if name not in found})
        found = dict(islice(found.items(), MAX_PARAMETERS))
        if found != self._written and (is_last or self._writes < MAX_WRITES):
            write_parameters(self._spool_folder, found)
            self._written, self._writes = found, self._writes + 1

    def _visit(self, folder: Folder) -> None:
        """Where jobs share a folder, nothing says whose a file is."""
        if folder.is_shared or (folder.path.name != HYDRA_FOLDER and "hparams.yaml" not in folder.files):
            return
        for name in ("hparams.yaml", "config.yaml"):  # LightningCLI saves the second too
            path = folder.path / name
            if name in folder.files and len(self._read) < MAX_FILES and self._files.is_new(os.lstat(path)):
                self._read.setdefault(path, (0, {}))


def _values_in(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        text = file.read(MAX_FILE_BYTES).decode(errors="replace")
    return storable(read_flat(text.rpartition("\n")[0]), os.environ)


def _agreed(several: Iterable[dict[str, str]]) -> dict[str, str]:
    """Where a job holds several runs, a parameter on which they differ is not the job's."""
    found: dict[str, str] = {}
    disputed = set()
    for values in several:
        disputed.update({name for name, value in values.items() if found.setdefault(name, value) != value})
    return {name: value for name, value in found.items() if name not in disputed}
