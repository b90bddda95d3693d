"""Fetching on the laptop what a cluster cannot, and carrying it there."""

import re
import tempfile
import zipfile
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import quote

from rattler import RepoDataRecord
from rattler.package_streaming import extract

from provision.cluster.cluster import Cluster
from provision.cluster.facts.reach import package_urls
from provision.core import downloads
from provision.core.downloads import Download
from provision.core.errors import TemporaryError, UsageError
from provision.core.hardware import Machine
from provision.core.sources import SOURCES, Sources
from provision.core.threads import in_background
from provision.environments.install import conda_packages, own_requirements
from provision.environments.install.wheels import Resolver, has_release
from provision.environments.requirements.build_system import name_of
from provision.transfer.upload import upload


class OfflineFetcher:
    def __init__(self, cluster: Cluster, machine: Machine, dry_run: bool) -> None:
        self._cluster, self.machine = cluster, machine
        self._scratch = tempfile.TemporaryDirectory() if dry_run else None
        self._cache = Path(self._scratch.name) if self._scratch else None  # a dry run keeps nothing
        self.unverified: set[str] = set()

    @cached_property
    def _from_laptop(self) -> dict[str, Sources]:
        """For each source that this machine reaches, by the playbook's mirror or else directly."""
        options = dict.fromkeys([Sources(), self._cluster.settings.sources])
        asking = {
            (source, option): in_background(partial(downloads.answers, url))
            for option in options
            for source, url in package_urls(option).items()
        }
        return {source: option for (source, option), answer in asking.items() if answer.result()}

    @property
    def reachable(self) -> tuple[str, ...]:
        return tuple(source for source in SOURCES if source in self._from_laptop)

    def sources_for(self, source: str) -> Sources:
        if source not in self._from_laptop:
            raise TemporaryError(
                f"neither the cluster nor this machine can reach {source}",
                "check the network and any proxy (env.setup can export one), or name mirrors in the playbook",
            )
        return self._from_laptop[source]

    def resolver(self, python: str) -> Resolver:
        return Resolver(self.machine, python, self.sources_for("pypi").pypi, self._cache, self.unverified)

    def solve(self, specs: Sequence[str], cuda: str | None = None) -> list[RepoDataRecord]:
        own_requirements.refuse(self.unverified.intersection(specs))
        channel = self.sources_for("conda-forge").conda_forge
        return conda_packages.solve(specs, self.machine, channel, cuda, self._cache)

    def carry(self, wanted: Sequence[Download]) -> list[str]:
        return self.upload([downloads.fetch(each, self._cluster.ui) for each in wanted])

    def upload(self, files: Sequence[Path]) -> list[str]:
        cluster = self._cluster
        return upload(cluster.remote, files, cluster.layout.uploads, cluster.ui)

    def carry_conda(self, specs: Sequence[str], cuda: str | None) -> str:
        """Returns an explicit list of the packages, where they are on the cluster."""
        paths = self.carry(conda_packages.downloads_of(self.solve(specs, cuda)))
        return "\n".join(["@EXPLICIT", *(f"file://{quote(path)}" for path in paths), ""])

    def needing_torch(self, specs: Sequence[str]) -> dict[str, str]:
        """Those of them that would bring conda's torch, with the name that each has on PyPI."""
        found, asked = self.solve(specs), {re.split(r"[=<>!~ ]", spec)[0] for spec in specs}
        needy = conda_packages.dependents_of("pytorch", found) & asked
        return {
            each.name.normalized: self._name_on_pypi(each) for each in found if each.name.normalized in needy
        }

    def _name_on_pypi(self, record: RepoDataRecord) -> str:
        """By the metadata that the package itself installs, if PyPI has that release under that name."""
        (download,) = conda_packages.downloads_of([record])
        with tempfile.TemporaryDirectory() as folder:
            extract(downloads.fetch(download, self._cluster.ui), Path(folder))
            stems = [path.stem.split("-") for path in Path(folder).glob("**/site-packages/*.*-info")]
        if len(stems) == 1 and has_release(self.sources_for("pypi").pypi, *stems[0][:2]):
            return name_of(stems[0][0])
        raise UsageError(
            f"conda's {record.name.normalized} would bring a second torch, and is not known to be on PyPI",
            "list it for pip as its own documentation says, or take torch from conda too with --source conda-forge",
        )

    def micromamba(self) -> str:
        """One program that can make a conda where there is none."""
        (download,) = conda_packages.downloads_of(
            [r for r in self.solve(["micromamba"]) if r.name == "micromamba"]
        )
        with tempfile.TemporaryDirectory() as folder:
            extract(downloads.fetch(download, self._cluster.ui), Path(folder))
            return self.upload([Path(folder, "bin", "micromamba")])[0]

    def uv(self) -> str:
        """For a site's Python, which may have neither ensurepip nor a pip that works."""
        resolver = self.resolver("3.12")
        wheel = downloads.fetch(resolver.file_of(resolver.resolve(["uv"])["uv"]), self._cluster.ui)
        with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
            member = next(name for name in archive.namelist() if name.endswith("/scripts/uv"))
            return self.upload([Path(archive.extract(member, folder))])[0]
