"""Packages that provision builds: the project's own, those that need torch, and what a cluster cannot fetch."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from provision.cluster.cluster import Cluster
from provision.core.errors import ProvisionError
from provision.core.fingerprint import fingerprint, sha256_of
from provision.core.frozen import frozen
from provision.core.records import Record
from provision.core.versions import dotted
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.source_archives import SourceArchive
from provision.environments.payloads import BUILD_PACKAGE
from provision.environments.requirements import local_packages
from provision.environments.requirements.build_system import BuildSystem, has_cuda
from provision.environments.requirements.local_packages import LocalPackage
from provision.environments.target import EnvTarget
from provision.ssh.script import Value, pairs, script
from provision.transfer.credentials import with_earlier_env_files
from provision.transfer.project_files import read_project
from provision.transfer.snapshot import Snapshot


@frozen
class _Source:
    place: str  # on the cluster
    system: BuildSystem | None = None  # a wheel has none
    subfolder: str = "."
    has_cuda: bool = False
    is_editable: bool = False


@frozen
class _Build:
    name: str
    has_dynamic_needs: bool
    send: Callable[[], _Source]


@dataclass
class SourceBuilds:
    cluster: Cluster
    package_sources: PackageSources
    target: EnvTarget
    carries_git: bool = False  # the cluster has failed to clone
    _builds: dict[str, _Build] = field(default_factory=dict)  # by key

    def __post_init__(self) -> None:
        for package in self.target.contents.local:
            self._add_local(package)

    @property
    def names(self) -> set[str]:
        return {each.name for each in self._builds.values()}

    @property
    def architectures(self) -> str:
        gpus = self.target.choice.gpus if self.target.choice.build.cuda else ()
        return ";".join(sorted({dotted(gpu.capability) for gpu in gpus if gpu.capability}))

    def add_archive(self, name: str, archive: SourceArchive, needs_torch: bool) -> None:
        archive = replace(archive, has_cuda=archive.has_cuda and needs_torch)
        key = self._key([sha256_of(archive.path), archive.subfolder], archive.system.against_torch)
        self._builds[key] = _Build(name, True, lambda: self._send_archive(archive))

    def _add_local(self, package: LocalPackage) -> None:
        key = self._key([package["path"], package["digest"]], package["against_torch"])
        self._builds[key] = _Build(
            package["name"] or package["path"],
            package["has_dynamic_needs"],
            lambda: self._send_local(package),
        )

    def _key(self, source: object, against_torch: bool) -> str:
        choice, machine = self.target.choice, self.package_sources.machine
        torch = [choice.build.label, choice.build.source, self.architectures] * against_torch
        return fingerprint([source, choice.python, machine.arch, self.target.contents.manager, torch])

    @cached_property
    def _found(self) -> list[str]:
        """The keys whose wheels are there, and `compiler` if the site has one."""
        body = script(
            __file__, "is_built.sh", "find_wheels.sh", ROOT=self.cluster.layout.root, KEYS=[*self._builds]
        )
        return (
            self.cluster.remote.run(body).check("look for built wheels").text.split() if self._builds else []
        )

    @cached_property
    def _to_build(self) -> dict[str, _Source]:
        return {key: each.send() for key, each in self._builds.items() if key not in self._found}

    @property
    def to_compile(self) -> list[str]:
        return [
            self._builds[key].name
            for key, each in self._to_build.items()
            if each.system and each.system.compiles
        ]

    @property
    def needs_nvcc(self) -> bool:
        return any(each.has_cuda and each.system and each.system.compiles for each in self._to_build.values())

    @property
    def lacks_compiler(self) -> bool:
        return bool(self.to_compile) and "compiler" not in self._found

    @property
    def values(self) -> dict[str, Value]:
        is_locked = bool(self.target.contents.lock)
        return {
            "BUILDS": pairs({key: each.name for key, each in self._builds.items()}),
            "DYNAMIC": [
                key for key, each in self._builds.items() if each.has_dynamic_needs and not is_locked
            ],
            "OFFLINE": "pypi" not in self.package_sources.direct,
            "ARCHITECTURES": self.architectures
            if self.needs_nvcc or self.target.contents.post_install
            else None,
        }

    @property
    def files(self) -> dict[str, str]:
        if not self._builds:
            return {}
        project = self.cluster.layout.project(self.cluster.projects.name)
        about: dict[str, Record] = {key: {"project": project} for key in self._builds}
        files = {"build_package.py": BUILD_PACKAGE}
        for key, source in self._to_build.items():
            about[key] |= {
                "source": source.place,
                "subfolder": source.subfolder,
                "editable": source.is_editable,
            }
            if source.system:
                about[key] |= asdict(source.system)
                files |= (
                    {f"tools-{key}.txt": "\n".join(self._tools(source.system))}
                    if source.system.requires
                    else {}
                )
        return files | {"builds.json": json.dumps(about)}

    def _tools(self, system: BuildSystem) -> list[str]:
        choice = self.target.choice
        lines = [
            *system.requires,
            *(pin for pin in choice.build.pins if system.against_torch and pin.startswith("setuptools")),
        ]
        if "pypi" in self.package_sources.direct:
            return [*self.target.contents.index_options, *lines]
        laptop = self.package_sources.laptop
        resolver = laptop.resolver(choice.python)
        return [
            f"file://{quote(path)}"
            for path in laptop.carry([*map(resolver.file_of, resolver.resolve(lines).values())])
        ]

    def _send_archive(self, archive: SourceArchive) -> _Source:
        (place,) = self.package_sources.laptop.upload([archive.path])
        return _Source(place, archive.system, archive.subfolder, archive.has_cuda)

    def _send_local(self, package: LocalPackage) -> _Source:
        """It may be known only from the cluster's record, which must not choose what is read here."""
        project, path = self.cluster.settings.checkout.folder, package["path"]
        if local_packages.as_it_is_now(project, package) != package:
            raise ProvisionError(
                f"{package['name']} has to be built again, and this folder does not have it",
                "run this in its project, with --requirements",
            )
        if (file := Path(project, path)).is_file():
            is_wheel = file.suffix == ".whl"
            return (
                _Source(self.package_sources.laptop.upload([file])[0])
                if is_wheel
                else self._send_archive(SourceArchive.read(file))
            )
        system, names = local_packages.build_system_of(file), local_packages.files_of(project, path)
        if not names:
            raise ProvisionError(
                f"{path} is not sent with the project's code, so it cannot be installed",
                "take it out of .gitignore",
            )
        return _Source(self._code, system, path, has_cuda(names), system.is_editable)

    @cached_property
    def _code(self) -> str:
        """The snapshot that the next job will want too."""
        cluster, settings = self.cluster, self.cluster.settings
        datasets = (*settings.project.datasets,)
        files = read_project(
            settings.checkout, (), datasets, with_earlier_env_files(settings.checkout, settings.env_files)
        )
        return Snapshot(files, cluster.claim_project(), datasets).send(
            cluster.remote, cluster.layout, cluster.ui
        )[0]
