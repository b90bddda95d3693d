from dataclasses import dataclass

from provision.environments.builds.choose import BuildChoice
from provision.environments.requirements.spec import PackageSet
from provision.environments.versions import EnvCheck


@dataclass(frozen=True)
class EnvTarget:
    """One version of the environment that the plan calls for."""

    version: str
    prefix: str
    choice: BuildChoice
    contents: PackageSet
    check: EnvCheck | None  # None until it is built
    repairs: str | None = None  # what is wrong with the version that it replaces

    @property
    def python(self) -> str:
        return f"{self.prefix}/bin/python"

    def __str__(self) -> str:
        return f"torch {self.choice.build.label}, Python {self.choice.python}, in {self.prefix}"
