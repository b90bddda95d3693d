"""What the readers' steps add up to."""

from __future__ import annotations

import time

from provision_agent.readings import Readings
from provision_agent.spool import TrainingSpool
from provision_agent.training.progress import Progress
from provision_agent.training.reader import SOURCES, Reader


class TrainingCollector:
    def __init__(self, folder: str, readers: list[Reader]) -> None:
        self.readers, sources = readers, [each.source for each in readers]
        self._spools = {
            reader: TrainingSpool(folder, reader.source, stream=sources[:at].count(reader.source))
            for at, reader in enumerate(readers)
            if not reader.is_spooled
        }
        # A source is read from its start, so an agent that follows a killed one passes over what that one wrote.
        self._recorded = {reader: spool.count_earlier() for reader, spool in self._spools.items()}
        self._progress = {source: Progress(source == "printed") for source in SOURCES}
        self._latest: dict[tuple[str, str], float] = {}
        self.heard_at = max((spool.last_ms for spool in self._spools.values()), default=0) / 1000 or None
        self._longest_pause = 0.0

    def take(self, reader: Reader, is_last: bool) -> None:
        steps, old = reader.read(is_last), self._recorded.get(reader, 0)
        steps, self._recorded[reader] = steps[old:], max(0, old - len(steps))
        for step in steps:
            self._note(reader.source, *step)
        if reader in self._spools:
            self._spools[reader].write(steps)

    def has_diverged(self, now: float) -> bool:
        return any(progress.has_diverged(now) for progress in self._progress.values())

    def collect(self, into: Readings, is_last: bool) -> None:
        now, ranked = time.time(), [self._progress[source] for source in SOURCES]
        derived = {
            "training_steps_per_second": [each.rate(now) for each in ranked],
            "training_progress_ratio": [each.fraction for each in ranked],
            "training_remaining_seconds": [each.remaining_s() for each in ranked],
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
        return dict(self._latest)

    def _note(self, source: str, moment: float, values: dict[str, float], totals: dict[str, float]) -> None:
        self._progress[source].note(moment, values, totals)
        self._longest_pause = max(self._longest_pause, moment - (self.heard_at or moment))
        self.heard_at = max(moment, self.heard_at or 0)
        if len(self._latest) < 1000:
            self._latest.update(((source, name), value) for name, value in values.items())
