"""Which of a log's failures the others follow from. Pure."""

import re
from collections.abc import Sequence

from provision.jobs.diagnosis.causes import Kind
from provision.jobs.diagnosis.failures import Failure


def culprit(failures: Sequence[Failure]) -> Failure | None:
    """Of those that the program did not survive. The scheduler's endings are left to the caller."""
    live = [each for each in failures if not each.is_survived and each.kind != Kind.ENDING]
    stop = next((each.line for each in live if each.kind == Kind.STOP), None)
    live = [each for each in live if stop is None or each.line <= stop]
    if not live:
        return None
    top = max(map(_weight, live))
    peers = [each for each in live if _weight(each) == top]
    if top < (Kind.INCIDENTAL, False):
        return _first_of_last_burst(peers)
    last = peers[-1]
    if last.raised is None:
        return _before_its_echoes(peers)
    if not last.raised.process:
        return last  # a program may well have caught an earlier error
    # Each process's last error counts, and the process that failed first took the others with it.
    final = {each.raised.process: each for each in peers if each.raised and each.raised.process}
    return min(final.values(), key=lambda each: each.line)


def root_behind(failure: Failure | None, roots: Sequence[Failure]) -> Failure | None:
    """A fault of the set-up is blamed only for a failure that it could cause."""
    if failure is None or failure.kind <= Kind.UNEXPLAINED:
        return next(iter(roots), None)
    about = f"{failure.cause.name} {failure.evidence}"
    behind = (each for each in roots if each.line <= failure.line and re.search(each.cause.explains, about))
    return next(behind, None)


def _weight(failure: Failure) -> tuple[Kind, bool]:
    if failure.kind == Kind.ROOT and not failure.raised:
        return Kind.INCIDENTAL, False
    kind = Kind.ERROR if failure.kind == Kind.ROOT else failure.kind
    return kind, kind == Kind.ERROR and failure.is_uncaught


def _first_of_last_burst(peers: Sequence[Failure]) -> Failure:
    index = len(peers) - 1
    while index and peers[index].line - peers[index - 1].line <= 3:
        index -= 1
    return peers[index]


def _before_its_echoes(peers: Sequence[Failure]) -> Failure:
    """A message that gives a reason says more than the crash, or the further messages, just after it."""
    near = [each for each in peers if peers[-1].line - each.line <= 8]
    return next((each for each in near if each.cause.name != "python_exception"), peers[-1])
