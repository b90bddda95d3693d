"""Getting to the node that a job runs on."""

import time
from dataclasses import dataclass

from provision.config.node_lists import expand_nodes
from provision.errors import BadInput, NotYet, ProvisionError, last_line
from provision.jobs import following
from provision.jobs.cancel import cancel
from provision.jobs.logs import LogReader
from provision.jobs.tracker import Tracker
from provision.jobs.user_job import UserJob
from provision.remote.base import Remote
from provision.remote.onward import Onward, hop_to_host
from provision.schedulers.slurm import hop_into_job

START_TIMEOUT_S = 600


@dataclass(frozen=True)
class Place:
    node: str
    login: str | None  # the bare node whose login leads there; None for the host's
    hop: str | None

    @classmethod
    def of(cls, tracker: Tracker, job: UserJob) -> "Place":
        if job.tasks:
            raise BadInput(f"{job.id} is an array", f"name one of its tasks, such as {job.tasks[0].id}")
        if job.state != "RUNNING" or "host" not in job.notes:
            kind = BadInput if job.is_over else NotYet
            raise kind(f"{job.id} is {following.progress(job)}", "only a running job can be entered")
        node = job.notes["host"]
        if job.record["scheduler"] == "slurm":
            return cls(node, None, hop_into_job(job.notes["slurm_job_id"], job.record["options"]))
        if job.record["node"] in expand_nodes(tracker.connector.settings.playbook.nodes):
            return cls(node, job.record["node"], None)
        return cls(node, None, hop_to_host(node))

    def remote(self, tracker: Tracker) -> Remote:
        login = tracker.remote_at(self.login)
        return Onward(login, self.hop, self.node) if self.hop else login


def until_ready(tracker: Tracker, job: UserJob, wait_s: float | None, is_ours_to_end: bool) -> UserJob:
    """Until the job says that it can be used. One that nobody would come back to is not left in the queue."""
    try:
        with tracker.dialogue.step(f"Waiting for {job.id}"):
            job = _watch(tracker, job, wait_s)
    except KeyboardInterrupt:
        if is_ours_to_end:
            cancel(tracker, job)
        raise
    if job.is_over:
        said = last_line("".join(LogReader(tracker, job, last_lines=5).read()))
        raise ProvisionError(
            f"{job.id} ended as {job.state} before it was ready: {said}", f"see `provision logs {job.id}`"
        )
    if "ready" not in job.notes:
        if is_ours_to_end:
            cancel(tracker, job)
        hint = (
            "`provision gpus` shows what is free"
            if is_ours_to_end
            else "run this again: it stays in the queue"
        )
        raise NotYet(f"{job.id} did not start in time: it was {following.progress(job)}", hint)
    return job


def _watch(tracker: Tracker, job: UserJob, wait_s: float | None) -> UserJob:
    deadline, running_since = time.monotonic() + (float("inf") if wait_s is None else wait_s), None
    for seen in following.polls(tracker, job):
        if seen.state == "RUNNING" and not running_since:
            running_since = time.monotonic()
            deadline = running_since + START_TIMEOUT_S
        if ("ready" in seen.notes and seen.state == "RUNNING") or time.monotonic() > deadline:
            break
        tracker.dialogue.tell("activity", following.progress(seen))
    return seen
