from dataclasses import dataclass

from provision.builds.choose import Choice
from provision.requirements.wanted import Contents
from provision.steps.versions import Examination


@dataclass(frozen=True)
class Target:
    """One version of the environment that the plan calls for."""

    version: str
    prefix: str
    choice: Choice
    contents: Contents
    examination: Examination | None  # None until it is built
    repairs: str | None = None  # what is wrong with the version that it replaces

    @property
    def python(self) -> str:
        return f"{self.prefix}/bin/python"
