"""Counts, durations, sizes and lists of nodes, as people write them."""

import math
import re
from collections.abc import Iterable
from itertools import groupby, product

from provision.core.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?"
_AMOUNT = rf"({_NUMBER}) *(s|m|h|d)(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?|ays?)? *"
MAX_NODES = 64


def whole_number(text: str) -> int | None:
    """`isdigit` is no guard for `int`, which refuses superscripts, and thousands of digits."""
    return int(text) if text.isascii() and text.isdigit() and len(text) <= 18 else None


def seconds(text: str, bare_unit: str = "s") -> int:
    """Read `90s`, `1h30m`, or Slurm's `MM:SS`, `HH:MM:SS` and `D-HH[:MM[:SS]]`."""
    text = text.strip().lower()
    if re.fullmatch(_NUMBER, text):
        text += bare_unit
    if re.fullmatch(f"(?:{_AMOUNT})+", text):
        return round(sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, text)))
    if clock := re.fullmatch(r"(?:(\d{1,12})-)?(\d{1,12}(?::\d\d?){0,2})", text, re.ASCII):
        parts = [int(part) for part in clock[2].split(":")]
        hours, minutes, rest = [*parts, 0, 0][:3] if clock[1] else [0, *parts][-3:]
        return int(clock[1] or 0) * 86400 + hours * 3600 + minutes * 60 + rest
    raise ValueError(f"'{text}' is not a duration such as 90s, 10m, 4h or 2:15:00")


def mebibytes(text: str) -> int:
    """Read `32G` or `500MB`; a bare number is in megabytes, as it is to Slurm."""
    size = re.fullmatch(rf"({_NUMBER}) *([mgt]?)(?:i?b)?", text.strip().lower())
    if not size:
        raise ValueError(f"'{text}' is not a size such as 500M or 32G")
    return round(float(size[1]) * {"": 1, "m": 1, "g": 1024, "t": 1024**2}[size[2]])


def gpu_mebibytes(text: str) -> int:
    """As `mebibytes`, but with a unit: a bare 24 is megabytes to Slurm, and gigabytes to whoever wrote it."""
    if re.fullmatch(rf"({_NUMBER}) *(i?b)?", text.strip().lower()):
        raise ValueError(f"'{text}' has no unit; gigabytes are written as 24G")
    try:
        size = mebibytes(text)
    except ValueError:
        size = 0
    if not size:
        raise ValueError(f"'{text}' is not a GPU's memory, such as 24G")
    return size


def node_list(names: Iterable[str]) -> str:
    """The reverse of `expand_nodes`, as one word."""
    plain: list[str] = []
    numbered: dict[tuple[str, int], list[int]] = {}
    for name in sorted({*names}):
        if parts := re.fullmatch(r"(.*?)([0-9]{1,9})", name):
            numbered.setdefault((parts[1], len(parts[2])), []).append(int(parts[2]))
        else:
            plain.append(name)
    for (stem, width), numbers in numbered.items():
        runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
        spans = ",".join("-".join(f"{n:0{width}}" for n in sorted({run[0], run[-1]})) for run in runs)
        plain.append(f"{stem}[{spans}]" if numbers[1:] else stem + spans)
    return ",".join(plain)


def split_node_list(text: str) -> list[str]:
    return re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text)


def expand_nodes(patterns: list[str], limit: int = MAX_NODES) -> list[str]:
    """Slurm's notation: `gpu[01-03,7]` is gpu01, gpu02, gpu03 and gpu7."""
    names: list[str] = []
    for pattern in patterns:
        texts = re.split(r"\[([^][]*)\]", pattern)
        brackets = [[_span(part, pattern) for part in listed.split(",")] for listed in texts[1::2]]
        if re.search(r"[][]", "".join(texts[::2])):
            raise _no_list(pattern)
        if len(names) + math.prod(sum(len(span) for span, _ in spans) for spans in brackets) > limit:
            raise UsageError(f"nodes names more than the limit of {limit} machines", "list those you use")
        numbers = [[f"{number:0{width}}" for span, width in spans for number in span] for spans in brackets]
        for chosen in product(*numbers):
            texts[1::2] = chosen
            names.append("".join(texts))
    return names


def _span(part: str, pattern: str) -> tuple[range, int]:
    """Its numbers, and how many digits each has at least."""
    ends = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)
    if not ends or int(ends[2] or ends[1]) < int(ends[1]):
        raise _no_list(pattern)
    return range(int(ends[1]), int(ends[2] or ends[1]) + 1), len(ends[1])


def _no_list(pattern: str) -> UsageError:
    return UsageError(f"nodes: '{pattern}' is not a list of nodes", "write ranges upwards, as gpu[1-4,7]")
