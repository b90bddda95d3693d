"""Jobs that nothing more can happen to are listed in a file, so that a look at the present skips them."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from provision.jobs.job import JobInfo

AGE_S, NEVER_OLD = 86400, 20
BATCH = 50  # fewer are not worth a command


def newly_old(jobs: list[JobInfo]) -> list[str]:
    """The ids to add, of jobs that are listed oldest first."""
    ended = [job for job in jobs if job.is_over]
    old = [job for job in ended[:-NEVER_OLD] if not job.home and all(map(_is_past, job.tasks or [job]))]
    return [job.id for job in old] if sum(len(job.tasks) or 1 for job in old) >= BATCH else []


def _is_past(job: JobInfo) -> bool:
    """One that the scheduler remembers can still be requeued by hand."""
    is_recorded = not (job.needs_verdict or job.moved_to)
    return is_recorded and job.is_forgotten and time.time() - job.changed_at > AGE_S
