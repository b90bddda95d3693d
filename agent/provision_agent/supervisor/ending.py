"""How an attempt has ended, and whether the job runs again. Pure."""

from typing import NamedTuple, Optional

STOPPED = 124  # in place of 0, so that what depends on the job's success does not start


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
