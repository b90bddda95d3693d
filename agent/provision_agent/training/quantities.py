"""Whether two sources' names stand for one quantity, as `train/loss` and `loss` may. Pure."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from functools import lru_cache
from typing import Iterator, Sequence

SAMPLE, ALIGNED = 32, 4
COINCIDENCE = 2e-5
_SYNONYMS = {"valid": "val", "validation": "val", "eval": "val", "accuracy": "acc", "lr": "learning rate"}
_UNSAID = {"train", "training", "epoch", "batch", "step"}


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Names with the same words may be one quantity. Only their values can tell."""
    words = " ".join(_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", name.lower())).split()
    return tuple(sorted([word for word in words if word not in _UNSAID] or words[-1:]))


def agree(first: Sequence[float], second: Sequence[float]) -> bool:
    """One has the other's values, in order, though it may be rounded, denser or further on.

    Among a thousand batches' losses, one usually rounds to the epoch's mean. So a match counts only by how
    unlikely it was: a quantity that shows twice does less harm than one that is hidden.
    """
    one, other = ([value for value in each if math.isfinite(value)] for each in (first, second))
    if not one or not other:
        return not one and not other
    grain = _Grain(one, other)
    pairs = [*zip(one, other[:ALIGNED])]
    if (len(pairs) == ALIGNED or len(one) == len(other)) and all(
        abs(value - its) <= grain.tolerance(value) for value, its in pairs
    ):
        return True
    for few, many in ((one, other), (other, one)):
        ordered = sorted(many)
        for sample, way in ((few[:SAMPLE], iter), (few[: -SAMPLE - 1 : -1], reversed)):
            among = [value for value in sample if _is_among(value, ordered, grain.tolerance(value))]
            if 2 * len(among) > len(sample) and _chance(among, way(many), grain) < COINCIDENCE:
                return True
    return False


class _Grain:
    """How coarsely the coarser of two series is rounded. One round value among long ones is not rounded."""

    def __init__(self, *series: list[float]) -> None:
        samples = ([value for value in (*each[:SAMPLE], *each[-SAMPLE:]) if value] or [1] for each in series)
        shapes = [[(_digits(value), _magnitude(value)) for value in sample] for sample in samples]
        self._digits = max(2, min(max(digits for digits, _ in shape) for shape in shapes))
        self._place = max(min(size - max(2, digits) + 1 for digits, size in shape) for shape in shapes)

    def tolerance(self, value: float) -> float:
        size = _magnitude(0.999 * value) if value else -math.inf  # an accuracy of 1 is as exact as 0.99
        place = max(self._place, size - self._digits + 1)
        return max(0.51 * 10.0**place, 1e-6 * abs(value))


def _chance(values: list[float], others: Iterator[float], grain: _Grain) -> float:
    """At most, that unrelated values are found in turn as soon as these are."""
    found, expected = 0, 0.0
    for at, value in enumerate(values):
        tolerance = grain.tolerance(value)
        if any(abs(earlier - value) <= 3 * tolerance for earlier in values[:at]):
            continue  # on a plateau, everything matches
        reach = max(20 * tolerance, 0.03 * abs(value))
        for each in others:
            if abs(each - value) <= reach:
                expected += tolerance / reach
                if abs(each - value) <= tolerance:
                    found += 1
                    break
        else:
            break
        if expected**found / math.factorial(found) < COINCIDENCE:
            break
    return expected**found / math.factorial(found)


def is_rounding(one: float, other: float) -> bool:
    """They are the same number, to as many digits as the shorter has."""
    if not (one and other and math.isfinite(one) and math.isfinite(other)):
        return repr(abs(one)) == repr(abs(other))
    digits = max(2, min(_digits(one), _digits(other)))
    unit = 10.0 ** (_magnitude(max(abs(one), abs(other))) - digits + 1)
    return abs(one - other) <= 0.51 * unit or math.isclose(one, other, rel_tol=1e-6)


def _is_among(value: float, ordered: list[float], tolerance: float) -> bool:
    at = bisect_left(ordered, value - tolerance)
    return at < len(ordered) and ordered[at] <= value + tolerance


def _magnitude(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _digits(value: float) -> int:
    return len(f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0"))
