"""Pure parsers of squeue and sacct, for every Slurm from 17.02 on."""

import re
from contextlib import suppress
from functools import cached_property

from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.jobs import JobState, JobStatus, array_tasks
from provision.core.units import whole_number
from provision.schedulers.slurm.sinfo import parse_gres
from provision.schedulers.status import QueuedJob

_REASONS = {
    r"None|": "it has only just been queued",
    r"Priority": "other jobs are ahead of it",
    r"Resources": "first in the queue, waiting for resources to come free",
    r"Dependency": "it is waiting for a job that it depends on",
    r"DependencyNeverSatisfied": "a job that it depends on has failed, so it will never start: cancel it",
    r"BeginTime": "its start time has not come; a requeued job is held back for a moment",
    r"JobArrayTaskLimit": "as many of its tasks are running as may run at once",
    r"JobHeldUser": "it is on hold: `scontrol release` lets it go",
    r"JobHeldAdmin|.*requeued.held": "the site has put it on hold: ask the administrators",
    r".*(?i:maintenance).*": "it could not finish before maintenance begins: a shorter --time may start now",
    r"ReqNodeNotAvail.*|Nodes required for job.*|NodeDown": "the nodes that it needs are down, draining or reserved",
    r"Reservation": "it is waiting for its reservation",
    r"Partition(Down|Inactive)": "its partition is not running jobs",
    r"PartitionTimeLimit|(QOS|Assoc)MaxWall.*": "its time is over the limit, so it will never start: lower --time",
    r"Partition(NodeLimit|Config)|BadConstraints": "no nodes of its partition match what it asks for",
    r"(QOS|Assoc)Max.*Per(Job|Node).*|QOSMin.*": "its size is not one that a job may have, so it will never start",
    r"(QOS|Assoc)Grp.*Min.*": "your group has used up its allocation",
    r"(QOS|Assoc)Grp.*": "your group is using all that it may at once",
    r"(QOS|Assoc|Association)\w*(Max|Limit).*|Max\w+PerAccount": "you are using all that you may at once",
    r"Invalid(Account|QOS)|(Account|QOS)NotAllowed": "its account or QoS is not allowed there, so it will never start",
    r"Licenses": "it is waiting for a licence",
    r"Prolog|Cleaning": "its node is being made ready",
}


@frozen
class QueueEntry:
    id: str  # 12, 12_3, 12_[4-9%2] or 12+0
    user: str
    partition: str
    state: str
    elapsed: str
    limit: str
    gres: str
    nodes: str
    start: str  # seconds since 1970, real or expected
    reason: str
    command: str
    name: str

    @property
    def is_live(self) -> bool:
        return not JobState(self.state).is_final

    @property
    def job_number(self) -> str:
        return re.split(r"[_+]", self.id)[0]

    @cached_property
    def tasks(self) -> frozenset[int]:
        """None of an array that provision would not have submitted."""
        with suppress(UsageError):
            return frozenset(array_tasks(self.id.partition("_")[2].strip("[]")))
        return frozenset()

    @property
    def status(self) -> JobStatus:
        return pending(self.reason) if self.state == "PENDING" else JobStatus(JobState(self.state))

    @property
    def gpus_per_node(self) -> int:
        return _gpus_in(self.gres)


def parse_squeue(text: str) -> list[QueueEntry] | None:
    """The lines that `read_queue` in library.sh asks for, and then `answered`. A failed query tells nothing: None."""
    if not text.endswith("answered"):
        return None
    rows = (line.split("|", 11) for line in text.split("\n"))
    return [QueueEntry(*cells) for cells in rows if len(cells) == 12 and cells[0][:1].isdigit()]


def queued_jobs(queue: list[QueueEntry]) -> dict[str, QueuedJob]:
    """By the script's path, since Slurm's numbers come round again. Of two copies, the live one counts."""
    found: dict[str, QueuedJob] = {}
    for entry in sorted(queue, key=lambda each: (not each.is_live, each.state == "PENDING")):
        if own := re.search(r"/jobs/([^/]+)/run\.sh", entry.command):
            start = whole_number(entry.start) if entry.state == "PENDING" else None
            for name in [f"{own[1]}_{task}" for task in entry.tasks] or [own[1]]:
                found.setdefault(name, QueuedJob(entry.job_number, entry.status, start))
    return found


def parse_gpus_by_job_or_task(text: str) -> dict[str, int]:
    """Each job's for a node, from lines of its id, nodes, tasks, and what it asks for by job and by task."""
    rows = re.findall(r"(?m)^(\S+) +([1-9]\d{0,8})\S* +(\d{1,9}) +(\S+) +(\S+)", text)
    return {
        job: -(-(_gpus_in(by_job) or _gpus_in(by_task) * int(tasks)) // int(nodes))
        for job, nodes, tasks, by_job, by_task in rows
    }


def _gpus_in(tres: str) -> int:
    return sum(parse_gres(re.sub(r"gres[:/]", "", tres).replace("=", ":")).values())


def parse_sacct(text: str) -> dict[str, JobStatus]:
    """Lines of `JobID|State|ExitCode`. A job's last attempt comes last, and its steps follow it."""
    found: dict[str, JobStatus] = {}
    for line in text.splitlines():
        if row := re.match(r"(\d[^|.]*)(\.[^|]+)?\|([A-Z_]+)\b[^|]*\|(\d{1,9}):(\d{1,9})", line):
            job, step, state, status, signal = row.groups()
            if not step:  # a job that was cancelled or timed out shows 0:0 too
                code = int(status) or (int(signal) and 128 + int(signal))
                found[job] = JobStatus(JobState(state), code if code or state == "COMPLETED" else None)
            elif state == "OUT_OF_MEMORY" and job in found and found[job].state in ("COMPLETED", "FAILED"):
                found[job] = JobStatus(JobState(state), found[job].exit_code or None)
    return found


def pending(code: str) -> JobStatus:
    words = next((text for pattern, text in _REASONS.items() if re.fullmatch(pattern, code[:200])), None)
    is_named = words and code not in ("", "None")
    return JobStatus(JobState.PENDING, None, words or f"Slurm says {code}", code if is_named else None)
