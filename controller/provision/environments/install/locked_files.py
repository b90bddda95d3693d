"""The very files that a lock names, for one Python and machine."""

from collections.abc import Iterator
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_version

from provision.core import downloads
from provision.core.downloads import Download
from provision.core.errors import ProvisionError, UsageError
from provision.core.frozen import frozen
from provision.environments.install import source_archives
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.source_builds import SourceBuilds
from provision.environments.install.wheels import best_wheel, url_of
from provision.environments.requirements.build_system import name_of
from provision.environments.requirements.lock import Lock, LockedPackage, target_name
from provision.environments.requirements.lock_file import is_installed_as_locked
from provision.environments.requirements.pyproject import Table
from provision.environments.target import EnvTarget
from provision.environments.versions import EnvCheck


@frozen
class LockedFiles:
    package_sources: PackageSources
    target: EnvTarget

    @property
    def packages(self) -> list[LockedPackage]:
        return [*filter(is_installed_as_locked, self._with_torch)]

    @property
    def _with_torch(self) -> list[LockedPackage]:
        digest, python = self.target.contents.lock, self.target.choice.python
        return Lock.stored(digest).on(target_name(python, self.package_sources.machine)) if digest else []

    def set_aside_sources(self, builds: SourceBuilds, is_carried: bool) -> None:
        """Those that the cluster could not build by itself."""
        for package in (each for each in self.packages if not self._wheel(each)):
            must_carry = is_carried or bool(package.url and builds.carries_git)
            try:
                file = None if package.url else downloads.fetch(self.download(package), builds.cluster.ui)
                archive = (
                    source_archives.SourceArchive.read(file)
                    if file
                    else source_archives.from_git(str(package.url))
                )
            except ProvisionError:
                if must_carry:
                    raise
                continue  # the cluster may reach what this machine does not
            if must_carry or archive.system.insists_on_torch:
                builds.add_archive(package.name, archive, archive.system.insists_on_torch)

    def line(self, package: LockedPackage) -> str:
        """For the cluster to fetch. One from another index goes by its address, so that PyPI is never asked."""
        hashes = "".join(f" --hash=sha256:{each['sha256']}" for each in package.files if each["sha256"])
        if package.url or package.index is None or not package.files:
            return package.line + hashes
        file = self.download(package)
        return f"{package.name} @ {file.url}" + f" --hash=sha256:{file.sha256}" * bool(file.sha256)

    def download(self, package: LockedPackage) -> Download:
        file = self._wheel(package) or next(
            (each for each in package.files if not each["name"].endswith(".whl")), None
        )
        if not file:
            cause = (
                f"the lock file has no file of {package.line} for Python {self.target.choice.python} there"
            )
            raise UsageError(cause, "name another Python with env.python, or lock a release that has one")
        mirror = None if package.index is not None else self.package_sources.laptops_pypi_mirror
        url = (
            file["url"]
            if file["url"] and not mirror
            else url_of(package.index or mirror, package.name, file["name"])
        )
        return Download(url, file["name"], file["sha256"] or "")

    def departures(self, found: EnvCheck) -> Iterator[str]:
        """What has come of taking another torch."""
        by_conda = {name_of(line): "{}=={}".format(*line.split("=")) for line in found.report["conda"]}
        installed, torch = by_conda | found.report["wheels"], self.target.choice.build.label
        locked = {each.name: each for each in self._with_torch if each.version}
        pinned = {name for name, each in locked.items() if is_installed_as_locked(each) and not each.url}
        moved = []
        for name in sorted((pinned | {"torchvision", "torchaudio"}) & locked.keys() & installed.keys()):
            release, asked = installed[name].partition("==")[2], str(locked[name].version)
            if name not in pinned:  # its variant follows torch's
                release, asked = release.partition("+")[0], asked.partition("+")[0]
            if canonicalize_version(release) != canonicalize_version(asked):
                moved.append(f"{name} {release}, not {asked}")
        if moved:
            yield f"torch {torch} needs other releases than the lock file's: {'; '.join(moved)}"
        for stem, wanted in found.report.get("torch_wanted", {}).items():
            with suppress(InvalidSpecifier):
                if name_of(stem.partition("-")[0]) in pinned and found.report["torch"] not in SpecifierSet(
                    wanted, True
                ):
                    yield f"the lock file's {stem} asks for torch{wanted}, and may not work with {torch}"

    def _wheel(self, package: LockedPackage) -> Table | None:
        wheels = {each["name"]: each for each in package.files if each["name"].endswith(".whl")}
        return wheels.get(
            best_wheel([*wheels], self.target.choice.python, self.package_sources.machine) or ""
        )
