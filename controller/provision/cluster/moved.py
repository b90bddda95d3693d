"""Following a job to the cluster that it has moved to."""

from collections.abc import Callable
from contextlib import suppress

from provision.core.errors import ProvisionError
from provision.jobs.handover import JobCopy
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker

MAX_MOVES = 64


def follow(tracker: Tracker, job: JobInfo, open_tracker: Callable[[str], Tracker]) -> tuple[Tracker, JobInfo]:
    """It completes a move that the daemon has left half done. A job whose new copy lapsed is shown where it was."""
    for _ in range(MAX_MOVES):
        if not job.moved_to:
            break
        there = open_tracker(job.moved_to)
        copies = (each for whole in there.read(job.parent_id) for each in (whole, *whole.tasks))
        new = next((each for each in copies if each.id == job.id), None)
        if not job.is_delivered:
            copy = new and JobCopy.of(there, new, job.move_token)
            if not (copy and (copy.withdraw() if job.is_cancelled else copy.admit()) == "admitted"):
                break
            with suppress(ProvisionError):  # the daemon, or the timer there, will do it
                JobCopy.of(tracker, job, job.move_token).close_behind()
        if not new:
            why = next(iter(there.unreachable.values()), "its folder has been removed")
            raise ProvisionError(f"{job.id} has moved to {there.name}, where {why}", "see `provision jobs`")
        tracker.ui.tell("note", f"{job.id} has moved to {there.name}.")
        tracker, job = there, new
    return tracker, job
