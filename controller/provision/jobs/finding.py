"""Which job a word means."""

import re
from collections.abc import Callable
from contextlib import suppress

from provision.core.errors import UsageError, nearest
from provision.core.units import whole_number
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker


class NoSuchJob(UsageError):
    pass


def find(tracker: Tracker, word: str) -> JobInfo:
    """As `pick`, reading the old jobs only if one of them could be meant."""
    jobs = tracker.read(with_moved=True, recent=True)
    if tracker.old_count:
        with suppress(UsageError):
            found = pick(jobs, word, tracker.name)
            if word == found.id or (word == "last" and found is jobs[-1] and not found.role):
                return found
        jobs = tracker.read(with_moved=True)
    return pick(jobs, word, tracker.name)


def pick(jobs: list[JobInfo], word: str, cluster: str) -> JobInfo:
    """An id, `last`, the scheduler's id, a name's newest job, or an id's start or end; `_N` after it is a task."""
    if found := _matching(jobs, word):
        return found
    stem, _, number = word.rpartition("_")
    if whole_number(number) is not None and (found := _matching(jobs, stem)):
        if task := next((task for task in found.tasks if task.task == int(number)), None):
            return task
        raise UsageError(f"{found.id} has no task {number}", f"`provision jobs {found.id}` lists its tasks")
    if word == "last" and jobs:
        hint = f"name another project's, such as {jobs[-1].id}"
        raise NoSuchJob(f"this project has no job on {cluster}", hint)
    hint = "`provision jobs` lists those that provision submitted"
    if similar := nearest(word, [job.id for job in jobs]):
        hint = f"did you mean '{similar}'?"
    raise NoSuchJob(f"there is no job {'yet' if word == 'last' else repr(word)} on {cluster}", hint)


def _matching(jobs: list[JobInfo], word: str) -> JobInfo | None:
    def is_near(job: JobInfo) -> bool:
        return job.is_ours is not False or not (job.record.get("project_name") or job.record["project"])

    tests: list[Callable[[JobInfo], bool]] = [
        lambda job: word == job.id,
        lambda job: word == "last" and not job.role and is_near(job),
        lambda job: word == "last" and is_near(job),
        lambda job: word == job.scheduler_id,
        lambda job: word == job.record["name"] and is_near(job),
        lambda job: word == job.record["name"],
    ]
    for test in tests:
        if found := [job for job in jobs if test(job)]:
            return found[-1]
    may_be_start = re.search(r"-[0-9a-f]+$", word)
    found = [job for job in jobs if word == job.id[-6:] or (may_be_start and job.id.startswith(word))]
    if len(found) > 1:
        raise UsageError(f"'{word}' could be {found[-1].id} or {found[-2].id}", "give more of its id")
    return found[0] if found else None
