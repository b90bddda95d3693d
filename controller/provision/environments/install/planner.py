"""Deciding which versions the environment needs. What is installed and still fits is kept."""

from contextlib import suppress
from dataclasses import asdict, replace

from packaging.specifiers import SpecifierSet

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import Hardware
from provision.core.errors import ProvisionError, UsageError
from provision.core.formatting import some
from provision.core.hardware import Gpu, Machine
from provision.core.sources import SOURCES
from provision.environments.builds import choose as chooser
from provision.environments.builds.choose import BuildChoice
from provision.environments.builds.request import BuildRequest
from provision.environments.builds.rules import admits_python, obstacles
from provision.environments.install import conflicts, own_requirements
from provision.environments.install.package_sources import PackageSources
from provision.environments.requirements.local_packages import as_it_is_now
from provision.environments.requirements.lock import Lock, target_name
from provision.environments.requirements.spec import EnvSpec, PackageSet
from provision.environments.target import EnvTarget
from provision.environments.versions import (
    EnvCheck,
    EnvVersion,
    Selection,
    examine,
    finished_versions,
    new_version_id,
)

OLDEST_PYTHON = 7  # the agent and the proof need 3.7


class Planner:
    def __init__(
        self,
        cluster: Cluster,
        env_spec: EnvSpec,
        package_sources: PackageSources,
        upgrade: bool,
        dry_run: bool,
    ) -> None:
        self._cluster, self._env_spec, self._package_sources = cluster, env_spec, package_sources
        self._upgrade, self._dry_run = upgrade, dry_run
        self._name = cluster.env_name
        self._versions = finished_versions(cluster, self._name)
        self._selection = Selection.of(cluster, self._name)
        self._examined: dict[str, EnvCheck] = {}
        self._contents = self._inherit(env_spec.contents)

    def plan(self, hardware: Hardware, failed: frozenset[str]) -> list[EnvTarget]:
        request = self._request(hardware, failed)
        kept = [] if self._upgrade else self._still_fitting(request)
        if kept:
            targets = self._targets(kept)
            if all(target.check or self._can_rebuild(target.choice) for target in targets):
                return targets
        return self._targets(self._choose(request, is_guess=bool(hardware.pending) and not self._dry_run))

    def is_satisfied(self, hardware: Hardware) -> bool:
        """By the records alone, whether the versions in use are what is wanted."""
        in_use = [version for name, version in self._versions.items() if name in self._selection.versions]
        choices = self._still_fitting(self._request(hardware, frozenset()), explains=False)
        return bool(choices) and all(
            any(version.is_made_of(choice, self._contents) for version in in_use) for choice in choices
        )

    def misfit(self, version: EnvVersion, hardware: Hardware) -> str | None:
        """Why that version's build will no longer do."""
        request = self._request(hardware, frozenset())
        if request.gpus and not version.build.cuda and request.constraints.variant != "cpu":
            return "is for CPUs, and there are GPUs"
        return next(iter(obstacles(version.build, request).values()), None)

    def _inherit(self, contents: PackageSet) -> PackageSet:
        """What --requirements installed stays when a later run leaves the flag out."""
        current = self._versions.get(self._selection.default or "")
        if self._env_spec.is_from_cluster:
            self._package_sources.unverified = own_requirements.strangers_among(contents.lines)
            return contents
        if self._cluster.settings.playbook.env.requirements and not self._dry_run:
            own_requirements.remember(contents.lines)
        if (
            not current
            or not (current.record.get("from_flag") or self._env_spec.keeps_packages)
            or self._cluster.settings.playbook.env.requirements
        ):
            return contents
        self._package_sources.unverified = own_requirements.strangers_among(
            {*current.contents.lines} - {*contents.lines}
        )
        project = self._cluster.settings.checkout.folder if self._cluster.settings.place else None
        lists = ("pip", "constraints", "index_options", "conda")
        joined = {
            name: [*dict.fromkeys(getattr(current.contents, name) + getattr(contents, name))]
            for name in lists
        }
        flags = {
            "torchaudio": contents.torchaudio or current.contents.torchaudio,
            "exact": current.contents.exact,
            **{name: getattr(current.contents, name) for name in ("lock", "locked", "locked_torch")},
            "local": [
                *{
                    each["path"]: (project and as_it_is_now(project, each)) or each
                    for each in (*current.contents.local, *contents.local)
                }.values()
            ],
        }
        return replace(contents, **joined, **flags)  # type: ignore[arg-type]

    def _request(self, hardware: Hardware, failed: frozenset[str]) -> BuildRequest:
        constraints = replace(self._env_spec.constraints, locked=self._contents.locked_torch)
        sources = tuple(source for source in SOURCES if self._env_spec.source in (None, source))
        python = constraints.python & SpecifierSet(f">=3.{OLDEST_PYTHON}")
        if not any(admits_python(python, f"3.{minor}") for minor in range(OLDEST_PYTHON, 30)):
            raise UsageError(f"Python{constraints.python} is too old to provision", "use Python 3.7 or later")
        if self._contents.manager == "venv":
            sources = tuple(source for source in sources if source != "conda-forge")
            constraints = replace(constraints, python=self._site_python(python))
        if self._contents.torchaudio and constraints.torchaudio is None:
            constraints = replace(constraints, torchaudio=SpecifierSet())
        return BuildRequest(hardware.machine, hardware.gpus, constraints, sources, failed)

    def _site_python(self, wanted: SpecifierSet) -> SpecifierSet:
        python = self._cluster.site.python
        if not python or not admits_python(wanted, python):
            cause = f"the site's python3 is {python or 'missing'}, and the virtualenv needs Python{wanted}"
            raise UsageError(cause, "load another in env.modules, or remove `manager: venv`")
        return SpecifierSet(f"=={python}.*")

    def _still_fitting(self, request: BuildRequest, explains: bool = True) -> list[BuildChoice]:
        groups: dict[str | None, tuple[Gpu, ...]] = {} if request.gpus else {self._selection.default: ()}
        for gpu in request.gpus:
            version_id = self._selection.version_for(gpu)
            groups[version_id] = (*groups.get(version_id, ()), gpu)
        choices = []
        for version_id, gpus in groups.items():
            version, own = self._versions.get(version_id or ""), replace(request, gpus=gpus)
            if (
                not version
                or obstacles(version.build, own)
                or own.constraints.locked not in (None, version.contents.locked_torch)
                or not admits_python(own.constraints.python, version.python)
            ):
                return []
            if gpus and not version.build.cuda and own.constraints.variant != "cpu":
                return []
            own = replace(own, sources=tuple(version.record["sources"]))
            bare = BuildChoice(version.build, version.python, gpus, (), ())
            choices.append(chooser.keep(version.build, version.python, own) if explains else bare)
        return choices

    def _can_rebuild(self, choice: BuildChoice) -> bool:
        source, package_sources = choice.build.source, self._package_sources
        if source not in package_sources.direct and source not in package_sources.laptop.reachable:
            return False
        try:
            return conflicts.accepted_torch(choice, self._contents, package_sources, self._cluster.ui) is None
        except UsageError:
            return False

    def _choose(self, request: BuildRequest, is_guess: bool) -> list[BuildChoice]:
        """The best that the sources offer, or an older torch if that is all that the requirements accept."""
        notes: list[str] = []
        while True:
            choices = self._choose_from_sources(request, is_guess)
            for choice in choices:
                accepted = conflicts.accepted_torch(
                    choice, self._contents, self._package_sources, self._cluster.ui
                )
                if accepted:
                    break
            else:
                return [replace(choice, why=(*choice.why, *notes[-1:])) for choice in choices]
            capped = replace(
                request.constraints,
                torch=request.constraints.torch & SpecifierSet(f"<={accepted}"),
            )
            request = replace(request, constraints=capped)
            each_alone: list[tuple[Gpu, ...]] = [(gpu,) for gpu in request.gpus] or [()]
            if not all(chooser.best(replace(request, gpus=gpus)) for gpus in each_alone):
                raise conflicts.conflict(choice, accepted, self._contents, self._package_sources)
            notes.append(
                f"Your requirements conflict with torch {choice.build.torch}: they accept {accepted} at most."
            )
            self._cluster.ui.tell("warning", notes[-1])

    def _choose_from_sources(self, request: BuildRequest, is_guess: bool) -> list[BuildChoice]:
        """Sources that the cluster reaches come first: carrying gigabytes through a laptop is slow."""
        choose = chooser.choose_widest if is_guess else chooser.choose
        direct = tuple(source for source in request.sources if source in self._package_sources.direct)
        if direct and (direct != ("conda-forge",) or not request.gpus or direct == request.sources):
            with suppress(ProvisionError):
                return choose(replace(request, sources=direct))
        usable = tuple(
            source for source in request.sources if source in direct + self._package_sources.laptop.reachable
        )
        if not usable:
            self._package_sources.laptop.sources_for(request.sources[0])
        return choose(replace(request, sources=usable))

    def _targets(self, choices: list[BuildChoice]) -> list[EnvTarget]:
        layout, targets = self._cluster.layout, []
        alike = [
            [v for v in self._versions.values() if v.is_made_of(choice, self._contents)] for choice in choices
        ]
        latest = [max(versions, key=lambda v: v.record["created"], default=None) for versions in alike]
        self._examine([version for version in latest if version])
        for choice, version in zip(choices, latest, strict=True):
            damage = self._damage(version) if version else None
            taken = self._cluster.site.versions.get(self._name, {})
            is_kept = not damage and version and self._can_return_to(version)
            version_id = version.id if version and is_kept else new_version_id(choice, self._contents, taken)
            prefix = layout.prefix(self._name, version_id)
            targets.append(
                EnvTarget(version_id, prefix, choice, self._contents, self._examined.get(prefix), damage)
            )
        return targets

    def _can_return_to(self, version: EnvVersion) -> bool:
        """What was installed by hand follows the version in use. It neither comes back, nor goes into earlier jobs'."""
        current, selection = self._versions.get(self._selection.default or ""), self._selection
        if not current or version.id in selection.versions or selection.is_rolled_back:
            return True
        if (
            version.id not in selection.earlier_versions
            and version.record["created"] > current.record["created"]
        ):
            return True  # built, and not yet switched to
        self._examine([version, current])
        return not any(map(self._is_changed_by_hand, (version, current)))

    def _is_changed_by_hand(self, version: EnvVersion) -> bool:
        found, built = (
            self._examined[self._cluster.layout.prefix(self._name, version.id)],
            version.record["examined"],
        )
        return not found.problem and any(found.report[kind] != built[kind] for kind in ("wheels", "conda"))

    def _examine(self, versions: list[EnvVersion]) -> None:
        prefixes = [self._cluster.layout.prefix(self._name, version.id) for version in versions]
        if new := [prefix for prefix in prefixes if prefix not in self._examined]:
            self._cluster.ui.tell("activity", "checking the environment")
            self._examined |= examine(self._cluster, new)

    def _damage(self, version: EnvVersion) -> str | None:
        self._examine([version])
        found = self._examined[self._cluster.layout.prefix(self._name, version.id)]
        if found.problem:
            return found.problem
        built = EnvCheck(version.record["examined"])
        if (found.torch, found.variant) != (built.torch, built.variant):
            return f"its torch was replaced by {found.torch}+{found.variant}"
        lost = set(built.report["wheels"]) - set(found.report["wheels"])
        return f"it has lost {', '.join(sorted(lost)[:5])}" if lost else None


