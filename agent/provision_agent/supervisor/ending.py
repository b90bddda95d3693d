"""How an attempt has ended, and whether the job runs again. Pure."""

from typing import Dict, NamedTuple, Optional

STOPPED = 124  # in place of 0, so that what depends on the job's success does not start
_BY_MESSAGE = {
    "TIME LIMIT": "TIMEOUT",
    "PREEMPTION": "PREEMPTED",
    "NODE FAILURE": "NODE_FAIL",
    "REQUEUE": "REQUEUED",
}
_ALIVE = ("RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "CONFIGURING")


class Outcome(NamedTuple):
    status: int  # the program's
    by_scheduler: Optional[str] = None  # the state that the scheduler is ending the job in
    by_us: Optional[str] = None  # the state that the supervisor stopped the program for
    is_cancelled: bool = False
    caught_warning: bool = False
    says_done: bool = False  # it made $PROVISION_DONE
    trainer_finished: bool = False  # by the trainer's own files
    requeues_left: int = 0


class Ending(NamedTuple):
    state: Optional[str]  # only where the status alone would mislead
    status: int
    requeues: bool = False


def decide(outcome: Outcome) -> Ending:
    """A program that caught the warning and then exited has saved its work, unless something shows that it finished."""
    status, state = outcome.status, outcome.by_scheduler or outcome.by_us
    if not status and (outcome.says_done or (outcome.trainer_finished and not state)):
        return Ending(None, 0)
    state = state or ("TIMEOUT" if outcome.caught_warning else None)
    if outcome.is_cancelled and (state or status):
        state = "CANCELLED"
    if state in (None, "COMPLETED"):
        return Ending(state, 0 if state else status)
    return Ending(state, status or STOPPED, state in ("TIMEOUT", "PREEMPTED") and outcome.requeues_left > 0)


def exit_status(returned: int) -> int:
    """As a shell reports a process that a signal has killed."""
    return returned if returned >= 0 else 128 - returned


def is_preempted(job: Dict[str, str]) -> bool:
    return job.get("PreemptTime", "")[:1].isdigit()


def slurms_ending(job: Dict[str, str], message: str, restarts: int) -> Optional[str]:
    """From `scontrol show job`, and Slurm's line in the log. It writes that line for a mere signal too."""
    is_requeued = job.get("Restarts", str(restarts)) != str(restarts)
    if job.get("JobState") in _ALIVE and not is_requeued:
        return None
    stated = next((state for words, state in _BY_MESSAGE.items() if words in message), None)
    if stated or not job:
        return stated
    if job.get("Reason") == "TimeLimit" or job.get("JobState") == "TIMEOUT":
        return "TIMEOUT"
    return "PREEMPTED" if is_preempted(job) else "REQUEUED" if is_requeued else "CANCELLED"
