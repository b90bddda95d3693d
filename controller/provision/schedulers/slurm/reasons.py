"""Slurm's reasons for a job to wait, in plain words."""

import re

from provision.core.jobs import JobState, JobStatus

_REASONS = {
    r"None|": "it has only just been queued",
    r"Priority": "other jobs are ahead of it",
    r"Resources": "first in the queue",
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


def pending(code: str) -> JobStatus:
    words = next((text for pattern, text in _REASONS.items() if re.fullmatch(pattern, code[:200])), None)
    is_named = words and code not in ("", "None")
    return JobStatus(JobState.PENDING, None, words or f"Slurm says {code}", code if is_named else None)
