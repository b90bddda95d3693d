"""Conda environments and virtualenvs that provision builds, as versions side by side."""

from typing import TYPE_CHECKING

from provision.cluster.gpu_probe import Hardware, read_hardware
from provision.core.hardware import Gpu
from provision.environments import activation
from provision.environments.builds.choose import best
from provision.environments.builds.request import BuildRequest
from provision.environments.builds.rules import cannot_run
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.planner import Planner
from provision.environments.job_env import JobEnv
from provision.environments.requirements.spec import EnvSpec
from provision.environments.runtimes.base import Runtime
from provision.environments.saved_flags import SavedFlags
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvCheck, Selection, examine, finished_versions

if TYPE_CHECKING:
    from provision.environments.install.installer import Installer


class ManagedRuntime(Runtime):
    is_built = True

    def is_current(self, env_spec: EnvSpec) -> bool:
        if not Selection.of(self.cluster, self.name).default:
            return False
        flags = SavedFlags(self.cluster, env_spec)
        hardware = read_hardware(flags.cluster, wait_s=None)
        sources = PackageSources(flags.cluster, hardware.machine, dry_run=True, queue_wait_s=0)
        return Planner(flags.cluster, flags.env_spec, sources, upgrade=False, dry_run=True).is_satisfied(
            hardware
        )

    def ensure(self, installer: "Installer", hardware: Hardware) -> list[EnvTarget]:
        return installer.ensure_versions(hardware)

    def write_activation(self, targets: list[EnvTarget], dry_run: bool = False) -> bool:
        return activation.write_activation(self.cluster, None, dry_run)

    def select(self, targets: list[EnvTarget], dry_run: bool) -> bool:
        selection = Selection.of(self.cluster, self.name).switched_to(
            [(each.version, each.choice.gpus) for each in targets]
        )
        return activation.write_env_files(
            self.cluster, self.name, activation.selection_files(selection), dry_run
        )

    def misfit(self, gpu: Gpu, env_spec: EnvSpec) -> str | None:
        """By the version that it would get, or else by whether any can be built."""
        name = Selection.of(self.cluster, self.name).version_for(gpu)
        if version := finished_versions(self.cluster, self.name).get(name or ""):
            reason = cannot_run(version.build, gpu)
            return reason and f"torch {version.build.label} {reason}"
        constraints = SavedFlags(self.cluster, env_spec).env_spec.constraints
        can_be_built = best(BuildRequest(self.cluster.site.login.machine, (gpu,), constraints))
        return None if can_be_built else f"no torch that the project allows runs on the {gpu.name}"

    def verify(self) -> dict[str | None, EnvCheck]:
        versions = sorted(Selection.of(self.cluster, self.name).versions)
        prefixes = {version: self.cluster.layout.prefix(self.name, version) for version in versions}
        found = examine(self.cluster, [*prefixes.values()]) if versions else {}
        return {version: found[prefix] for version, prefix in prefixes.items()}

    def wrap(self) -> JobEnv:
        selection = Selection.of(self.cluster, self.name)
        python = f"{self.cluster.layout.prefix(self.name, selection.default or '')}/bin/python"
        return JobEnv(
            self.name,
            sorted(selection.versions),
            python,
            activation.activation_script(self.cluster, None, selection),
        )
