"""A lock file's packages, in the form that pylock.toml gives them, whichever tool wrote it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, field
from functools import cache
from pathlib import Path

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.hardware import Machine
from provision.core.home import state_folder
from provision.core.sources import default_pypi
from provision.environments.requirements.model import is_torchs_index
from provision.environments.requirements.pyproject import Table, git_url

MAX_BYTES = 32 << 20
PYTHONS = tuple(f"3.{minor}" for minor in range(7, 16))
_MACHINES = (Machine("linux", "x86_64"), Machine("linux", "aarch64"), Machine("macos", "aarch64"))


def target_name(python: str, machine: Machine) -> str:
    return f"{python} macos" if machine.os == "macos" else f"{python} linux {machine.arch}"


def _marker_values(python: str, machine: Machine) -> dict[str, str]:
    is_mac = machine.os == "macos"
    return {
        "python_version": python,
        **dict.fromkeys(("python_full_version", "implementation_version"), f"{python}.99"),
        "sys_platform": "darwin" if is_mac else "linux",
        "platform_system": "Darwin" if is_mac else "Linux",
        "platform_machine": "arm64" if is_mac else machine.arch,
        "os_name": "posix",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
        "platform_release": "5.14.0",
    }


# Which of these an environment will be is known only once its torch is chosen.
TARGETS = {
    target_name(python, each): _marker_values(python, each) for python in PYTHONS for each in _MACHINES
}


@frozen
class LockedPackage:
    name: str
    version: str | None
    targets: list[str]
    index: str | None = None  # None for PyPI
    files: list[Table] = field(default_factory=list)  # each with a name, and perhaps a url and a sha256
    url: str | None = None  # of its repository, with the commit
    path: str | None = None  # on this machine, from the folder of the project's pyproject.toml

    @property
    def line(self) -> str:
        return (
            f"{self.name} @ {self.url}"
            if self.url
            else f"{self.name}=={self.version}"
            if self.version
            else self.name
        )

    def has_wheel_for(self, python: str) -> bool:
        """Or needs none for each Python."""
        tags = {
            "-".join(each["name"].split("-")[-3:-1])
            for each in self.files
            if re.search(r"linux.*\.whl$|-any\.whl$", each["name"])
        }
        own = {tag.partition("-")[0] for tag in tags if "-cp" in tag}
        return (
            f"cp{python.replace('.', '')}" in own
            or not own
            or any(tag.endswith(("abi3", "none")) for tag in tags)
        )


@frozen
class Lock:
    name: str
    python: str
    packages: list[LockedPackage]

    @classmethod
    def from_record(cls, record: records.Record) -> "Lock":
        return cls(record["name"], record["python"], [LockedPackage(**each) for each in record["packages"]])

    @classmethod
    def stored(cls, digest: str) -> "Lock":
        """It stays on this machine: it is large, and a cluster's word must not choose what is fetched here."""
        if not (record := records.load(_path(fingerprint(digest)))):
            raise ProvisionError(
                "this environment was made from a lock file that this machine has not read",
                "give --requirements again",
            )
        return cls.from_record(record)

    def store(self, digest: str) -> None:
        records.save(_path(fingerprint(digest)), asdict(self))

    def on(self, target: str) -> list[LockedPackage]:
        return [each for each in self.packages if target in each.targets]


def _path(name: str) -> Path:
    return state_folder() / "locks" / f"{name}.json"


def from_pylock(
    name: str, data: Table, extras: Iterable[str] = (), groups: Iterable[str] | None = None
) -> Lock:
    chosen = {
        "extras": {*extras},
        "dependency_groups": {*(data.get("default-groups", []) if groups is None else groups)},
    }

    @cache  # many packages have the same marker
    def targets_of(text: str) -> list[str]:
        marker = Marker(text)
        return [
            each for each, values in TARGETS.items() if marker.evaluate({**values, **chosen}, "lock_file")
        ]

    packages = []
    for table in data["packages"]:
        targets = [*(targets_of(table["marker"]) if "marker" in table else TARGETS)]
        packages += [locked_package(table, targets)] if targets else []
    return Lock(name, data.get("requires-python", ""), packages)


def locked_package(table: Table, targets: list[str]) -> LockedPackage:
    vcs, files = table.get("vcs"), [*_files(table)]
    local = table.get("directory") or table.get("archive") or (files[0] if len(files) == 1 else {})
    index = table.get("index", "")
    if is_torchs_index(index or "") and "+" not in table.get(
        "version", ""
    ):  # a copy of PyPI's, which more clusters reach
        index, files = None, [each | {"url": None} for each in files]
    package = LockedPackage(
        canonicalize_name(table["name"], validate=True),
        table.get("version"),
        targets,
        None if index is None or index.rstrip("/") == default_pypi() else index,
        files,
        vcs and git_url(vcs["url"], vcs["commit-id"], vcs.get("subdirectory")),
        local.get("path"),
    )
    if not all(
        re.fullmatch(r"[!-~]*", text or "")
        for text in (package.version, package.url, *(each["url"] for each in files))
    ):
        raise ValueError
    return package


def _files(table: Table) -> Iterator[Table]:
    from urllib.parse import unquote, urlsplit

    for file in filter(None, (*table.get("wheels", []), table.get("sdist"), table.get("archive"))):
        name = file.get("name") or unquote(urlsplit(file.get("url") or file["path"]).path).rpartition("/")[2]
        if not re.search(r"-win\w+\.whl$|-musllinux\w+\.whl$|_(s390x|ppc64le|i686|armv7l)\.whl$", name):
            yield {
                "name": name,
                "url": file.get("url"),
                "path": file.get("path"),
                "sha256": file.get("hashes", {}).get("sha256"),
            }
