"""What is not being read of a job, and which of its rules can therefore never act. Pure."""

from collections.abc import Iterable, Iterator, Sized
from typing import NamedTuple

from provision.jobs.job import JobInfo
from provision_agent.spool import MAX_NAMES
from provision_agent.training.reader import COUNTERS

PATIENCE_S = 60  # for a running job, whose program may still be starting
_HOW_TO_REPORT = "Print `step=N loss=X`, call provision_agent.log(), or set metrics.patterns."


class Notice(NamedTuple):
    finding: str
    remedy: str


def nothing_read(job: JobInfo, names: Iterable[str]) -> Iterator[Notice]:
    if not job.role and all(name in COUNTERS for name in names):
        yield Notice("No training values were read from its log or its files.", _HOW_TO_REPORT)


def too_many_names(names: Sized) -> Iterator[Notice]:
    if len(names) >= MAX_NAMES:
        finding = f"It logs {MAX_NAMES} or more names: past that, a source adds only losses and accuracies."
        yield Notice(finding, "Log the values that matter most first, or fewer of the rest.")


def unwatched_rules(job: JobInfo, has_loss: bool, has_utilization: bool) -> Iterator[Notice]:
    flags = {} if job.role else job.record.get("settings", {})
    if flags.get("stop-if-diverged") is not None and not has_loss:
        yield Notice("--stop-if-diverged has nothing to watch: no loss was read.", _HOW_TO_REPORT)
    if flags.get("stop-if-idle") and not has_utilization:
        cause = "its GPUs report no utilisation" if job.record["gpus"] else "it has no GPU"
        yield Notice(f"--stop-if-idle has nothing to watch: {cause}.", "Limit it with --time instead.")


def log_unreadable(job: str) -> str:
    return f"the last values of {job} may be missing: the end of its output was not read, and cannot be now"


def as_lines(notices: Iterable[dict[str, str]]) -> list[str]:
    """The findings, and then each remedy once."""
    found = [*notices]
    return [*(each["finding"] for each in found), *dict.fromkeys(each["remedy"] for each in found)]
