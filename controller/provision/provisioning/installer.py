"""Getting a version of the environment for each GPU, with the next best build where one fails."""

from functools import cached_property

from provision.cluster import Cluster
from provision.errors import ProvisionError
from provision.gpus.survey import Hardware
from provision.provisioning.outcome import Options
from provision.requirements.wanted import Wanted
from provision.steps import environment, package_lists, proof
from provision.steps.carry_over import carry_over
from provision.steps.changes import differences
from provision.steps.conda import Conda, ensure_conda
from provision.steps.planner import Planner
from provision.steps.step import Step, StepLog
from provision.steps.supply import Supply
from provision.steps.target import Target
from provision.steps.versions import Selection, current_version

MAX_BUILDS_TRIED = 3


class Installer:
    def __init__(
        self, cluster: Cluster, wanted: Wanted, options: Options, supply: Supply, steps: StepLog
    ) -> None:
        self._cluster, self._wanted, self._options = cluster, wanted, options
        self._dialogue, self._supply, self._steps = cluster.dialogue, supply, steps
        self._planner = Planner(cluster, wanted, supply, options.upgrade, options.dry_run)
        self._selection = Selection.of(cluster, cluster.env_name)
        self._current = current_version(cluster, cluster.env_name)
        self.failed_now: frozenset[str] = frozenset()  # the labels of builds that this run has ruled out

    @cached_property
    def conda(self) -> Conda:
        with self._dialogue.step("Finding or installing conda"):
            conda = ensure_conda(self._cluster, self._supply, self._options.dry_run, self._options.wait_s)
        self._steps.note(conda.step)
        return conda

    def ensure_versions(self, hardware: Hardware) -> list[Target]:
        failures: list[environment.BuildFailed] = []
        while True:
            try:
                with self._dialogue.step("Choosing the PyTorch build"):
                    targets = self.plan(hardware)
            except ProvisionError as nothing_else:
                raise (failures[0] if failures else nothing_else) from None
            try:
                for index, target in enumerate(targets):
                    self._ensure_room(targets[index:])
                    targets[index] = self._ensure_version(target, hardware)
                    self._carry_over(targets[index])
                return targets
            except environment.BuildFailed as failure:
                failures.append(failure)
                if len(failures) == MAX_BUILDS_TRIED:
                    raise
                self._dialogue.tell("warning", f"{failure.cause}; trying the next best")
                if failure.source_failed and target.choice.build.source in self._supply.direct:
                    self._supply.give_up_on(target.choice.build.source)
                else:
                    self.failed_now |= {target.choice.build.label}

    def plan(self, hardware: Hardware) -> list[Target]:
        remembered = frozenset() if self._options.refresh else proof.failed_builds(self._cluster, hardware)
        try:
            return self._planner.plan(hardware, remembered | self.failed_now)
        except ProvisionError:
            if not remembered or self.failed_now:
                raise
        targets = self._planner.plan(hardware, frozenset())  # the node may have been put right since
        self._dialogue.tell("warning", "earlier proofs here ruled out every build that fits; starting over")
        return targets

    def _carry_over(self, target: Target) -> None:
        cluster, options = self._cluster, self._options
        stays = target.version in self._selection.versions or cluster.settings.playbook.env.existing
        if not self._current or options.dry_run or stays:
            return
        if step := carry_over(cluster, self._current, target, lambda: self.conda, options.wait_s):
            self._steps.note(step, key=target.version)

    def _ensure_room(self, targets: list[Target]) -> None:
        if new := [target for target in targets if not target.examination]:
            carried = any(package_lists.is_carried(target, self._supply) for target in new)
            environment.require_room(self._cluster, new, carried)

    def _ensure_version(self, target: Target, hardware: Hardware) -> Target:
        build, contents = target.choice.build, target.contents
        detail = f"torch {build.label}, Python {target.choice.python}, in {target.prefix}"
        if target.examination:
            self._steps.note(Step("environment", False, detail), key=target.version)
            return target
        if target.repairs:
            self._dialogue.tell("warning", f"the environment is damaged, and is built anew: {target.repairs}")
        elif current := self._current:
            why = "; ".join(differences(current, target))
            if current.build.label != build.label and (misfit := self._planner.misfit(current, hardware)):
                why += f"; {current.build.label} {misfit}"
            self._dialogue.tell(
                "note", f"The environment {self._cluster.env_name} needs a new version: {why}."
            )
        conda = self.conda if contents.manager == "conda" or (contents.cuda_toolkit and build.cuda) else None
        if package_lists.is_carried(target, self._supply):
            detail += " (downloaded here and uploaded, since the cluster cannot fetch it)"
        if not self._options.dry_run:
            from_flag = self._options.requirements_from_flag or contents != self._wanted.contents
            with self._dialogue.step(f"Installing torch {build.label}"):
                target = environment.build_version(
                    self._cluster, self._supply, conda, target, from_flag, self._options.wait_s
                )
        self._steps.note(Step("environment", True, detail), key=target.version)
        return target
