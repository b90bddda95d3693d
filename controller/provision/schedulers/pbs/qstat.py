"""Pure parsers of what library.sh keeps of `qstat -f`."""

import re

from provision.core.jobs import JobState, JobStatus
from provision.schedulers.pbs.facts import Attributes, parse_objects
from provision.schedulers.status import QueuedJob

_ID = re.compile(r"(\d{1,18})(?:\[(\d{0,9})\])?(?:\..*)?")
# Exit_status, where PBS itself ended the job.
_ENDINGS = {-29: "TIMEOUT", -28: "TIMEOUT", -27: "OUT_OF_MEMORY", -26: "OUT_OF_MEMORY", -20: "NODE_FAIL"}


def parse_jobs(text: str) -> dict[tuple[str, str | None], Attributes]:
    """By number and index. The index of an array as a whole is empty."""
    named = ((_ID.fullmatch(name), keys) for name, keys in parse_objects(text).items())
    return {(found[1], found[2]): keys for found, keys in named if found}


def status_of(job: Attributes) -> JobStatus:
    letter, comment = job.get("job_state", ""), job.get("comment", "")[:300]
    if letter in ("R", "E", "B"):
        return JobStatus(JobState.RUNNING)
    if letter in ("S", "U"):
        return JobStatus(JobState("SUSPENDED"))
    if letter == "H" and "after" in job.get("depend", ""):
        reason = "it is waiting for a job that it depends on"
    elif letter == "H":
        reason = comment or "it is on hold: `qrls` lets it go"
    elif letter == "W":
        reason = "its start time has not come"
    else:
        reason = comment if re.match("Not Running|Can Never Run", comment) else "it is waiting for its turn"
    return JobStatus(JobState.PENDING, None, reason, letter or None)


def queued_jobs(text: str) -> dict[str, QueuedJob] | None:
    """By the script's path, so that a job that has submitted itself again is found. The newest copy counts."""
    if not text.endswith("answered"):
        return None
    jobs, found = parse_jobs(text.removesuffix("answered")), {}
    for (number, index), job in sorted(jobs.items(), key=lambda each: int(each[0][0])):
        path = job.get("script") or jobs.get((number, ""), {}).get("script", "")
        own = re.search(r"/jobs/([^/]+)/queued\.sh$", path)
        if own and index != "" and job.get("job_state") not in ("X", "F"):
            task = index or job.get("index")
            found[f"{own[1]}_{task}" if task else own[1]] = QueuedJob(number, status_of(job), None)
    return found


def parse_history(text: str) -> dict[str, JobStatus]:
    found = {}
    for (number, index), job in parse_jobs(text).items():
        if job.get("job_state") not in ("F", "X"):
            continue
        said = re.fullmatch(r"-?\d{1,9}", job.get("Exit_status", ""))
        code = int(said[0]) if said else None
        if code is None or "terminated by" in job.get("comment", ""):
            status = JobStatus(JobState.CANCELLED)
        elif code < 0:
            status = JobStatus(JobState(_ENDINGS.get(code, "FAILED")))
        else:  # a signal is added to 256
            status = JobStatus(
                JobState.FAILED if code else JobState.COMPLETED, code - 128 if code > 256 else code
            )
        found[f"{number}_{index}" if index else number] = status
    return found
