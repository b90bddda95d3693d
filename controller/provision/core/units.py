"""Counts, durations and sizes as people write them."""

import re

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?"
_AMOUNT = rf"({_NUMBER}) *(s|m|h|d)(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?|ays?)? *"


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
