"""A grid of values, and the command that each of its points runs. Pure."""

import itertools
import math
import re

from provision.core.errors import UsageError

MAX_POINTS = 1000  # Slurm's default limit on an array
MAX_NAMES, MAX_VALUE_LENGTH = 20, 1000
Point = dict[str, str]
NAME = r"\+{0,2}[A-Za-z_][\w./@-]*"  # Hydra's overrides have +, / and @
_SLOT = re.compile(r"(?<!\$)\{([\w./@-]+)\}")  # ${name} is the shell's, or Hydra's


def grid(axes: list[str]) -> list[Point]:
    """`lr=1,2` and `seed=a,b` make four points, in which the last name changes fastest."""
    if len(axes) > MAX_NAMES:
        cause = f"the sweep has more than the limit of {MAX_NAMES} names"
        raise UsageError(cause, "put fixed values in the command")
    values: dict[str, list[str]] = {}
    for axis in axes:
        name, listed = key_of(axis).lstrip("+"), axis.partition("=")[2].strip()
        if not re.fullmatch(NAME, key_of(axis), re.ASCII) or not listed:
            raise UsageError(f"'{axis}' is not a sweep", "write it as lr=1e-3,1e-4")
        if variable(name) in map(variable, values):
            raise UsageError(f"{name} is swept twice", "list all its values in one --sweep")
        values[name] = split_values(listed)
        if "" in values[name]:
            raise UsageError(f"'{axis}' has an empty value", "remove the stray comma")
        if max(map(len, values[name])) > MAX_VALUE_LENGTH:
            cause = f"a value of {name} is longer than the limit of {MAX_VALUE_LENGTH:,} characters"
            raise UsageError(cause, "put it in a file, and sweep over the files' names")
    if (count := math.prod(map(len, values.values()))) > MAX_POINTS:
        raise UsageError(f"the sweep has {count:,} points, over the limit of {MAX_POINTS:,}", "split it")
    points = itertools.product(*values.values())
    return [dict(zip(values, point, strict=True)) for point in points] if values else []


def key_of(axis: str) -> str:
    """Its name as Hydra takes it, with any `+` before it."""
    return axis.partition("=")[0].strip().removeprefix("--")


def split_values(listed: str) -> list[str]:
    """At commas, but not at `\\,` or within brackets: `[64,64],[128]` is two values."""
    values, start, depth = [], 0, 0
    for mark in re.finditer(r"(?<!\\),|[][(){}]", listed):
        depth = max(0, depth + (mark[0] in "([{") - (mark[0] in ")]}"))
        if mark[0] == "," and not depth:
            values.append(listed[start : mark.start()])
            start = mark.end()
    return [value.replace("\\,", ",").strip() for value in [*values, listed[start:]]]


def variable(name: str) -> str:
    return "SWEEP_" + re.sub(r"\W", "_", name).upper()


def words_at(point: Point, words: list[str]) -> list[str]:
    """A value goes where `{name}` stands, and if it stands nowhere, last as `--name=value`."""
    placed = placed_names(words)
    rest = [f"--{name}={value}" for name, value in point.items() if name not in placed]
    return [filled(point, word) for word in words] + rest


def filled(point: Point, word: str) -> str:
    return _SLOT.sub(lambda slot: point.get(slot[1], slot[0]), word)


def placed_names(words: list[str]) -> set[str]:
    return {name for word in words for name in _SLOT.findall(word)}
