"""What the laptop meant to submit. After a cut link, the same command takes up the same job."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from provision import records
from provision.fingerprint import fingerprint
from provision.laptop.home import state_folder
from provision.records import Record
from provision.submitting.request import Request

KEPT_S = 24 * 3600


@dataclass(frozen=True)
class Intent:
    path: Path
    earlier: Record  # from a try that never heard how it ended

    def declare(self, job: str, node: str | None, contents: str) -> None:
        records.save(self.path, {"job": job, "node": node, "contents": contents})

    def settle(self) -> None:
        self.path.unlink(missing_ok=True)


@contextmanager
def intent_for(cluster: str, request: Request) -> Iterator[Intent]:
    """Two of the same command at once are two jobs, so each takes the first slot that no process holds."""
    folder, key = state_folder() / "submitting", fingerprint([cluster, str(Path.cwd()), request.as_record()])
    records.make_private_folder(folder)
    for old in folder.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > KEPT_S:
                old.unlink()
    for slot in itertools.count():
        try:
            held = FileLock(folder / f"{key}-{slot}.lock").acquire(blocking=False)
        except Timeout:
            continue
        with held:
            path = folder / f"{key}-{slot}.json"
            yield Intent(path, records.load(path))
        return
