"""Progress bars: tqdm's, with the lines that are written under them, and Keras's."""

from __future__ import annotations

import re
from typing import NamedTuple

from provision_agent.training.printed.lines import ERASED, UP
from provision_agent.training.printed.names import HELD_OUT
from provision_agent.training.printed.pairs import from_pairs
from provision_agent.training.printed.steps import Step

MAX_UNTITLED_STEPS = 1_500_000  # one of more counts bytes
MAX_WAITING = 20

_TQDM = re.compile(
    r"(?:(?<!\d)\d+%\|[^|]*\| *(?P<step>\d{1,18})/(?P<total>\d{1,18})"
    r"|(?<!\S)(?P<count>\d{1,18})(?:it|batch|step|/\?)) \[[\d:]+[<,](?P<inside>[^\]]*)(?P<end>\]?) *"
)
_TIME_AND_RATE = re.compile(r"\A[\d:?]*,? *(?:[\d.?]+ ?[\w ]*/[\w ]*)?,?")
_KERAS = re.compile(r" *(\d{1,18})/(\d{1,18}) (?:\[[=>.]+\]|\u2501|- \d+s - )")
_OF_TRAINING = re.compile(r"\W*(?:epoch|train|step|iter)")
_EVALUATED = re.compile(r"(?:eval|val|test)")


class Bar(NamedTuple):
    title: str
    done: float
    total: float  # 0 if it is not known
    inside: str  # the times, the rate, and what the program added
    is_whole: bool
    after: str  # what was printed without clearing it

    @classmethod
    def find(cls, text: str) -> Bar | None:
        found = _TQDM.search(text) if " [" in text else None
        if not found:
            return None
        done, total = float(found["step"] or found["count"]), float(found["total"] or 0)
        title = text[: found.start()].replace(UP, "").strip()
        return cls(title, done, total, found["inside"], bool(found["end"]), text[found.end() :])

    @property
    def is_nested(self) -> bool:
        return self.after.startswith(UP)


class TqdmBars:
    """`tqdm.write` clears a bar, prints its line, and draws the bar again. Only that drawing has the line's step."""

    def __init__(self) -> None:
        self._drawn: Bar | None = None  # the last that was not nested
        self._untitled: Bar | None = None  # the run's own, if that has no title
        self._has_reported = False  # under that one
        self._is_cleared = False
        self._shown: dict[str, float] = {}  # by Lightning's
        self.waiting: list[Step] = []

    def clear(self) -> None:
        self._is_cleared = self._drawn is not None

    def place(self, step: Step) -> list[Step]:
        """A line that is no bar. Returns the lines that need wait no longer."""
        self.waiting.append(step)
        has_step = "step" in step.values or "step_in_epoch" in step.values
        return [] if self._is_cleared and not has_step and len(self.waiting) < MAX_WAITING else self.release()

    def release(self) -> list[Step]:
        steps, self.waiting, self._is_cleared = self.waiting, [], False
        return steps

    def draw(self, bar: Bar) -> tuple[list[Step], Step | None]:
        """The lines that waited for it, and what it says itself."""
        if bar.is_nested:
            return [], self._step_of(bar)
        before, self._drawn, lines = self._drawn, bar, self.release()
        is_again = before and before.total == bar.total and before.done <= bar.done
        names = (name for line in lines for name in line.measured)
        if (
            is_again
            and not bar.title
            and any("loss" in name and not _EVALUATED.match(name) for name in names)
        ):
            self._untitled, self._has_reported = bar, True
        step = self._step_of(bar)
        if step and is_again:
            for line in lines:
                line.place_at(Step(step.values, {}))
        return lines, step

    def _step_of(self, bar: Bar) -> Step | None:
        added = _TIME_AND_RATE.sub("", bar.inside)
        step, is_training = from_pairs(f"{bar.title} | {added}")
        is_lightning = "v_num" in added and "epoch" in step.values
        # Before its first step a bar has no news, and a resumed run is not at 0.
        if not bar.done and (is_lightning or not is_training):
            self._untitled = bar if self._is_the_runs(bar) and not bar.title else self._untitled
            return None
        if not is_training and not self._is_the_runs(bar):
            return None
        if HELD_OUT.search(bar.title):
            return step
        self._untitled = self._untitled if bar.title else bar
        if is_lightning and bar.total:
            _count_on(step, step.values["epoch"], bar.done, bar.total)
            return self._news_in(step)
        counter = "epoch" if bar.title.startswith("epoch") and "epoch" not in step.values else "step"
        step.values.setdefault(counter, bar.done)
        if bar.total:
            step.totals["step_in_epoch" if counter == "step" and "epoch" in step.values else counter] = (
                bar.total
            )
        return step

    def _news_in(self, step: Step) -> Step | None:
        """Lightning draws each step first with the last one's values, and keeps an evaluation's until the next."""
        before, self._shown = self._shown, dict(step.values)
        for name in step.measured:
            if before.get(name) == step.values[name]:
                del step.values[name]
        return step if repr(before) != repr(self._shown) else None

    def _is_the_runs(self, bar: Bar) -> bool:
        known = self._untitled
        if "b/s" in bar.inside or bar.title:
            return "b/s" not in bar.inside and bool(_OF_TRAINING.match(bar.title))
        if not known:
            return bar.total < MAX_UNTITLED_STEPS
        if bar.total == known.total:
            return bar.is_nested == known.is_nested and not (self._has_reported and bar.done < known.done)
        # One that begins while another is unfinished is inside it.
        is_next = known.done >= known.total and bar.is_nested == known.is_nested
        return is_next and not self._has_reported and bar.total < MAX_UNTITLED_STEPS


class KerasBars:
    """The epoch is on a line of its own, and `evaluate` draws the same bar as `fit`."""

    def __init__(self) -> None:
        self._epoch: Step | None = None
        self._has_ended = False

    def begin(self, epoch: Step) -> None:
        self._epoch, self._has_ended = epoch, False

    def go_on(self) -> None:
        """A callback has spoken, and the epoch's last line is still to come."""
        self._has_ended = False

    def read(self, text: str) -> list[Step] | None:
        found = _KERAS.match(text)
        if not found:
            return None
        done, total = float(found[1]), float(found[2])
        step, is_training = from_pairs(text[found.end() :])
        is_final = done == total and not text.endswith(ERASED)
        if not is_training or (done == total and not is_final):
            return []
        if self._has_ended and not any(name.startswith("val_") for name in step.values):
            return [Step({f"eval_{name}": step.values[name] for name in step.measured}, {})] * is_final
        if self._epoch:
            step.place_at(self._epoch)
            self._has_ended = is_final
        _count_on(step, max(0, step.values.get("epoch", 1) - 1), done, total)
        return [step]


def _count_on(step: Step, whole_epochs: float, done: float, length: float) -> None:
    """From the start of training, so that a resumed run goes on where it was."""
    step.values.update(step=whole_epochs * length + done, step_in_epoch=done)
    step.totals["step_in_epoch"] = length
