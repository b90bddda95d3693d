"""From the records of every source and attempt, one curve for each quantity. Pure."""

import math
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

from provision.core.records import Record
from provision_agent.training.progress import StepCounter
from provision_agent.training.quantities import agree, is_rounding, words_of
from provision_agent.training.reader import COUNTERS, SOURCES

LATE_S = 6  # a printed line is timed when it is read
UNFLUSHED_S = 30
# In the others, a step may begin again with each epoch.
_GIVE_STEPS = ("lightning", "mlflow", "wandb", "huggingface")
# Their steps always count from the start of training. A program's own may count from the start of an attempt.
_TRAINERS = ("lightning", "huggingface")


@dataclass
class Curve:
    times: "array[float]" = field(default_factory=lambda: array("d"))
    values: "array[float]" = field(default_factory=lambda: array("d"))
    steps: "array[float]" = field(default_factory=lambda: array("d"))  # of training only


@dataclass
class Track:
    """One name in one source."""

    source: str
    name: str
    curve: Curve = field(default_factory=Curve)
    rows: "array[int]" = field(default_factory=lambda: array("q"))  # the number of each point's record
    resumes: int = 0  # of its source, when it last had a point
    run_start: float = 0  # its first step
    has_steps: bool = False
    is_superseded: bool = False  # as the agent found, which saw all its values

    def add(self, row: int, moment: float, step: float, value: float) -> None:
        self.rows.append(row)
        self.curve.times.append(moment)
        self.curve.steps.append(step)
        self.curve.values.append(value)

    def cut(self, length: int) -> None:
        for column in (self.rows, self.curve.times, self.curve.steps, self.curve.values):
            del column[length:]

    def part(self, start: int, end: int | None = None) -> "Track":
        curve = Curve(*(column[start:end] for column in vars(self.curve).values()))
        return replace(self, curve=curve, rows=self.rows[start:end])

    def followed_by(self, other: "Track") -> "Track":
        pairs = zip(vars(self.curve).values(), vars(other.curve).values(), strict=True)
        return replace(
            self, curve=Curve(*(first + rest for first, rest in pairs)), rows=self.rows + other.rows
        )


Quantity = list[Track]  # end to end: the best source's, and what another has before or after it


def quantities(records: Iterable[Record], is_live: bool = False) -> dict[str, Quantity]:
    """By the best source's name, and the best source's first. A live view does not wait for a file's flush."""
    sources = {source: _Source(source) for source in SOURCES}
    for row, record in enumerate(records):
        if not record.get("rank"):
            sources[record["source"]].add(row, record)
    groups: list[list[Track]] = []
    for source in sources.values():
        _join_groups(groups, [track for track in source.tracks.values() if track.rows])
    return {best.name: _completed(best, others, is_live) for best, *others in groups}


def curve_of(quantity: Quantity) -> Curve:
    return reduce(Track.followed_by, quantity).curve


def step_of(record: Record, counter: StepCounter) -> float | None:
    if record["source"] in _GIVE_STEPS:
        return record["values"].get("step")  # type: ignore[no-any-return]
    counter.note(record["values"], record["totals"])
    return counter.step


