"""Large data is read-only while a job links to it, so that no job can write into the shared copy."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from provision.core.formatting import some
from provision.core.layout import Layout
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.script import script
from provision.transfer.sides import Transfer
from provision.transfer.sync import TransferStats

TIMEOUT_S = 1800


class DataLocks:
    def __init__(self, transfer: Transfer, layout: Layout, project: str) -> None:
        self._transfer, self._root, self._project = transfer, layout.root, layout.project(project)
        self._folder = layout.project_note(project, "locks")

    def update(self) -> list[str]:
        """Locks what has been replaced since, or unlocks it all. Returns the jobs that hold locks."""
        if not self._transfer.there.each("children", [self._folder])[0]:
            return []
        body = script(__file__, "data_locks.sh", ROOT=self._root, PROJECT=self._project, LOCKS=self._folder)
        return self._transfer.remote.run(f"{ATTEMPT_FUNCTIONS}\n{body}", TIMEOUT_S).text.split()

    @contextmanager
    def kept_around(self, target: str, stats: TransferStats) -> Iterator[None]:
        """For a push. A linked file can be replaced, but a folder that was opened for it would be open to jobs."""
        jobs, there = self.update(), self._transfer.there
        texts = there.each("read", [f"{self._folder}/{job}" for job in jobs])
        readers = [
            job
            for job, text in zip(jobs, texts, strict=True)
            if any(_overlap(top, target) for top in text.split("\0") if top)
        ]
        changes = len(stats.copied) + len(stats.deleted)
        yield
        if readers and len(stats.copied) + len(stats.deleted) > changes:
            self._transfer.ui.tell("note", f"Running jobs may read what has changed: {some(readers)}.")
        if jobs and self.update() and readers:
            why = f"; large folders of data are read-only while {some(jobs)} runs"
            for path, problem in stats.failed.items():
                if problem == os.strerror(errno.EACCES):
                    stats.failed[path] += why


def _overlap(first: str, second: str) -> bool:
    return f"{first}/".startswith(f"{second}/") or f"{second}/".startswith(f"{first}/")
