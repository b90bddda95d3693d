"""The laptop's summary of each job's runs: for working offline, and so that an ended run is read only once.

The cluster holds the truth, so a summary that is lost, or cannot be written, is only made again.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import field, replace
from functools import partial
from pathlib import Path
from typing import Any

from provision.config.project_dir import find_project_dir
from provision.core import records
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.records import Record
from provision.jobs.job import JobInfo
from provision.metrics.runs.table import Run, run_from_results, run_of
from provision.metrics.spool import MALFORMED
from provision.projects.checkout import known_id
from provision_agent.spool import plain


@frozen
class StoredJob:
    id: str
    cluster: str
    root: str
    home: str | None
    projects: frozenset[str] = frozenset()  # the keys of those on this laptop that list it
    runs: dict[str, Run] = field(default_factory=dict)
    final: frozenset[str] = frozenset()  # the runs that have ended, and were read to their end


def project_key(workdir: Path) -> str:
    project = find_project_dir(workdir)
    return known_id(project) or str(project.folder)


def stored_ids() -> set[str]:
    names = os.listdir(_folder()) if _folder().is_dir() else []  # noqa: PTH208 - there may be tens of thousands
    return {name.removesuffix(".json") for name in names if name.endswith(".json")}


def load(job: str, folder: Path | None = None) -> StoredJob | None:
    with suppress(OSError, *MALFORMED):
        record = records.load((folder or _folder()) / f"{job}.json")
        runs = {run.job: run for run in map(_decoded, record["runs"])}
        place = record["cluster"], record["root"], record["home"]
        return StoredJob(job, *place, frozenset(record["projects"]), runs, frozenset(record["final"]))
    return None


def load_each(jobs: Iterable[str]) -> list[StoredJob]:
    return [*filter(None, map(partial(load, folder=_folder()), jobs))]


def save(job: StoredJob) -> None:
    record = {"cluster": job.cluster, "root": job.root, "home": job.home, "projects": sorted(job.projects)}
    with suppress(OSError):
        runs = [*map(_encoded, job.runs.values())]
        records.save(_folder() / f"{job.id}.json", record | {"runs": runs, "final": sorted(job.final)})


def forget(job: str) -> None:
    with suppress(OSError):
        (_folder() / f"{job}.json").unlink()


def note_submitted(cluster: str, job: JobInfo, workdir: Path) -> None:
    runs = {task.id: run_of(cluster, task, []) for task in job.tasks or [job]}
    save(StoredJob(job.id, cluster, job.layout.root, job.home, frozenset([project_key(workdir)]), runs))


def note_moved(job: str, cluster: str, root: str) -> None:
    if stored := load(job):
        runs = {name: replace(run, cluster=cluster) for name, run in stored.runs.items()}
        save(replace(stored, cluster=cluster, root=root, home=None, runs=runs))


def note_seen(job: Mapping[str, Any]) -> None:
    """From what `jobs JOB` or `wait` has just shown."""
    if not (stored := load(job["job"]) or load(job["job"].rpartition("_")[0])):
        return
    runs = dict(stored.runs)
    for seen in (run_from_results(stored.cluster, task) for task in job["tasks"] or [job]):
        if seen.job in runs.keys() - stored.final:
            run = replace(
                runs[seen.job], state=seen.state, gpu_hours=seen.gpu_hours, elapsed_s=seen.elapsed_s
            )
            has_gone_on = not seen.last.items() <= run.last.items()  # so its best is no longer known
            runs[seen.job] = replace(run, last=seen.last, extremes={}) if has_gone_on else run
    if runs != stored.runs:
        save(replace(stored, runs=runs))


def _folder() -> Path:
    return state_folder() / "runs"


def _encoded(run: Run) -> Record:
    """As pairs, since a record's keys are sorted and their order matters."""
    last = [(name, plain(value)) for name, value in run.last.items()]
    return vars(run) | {"parameters": [*run.parameters.items()], "last": last, "best": {}}


def _decoded(record: Record) -> Run:
    last = {name: float(value) for name, value in record["last"]}
    fields: Record = record | {"parameters": dict(record["parameters"]), "last": last}
    return Run(**fields)
