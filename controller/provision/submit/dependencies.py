"""The jobs that a new one waits for, or starts from."""

import re
from dataclasses import field

from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.jobs import JobState
from provision.jobs.finding import pick
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.submit.request import Request


@frozen
class Dependencies:
    """The jobs that this one builds on."""

    ok: dict[str, str | None] = field(default_factory=dict)  # those yet to succeed, with the scheduler's ids
    any: dict[str, str | None] = field(default_factory=dict)  # those yet to end
    work: str | None = None  # the folder that it starts from
    node: str | None = None  # the node with a home of its own that they are on

    @property
    def whole_jobs(self) -> list[str]:
        """With a task's array in its place."""
        return sorted({re.sub(r"_\d+$", "", each) for each in (*self.ok, *self.any)})


def find_dependencies(tracker: Tracker, request: Request, own_id: str) -> Dependencies:
    if not (request.after or request.after_any or request.start_from):
        return Dependencies()
    # `last` means neither this job's trial nor an earlier try at submitting it.
    known = [job for job in tracker.read() if job.id != own_id and not job.record["request"]["smoke_s"]]
    ok, ended = (
        [pick(known, each, tracker.name) for each in named] for named in (request.after, request.after_any)
    )
    for job in ok:
        if job.is_over and job.state != JobState.COMPLETED:
            raise UsageError(f"{job.id} has already ended as {job.state}", "use --after-any, or leave it out")
    source = pick(known, request.start_from, tracker.name) if request.start_from else None
    if source and request.smoke_s and not source.is_over:
        raise UsageError(
            f"the smoke test needs the outputs of {source.id}, which is unfinished", "leave out --smoke"
        )
    ended += [source] if source and source not in ok else []
    awaited = [job for job in (*ok, *ended) if not job.is_over]
    homes = {job.home for job in (*awaited, *filter(None, [source]))}
    if len(homes) > 1 or (request.resources.node and homes - {None, request.resources.node}):
        raise UsageError("those jobs are on nodes that share no home", "wait for them, with `provision wait`")
    to_succeed, to_end = (
        {job.id: job.scheduler_id for job in jobs if not job.is_over} for jobs in (ok, ended)
    )
    return Dependencies(to_succeed, to_end, _work_of(source) if source else None, next(iter(homes), None))


def _work_of(job: JobInfo) -> str:
    if job.tasks and job.point_names:
        raise UsageError(
            f"{job.id} is a sweep, whose tasks each have a folder", f"name one, such as {job.tasks[0].id}"
        )
    if not job.record["snapshot"]:
        raise UsageError(f"{job.id} ran in {job.work}, not in a folder of its own", "leave out --from")
    if job.is_over and not job.began:
        raise UsageError(f"{job.id} never started, so it has no outputs", "name another job")
    return job.work
