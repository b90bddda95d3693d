"""What a run's steps add up to: its pace, how far it has to go, and whether it has diverged. Pure."""

from __future__ import annotations

import math
import re
from collections import deque
from typing import Iterable

RATE_WINDOW_S = 120
SHORTEST_ESTIMATE_S = 10
SHORTEST_STALL_S = 10
# Mixed precision throws up a stray NaN and recovers.
DIVERGED_AFTER_STEPS, DIVERGED_AFTER_S = 5, 20
_WHOLE_LOSS = re.compile(r"(?i)(?:(?:train|training|total)[_/. ])*loss(?:[_/. ](?:train|total|step))?")
_OTHER_LOSS = re.compile(
    r"(?i)(?<![a-z])(?:e?val(?:id|idation)?|test|dev|scale|best|min|max|target|weight)(?![a-z])"
)


def main_loss(names: Iterable[str]) -> str | None:
    """The training loss, by whatever name: the whole of it before any part."""
    losses = (name for name in names if "loss" in name.lower() and not _OTHER_LOSS.search(name))
    return min(losses, key=lambda name: (not _WHOLE_LOSS.fullmatch(name), len(name)), default=None)


class StepCounter:
    """Steps since the start, though the given ones may begin again with each epoch."""

    def __init__(self, is_printed: bool = True) -> None:
        """A step that a program gave on purpose begins again only with an epoch that it names."""
        self.step: float | None = None
        self.has_wrapped = False
        self._is_printed = is_printed
        self._offset = self._last = self._length = 0.0
        self._epoch: float | None = None
        self._epoch_of_last: float | None = None

    def note(self, values: dict[str, float], totals: dict[str, float]) -> None:
        self._epoch = values.get("epoch", self._epoch)
        given = values.get("step", values.get("step_in_epoch"))
        if given is None or not math.isfinite(given):
            return
        length = totals.get("step_in_epoch", totals.get("step", 0))
        if given < self._last / 2:
            if self._is_printed and length != self._length and "step" in totals:  # another loop altogether
                self._offset, self.has_wrapped = 0, False
            elif self._epoch != self._epoch_of_last or (self._is_printed and self._epoch is None):
                counts_from_zero = given == 0 and not self._length  # 0 to 9 is ten steps
                self._offset += max(self._last + counts_from_zero, self._length)
                self.has_wrapped = True
            elif self._is_printed:  # an evaluation's own count
                return
        self._last, self._length, self._epoch_of_last = given, length, self._epoch
        self.step = self._offset + given


