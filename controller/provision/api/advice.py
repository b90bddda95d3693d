"""Advice that needs a look at the whole cluster. It is an extra: where that fails, a job is shown without it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from provision.cluster.client import Client
from provision.config.settings import Settings
from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.fingerprint import fingerprint
from provision.core.home import cache_folder
from provision.core.jobs import JobState
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker

if TYPE_CHECKING:
    from provision.api.job import Job
    from provision.jobs.diagnosis.diagnose import Diagnosis

ASK_EVERY_S = 60
MAX_JOBS = 5
_TOO_SMALL = ("gpu_out_of_memory", "kv_cache_too_small")


def explained(client: Client, tracker: Tracker, job: JobInfo) -> Diagnosis:
    from provision.jobs.diagnosis.explain import explain_job

    settings = tracker.connector.settings
    found = explain_job(tracker, job)
    if found.cause == "pending" and (hint := _hints(client, settings, [job]).get(job.id)):
        return replace(found, advice=f"{hint[0].upper()}{hint[1:]}.")
    if found.cause in _TOO_SMALL and job.record["gpus"] and not job.role:
        from provision.submit.advice import next_size

        task = next((each for each in job.tasks if each.id == found.job), job)
        with suppress(ProvisionError), client.open(settings, read_only=True) as cluster:
            return replace(found, advice=" ".join(filter(None, [found.advice, next_size(cluster, task)])))
    return found


def with_sooner(jobs: list[Job]) -> list[Job]:
    """A pending job's reason then says how it could start sooner."""
    for name in {job.cluster for job in jobs}:
        own = [job for job in jobs if job.cluster == name]
        hints = _hints(own[0]._client, own[0]._tracker.connector.settings, [job._info for job in own])
        for job in (job for job in own if job.id in hints):
            status = replace(job._info.status, reason=f"{job.reason}; {hints[job.id]}")
            job._show(job._tracker, replace(job._info, status=status))
    return jobs


def _hints(client: Client, settings: Settings, jobs: Sequence[JobInfo]) -> dict[str, str]:
    """However often it is called, by however many processes, a cluster is asked once a minute."""
    if not (waiting := [job for job in jobs if _waits_for_room(job)][-MAX_JOBS:]):
        return {}
    from provision.submit.advice import sooner

    path = cache_folder() / "sooner" / f"{fingerprint(settings.reference)}.json"
    with records.lock_beside(path):
        kept = records.load(path)
        if not 0 <= time.time() - kept.get("asked_at", 0) < ASK_EVERY_S:
            kept = {"asked_at": time.time(), "hints": {}}
            with suppress(ProvisionError), client.open(settings, read_only=True) as cluster:
                kept["hints"] = sooner(cluster, waiting)
            records.save(path, kept)
    return {job.id: kept["hints"][job.id] for job in waiting if job.id in kept["hints"]}


def _waits_for_room(job: JobInfo) -> bool:
    return job.state == JobState.PENDING and job.scheduler.waits_for_room(job.status.reason_code or "")
