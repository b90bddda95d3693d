"""Every failure in a log, and whether the program went on after it. Pure."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from provision.core.frozen import frozen
from provision.jobs.diagnosis.causes import BY_NAME, Cause, Hit, Kind, find_signs
from provision.jobs.diagnosis.lines import Line, read_lines
from provision.jobs.diagnosis.tracebacks import Raised, read_tracebacks

_ENOUGH_PROGRESS = 3  # a bar is drawn once or twice more as its program dies
_PROGRESS = re.compile(
    r"(?i:(?:loss|acc(?:uracy)?|reward)\W{1,4}\d|\b(?:epoch|step|iter(?:ation)?)\W{1,4}\d{1,9}\b(?!\.\w))"
    r"|^(?!\s{0,4}(?:Load|Download|Fetch)).{0,80}\| {0,8}[1-9]\d{0,9}/\d"
)
_FINISHED = re.compile(
    r"(?i:^\W{0,8}(?:all )?(?:done|finished|completed?)\b|\bsav(?:ed|ing) (?:the )?(?:final|model)"
    r"|\b(?:training|run) (?:is |has )?(?:finished|completed?|done)|max_(?:epochs|steps)=\d+` reached)"
)
_HANDLED = re.compile(r"(?i:\b(?:retry|skipp|ignor|continu|resum)ing\b|falling back|will retry)")
_NEW_ATTEMPT = re.compile("provision: (?:queueing again|moving off)")
_FINITE_LOSS = re.compile(r"(?i:loss(?: is)?\W{1,4}(?:tensor\()?\d)")


@frozen
class Failure:
    cause: Cause
    kind: Kind
    line: int
    evidence: str
    detail: str = ""
    raised: Raised | None = None
    progress_after: int = 0  # in lines
    is_survived: bool = False

    @property
    def is_uncaught(self) -> bool:
        return bool(self.raised and self.raised.is_uncaught)


@frozen
class Findings:
    lines: list[Line]
    failures: list[Failure]  # in the log's order
    roots: list[Failure]
    quiet: list[Failure]


def read_failures(log: str) -> Findings:
    lines = read_lines(log)
    raised, code, broken_off = read_tracebacks(lines)
    hits, harmless = find_signs([line.body.strip() for line in lines])
    # Words that are harmless in a warning are not so in an exception.
    skipped = code | set(_other_ranks(lines)) | (harmless - {each.line for each in raised})
    hits = {number: found for number, found in hits.items() if number not in skipped}
    failures = [
        _of_exception(each, hits, lines) for each in raised if not (each.is_wrapped or each.line in skipped)
    ]
    failures += [Failure(BY_NAME["unknown"], Kind.UNEXPLAINED, n, lines[n].raw) for n in broken_off]
    skipped |= {each.line for each in raised}
    # A line after an exception may be the rest of its message, or news of its own.
    skipped |= {
        number for each in raised if each.is_ignored or each.is_wrapped for number in each.messages[:2]
    }
    alone = (_of_line(n, hits.get(n, []), line) for n, line in enumerate(lines) if n not in skipped)
    failures = sorted([*failures, *filter(None, alone)], key=lambda each: each.line)
    every = [_of_hit(hit, lines[number]) for number in sorted(hits) for hit in hits[number]]
    sequel = _Sequel(lines, code | {each.line for each in failures})
    return Findings(
        lines,
        [sequel.judge(each) for each in failures],
        [each for each in every if each.kind == Kind.ROOT],
        _lasting([each for each in every if each.kind == Kind.QUIET], lines),
    )


def _other_ranks(lines: Sequence[Line]) -> Iterator[int]:
    """torchrun lists the ranks that it stopped itself, and then the one that failed first."""
    starts: dict[str, int] = {}
    for number, line in enumerate(lines):
        if line.body.strip() in ("Failures:", "Other Failures:"):
            starts[line.process] = number
        elif "Root Cause (first observed" in line.body and line.process in starts:
            start = max(starts.pop(line.process), number - 1000)
            yield from (each for each in range(start, number) if lines[each].process == line.process)


def _of_hit(hit: Hit, line: Line) -> Failure:
    return Failure(hit.cause, hit.kind, hit.line, line.raw, hit.detail)


def _of_line(number: int, hits: list[Hit], line: Line) -> Failure | None:
    least = Kind.VERDICT if line.level == "remark" else Kind.SIGNAL
    telling = [hit for hit in hits if hit.kind >= least]
    if known := [hit for hit in telling if hit.kind != Kind.UNEXPLAINED] or telling:
        return _of_hit(max(known, key=lambda hit: (hit.kind, -hit.order)), line)
    if line.level == "error" and line.body.strip():
        return Failure(BY_NAME["unknown"], Kind.UNEXPLAINED, number, line.raw)
    return None


def _of_exception(raised: Raised, hits: dict[int, list[Hit]], lines: Sequence[Line]) -> Failure:
    """The most telling sign in its message or in its chain's, or else the exception itself."""
    is_bug = raised.is_from_handler and re.match(r"(?:Key|Name|Type|Attribute|Index)Error", raised.text)
    own = hits.get(raised.line, [])
    # A launcher's report of an exit is followed by other processes' lines, not by a message.
    is_report = any(hit.kind in (Kind.EXIT, Kind.SIGNAL, Kind.STOP) for hit in own)
    rest = [hit for n in raised.messages[1:] for hit in hits.get(n, []) if _is_message(hit) and not is_report]
    chain = [hit for n in raised.sources for hit in hits.get(n, []) if not (is_bug and hit.cause.is_probed)]
    known = [hit for hit in (*own, *rest, *chain) if hit.kind in (Kind.ERROR, Kind.ROOT, Kind.VERDICT)]
    vague = [hit for hit in own if hit.kind not in (Kind.QUIET, Kind.UNEXPLAINED, Kind.INCIDENTAL)]
    if known or vague:
        hit = min(known or vague, key=lambda hit: (hit.order, -hit.line))
        found = replace(_of_hit(hit, lines[hit.line]), line=raised.line, raised=raised)
    else:
        evidence = lines[raised.line].raw
        found = Failure(BY_NAME["python_exception"], Kind.ERROR, raised.line, evidence, raised.text, raised)
    if raised.is_ignored or (lines[raised.line].level == "remark" and not raised.is_uncaught):
        return replace(found, kind=min(found.kind, Kind.UNEXPLAINED), is_survived=True)
    return found


