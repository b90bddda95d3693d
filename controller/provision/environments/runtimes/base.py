"""What a runtime offers. docs/architecture.md says how to add one."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import Hardware
from provision.core.hardware import Gpu
from provision.environments.job_env import JobEnv
from provision.environments.requirements.spec import EnvSpec
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvCheck

if TYPE_CHECKING:
    from provision.environments.install.installer import Installer


class Runtime(ABC):
    is_built: ClassVar[bool]  # by provision, which can then keep versions, and try another build

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.name = cluster, cluster.env_name

    @abstractmethod
    def is_current(self, env_spec: EnvSpec) -> bool:
        """By the records alone, so that a submit costs little."""

    @abstractmethod
    def ensure(self, installer: "Installer", hardware: Hardware) -> list[EnvTarget]:
        """Makes or finds what fits each GPU."""

    @abstractmethod
    def write_activation(self, targets: list[EnvTarget], dry_run: bool = False) -> bool:
        """Returns whether that changed anything. With no targets, it stays with those that it has."""

    def select(self, targets: list[EnvTarget], dry_run: bool) -> bool:
        """Has later jobs use them. Returns whether that changed anything."""
        return False

    def check_gpus(self, hardware: Hardware) -> list[str]:
        """For one that `ensure` takes as it is. Raises if it fits none of them, and returns warnings."""
        return []

    def misfit(self, gpu: Gpu, env_spec: EnvSpec) -> str | None:
        """Why it is known not to run on that GPU."""
        found = self._examined
        return found.misfit((gpu,)) if found and found.cuda and not found.problem else None

    @cached_property
    def _examined(self) -> EnvCheck | None:
        return self.verify().get(None)

    @abstractmethod
    def verify(self) -> dict[str | None, EnvCheck]:
        """What is in use, by version."""

    @abstractmethod
    def wrap(self) -> JobEnv:
        """What a command is run in."""
