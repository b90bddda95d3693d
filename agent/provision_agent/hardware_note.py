"""Writes down which GPU and driver a job got, where `jobs` reads it and no pruning of readings reaches."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from provision_agent.readings import rows


class HardwareNote:
    def __init__(self, attempt_folder: Path) -> None:
        self._notes, self._is_written = attempt_folder / "notes", False

    def take(self, tables: list[Any]) -> None:
        cards = [] if self._is_written else [labels for name, labels, _ in rows(tables) if name == "gpu_info"]
        if not cards:
            return
        self._is_written = True
        with suppress(OSError), self._notes.open("a", encoding="utf-8") as file:
            for note, label in (("gpu", "model"), ("driver", "driver")):
                found = sorted({" ".join(card[label].split()) for card in cards})
                file.write(f"{note}={', '.join(found)}\n")