def _is_message(hit: Hit) -> bool:
    """The death of a process is reported by another, after the exception that caused it."""
    return hit.cause.name not in ("killed", "crashed", "command_not_found", "srun_step_refused")


class _Sequel:
    """What a log shows after a failure."""

    def __init__(self, lines: Sequence[Line], failing: set[int]) -> None:
        self._lines = lines
        self._progress: dict[str, list[int]] = {}
        self._all: list[int] = []
        self._finished = self._new_attempt = -1
        for number, line in enumerate(lines):
            if number in failing:
                continue
            if _PROGRESS.search(line.text) and (not self._all or lines[self._all[-1]].text != line.text):
                self._all.append(number)
                self._progress.setdefault(line.process, []).append(number)
            if _FINISHED.search(line.body):
                self._finished = number
            if _NEW_ATTEMPT.match(line.body):
                self._new_attempt = number

    def judge(self, failure: Failure) -> Failure:
        number, process = failure.line, self._lines[failure.line].process
        # Other ranks' steps do not show that this one lives, unless they go on to the end.
        own = [self._progress.get(name, []) for name in {process, ""}] if process else [self._all]
        progress = sum(len(each) - bisect_right(each, number) for each in own)
        has_finished = bool(self._all) and self._finished > number and self._all[-1] > number
        is_handled = any(_HANDLED.search(line.body) for line in self._lines[number : number + 3])
        if failure.kind == Kind.ENDING or failure.kind == Kind.STOP:
            went_on = has_finished and progress >= _ENOUGH_PROGRESS
        elif failure.is_uncaught:  # buffered output comes after the traceback that ended its program
            went_on = has_finished or (is_handled and progress > 0)
        else:
            went_on = has_finished or progress >= (1 if is_handled else _ENOUGH_PROGRESS)
        is_survived = failure.is_survived or went_on or number < self._new_attempt
        return replace(failure, progress_after=progress, is_survived=is_survived)


def _lasting(quiet: list[Failure], lines: Sequence[Line]) -> list[Failure]:
    """With fp16 a loss may overflow for a step and come back."""
    last = max((each.line for each in quiet if each.cause.name == "loss_not_finite"), default=len(lines))
    if sum(bool(_FINITE_LOSS.search(line.body)) for line in lines[last + 1 :]) < 2:
        return quiet
    return [each for each in quiet if each.cause.name != "loss_not_finite"]
