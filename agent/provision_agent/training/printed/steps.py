"""What one line or table says. Pure."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from typing import Dict, NamedTuple

from provision_agent.training.printed.names import (
    COUNTER_OF,
    GLOBAL_STEPS,
    is_bookkeeping,
    is_measure,
    split_named,
    with_split,
)
from provision_agent.training.reader import COUNTERS

Numbers = Dict[str, float]
NUMBER = (
    r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:\.\d+|\.(?=[,e]))?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
)
_SPLIT_KEYS = ("split", "phase", "mode", "stage", "subset")
_TOTALS = ("total_steps", "total_epochs")


class Step(NamedTuple):
    values: Numbers
    totals: Numbers  # what `step`, `step_in_epoch` and `epoch` go up to

    @property
    def measured(self) -> list[str]:
        return [name for name in self.values if name not in COUNTERS]

    def set_counter(self, name: str, value: float) -> None:
        """`name` is one of COUNTER_OF."""
        if name in GLOBAL_STEPS or COUNTER_OF[name] not in self.values:
            self.values[COUNTER_OF[name]] = value

    def place_at(self, other: Step) -> None:
        """Takes the counters that it lacks."""
        for name in COUNTERS:
            if name in other.values and name not in self.values:
                self.values[name] = other.values[name]
                self.totals.update({name: other.totals[name]} if name in other.totals else {})


def number_in(text: str) -> float:
    return float(text.replace(",", ""))


def is_fraction(text: str) -> bool:
    """By how it is written, so that lines which differ only in their digits are read alike."""
    return not text.lstrip("+-").replace(",", "").isdigit()


def with_totals(values: Numbers) -> Step:
    """Where values come by name, `total_steps` and `total_epochs` say how long the run is."""
    totals = {name: values.pop(f"total_{name}s") for name in ("step", "epoch") if f"total_{name}s" in values}
    return Step(values, {name: total for name, total in totals.items() if 0 < total < 1e18})


def from_json(text: str) -> Step | None:
    start = text.find('{"')
    try:
        document = json.loads(text[start:]) if start >= 0 else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    items = list(document.items())
    for name, inner in document.items():
        if isinstance(inner, dict):
            items += [(f"{name}/{key}", value) for key, value in inner.items()]
    step = Step({}, {})
    split = split_named(" ".join(f"{document[key]}:" for key in _SPLIT_KEYS if key in document).lower())
    for name, value in items:
        if type(value) in (int, float) or (isinstance(value, str) and re.fullmatch(NUMBER, value.lower())):
            with suppress(ValueError, OverflowError):
                if COUNTER_OF.get(name.lower()) in ("step", "epoch"):
                    step.set_counter(name.lower(), float(value))
                elif not is_bookkeeping(name):
                    step.values[name if name in _TOTALS else with_split(split, name)] = float(value)
    is_named = any(is_measure(name) or name in ("step", "epoch") for name in step.values)
    is_all_floats = all(isinstance(value, float) for value in document.values())
    return with_totals(step.values) if is_named or is_all_floats else Step({}, {})