class Progress:
    """Of one source."""

    def __init__(self, is_printed: bool = True) -> None:
        self.counter = StepCounter(is_printed)
        self._recent: deque[tuple[float, float]] = deque()
        self._known: dict[str, float] = {}
        self._totals: dict[str, float] = {}
        self._first_epoch = 1.0
        self._steps_are_global: bool | None = None
        self._fractions: list[tuple[float, float]] = []  # the first, and the latest
        self._unsound: list[float] = []  # when the losses since the last sound one came
        self._names: set[str] = set()
        self.loss_name: str | None = None
        self._has_been_sound = False
        self._flush_s = 0.0

    def note(self, moment: float, values: dict[str, float], totals: dict[str, float]) -> None:
        self._totals.update(totals)
        self.counter.note(values, totals)
        self._note_position(values, totals)
        step = self.counter.step
        if step is not None and (not self._recent or step > self._recent[-1][1]):
            if len(self._recent) > 1 and moment - self._recent[-2][0] < 1:
                self._recent.pop()
            self._recent.append((moment, step))
            while len(self._recent) > 2 and moment - self._recent[1][0] > RATE_WINDOW_S:
                self._recent.popleft()
        fraction = self._fraction()
        if fraction is None:
            self._fractions = []
        elif not self._fractions or fraction != self._fractions[-1][1]:
            is_anew = not self._fractions or fraction < self._fractions[-1][1] or not self._fractions[0][1]
            self._fractions = [*([] if is_anew else self._fractions[:1]), (moment, fraction)]
        self._note_loss(moment, values)

    def note_flush(self, waited_s: float, has_times: bool) -> None:
        """How long steps lay in the trainer's buffer. As long a silence is no stall."""
        if not has_times and not self._flush_s:  # nothing tells how long the first flush's steps took
            self._recent = deque([*self._recent][-1:])
        self._flush_s = min(max(waited_s, SHORTEST_STALL_S), RATE_WINDOW_S)

    def rate(self, now: float) -> float | None:
        if len(self._recent) < 2:
            return None
        (start, first), (end, last) = self._recent[0], self._recent[-1]
        if now - end > max(SHORTEST_STALL_S, 3 * (end - self._recent[-2][0]), 2 * self._flush_s):
            end = now  # a stall brings it down
        return (last - first) / (end - start) if end - start >= 1 else None

    @property
    def fraction(self) -> float | None:
        return self._fractions[-1][1] if self._fractions else None

    def remaining_s(self) -> float | None:
        if len(self._fractions) < 2:
            return None
        (start, first), (end, last) = self._fractions
        return (1 - last) * (end - start) / (last - first) if end - start >= SHORTEST_ESTIMATE_S else None

    def has_diverged(self, now: float) -> bool:
        count = len(self._unsound)
        # A starting value of infinity is no divergence.
        is_training = self._has_been_sound or self.counter.step is not None
        has_lasted = count > 0 and is_training and now - self._unsound[0] >= DIVERGED_AFTER_S
        return count >= DIVERGED_AFTER_STEPS or has_lasted

    def _note_loss(self, moment: float, values: dict[str, float]) -> None:
        if not self._names.issuperset(values) and len(self._names) < 1000:
            self._names.update(values)
            name = main_loss(sorted(self._names))
            self.loss_name, self._unsound = name, self._unsound if name == self.loss_name else []
        if self.loss_name in values:
            loss = values[self.loss_name]
            # Hugging Face shows a NaN loss as 0, and only its gradient tells.
            is_sound = math.isfinite(loss) and (loss != 0 or math.isfinite(values.get("grad_norm", 0)))
            self._has_been_sound |= is_sound
            self._unsound = [] if is_sound else [*self._unsound[:DIVERGED_AFTER_STEPS], moment]

    def _note_position(self, values: dict[str, float], totals: dict[str, float]) -> None:
        known, counters = self._known, ("epoch", "step", "step_in_epoch")
        position = {name: values[name] for name in counters if math.isfinite(values.get(name, math.nan))}
        lacks_loss = self.loss_name and self.loss_name not in values
        if lacks_loss and not totals and position.get("step", math.inf) < known.get("step", 0):
            return  # another counter, such as an evaluation's
        if "epoch" in position and "step" in position and "step" in totals:
            if position["epoch"] > known.get("epoch", math.inf) and "step" in known:
                self._steps_are_global = position["step"] > known["step"]
            elif self._steps_are_global is None and position["epoch"] % 1 == 0:
                self._steps_are_global = False  # until the next epoch shows otherwise
        self._first_epoch = min(self._first_epoch, position.get("epoch", 1))
        if position.get("epoch", 0) > known.get("epoch", 0) and "step_in_epoch" in self._totals:
            known.update(step=0)
            known.pop("step_in_epoch", None)
        known.update(position)

    def _fraction(self) -> float | None:
        known, totals = self._known, self._totals
        may_be_global = self._steps_are_global is not False and not self.counter.has_wrapped
        if totals.get("step") and "step" in known and may_be_global:
            return max(0, min(1, known["step"] / totals["step"]))
        if not totals.get("epoch") or "epoch" not in known:
            return None
        within = known.get("step_in_epoch", known.get("step", 0))
        within = within / totals["step_in_epoch"] if totals.get("step_in_epoch") else 0
        return max(0, min(1, (known["epoch"] - math.floor(self._first_epoch) + within) / totals["epoch"]))
