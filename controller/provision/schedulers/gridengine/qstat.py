"""Pure parsers of qstat and qacct."""

import re
from contextlib import suppress

from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.jobs import JobState, JobStatus, array_tasks
from provision.schedulers.gridengine.facts import element
from provision.schedulers.qsub.options import count_in
from provision.schedulers.status import QueuedJob
from provision.ssh.script import Output

IN_ERROR = "Eqw"
_TIME_LIMIT = "37"  # qacct's `failed`, when qmaster has enforced a limit


@frozen
class QstatEntry:
    xml: str

    def __getitem__(self, name: str) -> str:
        return element(self.xml, name)

    @property
    def indexes(self) -> list[int]:
        with suppress(UsageError):
            return array_tasks(self["tasks"])
        return []

    def requested(self, name: str | None) -> int:
        found = re.search(rf'<hard_request name="{re.escape(name or "")}"[^<>]*>([^<]*)', self.xml)
        return (found and count_in(found[1])) or 0

    def status(self, error: str = "") -> JobStatus:
        letters, number = self["state"], self["JB_job_number"]
        if "E" in letters:
            reason = (
                f"it could not be started{f': {error}' if error else ''}; `qmod -cj {number}` tries again"
            )
            return JobStatus(JobState.PENDING, None, reason, IN_ERROR)
        if "q" not in letters:
            return JobStatus(JobState("SUSPENDED" if re.search("[sST]", letters) else "RUNNING"))
        if "h" in letters:
            reason = f"it is waiting for a job that it depends on, or is on hold until `qrls {number}`"
            return JobStatus(JobState.PENDING, None, reason, letters)
        return JobStatus(
            JobState.PENDING, None, f"it is waiting for its turn; `qalter -w p {number}` says more", letters
        )


def parse_qstat(text: str) -> list[QstatEntry] | None:
    """A failed query tells nothing: None."""
    if not text.endswith("answered") or "<job_info" not in text:
        return None
    return [QstatEntry(each) for each in text.split("<job_list")[1:]]


def queued_jobs(output: Output) -> dict[str, QueuedJob] | None:
    """qstat does not say what a job runs, so the number in a job's folder leads to it."""
    if (entries := parse_qstat(output.section("gridengine-queue"))) is None:
        return None
    numbered = r"(?m)^([^/:]+)/scheduler-id:(\d+)$"
    names: dict[str, list[str]] = {}
    for name, number in re.findall(numbered, output.section("files")):
        names.setdefault(number, []).append(name)
    said = r"job_number: *(\d+)\nerror reason[^:]*: *(?:[\d/]+ [\d:]+ \[[\d:]+\]: )?(?:error: )?(.*)"
    errors = dict(re.findall(said, output.section("gridengine-errors")))
    found: dict[str, QueuedJob] = {}
    for entry in entries:
        number = entry["JB_job_number"]
        queued = QueuedJob(number, entry.status(errors.get(number, "")[:300]), None)
        for name in names.get(number, []):
            found |= dict.fromkeys([f"{name}_{index}" for index in entry.indexes] or [name], queued)
    return found


def parse_qacct(text: str) -> dict[str, JobStatus]:
    """A job's last run comes last. The tasks that were started inside it have a `pe_taskid`."""
    found = {}
    for block in re.split(r"(?m)^={10,}$", text):
        keys = dict(re.findall(r"(?m)^(\w+) +(\S+)", block))
        status, failed = count_in(keys.get("exit_status")), keys.get("failed", "0")
        if status is None or "jobnumber" not in keys or keys.get("pe_taskid", "NONE") != "NONE":
            continue
        task = keys.get("taskid", "")
        state = "TIMEOUT" if failed == _TIME_LIMIT else "FAILED" if status or failed != "0" else "COMPLETED"
        code = status if status or state == "COMPLETED" else None
        found[keys["jobnumber"] + f"_{task}" * task.isdigit()] = JobStatus(JobState(state), code)
    return found
