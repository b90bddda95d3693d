"""Version numbers as tuples."""

from functools import cache

Numbers = tuple[int, ...]


@cache
def numbers(dotted: str) -> Numbers:
    return tuple(int(part) for part in dotted.split(".") if part)


def dotted(version: Numbers) -> str:
    return ".".join(map(str, version))


def run_together(digits: str) -> Numbers:
    """Read NVIDIA's versions that have no dot: 86 is 8.6, and 126 is 12.6."""
    return divmod(int(digits), 10)
