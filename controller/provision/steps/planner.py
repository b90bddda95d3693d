"""Deciding which versions the environment needs. What is installed and still fits is kept."""

from contextlib import suppress
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from provision.builds import choose as chooser
from provision.builds.catalogue import SOURCES
from provision.builds.choose import Choice
from provision.builds.hardware import Gpu
from provision.builds.request import Request
from provision.builds.rules import admits_python, obstacles
from provision.cluster import Cluster
from provision.errors import BadInput, ProvisionError
from provision.gpus.survey import Hardware
from provision.laptop import own_requirements
from provision.requirements.wanted import Contents, Wanted
from provision.steps import conflicts
from provision.steps.existing import existing_target
from provision.steps.supply import Supply
from provision.steps.target import Target
from provision.steps.versions import (
    Examination,
    Selection,
    Version,
    examine,
    finished_versions,
    new_version_id,
)

OLDEST_PYTHON = 7  # the agent and the proof need 3.7


class Planner:
    def __init__(
        self, cluster: Cluster, wanted: Wanted, supply: Supply, upgrade: bool, dry_run: bool
    ) -> None:
        self._cluster, self._wanted, self._supply = cluster, wanted, supply
        self._upgrade, self._dry_run = upgrade, dry_run
        self._name = cluster.env_name
        self._versions = finished_versions(cluster, self._name)
        self._selection = Selection.of(cluster, self._name)
        self._examined: dict[str, Examination] = {}
        self._contents = self._inherit(wanted.contents)

    def plan(self, hardware: Hardware, failed: frozenset[str]) -> list[Target]:
        if existing := self._cluster.settings.playbook.env.existing:
            return [existing_target(self._cluster, existing, hardware.gpus, self._wanted)]
        request = self._request(hardware, failed)
        kept = [] if self._upgrade else self._still_fitting(request)
        if kept:
            targets = self._targets(kept)
            if all(target.examination or self._can_rebuild(target.choice) for target in targets):
                return targets
        return self._targets(self._choose(request, is_guess=bool(hardware.pending) and not self._dry_run))

    def is_satisfied(self, hardware: Hardware) -> bool:
        """By the records alone, whether the versions in use are what is wanted."""
        in_use = [version for name, version in self._versions.items() if name in self._selection.versions]
        choices = self._still_fitting(self._request(hardware, frozenset()))
        return bool(choices) and all(
            any(version.is_made_of(choice, self._contents) for version in in_use) for choice in choices
        )

    def misfit(self, version: Version, hardware: Hardware) -> str | None:
        """Why that version's build will no longer do."""
        request = self._request(hardware, frozenset())
        if request.gpus and not version.build.cuda and request.wishes.variant != "cpu":
            return "is for CPUs, and there are GPUs"
        return next(iter(obstacles(version.build, request).values()), None)

    def _inherit(self, contents: Contents) -> Contents:
        """What --requirements installed stays when a later run leaves the flag out."""
        current = self._versions.get(self._selection.default or "")
        if self._cluster.settings.playbook.env.requirements and not self._dry_run:
            own_requirements.remember(contents.lines)
        if (
            not current
            or not (current.record.get("from_flag") or self._wanted.keeps_packages)
            or self._cluster.settings.playbook.env.requirements
        ):
            return contents
        self._supply.hearsay = own_requirements.strangers_among({*current.contents.lines} - {*contents.lines})
        lists = ("pip", "constraints", "index_options", "conda")
        joined = {
            name: [*dict.fromkeys(getattr(current.contents, name) + getattr(contents, name))]
            for name in lists
        }
        flags = {
            "torchaudio": contents.torchaudio or current.contents.torchaudio,
            "exact": current.contents.exact,
        }
        return replace(contents, **joined, **flags)  # type: ignore[arg-type]

    def _request(self, hardware: Hardware, failed: frozenset[str]) -> Request:
        wishes = self._wanted.wishes
        sources = tuple(source for source in SOURCES if self._wanted.source in (None, source))
        python = wishes.python & SpecifierSet(f">=3.{OLDEST_PYTHON}")
        if not any(admits_python(python, f"3.{minor}") for minor in range(OLDEST_PYTHON, 30)):
            raise BadInput(f"Python{wishes.python} is too old to provision", "use Python 3.7 or later")
        if self._contents.manager == "venv":
            sources = tuple(source for source in sources if source != "conda-forge")
            wishes = replace(wishes, python=self._site_python(python))
        if self._contents.torchaudio and wishes.torchaudio is None:
            wishes = replace(wishes, torchaudio=SpecifierSet())
        return Request(hardware.machine, hardware.gpus, wishes, sources, failed)

    def _site_python(self, wanted: SpecifierSet) -> SpecifierSet:
        python = self._cluster.site.python
        if not python or not admits_python(wanted, python):
            cause = f"the site's python3 is {python or 'missing'}, and the virtualenv needs Python{wanted}"
            raise BadInput(cause, "load another in env.modules, or remove `manager: venv`")
        return SpecifierSet(f"=={python}.*")

    def _still_fitting(self, request: Request) -> list[Choice]:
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
                or not admits_python(own.wishes.python, version.python)
            ):
                return []
            if gpus and not version.build.cuda and own.wishes.variant != "cpu":
                return []
            choices.append(
                chooser.keep(
                    version.build, version.python, replace(own, sources=tuple(version.record["sources"]))
                )
            )
        return choices

    def _can_rebuild(self, choice: Choice) -> bool:
        source, supply = choice.build.source, self._supply
        if source not in supply.direct and source not in supply.laptop.reachable:
            return False
        try:
            return conflicts.accepted_torch(choice, self._contents, supply, self._cluster.dialogue) is None
        except BadInput:
            return False

    def _choose(self, request: Request, is_guess: bool) -> list[Choice]:
        """The best that the sources offer, or an older torch if that is all that the requirements accept."""
        notes: list[str] = []
        while True:
            choices = self._choose_from_sources(request, is_guess)
            for choice in choices:
                accepted = conflicts.accepted_torch(
                    choice, self._contents, self._supply, self._cluster.dialogue
                )
                if accepted:
                    break
            else:
                return [replace(choice, why=(*choice.why, *notes[-1:])) for choice in choices]
            capped = replace(request.wishes, torch=request.wishes.torch & SpecifierSet(f"<={accepted}"))
            request = replace(request, wishes=capped)
            each_alone: list[tuple[Gpu, ...]] = [(gpu,) for gpu in request.gpus] or [()]
            if not all(chooser.best(replace(request, gpus=gpus)) for gpus in each_alone):
                raise conflicts.conflict(choice, accepted, self._contents, self._supply)
            notes.append(
                f"Your requirements conflict with torch {choice.build.torch}: they accept {accepted} at most."
            )
            self._cluster.dialogue.tell("warning", notes[-1])

    def _choose_from_sources(self, request: Request, is_guess: bool) -> list[Choice]:
        """Sources that the cluster reaches come first: carrying gigabytes through a laptop is slow."""
        choose = chooser.choose_widest if is_guess else chooser.choose
        direct = tuple(source for source in request.sources if source in self._supply.direct)
        if direct and (direct != ("conda-forge",) or not request.gpus or direct == request.sources):
            with suppress(ProvisionError):
                return choose(replace(request, sources=direct))
        usable = tuple(
            source for source in request.sources if source in direct + self._supply.laptop.reachable
        )
        if not usable:
            self._supply.laptop.sources_for(request.sources[0])
        return choose(replace(request, sources=usable))

    def _targets(self, choices: list[Choice]) -> list[Target]:
        layout, targets = self._cluster.layout, []
        alike = [
            [v for v in self._versions.values() if v.is_made_of(choice, self._contents)] for choice in choices
        ]
        latest = [max(versions, key=lambda v: v.record["created"], default=None) for versions in alike]
        self._examine([version for version in latest if version])
        for choice, version in zip(choices, latest, strict=True):
            damage = self._damage(version) if version else None
            taken = self._cluster.site.versions.get(self._name, {})
            version_id = (
                version.id if version and not damage else new_version_id(choice, self._contents, taken)
            )
            prefix = layout.prefix(self._name, version_id)
            targets.append(
                Target(version_id, prefix, choice, self._contents, self._examined.get(prefix), damage)
            )
        return targets

    def _examine(self, versions: list[Version]) -> None:
        prefixes = [self._cluster.layout.prefix(self._name, version.id) for version in versions]
        if new := [prefix for prefix in prefixes if prefix not in self._examined]:
            self._cluster.dialogue.tell("activity", "checking the environment")
            self._examined |= examine(self._cluster, new)

    def _damage(self, version: Version) -> str | None:
        self._examine([version])
        found = self._examined[self._cluster.layout.prefix(self._name, version.id)]
        if found.problem:
            return found.problem
        built = Examination(version.record["examined"])
        if (found.torch, found.variant) != (built.torch, built.variant):
            return f"its torch was replaced by {found.torch}+{found.variant}"
        lost = set(built.report["wheels"]) - set(found.report["wheels"])
        return f"it has lost {', '.join(sorted(lost)[:5])}" if lost else None
