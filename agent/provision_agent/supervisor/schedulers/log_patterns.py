"""The % letters in a log's path. They are Slurm's, whatever the scheduler."""

import re
from typing import Mapping


def fill_pattern(pattern: str, values: Mapping[str, str]) -> str:
    """Fills in those that have a value."""

    def fill(found: "re.Match[str]") -> str:
        value = values.get(found.group(2)) or found.group(0)
        return value.zfill(min(int(found.group(1) or 0), 10)) if value.isdigit() else value

    return re.sub(r"%(\d*)(.)", fill, pattern)
