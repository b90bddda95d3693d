"""The parameters that Grafana names each run by. They are noted beside the cache, where sending finds them."""

from collections import defaultdict
from collections.abc import Iterable

from provision.core import records
from provision.jobs.job import JobInfo
from provision.jobs.parameters import given_parameters
from provision.metrics.cache import SpoolCache
from provision.metrics.runs.table import MAX_LABEL


def parameters_text(job: JobInfo) -> str:
    """A task's swept values, or else a short command's. A series cannot be renamed, so other runs have no say."""
    given = given_parameters(job).items()
    text = " ".join(f"{name}={value}" for name, value in given if not job.point or name in job.point)
    if len(text) <= MAX_LABEL:
        return text
    return f"{text[: MAX_LABEL - 3]}..." if job.point else ""


def note_parameters(cluster: str, jobs: Iterable[JobInfo]) -> None:
    by_root: dict[str, list[JobInfo]] = defaultdict(list)
    for job in jobs:
        by_root[job.layout.root] += [] if job.is_setup else job.tasks or [job]
    for root, runs in by_root.items():
        (cache := SpoolCache(cluster, root)).prepare()
        with records.lock_beside(path := cache.folder / "parameters.json"):
            known = noted_parameters(cache)
            if new := {run.id: parameters_text(run) for run in runs if run.id not in known}:
                records.save(path, {"jobs": known | new})


def noted_parameters(cache: SpoolCache) -> dict[str, str]:
    """By job."""
    return dict(records.load(cache.folder / "parameters.json").get("jobs", {}))
