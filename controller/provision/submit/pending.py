"""What the laptop meant to submit. After a cut link, the same command takes up the same job."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from provision.cluster.cluster import Cluster
from provision.config.settings import Settings
from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.jobs import JobState
from provision.core.records import Record
from provision.jobs.following import mark_cancelled
from provision.jobs.job import JobInfo
from provision.submit.request import Request

KEPT_S = 24 * 3600


@frozen
class PendingSubmit:
    path: Path
    earlier: Record  # from a try that never heard how it ended

    def declare(self, job: str, node: str | None, contents: str) -> None:
        records.save(self.path, {"job": job, "node": node, "contents": contents})

    def settle(self) -> None:
        self.path.unlink(missing_ok=True)


@contextmanager
def pending_submit(
    settings: Settings, request: Request, repeats: str | None = None
) -> Iterator[PendingSubmit]:
    """Two of the same command at once are two jobs, so each takes the first slot that no process holds."""
    folder, key = (
        state_folder() / "submitting",
        fingerprint(
            [settings.reference, str(settings.workdir), request.as_record(), *filter(None, [repeats])]
        ),
    )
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
            yield PendingSubmit(path, records.load(path))
        return


def settle_earlier_try(cluster: Cluster, earlier: Record, contents: str) -> tuple[bool, JobInfo | None]:
    """Whether this submit takes up that try's id, and its job if that got through. `contents` is what this one runs."""
    job_id, tell = earlier["job"], cluster.ui.tell
    job = next((each for each in cluster.tracker.read(job_id) if each.id == job_id), None)
    is_same = earlier.get("contents") == contents
    if not job or not (job.scheduler_id or job.is_cancelled or any(each.notes for each in (job, *job.tasks))):
        if not is_same:  # it may yet come through, and must then not run
            mark_cancelled(cluster.remote, cluster.layout.job(job_id))
        return is_same, None
    if job.is_cancelled or (job.is_over and job.state != JobState.COMPLETED):
        state = job.state if job.is_over else "CANCELLED"
        tell("note", f"An earlier try, {job_id}, ended as {state}, so this is a new job.")
    elif not is_same:
        ending = "" if job.is_over else f" `provision cancel {job_id}` ends that one."
        tell(
            "note", f"An earlier try, {job_id}, is {job.state} with other code, so this is a new job.{ending}"
        )
    else:
        return True, job
    return False, None
