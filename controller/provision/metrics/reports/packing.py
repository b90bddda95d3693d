"""Curves as the page holds them: packed, and no longer than a page of many runs can afford. Pure."""

import base64
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from provision.metrics.curves import Curve

FEW_RUNS = 4  # these keep every point
MAX_POINTS, MIN_CURVE_POINTS = 1_000_000, 200


def curve_limit(lengths: Iterable[int], runs: int) -> int | None:
    """The most points that a curve may have, or None if all fit. Short curves leave their share to long ones."""
    rising, left = sorted(lengths), MAX_POINTS
    for done, length in enumerate(rising if runs > FEW_RUNS else ()):
        if length > (share := max(MIN_CURVE_POINTS, left // (len(rising) - done))):
            return share
        left -= length
    return None


class PackedColumns:
    """Curves of one run mostly share their times and steps, which are then kept once."""

    def __init__(self, limit: int | None) -> None:
        self.packed: dict[str, int] = {}
        self._limit = limit

    def add(self, curve: Curve, start: float, scale: float = 1) -> dict[str, Any]:
        """Returns the numbers of its columns, and how far it reaches on each axis."""
        axes: dict[str, Sequence[float]] = {"time": [moment - start for moment in curve.times]}
        axes |= {"step": curve.steps} if curve.steps else {}
        spans = {name: span for name, each in axes.items() if (span := _span(each))}
        values = curve.values if scale == 1 else [value * scale for value in curve.values]
        columns = axes | {"value": values}
        if self._limit and len(values) > self._limit:
            points = _averaged([*axes.values()], values, math.ceil(len(values) / self._limit))
            columns = dict(zip([*columns, "low", "high"], zip(*points, strict=True), strict=True))
        is_long = spans.get("step", [0])[-1] >= 1 << 24
        kinds = {name: "d" if name == "step" and is_long else "f" for name in columns}
        return {name: self._number(each, kinds[name]) for name, each in columns.items()} | {"spans": spans}

    def _number(self, numbers: Iterable[float], kind: str) -> int:
        packed = kind + base64.b64encode(array(kind, numbers)).decode()
        return self.packed.setdefault(packed, len(self.packed))


def _span(numbers: Sequence[float]) -> list[float]:
    finite = [*filter(math.isfinite, numbers)]
    # Times are rounded as their column is, or the last point could fall outside.
    ends = [min(finite), max(finite)] if finite else []
    return [*array("f", ends)] if ends and max(map(abs, ends)) < 1 << 24 else ends


def _averaged(axes: list[Sequence[float]], values: Sequence[float], size: int) -> Iterator[list[float]]:
    """Each group's place, mean, lowest and highest. One that holds a NaN also gives that, to be marked."""
    for start in range(0, len(values), size):
        group = values[start : start + size]
        place = [axis[start + len(group) // 2] for axis in axes]
        if finite := [*filter(math.isfinite, group)]:
            yield [*place, sum(finite) / len(finite), min(finite), max(finite)]
        if len(finite) < len(group):
            yield [*place, math.nan, math.nan, math.nan]
