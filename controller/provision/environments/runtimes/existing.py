"""An environment that the site or the user provides: checked, and never changed."""

from typing import TYPE_CHECKING

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import Hardware
from provision.core.errors import ProvisionError, UsageError
from provision.core.fingerprint import fingerprint
from provision.core.hardware import Gpu
from provision.environments import activation
from provision.environments.builds.catalogue import Build
from provision.environments.builds.choose import BuildChoice
from provision.environments.job_env import JobEnv
from provision.environments.requirements.spec import EnvSpec
from provision.environments.runtimes.base import Runtime
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvCheck, examine

if TYPE_CHECKING:
    from provision.environments.install.installer import Installer


class ExistingRuntime(Runtime):
    is_built = False

    def is_current(self, env_spec: EnvSpec) -> bool:
        return activation.is_written(self.cluster)

    def ensure(self, installer: "Installer", hardware: Hardware) -> list[EnvTarget]:
        with self.cluster.ui.step("Checking the environment"):
            folder = str(self.cluster.settings.playbook.env.existing)
            return [installer.keep(_target(self.cluster, folder, hardware.gpus, installer.env_spec))]

    def write_activation(self, targets: list[EnvTarget], dry_run: bool = False) -> bool:
        prefix = targets[0].prefix if targets else activation.existing_prefix(self.cluster)
        return activation.write_activation(self.cluster, prefix, dry_run)

    def verify(self) -> dict[str | None, EnvCheck]:
        prefix = activation.existing_prefix(self.cluster)
        return {None: examine(self.cluster, [prefix], as_it_is=True)[prefix]} if prefix else {}

    def wrap(self) -> JobEnv:
        prefix = activation.existing_prefix(self.cluster)
        return JobEnv(
            self.name, [], f"{prefix}/bin/python", activation.activation_script(self.cluster, prefix)
        )


def _target(cluster: Cluster, folder: str, gpus: tuple[Gpu, ...], env_spec: EnvSpec) -> EnvTarget:
    (prefix, found), *_ = examine(cluster, [folder], as_it_is=True).items()
    hint = "point env.existing at an environment with a fitting torch, or remove it"
    if problem := found.problem or (env_spec.constraints.variant != "cpu" and found.misfit(gpus)):
        raise ProvisionError(f"the environment {prefix} cannot be used: {problem}", hint)
    if not env_spec.constraints.torch.contains(found.torch):
        raise UsageError(
            f"{prefix} has torch {found.torch}, and torch{env_spec.constraints.torch} is wanted", hint
        )
    choice = as_found(cluster, found, gpus, "existing", prefix)
    return EnvTarget(
        f"existing-{fingerprint([prefix, choice.build.label])}", prefix, choice, env_spec.contents, found
    )


def as_found(
    cluster: Cluster, found: EnvCheck, gpus: tuple[Gpu, ...], source: str, place: str
) -> BuildChoice:
    python, machine = found.report["python"], cluster.site.login.machine
    build = Build(
        source,
        found.torch,
        found.variant,
        machine.os,
        machine.arch,
        (),
        (python,),
        found.kernels,
        (),
        None,
        None,
        "package",
    )
    return BuildChoice(
        build, python, gpus, (f"torch {build.label} is what {place} holds; it is used as it is.",)
    )
