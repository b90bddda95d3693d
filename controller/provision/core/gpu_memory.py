"""How much memory a GPU has, in the sizes that cards are sold by. Pure."""

import math
import re
from collections.abc import Iterable

from provision.core.hardware import sizes_named

_WITH_ECC_GB = (6, 8, 12, 16, 20, 24, 32, 48)  # cards whose error correction takes a sixteenth of it
_SLICE = re.compile(r"(?<![a-z0-9])\dg[._-](\d{1,3})gb|\dg\.(\d{1,3})gb")
_PART_OF_CARD = re.compile(r"(?<![a-z])mig|(?<![a-z0-9])[1-7]g(?![a-z])")
_STATED = re.compile(
    r"(?:vram|gpu[_-]?(?:mem(?:ory)?|ram))[_:=-]?(\d{1,3})(?:gi?b?)?|gpu[_:-]?(\d{1,3})gi?b?"
)
_MODEL_AND_SIZE = re.compile(r"(.+?)[_:. -](\d{1,3})(gi?b?)?")
_NO_MODEL = re.compile(r"[\d.]+ ?[gt]i?b?|\d{1,3}|sxm\d|hbm\w*|nvl\d*|(?!.*titan)\D*")


def nominal_mib(reported_mib: int) -> int:
    """A 24 GB card reports from 22,731 to 24,576 MiB, and an 80 GB one 81,559."""
    with_ecc = (size for size in _WITH_ECC_GB if 0.92 <= reported_mib / (size * 1024) <= 0.945)
    return next(with_ecc, math.ceil(reported_mib / 1024)) * 1024


def slice_sizes_mib(text: str) -> list[int]:
    """Of the MIG profiles in it, such as `1g.10gb`."""
    return [int(found[1] or found[2]) * 1024 for found in _SLICE.finditer(text.lower())]


def is_slice(gpu_type: str | None) -> bool:
    return bool(gpu_type and (slice_sizes_mib(gpu_type) or _PART_OF_CARD.search(gpu_type.lower())))


def possible_sizes_mib(gpu_type: str | None, hints: Iterable[str]) -> set[int]:
    """What a type, and the other words for its nodes, leave open. Empty if they say nothing, or disagree."""
    if sizes := slice_sizes_mib(gpu_type or ""):
        return {min(sizes)}
    words = [word.lower() for word in hints if word != gpu_type]
    if is_slice(gpu_type) or any(map(is_slice, words)):
        return set()
    said = [_sizes_gb((gpu_type or "").lower(), is_type=True), *(_sizes_gb(word) for word in words)]
    known = [sizes for sizes in said if sizes]
    return {size * 1024 for size in set.intersection(*known)} if known else set()


def _sizes_gb(word: str, is_type: bool = False) -> set[int]:
    if stated := _STATED.fullmatch(word):
        return {int(stated[1] or stated[2])}
    word = re.sub(r"^gpu(?:[_-]?(?:sku|model|type))?[_:=-]", "", word)
    if _NO_MODEL.fullmatch(word):  # a bare 32gb may be the node's own memory
        return set()
    if parts := _MODEL_AND_SIZE.fullmatch(word):
        size, sold = int(parts[2]), _sizes_gb(parts[1])
        # Less than the card has is a share of it. More is something else, as in gh200_480gb.
        if size in sold or (parts[3] and (size < max(sold) if sold else is_type)):
            return {size}
    return sizes_named(word)


def probed_sizes_mib(result: str) -> set[int]:
    """From what a probe wrote. Where there are MIG slices, a job may get one of those in place of a card."""
    cards = re.findall(r"(?am)^memory=(\d{1,9}) *$", result)
    return {*slice_sizes_mib(result), *(nominal_mib(int(each)) for each in cards if int(each))}


def model_among(words: Iterable[str]) -> str | None:
    return next((word for word in words if _sizes_gb(word.lower())), None)
