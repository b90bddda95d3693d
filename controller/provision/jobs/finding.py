"""Which job a word means, and on which cluster."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from provision.config.place import project_place
from provision.config.settings import Settings, load_settings, project_cluster
from provision.config.units import whole_number
from provision.dialogue import Dialogue
from provision.errors import BadInput, NotYet, ProvisionError, nearest
from provision.jobs.tracker import Tracker, open_tracker
from provision.jobs.user_job import UserJob
from provision.laptop import clusters
from provision.projects.checkout import known_id
from provision.remote.channel import in_background


class NoSuchJob(BadInput):
    pass


def pick(jobs: list[UserJob], word: str, cluster: str) -> UserJob:
    """An id, `last`, Slurm's number, a name's newest job, or an id's start or end; `_N` after it is a task."""
    if found := _matching(jobs, word):
        return found
    stem, _, number = word.rpartition("_")
    if whole_number(number) is not None and (found := _matching(jobs, stem)):
        if task := next((task for task in found.tasks if task.task == int(number)), None):
            return task
        raise BadInput(f"{found.id} has no task {number}", f"`provision jobs {found.id}` lists its tasks")
    if word == "last" and jobs:
        raise NoSuchJob(
            f"this project has no job on {cluster}", f"name another project's, such as {jobs[-1].id}"
        )
    similar = nearest(word, [job.id for job in jobs])
    hint = (
        f"did you mean '{similar}'?" if similar else "`provision jobs` lists those that provision submitted"
    )
    raise NoSuchJob(f"there is no job {'yet' if word == 'last' else repr(word)} on {cluster}", hint)


def _matching(jobs: list[UserJob], word: str) -> UserJob | None:
    def is_near(job: UserJob) -> bool:
        return job.is_ours is not False or not (job.record.get("project_name") or job.record["project"])

    tests: list[Callable[[UserJob], bool]] = [
        lambda job: word == job.id,
        lambda job: word == "last" and not job.role and is_near(job),
        lambda job: word == "last" and is_near(job),
        lambda job: word == job.slurm_id,
        lambda job: word == job.record["name"] and is_near(job),
        lambda job: word == job.record["name"],
    ]
    for test in tests:
        if found := [job for job in jobs if test(job)]:
            return found[-1]
    found = [
        job
        for job in jobs
        if word == job.id[-6:] or (re.search(r"-[0-9a-f]+$", word) and job.id.startswith(word))
    ]
    if len(found) > 1:
        raise BadInput(f"'{word}' could be {found[-1].id} or {found[-2].id}", "give more of its id")
    return found[0] if found else None


@contextmanager
def open_job(word: str, candidates: list[Settings], dialogue: Dialogue) -> Iterator[tuple[Tracker, UserJob]]:
    """On the first of the clusters that has it."""
    errors: list[ProvisionError] = []
    for settings in candidates:
        with open_tracker(settings, dialogue, read_only=bool(errors)) as tracker:
            try:
                job = pick(tracker.read(), word, tracker.name)
            except NoSuchJob as error:
                silent = [
                    NotYet(f"{error.cause}, unless on {node}: {why}", "run this again later")
                    for node, why in tracker.unreachable.items()
                ]
                errors += silent or [error]
                continue
            yield tracker, job
            return
    raise errors[0]


def cluster_of(word: str) -> str | None:
    """Where this laptop submitted it. Within a project that names its cluster, `last` is the last one there."""
    if word == "last":
        return None if project_cluster() else clusters.last_submitted_to(known_id(project_place()))
    parent = re.sub(r"_\d+$", "", word)
    return next((name for name, ids in clusters.with_jobs().items() if parent in ids), None)


def others_with_jobs(known: list[Settings]) -> list[Settings]:
    """The clusters that this laptop has submitted to, but for those whose playbook has gone."""
    found = []
    for reference in clusters.with_jobs():
        if reference not in [each.reference for each in known] and (
            reference[:1] != "/" or Path(reference).exists()
        ):
            with suppress(BadInput):
                found.append(load_settings(reference))
    return found


def list_jobs(
    first: Settings, others: list[Settings], dialogue: Dialogue
) -> tuple[list[tuple[str, UserJob]], dict[str, str]]:
    """Each job with its cluster, oldest first, and why the rest did not answer. Only the first may prompt."""

    def read(settings: Settings, asking: Dialogue) -> list[UserJob]:
        with open_tracker(settings, asking, read_only=settings is not first) as tracker:
            jobs = tracker.read()
            unreachable.update(tracker.unreachable)
            return jobs

    found: dict[str, tuple[str, UserJob]] = {}
    unreachable: dict[str, str] = {}
    readers: list[tuple[Settings, Callable[[], list[UserJob]]]] = [(first, partial(read, first, dialogue))]
    readers += [(each, in_background(partial(read, each, Dialogue())).result) for each in others]
    errors = []
    for settings, reader in readers:
        try:
            for job in reader():  # two names can lead to one root
                if job.id not in found or job.record["cluster"] == settings.name:
                    found[job.id] = settings.name, job
        except ProvisionError as error:
            unreachable[settings.name] = error.cause
            errors.append(error)
    if len(errors) == len(readers):
        raise errors[0]
    return sorted(found.values(), key=lambda pair: pair[1].record["created"]), unreachable
