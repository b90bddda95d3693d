"""Writes down which GPU and driver a job got, where `jobs` reads it and no pruning of readings reaches."""

from __future__ import annotations

from typing import Any

from provision_agent.readings import rows
from provision_agent.supervisor.attempt import Attempt


class HardwareNote:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._is_written = attempt, False

    def take(self, tables: list[Any]) -> None:
        cards = [] if self._is_written else [labels for name, labels, _ in rows(tables) if name == "gpu_info"]
        if cards:
            self._is_written = True
            for note, label in (("gpu", "model"), ("driver", "driver")):
                self._attempt.note(note, " ".join(", ".join(sorted({card[label] for card in cards})).split()))
