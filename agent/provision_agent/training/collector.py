"""What the readers' steps add up to."""

from __future__ import annotations

import time
from typing import Callable

from provision_agent.readings import Readings
from provision_agent.spool import TrainingSpool, has_room_for
from provision_agent.training.files import FileReader, SpooledValues
from provision_agent.training.precedence import LIVE_ORDER, Precedence
from provision_agent.training.progress import Progress
from provision_agent.training.reader import COUNTERS, Reader, TimedStep
from provision_agent.training.unread import ReaderState

# wandb flushes every 15 seconds. A new name waits that long for a better source, so as not to begin a second series.
AWAIT_FILE_S = 20


class TrainingCollector:
    def __init__(
        self, folder: str, readers: list[Reader], find_files: Callable[[], None] = lambda: None
    ) -> None:
        """The best reader first. `find_files` looks for files that were begun since the readers last did."""
        self._find_files = find_files
        self.readers, sources = readers, [each.source for each in readers]
        self._outputs = {
            reader: _Output(TrainingSpool(folder, reader.source, stream=sources[:at].count(reader.source)))
            for at, reader in enumerate(readers)
            if not reader.is_spooled
        }
        self._progress = {source: Progress(source == "printed") for source in LIVE_ORDER}
        self._told = Progress(False)
        self._precedence = Precedence()
        self._latest: dict[tuple[str, str], float] = {}
        self.heard_at = max((each.spool.last_ms for each in self._outputs.values()), default=0) / 1000 or None
        self._longest_pause = 0.0

    def take(self, reader: Reader, is_last: bool) -> None:
        steps, output = reader.read(is_last), self._outputs.get(reader)
        self._precedence.note(reader.source, (values for _, values, _ in steps))
        if output:
            steps = (
                output.spooled.leave_out(steps) if isinstance(reader, FileReader) else output.new_steps(steps)
            )
            output.waiting += steps
        for step in steps:
            self._note(reader.source, *step)
        if steps and isinstance(reader, FileReader):
            self._progress[reader.source].note_flush(time.time() - steps[0][0], reader.has_times)
        if output:
            superseded = self.superseded(reader.source)
            if output.note_names(steps) - superseded and not is_last:
                self._find_files()
            better = self.readers[: self.readers.index(reader)]
            awaits_file = not is_last and any(each.is_expected for each in better)
            awaited = output.recent_names() - superseded if awaits_file else set()
            output.spool.write(output.take_until(awaited), superseded)

    def note_done(self, moment: float, share: float) -> None:
        """As the trainer itself counts it."""
        self._told.note(moment, {"step": share}, {"step": 1})

    def has_diverged(self, now: float) -> bool:
        return any(progress.has_diverged(now) for progress in self._progress.values())

    def collect(self, into: Readings, is_last: bool) -> None:
        now, ranked = time.time(), [*self._progress.values()]
        with_told = [ranked[0], self._told, *ranked[1:]]
        derived = {
            "training_steps_per_second": [each.rate(now) for each in ranked],
            "training_progress_ratio": [each.fraction for each in with_told],
            "training_remaining_seconds": [each.remaining_s() for each in with_told],
        }
        for name, estimates in derived.items():
            for value in [each for each in estimates if each is not None][:1]:
                into.add(name, round(value, 4))
        if self.heard_at:
            into.add("training_silence_seconds", round(max(0, now - self.heard_at)))
            into.add("training_longest_pause_seconds", round(self._longest_pause))
        if any(each.loss_name for each in ranked):
            into.add("training_diverged", int(self.has_diverged(now)))

    def latest(self) -> dict[tuple[str, str], float]:
        """By source and name."""
        superseded, latest = self._precedence.superseded, dict(self._latest)  # another thread asks
        return {key: value for key, value in latest.items() if key[1] not in superseded[key[0]]}

    @property
    def has_spooled_all(self) -> bool:
        return not any(output.waiting or output.spool.is_behind for output in self._outputs.values())

    def superseded(self, source: str) -> set[str]:
        return self._precedence.superseded[source]

    def state_of(self, reader: FileReader) -> ReaderState:
        output = self._outputs[reader]
        return ReaderState(reader, self.superseded(reader.source), output.spooled, output.spool.size)

    def _note(self, source: str, moment: float, values: dict[str, float], totals: dict[str, float]) -> None:
        self._progress[source].note(moment, values, totals)
        self._longest_pause = max(self._longest_pause, moment - (self.heard_at or moment))
        self.heard_at = max(moment, self.heard_at or 0)
        if len(self._latest) < 1000:
            self._latest.update(((source, name), value) for name, value in values.items())


class _Output:
    """A source is read from its start, so an agent that follows a killed one passes over what that one wrote."""

    def __init__(self, spool: TrainingSpool) -> None:
        self.spool = spool
        self.waiting: list[TimedStep] = []
        self._first_seen: dict[str, float] = {}
        self._steps = spool.count_earlier()
        self.spooled = SpooledValues()
        self.spooled.add(spool.earlier())

    def new_steps(self, steps: list[TimedStep]) -> list[TimedStep]:
        old, self._steps = self._steps, max(0, self._steps - len(steps))
        return steps[old:]

    def note_names(self, steps: list[TimedStep]) -> set[str]:
        """Returns the new ones."""
        new = set()
        for name in set().union(*(values for _, values, _ in steps)).difference(self._first_seen, COUNTERS):
            if has_room_for(name, len(self._first_seen)):
                self._first_seen[name] = time.monotonic()
                new.add(name)
        return new

    def recent_names(self) -> set[str]:
        since = time.monotonic() - AWAIT_FILE_S
        return {name for name, moment in self._first_seen.items() if moment > since}

    def take_until(self, names: set[str]) -> list[TimedStep]:
        """The waiting steps before the first that has one of these. A spool keeps their order."""
        held = (at for at, (_, values, _) in enumerate(self.waiting) if not names.isdisjoint(values))
        count = next(held, len(self.waiting)) if names else len(self.waiting)
        steps, self.waiting = self.waiting[:count], self.waiting[count:]
        return steps
