"""Lists of nodes, as a playbook or Slurm writes them."""

import math
import re
from itertools import product

from provision.core.errors import UsageError

MAX_NODES = 64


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
