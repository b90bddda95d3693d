from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    name: str
    changed: bool  # in a dry run: would change
    detail: str
