"""From a log, and what is known of its job, to one cause. Pure."""

import re
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

from provision.jobs.diagnosis.causes import BY_NAME, CAUSES, Kind
from provision.jobs.diagnosis.downloads import cure_for

LONGEST_LINE = 2000
_LAUNCHERS_OWN = re.compile("ChildFailed|SignalException")  # what torchrun raises after a rank has failed
_BY_STATE = {
    "TIMEOUT": "time_limit",
    "DEADLINE": "time_limit",
    "OUT_OF_MEMORY": "host_out_of_memory",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "node_failure",
    "BOOT_FAIL": "node_failure",
    "CANCELLED": "cancelled",
}


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    summary: str
    advice: str
    evidence: str | None = None  # the line that shows it
    job: str | None = None  # of an array, the task

    @classmethod
    def named(cls, name: str, evidence: str | None = None) -> "Diagnosis":
        return cls(name, BY_NAME[name].summary, BY_NAME[name].advice, evidence)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


NOTHING_WRONG = Diagnosis("none", "Nothing in its log points to a problem.", "There is nothing to change.")


def diagnose(
    log: str, state: str | None = None, wanted_gpu: bool = True, command: str | None = None
) -> Diagnosis:
    """With no state, the log is all that there is to go by."""
    log = "\n".join(line[:LONGEST_LINE] for line in re.split(r"[\r\n]+", log))
    found = _diagnose(log, state, wanted_gpu)
    return replace(found, advice=cure_for(log, command)) if found.cause == "no_internet" else found


def _diagnose(log: str, state: str | None, wanted_gpu: bool) -> Diagnosis:
    root = _first(log, "root")
    if state in _BY_STATE:
        also = f" Before that: {root.summary}" if root else ""
        found = Diagnosis.named(_BY_STATE[state])
        return replace(found, summary=found.summary + also)
    quiet = _first(log, "quiet", without=None if wanted_gpu else "ran_on_cpu")
    if state not in (None, "FAILED"):
        # A script goes on after its program fails, and ends with the status of its last line.
        is_masked = state == "COMPLETED" and "Traceback (most" in log[-4000:]
        return root or (_failure(log) if is_masked else None) or quiet or NOTHING_WRONG
    found_in_log = root or (None if state else _first(log, "ending")) or _failure(log)
    if found_in_log or not state:
        return found_in_log or quiet or NOTHING_WRONG
    last = next((line.strip() for line in reversed(log.splitlines()) if line.strip()), None)
    advice = "Check that its disk has room, and that the node sees it."
    if last:
        advice = "Read it with `provision logs`."
    return Diagnosis("unknown", "It failed, and its log shows no known cause.", advice, last)


def _failure(log: str) -> Diagnosis | None:
    """What came last counts: a program may well have caught an earlier error."""
    starts = [found.start() for found in re.finditer(r"Traceback \(most recent call last\)", log)]
    spans = pairwise([*starts, len(log)])
    own = [start for start, end in spans if not _LAUNCHERS_OWN.search(log, start, end)]
    ending = log[own[-1] :] if own else log
    return _first(ending, "error") or _first(ending, "vague") or _first(log, "error")


def _first(log: str, kind: Kind, without: str | None = None) -> Diagnosis | None:
    for cause in (each for each in CAUSES if each.kind == kind and each.name != without):
        if found := re.search(cause.signs, log, re.MULTILINE):
            line = log[log.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0].strip()
            summary = cause.summary.replace("{}", found[1][:300]) if found.groups() else cause.summary
            return _with_neighbour(Diagnosis(cause.name, summary, cause.advice, line))
    return None


def _with_neighbour(found: Diagnosis) -> Diagnosis:
    """torch lists other processes apart from its own, except in a container, where it cannot tell."""
    line = found.evidence or ""
    others = re.findall(r"Process (\d+) has (\d+(?:\.\d+)?) GiB memory in use", line)
    if found.cause != "gpu_out_of_memory" or not others or "this process has" not in line:
        return found
    pid, size = max(others, key=lambda other: float(other[1]))
    advice = (
        f"Another process ({pid}) holds {size} GiB of that GPU: end it if it is yours, or run on a free GPU."
    )
    return replace(found, advice=f"{advice} Only then lower the batch size.")
