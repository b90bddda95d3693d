"""Whether two sources' names stand for one quantity, as `train/loss` and `loss` may. Pure."""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from functools import lru_cache
from typing import Sequence

SAMPLE = 4
_SYNONYMS = {"valid": "val", "validation": "val", "eval": "val", "accuracy": "acc", "lr": "learning rate"}
_UNSAID = {"train", "training", "epoch", "batch", "step"}


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Names with the same words may be one quantity. Only their values can tell."""
    words = " ".join(_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", name.lower())).split()
    return tuple(sorted([word for word in words if word not in _UNSAID] or words[-1:]))


def agree(first: Sequence[float], second: Sequence[float]) -> bool:
    """The first or the last few values of one are in the other, which may be rounded, denser or further on."""
    one, other = ([value for value in each if math.isfinite(value)] for each in (first, second))
    if not one or not other:
        return not one and not other
    for few, many in ((one, sorted(other)), (other, sorted(one))):
        for sample in (few[:SAMPLE], few[-SAMPLE:]):
            if 2 * sum(_is_among(value, many) for value in sample) > len(sample):
                return True
    return False


def is_rounding(one: float, other: float) -> bool:
    """They are the same number, to as many digits as the shorter has."""
    if not (one and other and math.isfinite(one) and math.isfinite(other)):
        return repr(abs(one)) == repr(abs(other))
    digits = max(2, min(_digits(one), _digits(other)))
    unit = 10.0 ** (math.floor(math.log10(max(abs(one), abs(other)))) - digits + 1)
    return abs(one - other) <= 0.51 * unit or math.isclose(one, other, rel_tol=1e-6)


def _is_among(value: float, ordered: list[float]) -> bool:
    at = bisect_left(ordered, value)
    return any(is_rounding(value, each) for each in ordered[max(0, at - 1) : at + 1])


def _digits(value: float) -> int:
    return len(f"{abs(value):.11e}".partition("e")[0].replace(".", "").rstrip("0"))
