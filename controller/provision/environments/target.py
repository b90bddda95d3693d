"""What a provisioning run works towards, and the steps that it takes."""

from collections.abc import Iterator
from dataclasses import replace

from provision.core.frozen import frozen
from provision.environments.builds.choose import BuildChoice
from provision.environments.requirements.spec import PackageSet
from provision.environments.versions import EnvCheck


@frozen
class EnvTarget:
    """One version of the environment that the plan calls for."""

    version: str
    prefix: str
    choice: BuildChoice
    contents: PackageSet
    check: EnvCheck | None  # None until it is built
    repairs: str | None = None  # what is wrong with the version that it replaces
    is_copy: bool = False  # just made from the version in use, which nobody had changed

    @property
    def python(self) -> str:
        return f"{self.prefix}/bin/python"

    def __str__(self) -> str:
        return f"torch {self.choice.build.label}, Python {self.choice.python}, in {self.prefix}"


@frozen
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