def differences(current: EnvVersion, target: EnvTarget, machine: Machine) -> list[str]:
    old, new, build = current.contents, target.contents, target.choice.build
    found = []
    if (current.build.label, current.build.source) != (build.label, build.source):
        source = f" from {build.source}" * (current.build.source != build.source)
        found.append(f"torch {current.build.label} becomes {build.label}{source}")
    if current.python != target.choice.python:
        found.append(f"Python {current.python} becomes {target.choice.python}")
    before, after = _listed(old, current.python, machine), _listed(new, target.choice.python, machine)
    for verb, here, there in (("adds", after, before), ("drops", before, after)):
        if lines := [line for line in here if line not in there]:
            found.append(f"it {verb} {some(lines)}")
    settings = (
        "torchaudio",
        "manager",
        "site_packages",
        "post_install",
        "post_install_sources",
        "cuda_toolkit",
    )
    if old.lock and new.lock and old.locked_torch != new.locked_torch:
        found.append(f"the lock file now has torch {new.locked_torch or 'no more'}")
    if left := {each["path"] for each in old.local} - {each["path"] for each in new.local}:
        found.append(f"it drops the project's package in {some(sorted(left))}")
    if rebuilt := [each["name"] or each["path"] for each in new.local if each not in old.local]:
        found.append(f"{some(rebuilt)} has to be built")
    if changed := [name for name in settings if asdict(old)[name] != asdict(new)[name]]:
        found.append(f"{some(changed)} changed")
    return found or ["its requirements have been rearranged"]


def _listed(contents: PackageSet, python: str, machine: Machine) -> list[str]:
    """A lock also has packages for other machines and Pythons."""
    elsewhere: set[str] = set()
    with suppress(ProvisionError):
        here = Lock.stored(contents.lock).on(target_name(python, machine)) if contents.lock else []
        elsewhere = {*contents.locked} - {each.line for each in here}
    return [line.partition(" --hash")[0] for line in contents.lines if line not in elsewhere]
