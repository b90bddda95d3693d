"""Large data is read-only while a job links to it, so that no job can write into the shared copy."""

from collections.abc import Iterator
from contextlib import contextmanager

from provision.core.layout import Layout
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.script import quote, script
from provision.transfer.sides import Transfer

TIMEOUT_S = 1800


class DataLocks:
    def __init__(self, transfer: Transfer, layout: Layout, project: str) -> None:
        self._transfer, self._root, self._folder = (
            transfer,
            layout.root,
            layout.project_note(project, "locks"),
        )

    def update(self) -> list[str]:
        """Locks what has been replaced since, or unlocks it all. Returns the jobs that hold locks."""
        if not self._transfer.there.each("children", [self._folder])[0]:
            return []
        body = script(__file__, "data_locks.sh", ROOT=self._root, LOCKS=self._folder)
        return self._transfer.remote.run(f"{ATTEMPT_FUNCTIONS}\n{body}", TIMEOUT_S).text.split()

    @contextmanager
    def opened(self, target: str, dry_run: bool) -> Iterator[list[str]]:
        """Files there can be replaced meanwhile, but not written into. Yields the running jobs that read them."""
        jobs, there = [] if dry_run else self.update(), self._transfer.there
        names = there.each("children", [self._folder])[0] if jobs else []
        texts = there.each("read", [f"{self._folder}/{name}" for name in names])
        linked = {
            name: [top for top in text.split("\0") if top and _overlap(top, target)]
            for name, text in zip(names, texts, strict=True)
        }
        if tops := sorted(set().union(*linked.values())):
            command = f"find {' '.join(map(quote, tops))} -type d -exec chmod u+w {{}} +"
            self._transfer.remote.run(command, TIMEOUT_S)
        yield [job for job in jobs if linked.get(job)]
        if tops:  # after a cut, the next command or job does this
            self.update()


def _overlap(first: str, second: str) -> bool:
    return f"{first}/".startswith(f"{second}/") or f"{second}/".startswith(f"{first}/")
