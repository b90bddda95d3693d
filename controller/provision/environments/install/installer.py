"""Getting a version of the environment for each GPU, with the next best build where one fails."""

from concurrent.futures import Future
from functools import cached_property, partial

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import Hardware
from provision.core.errors import ProvisionError
from provision.core.formatting import some
from provision.core.threads import in_background
from provision.environments import proof
from provision.environments.install import build as building
from provision.environments.install import package_lists
from provision.environments.install.base_version import base_for
from provision.environments.install.carry_over import carry_over
from provision.environments.install.conda import Conda, ensure_conda
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.planner import Planner, differences
from provision.environments.install.prefetch import start_prefetch
from provision.environments.requirements.spec import EnvSpec
from provision.environments.result import ProvisionOptions
from provision.environments.target import EnvTarget, InstallStep, StepLog
from provision.environments.versions import Selection, current_version
from provision.metrics.agent import ensure_agent

MAX_BUILDS_TRIED = 3


class Installer:
    def __init__(
        self,
        cluster: Cluster,
        env_spec: EnvSpec,
        options: ProvisionOptions,
        package_sources: PackageSources,
        steps: StepLog,
    ) -> None:
        self._cluster, self.env_spec, self.options = cluster, env_spec, options
        self._ui, self.package_sources, self.steps = cluster.ui, package_sources, steps
        self._planner = Planner(cluster, env_spec, package_sources, options.upgrade, options.dry_run)
        self._selection = Selection.of(cluster, cluster.env_name)
        self._current = current_version(cluster, cluster.env_name)
        self.failed_now: frozenset[str] = frozenset()  # the labels of builds that this run has ruled out

    @cached_property
    def conda(self) -> Conda:
        with self._ui.step("Finding or installing conda"):
            conda = ensure_conda(
                self._cluster, self.package_sources, self.options.dry_run, self.options.wait_s
            )
        self.steps.note(conda.step)
        return conda

    @cached_property
    def agent(self) -> Future[tuple[str, bool]]:
        """Its folder, and whether it was missing."""
        return in_background(partial(ensure_agent, self._cluster, self.options.dry_run))

    def ensure_versions(self, hardware: Hardware) -> list[EnvTarget]:
        failures: list[building.BuildFailed] = []
        while True:
            try:
                with self._ui.step("Choosing the PyTorch build"):
                    targets = self.plan(hardware)
            except ProvisionError as nothing_else:
                raise (failures[0] if failures else nothing_else) from None
            try:
                for index, target in enumerate(targets):
                    self._ensure_room(targets[index:])
                    targets[index] = self._ensure_version(target, hardware)
                    self._carry_over(targets[index])
                return targets
            except building.BuildFailed as failure:
                failures.append(failure)
                if len(failures) == MAX_BUILDS_TRIED:
                    raise
                self._ui.tell("warning", f"{failure.cause.rstrip('.')}; trying the next best")
                if failure.source_failed and target.choice.build.source in self.package_sources.direct:
                    self.package_sources.give_up_on(target.choice.build.source)
                else:
                    self.failed_now |= {target.choice.build.label}

    def plan(self, hardware: Hardware) -> list[EnvTarget]:
        remembered = frozenset() if self.options.refresh else proof.failed_builds(self._cluster, hardware)
        try:
            return self._planner.plan(hardware, remembered | self.failed_now)
        except ProvisionError:
            if not remembered or self.failed_now:
                raise
        targets = self._planner.plan(hardware, frozenset())  # the node may have been put right since
        self._ui.tell("warning", "earlier proofs here ruled out every build that fits; starting over")
        return targets

    def _carry_over(self, target: EnvTarget) -> None:
        cluster, options = self._cluster, self.options
        if (
            not self._current
            or options.dry_run
            or target.is_copy
            or target.version in self._selection.versions
        ):
            return
        if step := carry_over(cluster, self._current, target, lambda: self.conda, options.wait_s):
            self.steps.note(step, key=target.version)

    def _ensure_room(self, targets: list[EnvTarget]) -> None:
        if new := [target for target in targets if not target.check]:
            carried = any(package_lists.is_carried(target, self.package_sources) for target in new)
            building.require_room(self._cluster, new, carried)

    def keep(self, target: EnvTarget) -> EnvTarget:
        self.steps.note(InstallStep("environment", False, str(target)), key=target.version)
        return target

    def _ensure_version(self, target: EnvTarget, hardware: Hardware) -> EnvTarget:
        build, contents = target.choice.build, target.contents
        detail = str(target)
        if target.check:
            return self.keep(target)
        if target.repairs:
            self._ui.tell("warning", f"the environment is damaged, and is built anew: {target.repairs}")
        elif current := self._current:
            why = "; ".join(differences(current, target, hardware.machine))
            if current.build.label != build.label and (misfit := self._planner.misfit(current, hardware)):
                why += f"; {current.build.label} {misfit}"
            self._ui.tell("note", f"The environment {self._cluster.env_name} needs a new version: {why}.")
        base = base_for(self._cluster, target)
        if not self.options.dry_run:
            start_prefetch(self._cluster, self.package_sources, target)
            _ = self.agent  # it is sent meanwhile
        if (contents.manager == "conda" and not base) or (contents.cuda_toolkit and build.cuda):
            _ = self.conda  # a step of its own, in a dry run too
        if package_lists.is_carried(target, self.package_sources):
            detail += " (downloaded here and uploaded, since the cluster cannot fetch it)"
        if compiled := [each["name"] or each["path"] for each in contents.local if each["against_torch"]]:
            detail += f"; {some(compiled)} compiled against that torch in a CPU job, once"
        if not self.options.dry_run:
            from_flag = self.options.requirements_from_flag or contents != self.env_spec.contents
            with self._ui.step(f"Installing torch {build.label}"):
                target = building.build_version(
                    self._cluster,
                    self.package_sources,
                    lambda: self.conda,
                    target,
                    from_flag,
                    self.options.wait_s,
                    base,
                )
        self.steps.note(InstallStep("environment", True, detail), key=target.version)
        return target
