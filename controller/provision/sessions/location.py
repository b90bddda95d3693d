"""Getting to the node that a job runs on."""

import time

from provision.core.errors import ProvisionError, TemporaryError, UsageError, last_line
from provision.core.frozen import frozen
from provision.core.jobs import JobState
from provision.core.units import expand_nodes
from provision.jobs import following
from provision.jobs.following import cancel
from provision.jobs.job import JobInfo
from provision.jobs.logs import LogReader
from provision.jobs.tracker import Tracker
from provision.ssh.nested import NestedRemote, hop_to_host
from provision.ssh.remote import Remote

START_TIMEOUT_S = 600


@frozen
class JobLocation:
    node: str
    login: str | None  # the bare node whose login leads there; None for the host's
    hop: str | None

    @classmethod
    def of(cls, tracker: Tracker, job: JobInfo) -> "JobLocation":
        if job.tasks:
            raise UsageError(f"{job.id} is an array", f"name one of its tasks, such as {job.tasks[0].id}")
        if job.state != JobState.RUNNING or "host" not in job.notes:
            kind = UsageError if job.is_over else TemporaryError
            raise kind(f"{job.id} is {following.progress(job)}", "only a running job can be entered")
        node = job.notes["host"]
        if hop := job.scheduler.enter_script(job.notes, job.record["options"]):
            return cls(node, None, hop)
        if job.record["node"] in expand_nodes(tracker.connector.settings.playbook.nodes):
            return cls(node, job.record["node"], None)
        return cls(node, None, hop_to_host(node))

    def remote(self, tracker: Tracker) -> Remote:
        login = tracker.remote_at(self.login)
        return NestedRemote(login, self.hop, self.node) if self.hop else login


def until_ready(tracker: Tracker, job: JobInfo, wait_s: float | None, is_ours_to_end: bool) -> JobInfo:
    """Until the job says that it can be used. One that nobody would come back to is not left in the queue."""
    try:
        with tracker.ui.step(f"Waiting for {job.id}"):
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
        raise TemporaryError(f"{job.id} did not start in time: it was {following.progress(job)}", hint)
    return job


def _watch(tracker: Tracker, job: JobInfo, wait_s: float | None) -> JobInfo:
    deadline, running_since = time.monotonic() + (float("inf") if wait_s is None else wait_s), None
    for (seen,) in following.polls(tracker, [job]):
        if seen.state == JobState.RUNNING and not running_since:
            running_since = time.monotonic()
            deadline = running_since + START_TIMEOUT_S
        if ("ready" in seen.notes and seen.state == JobState.RUNNING) or time.monotonic() > deadline:
            break
        tracker.ui.tell("activity", following.progress(seen))
    return seen
