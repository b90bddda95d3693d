from collections.abc import Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class InstallStep:
    name: str
    changed: bool  # in a dry run: would change
    detail: str


class StepLog:
    """A step that a run takes again is listed once, as changed if it ever was."""

    def __init__(self) -> None:
        self._steps: dict[str, InstallStep] = {}

    def __iter__(self) -> Iterator[InstallStep]:
        return iter(self._steps.values())

    def note(self, step: InstallStep, key: str = "") -> None:
        earlier = self._steps.get(step.name + key)
        self._steps[step.name + key] = replace(
            step, changed=step.changed or bool(earlier and earlier.changed)
        )
