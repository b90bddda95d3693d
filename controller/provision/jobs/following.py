"""Waiting for jobs, and ending them. Their files are read often, and the scheduler is asked ever more rarely."""

import time
from collections.abc import Iterator
from functools import partial

from provision.core.errors import TemporaryError
from provision.core.jobs import JobState
from provision.jobs.handover import JobCopy
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.ssh.remote import Remote
from provision.ssh.script import script

FILES_EVERY_S = (0.5, 5.0)  # at first, and at most
QUEUE_EVERY_S = (2.0, 60.0)
ENDS_WITHIN_S = 45  # a scheduler gives a job about 30 s between TERM and KILL


def polls(tracker: Tracker, jobs: list[JobInfo], timeout_s: float | None = None) -> Iterator[list[JobInfo]]:
    """The jobs as they are now, again and again; the last time, they are over, one has moved, or the time is up."""
    started = time.monotonic()
    files_pause, queue_pause = FILES_EVERY_S[0], QUEUE_EVERY_S[0]
    queue_due, deadline = started + queue_pause, started + (float("inf") if timeout_s is None else timeout_s)
    yield jobs
    while (unfinished := [job for job in jobs if not job.is_over]) and (
        time_left := deadline - time.monotonic()
    ) > 0:
        pause, files_pause = min(files_pause, time_left), min(files_pause * 1.1, FILES_EVERY_S[1])
        asks = time.monotonic() + pause >= min(queue_due, deadline)
        fresh = _after(pause, tracker, unfinished, asks)
        if asks:
            queue_pause = min(queue_pause * 1.5, QUEUE_EVERY_S[1])
            queue_due = time.monotonic() + queue_pause
        elif any(job.is_over and not job.succeeded for job in fresh):  # the scheduler may know why
            fresh = _after(0, tracker, unfinished, True)
        jobs = [next((each for each in fresh if each.id == job.id), job) for job in jobs]
        yield jobs
        if any(job.moved_to for job in jobs):
            return


def _after(pause_s: float, tracker: Tracker, jobs: list[JobInfo], ask_queue: bool) -> list[JobInfo]:
    """A command is held up by a set-up job, so its end must show at once, and a lost link must too."""
    if jobs[0].is_setup:
        return tracker.reread(jobs, ask_queue, within_s=pause_s)
    time.sleep(pause_s)
    return tracker.retrying(partial(tracker.reread, jobs, ask_queue))


def wait(tracker: Tracker, job: JobInfo, timeout_s: float | None = None) -> JobInfo:
    with tracker.ui.step(f"Waiting for {job.id}"):
        for (seen,) in polls(tracker, [job], timeout_s):
            if seen.state != JobState.PENDING or seen.status.reason:
                tracker.ui.tell("activity", progress(seen))
    return seen


def cancel(tracker: Tracker, job: JobInfo) -> JobInfo:
    """Returns once it has ended, or has had long enough to; or at once, if it turns out to have moved."""
    if job.is_over:
        if not (job.scheduler_id and any(job.scheduler.lingers(each.status) for each in job.tasks or [job])):
            return job
        body = job.scheduler.cancel_script(job.scheduler_id, job.folder)
        tracker.remote_at(job.home).run(body).check(f"take {job.id} out of the queue")
        return tracker.reread([job])[0]
    if job.is_movable and not JobCopy.of(tracker, job).pin():
        return tracker.reread([job])[0]
    if job.is_movable and job.task is not None:
        tracker.ui.tell("note", f"The rest of {job.parent_id} now stays on {tracker.name}.")
    if job.moved_to:  # and has no copy there: this keeps it from getting one
        if job.task is not None:
            raise TemporaryError(
                f"{job.parent_id} is being moved", "cancel all of it, or run this again later"
            )
        mark_cancelled(tracker.remote_at(job.home), job.folder)
        return tracker.reread([job])[0]
    then = job.scheduler.cancel_script(job.scheduler_id, job.folder) if job.scheduler_id else "true"
    mark_cancelled(tracker.remote_at(job.home), job.folder, then)
    return wait(tracker, tracker.reread([job])[0], ENDS_WITHIN_S)


def mark_cancelled(remote: Remote, folder: str, then: str = "true") -> None:
    """The supervisor watches for this mark. It also says why a job ended without ever starting."""
    body = script(__file__, "cancel.sh", FOLDER=folder, THEN=then)
    remote.run(body).check(f"cancel {folder.rpartition('/')[2]}")


def progress(job: JobInfo) -> str:
    done = sum(task.is_over for task in job.tasks)
    return f"{job.status}" + f"; {done} of {len(job.tasks)} tasks over" * bool(job.tasks)