class _Source:
    def __init__(self, name: str) -> None:
        self.name, self._attempt, self._resumes = name, 0, 0
        self.tracks: dict[str, Track] = {}
        self._counter = StepCounter(name == "printed")
        self._first_step = self._last_step = math.nan
        self._is_second_run = False  # its steps last went back to their very start, as a next fold's do

    def add(self, row: int, record: Record) -> None:
        if record["attempt"] != self._attempt:
            self._attempt, self._resumes = record["attempt"], self._resumes + 1
        values, step = record["values"], step_of(record, self._counter)
        if step is not None and self.name in _TRAINERS:
            self._note_step(step)
        for name in values:
            track = self.tracks.get(name) or self.tracks.setdefault(name, Track(self.name, name))
            if step is not None and self._is_doing_again(track, step):
                self._resumes += 1
        for name, value in values.items():
            track = self.tracks[name]
            if step is not None:
                self._make_room(track, step)
            track.add(row, record["time_ms"] / 1000, _or_counted(step, track), value)
        for name in record.get("superseded", ()):
            self.tracks[name].is_superseded = True

    def _note_step(self, step: float) -> None:
        if math.isnan(self._first_step):
            self._first_step = step
        elif step < self._last_step:
            self._is_second_run = step <= self._first_step
        self._last_step = step

    def _is_doing_again(self, track: Track, step: float) -> bool:
        """A trainer may also resume within one attempt, as when torchrun restarts it."""
        steps = track.curve.steps
        if not steps or not track.run_start < step < steps[-1] or track.resumes != self._resumes:
            return False
        return (
            self.name in _GIVE_STEPS
            and track.name not in COUNTERS
            and not self._is_second_run
            and steps[bisect_left(steps, step)] == step
        )

    def _make_room(self, track: Track, step: float) -> None:
        """What was done after a checkpoint, and is done again, appears once. A second run in a job is kept whole."""
        if not track.has_steps:
            track.has_steps, track.run_start = True, step
        elif track.resumes != self._resumes and (step > track.run_start or self.name in _TRAINERS):
            length = len(track.rows)
            while length and track.curve.steps[length - 1] >= step:
                length -= 1
            track.cut(length)
        track.resumes = self._resumes


def _or_counted(step: float | None, track: Track) -> float:
    """Without steps, values are counted. Among steps, one that has none stays at the last."""
    if step is not None:
        return step
    return track.curve.steps[-1] if track.has_steps and track.rows else len(track.rows)


def _join_groups(groups: list[list[Track]], tracks: list[Track]) -> None:
    """No two names of one source are one quantity."""
    alike: dict[tuple[str, ...], list[list[Track]]] = defaultdict(list)
    for group in groups:
        alike[words_of(group[0].name)].append(group)
    joined = set()
    for is_same in (_has_same_name, _has_same_values):
        for track in sorted(tracks, key=lambda track: -len(track.rows)):
            free = (group for group in alike[words_of(track.name)] if group[-1].source != track.source)
            if track.name not in joined and (found := next((g for g in free if is_same(g, track)), None)):
                found.append(track)
                joined.add(track.name)
    groups += [[track] for track in tracks if track.name not in joined]


def _has_same_name(group: list[Track], track: Track) -> bool:
    if track.source == "printed":  # which is read in lower case
        return any(each.name.lower() == track.name.lower() for each in group)
    return any(each.name == track.name for each in group)


def _has_same_values(group: list[Track], track: Track) -> bool:
    if track.name in COUNTERS and group[0].name in COUNTERS:
        return False
    return track.is_superseded or any(agree(each.curve.values, track.curve.values) for each in group)


def _completed(best: Track, others: list[Track], is_live: bool) -> Quantity:
    if others and best.source == "huggingface":
        return _around_checkpoints(best, others[0])
    if is_live and best.source in ("wandb", "tensorboard"):
        for other in others:
            if other.curve.times[-1] > best.curve.times[-1] + UNFLUSHED_S:
                return [best, other.part(bisect_left(other.curve.times, best.curve.times[-1] + LATE_S))]
    return [best]


def _around_checkpoints(saved: Track, printed: Track) -> Quantity:
    """Hugging Face prints each value at once, and saves it only with the next checkpoint."""
    known, shown = saved.curve, printed.curve
    last_step, has_steps = known.steps[-1], printed.has_steps or printed.name in COUNTERS
    for at in reversed(range(len(shown.values))):
        is_earlier = shown.times[at] < known.times[-1] + LATE_S
        if has_steps:
            is_earlier = shown.steps[at] <= last_step
        if is_earlier and is_rounding(shown.values[at], known.values[-1]):
            after = printed.part(at + 1)
            break
    else:
        later = (at for at, step in enumerate(shown.steps) if has_steps and step > last_step)
        after = printed.part(next(later, len(shown.steps)))
    if not has_steps:  # it logs at even intervals
        interval = last_step - (known.steps[-2] if len(known.steps) > 1 else 0)
        after.curve.steps = array("d", (last_step + interval * (at + 1) for at in range(len(after.rows))))
    first = next((at for at, step in enumerate(shown.steps) if step >= known.steps[0]), 0)
    before = printed.part(0, first if printed.has_steps else 0)
    return [part for part in (before, saved, after) if part.rows]
