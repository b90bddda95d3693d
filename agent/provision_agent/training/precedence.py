"""Which source reports each quantity live. What Prometheus has been sent cannot be taken back."""

from __future__ import annotations

from collections import defaultdict
from typing import Iterable

from provision_agent.spool import has_room_for
from provision_agent.training.quantities import agree, words_of
from provision_agent.training.reader import SOURCES

# Hugging Face's file comes only with each checkpoint, long after the same values were printed.
LIVE_ORDER = sorted(SOURCES, key=lambda source: source == "huggingface")
KEPT_VALUES = 1000  # the first of each name


class Precedence:
    def __init__(self) -> None:
        self._values: dict[str, dict[str, list[float]]] = {source: {} for source in LIVE_ORDER}
        self.superseded: dict[str, set[str]] = {source: set() for source in LIVE_ORDER}
        self._alike: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
        self._changed: set[tuple[str, ...]] = set()

    def note(self, source: str, steps: Iterable[dict[str, float]]) -> None:
        known = self._values[source]
        for values in steps:
            for name, value in values.items():
                if name not in known and has_room_for(name, len(known)):
                    known[name] = []
                    self._alike[words_of(name)].append((source, name))
                if name in known and len(known[name]) < KEPT_VALUES:
                    known[name].append(value)
                    self._changed.add(words_of(name))
        while self._changed:
            self._rank(self._alike[self._changed.pop()])

    def _rank(self, alike: list[tuple[str, str]]) -> None:
        alike.sort(key=lambda pair: LIVE_ORDER.index(pair[0]))
        for at, (source, name) in enumerate(alike):
            own = {each.lower() for other, each in alike if other == source}
            for better, its_name in alike[:at]:
                if better == source or name in self.superseded[source]:
                    continue
                values = self._values[source][name], self._values[better][its_name]
                if its_name.lower() == name.lower() or (its_name.lower() not in own and agree(*values)):
                    self.superseded[source].add(name)
