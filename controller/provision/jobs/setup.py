"""Set-up jobs: probes, installs and proofs. By its idempotency key, a finished one is the cache of its result."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from secrets import token_hex

from provision.core.errors import ProvisionError, TemporaryError, last_line
from provision.core.frozen import frozen
from provision.core.jobs import JobSpec, JobState, NodePool, Resources
from provision.core.records import Record
from provision.jobs.following import cancel, polls
from provision.jobs.job import JobInfo
from provision.jobs.launch import FolderContents, launch
from provision.jobs.ledger import ledger_functions, parse_ledger
from provision.jobs.tracker import Tracker
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.schedulers.base import Scheduler
from provision.ssh.script import LIBRARY, Output, failure, script

_NO_SIZE = Resources()


@frozen
class SetupRequest:
    kind: str
    key: str
    command: str  # bash
    resources: Resources
    pool: NodePool | None = None  # where to get one GPU
    stated: Resources = _NO_SIZE  # the part of its size that the user has given
    files: Mapping[str, str] = field(default_factory=dict)
    about: Record = field(default_factory=dict)
    agent: tuple[str, str] | None = None  # a Python, and the folder that holds the agent
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    def spec(self, scheduler: Scheduler) -> JobSpec:
        job_id = f"{self.kind}-{time.strftime('%y%m%d-%H%M%S', time.gmtime())}-{token_hex(2)}"
        folder = scheduler.context.layout.job(job_id)
        allocation = scheduler.allocate_setup(self.resources, self.pool, self.stated)
        return JobSpec(job_id, job_id, folder, folder, allocation, secrets=self.secrets)


def small(minutes: int, memory_mib: int = 1024, cpus: int = 1) -> Resources:
    return Resources(cpus=cpus, memory_mib=memory_mib, time_s=minutes * 60)


def setup_query() -> str:
    return f"{ledger_functions(ask_queue=True)}\n{script(__file__, 'setup.sh')}"


class SetupJobs:
    def __init__(self, tracker: Tracker, facts: Output) -> None:
        """`facts` has what `setup_query` printed."""
        self._tracker, jobs = tracker, {job.id: job for job in parse_ledger(facts, None)}
        # A holder's folder may be gone.
        self.holders = {key: holder.strip() for key, holder in facts.each("key").items()}
        self.by_key = {key: jobs[holder] for key, holder in self.holders.items() if holder in jobs}

    def ensure(
        self, request: SetupRequest, scheduler: Scheduler, reusable: Callable[[JobInfo], bool]
    ) -> None:
        """Starts the job, unless its key's is still under way, or is over and its result will do."""
        known = self.by_key.get(request.key)
        if known and (not known.is_over or reusable(known)):
            return
        spec = request.spec(scheduler)
        record = {"kind": request.kind, "pool": request.pool and request.pool.name, **request.about}
        run = _run_script(request, spec, scheduler)
        files = {**request.files, "command.sh": request.command, "run.sh": run}
        contents = FolderContents(record, lambda _: files, None, request.key, self.holders.get(request.key))
        job = self.by_key[request.key] = launch(scheduler, spec, contents).job
        self.holders[request.key] = job.id

    def wait(self, keys: Iterable[str], queue_wait_s: float) -> dict[str, JobInfo]:
        """Until each is over, or has sat in the queue for that long. A running job is waited for."""
        keys, deadline = [*keys], time.monotonic() + max(queue_wait_s, 1)
        for jobs in polls(self._tracker, [self.by_key[key] for key in keys]):
            self.by_key.update(zip(keys, jobs, strict=True))
            unfinished = [job for job in jobs if not job.is_over]
            for doing in filter(None, map(_activity, unfinished)):
                self._tracker.ui.tell("activity", doing)
            if unfinished and time.monotonic() > deadline and all(map(_is_queued, unfinished)):
                jobs = self._tracker.reread(jobs)  # with the queue's reason
                self.by_key.update(zip(keys, jobs, strict=True))
                if all(job.is_over or _is_queued(job) for job in jobs):
                    break
        return {key: self.by_key[key] for key in keys}

    def finished(self, key: str, queue_wait_s: float) -> JobInfo:
        if not (job := self.wait([key], queue_wait_s)[key]).is_over:
            cause = f"the {job.record['kind']} job is still queued ({job.status})"
            raise TemporaryError(cause, "run this again: it resumes")
        if job.is_cancelled and not job.succeeded:  # which says nothing of what it was installing
            raise TemporaryError(f"the {job.record['kind']} job was cancelled", "run this again: it resumes")
        return job

    def cancel_installs(self) -> list[JobInfo]:
        """Returns those that were under way, as they are now."""
        jobs = [job for job in self.by_key.values() if job.record["kind"] == "install" and not job.is_over]
        # The newest first: an older one may hold the lock that it waits for.
        jobs.sort(key=lambda job: job.record["created"], reverse=True)
        return [cancel(self._tracker, job) for job in jobs]

    def run(self, request: SetupRequest, scheduler: Scheduler, queue_wait_s: float) -> JobInfo:
        """Runs a job whose command checks before it acts, or joins the one that an earlier run left going."""
        earlier = self.by_key.get(request.key)
        if earlier and not earlier.is_over and (job := self.finished(request.key, queue_wait_s)).succeeded:
            return job
        self.ensure(request, scheduler, reusable=lambda job: False)
        return self.finished(request.key, queue_wait_s)


def _activity(job: JobInfo) -> str:
    if job.log_tail.strip():
        return last_line(job.log_tail)
    is_starting = not (job.scheduler.has_queue or job.status.reason_code)
    return str(job.status) if job.status.reason and not is_starting else ""


def _is_queued(job: JobInfo) -> bool:
    return job.state == JobState.PENDING and job.scheduler.has_queue


def setup_failure(job: JobInfo, what: str, hint: str | None = None) -> ProvisionError:
    log = f"the log is {job.folder}/output.log"
    if not job.has_exited and not job.log_tail.strip():
        return ProvisionError(
            f"{what}: the job ended without a trace ({job.status})",
            "run this again; if it repeats, check that compute nodes see `root` and that its disk has room",
        )
    said = job.log_tail if job.has_exited else f"{job.log_tail}\nthe job was stopped ({job.status})"
    return failure(what, said, f"{hint}; {log}" if hint else log)


def _run_script(request: SetupRequest, spec: JobSpec, scheduler: Scheduler) -> str:
    python, agent = request.agent or (None, None)
    # A scheduler's node_script replaces these.
    defaults = script(__file__, ATTEMPT_NUMBER=0, JOB_CPUS=None, JOB_NOTES=None, NODE_FACTS=None)
    supervisor = script(
        __file__,
        "setup_job.sh",
        JOB_FOLDER=spec.folder,
        LIMIT_S=request.resources.time_s,
        USES_GPU=request.pool is not None,
        AGENT_PYTHON=python,
        AGENT_FOLDER=agent,
        AGENT_SETTINGS=json.dumps({"gpus": 1, "interval_s": 5, "name": request.kind}),
    )
    defaults += "\ntake_gpu() { :; }"
    shebang = "#!/bin/bash -l"  # a login shell, for `module`
    return "\n".join([shebang, LIBRARY, ATTEMPT_FUNCTIONS, defaults, scheduler.node_script, supervisor])
