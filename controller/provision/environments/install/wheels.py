"""Resolving wheels here for another machine. pip would apply this machine's markers; uv does not."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

import requests
import tomli
from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_version, parse_wheel_filename
from packaging.version import Version
from uv import find_uv_bin

from provision.core import records
from provision.core.downloads import Download, fetch, session
from provision.core.errors import ProvisionError, ResolutionError, TemporaryError, UsageError, last_line
from provision.core.frozen import frozen
from provision.core.hardware import Machine
from provision.core.home import cache_folder
from provision.core.sources import OLD_SETUPTOOLS
from provision.core.ui import UI
from provision.core.versions import dotted, numbers
from provision.environments.install import own_requirements
from provision.environments.install.source_archives import SourceArchive, from_git
from provision.environments.requirements.build_system import name_of
from provision.environments.requirements.pyproject import git_url

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

RESOLVE_TIMEOUT_S = 600
_UV_GLIBCS = (17, 28, *range(31, 41))
_NEEDS_TORCH = re.compile(
    r"No module named 'torch'|torch<0\.0\.1|(?i:(py)?torch (is|must be) (required|installed)|requires? (py)?torch)"
)
Package = dict[str, Any]  # an entry of pylock.toml


@frozen
class Resolver:
    machine: Machine
    python: str
    index: str | None
    cache: Path | None = None
    unverified: Collection[str] = ()

    def resolve(
        self, lines: Sequence[str], constraints: Sequence[str] = (), excludes: Sequence[str] = ()
    ) -> dict[str, Package]:
        """One that cannot say what it needs without torch is given as its `requirement` alone."""
        own_requirements.refuse({*lines, *constraints}.intersection(self.unverified))
        unbuilt: dict[str, Package] = {}
        while (
            done := self._compile(
                [line for line in lines if name_of(line) not in unbuilt], constraints, [*excludes, *unbuilt]
            )
        ).returncode:
            said = " ".join(re.sub(r"[^\x20-\x7e\n]", " ", done.stderr).split())
            failed = _NEEDS_TORCH.search(said) and re.search(
                r"Failed to (?:download and )?build `([^`]+)`", said
            )
            if not failed or name_of(failed[1]) in unbuilt:
                raise _failure(said.partition("hint:")[0], done.stderr)
            unbuilt[name_of(failed[1])] = {"name": name_of(failed[1]), "requirement": failed[1]}
        return {
            package["name"]: package for package in tomli.loads(done.stdout).get("packages", [])
        } | unbuilt

    def _compile(
        self, lines: Sequence[str], constraints: Sequence[str], excludes: Sequence[str]
    ) -> "subprocess.CompletedProcess[str]":
        records.make_private_folder(self.cache or cache_folder())
        # A build that asks for torch is to fail here at once, not after fetching gigabytes.
        files = {"wanted": lines, "constraints": constraints, "excludes": excludes, "build": ["torch<0.0.1"]}
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, f"{name}.txt").write_text("\n".join(content), encoding="utf-8")
            done = self._run_uv(folder)
            if "No module named 'pkg_resources'" in done.stderr:
                Path(folder, "build.txt").write_text(f"torch<0.0.1\n{OLD_SETUPTOOLS}", encoding="utf-8")
                done = self._run_uv(folder)
        return done

    def has_wheel(self, package: Package) -> bool:
        names = map(_file_name, [*package.get("wheels", []), package.get("archive", {})])
        return bool(best_wheel([name for name in names if name.endswith(".whl")], self.python, self.machine))

    def file_of(self, package: Package) -> Download:
        """The wheel that the machine would pick, else the source archive."""
        wheels = {_file_name(file): file for file in package.get("wheels", [])}
        file = (
            wheels.get(best_wheel(list(wheels), self.python, self.machine) or "")
            or package.get("sdist")
            or package.get("archive")
        )
        if not file or "sha256" not in file.get("hashes", {}):
            raise UsageError(
                f"{package['name']} cannot be carried to the cluster: it has no file with a checksum",
                "require a released version, or clone it with env.repos and install it with env.post_install",
            )
        return Download(file["url"], _file_name(file), file["hashes"]["sha256"])

    def source_archive(self, package: Package, ui: UI) -> SourceArchive | None:
        """None for a zip, which only the installer reads."""
        vcs, url = package.get("vcs"), package.get("requirement", "").partition(" @ ")[2]
        if vcs or url.startswith("git+"):
            return from_git(git_url(vcs["url"], vcs["commit-id"], vcs.get("subdirectory")) if vcs else url)
        if url:
            raise UsageError(
                f"{package['name']} needs torch to build, and is named by a file's address",
                "name its release or its git repository",
            )
        file = self.source_of(package["requirement"]) if "requirement" in package else self.file_of(package)
        return None if file.name.endswith(".zip") else SourceArchive.read(fetch(file, ui))

    def address_on(self, index: str, project: str, version: str) -> str:
        """A requirement that names the project's wheel on this index, and nothing else there."""
        files = {
            p.filename: p for p in _files(index, project) if (p.version or "").partition("+")[0] == version
        }
        if best := best_wheel([name for name in files if name.endswith(".whl")], self.python, self.machine):
            digest = files[best].digests.get("sha256")
            return f"{project} @ {files[best].url}" + (f"#sha256={digest}" if digest else "")
        raise ResolutionError(f"the index has no {project} {version} for Python {self.python}", "try --torch")

    def source_of(self, line: str) -> Download:
        """The newest source archive that a requirement admits. Not resolved: that would run its set-up here."""
        try:
            wanted = Requirement(line)
        except InvalidRequirement as error:
            raise UsageError(
                f"env.post_install_sources: '{line}' is not a requirement", "write name==1.2"
            ) from error
        archives = {
            file.version: file
            for file in _files(self.index, wanted.name)
            if file.package_type == "sdist"
            and file.version
            and "sha256" in file.digests
            and not file.is_yanked
        }
        if not (versions := list(wanted.specifier.filter(archives))):
            raise UsageError(f"the index has no source archive of {line}", "check its name and version")
        newest = archives[max(versions, key=Version)]
        return Download(newest.url, newest.filename, newest.digests["sha256"])

    def _run_uv(self, folder: str) -> "subprocess.CompletedProcess[str]":
        system = self.machine.system or (2, 17)
        glibc = max((minor for minor in _UV_GLIBCS if minor <= system[1]), default=17)
        target = "apple-darwin" if self.machine.os == "macos" else f"manylinux_2_{glibc}"
        command = [
            *(
                find_uv_bin(),
                "pip",
                "compile",
                "--quiet",
                "--color=never",
                "--format=pylock.toml",
                "wanted.txt",
            ),
            *("--constraints=constraints.txt", "--excludes=excludes.txt", f"--python={sys.executable}"),
            *(f"--python-version={self.python}", f"--python-platform={self.machine.arch}-{target}"),
            "--build-constraints=build.txt",
        ]
        environment = os.environ | {
            "UV_CACHE_DIR": str((self.cache or cache_folder()) / "uv"),
            "UV_SYSTEM_CERTS": "1",
        }
        environment |= {"UV_DEFAULT_INDEX": self.index} if self.index else {}
        environment |= {"MACOSX_DEPLOYMENT_TARGET": dotted(system)} if self.machine.os == "macos" else {}
        environment.pop("UV_TORCH_BACKEND", None)
        try:
            return subprocess.run(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=RESOLVE_TIMEOUT_S,
            )
        except subprocess.TimeoutExpired as error:
            raise TemporaryError(
                "resolving the requirements took over ten minutes", "pin more of them"
            ) from error


def _failure(said: str, stderr: str) -> ProvisionError:
    if "No solution found" in said:
        reason = re.sub(r"^.*?dependencies:? (cause: |Caused by: )?", "", said)
        return ResolutionError(reason[:700], "loosen or correct those requirements")
    return ProvisionError(f"could not resolve the requirements here: {said[:300]}", last_line(stderr))


def best_wheel(wheel_names: list[str], python_version: str, machine: Machine) -> str | None:
    python, arch, system = numbers(python_version), machine.arch, machine.system or (2, 17)
    platforms = [f"manylinux_2_{minor}_{arch}" for minor in range(system[1], 4, -1)]
    platforms += [f"{name}_{arch}" for name in ("manylinux2014", "manylinux2010", "manylinux1", "linux")]
    if machine.os == "macos":
        platforms = list(tags.mac_platforms((system[0], system[1]), arch.replace("aarch64", "arm64")))
    interpreter = f"cp{python[0]}{python[1]}"
    abis = [interpreter + ("m" if python < (3, 8) else "")]
    by_tag = {tag: name for name in wheel_names for tag in parse_wheel_filename(name)[3]}
    preferred = [
        *tags.cpython_tags(python, abis, platforms),
        *tags.compatible_tags(python, interpreter, platforms),
    ]
    return next((by_tag[tag] for tag in preferred if tag in by_tag), None)


def has_release(index: str | None, project: str, version: str) -> bool:
    return any(
        canonicalize_version(each.version or "") == canonicalize_version(version.partition("+")[0])
        for each in _files(index, project)
    )


def url_of(index: str | None, project: str, file_name: str) -> str:
    found = (each.url for each in _files(index, project) if each.filename == file_name)
    if not (url := next(found, None)):
        raise UsageError(f"the index no longer has {file_name}", "lock another release of it")
    return url


def _files(index: str | None, project: str) -> "list[DistributionPackage]":
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, NoSuchProjectError, PyPISimple  # slow to import

    try:
        client = PyPISimple(index or PYPI_SIMPLE_ENDPOINT, session=session())
        return client.get_project_page(project, timeout=60).packages
    except NoSuchProjectError:
        return []
    except requests.RequestException as error:
        raise TemporaryError(
            f"this machine cannot read the index's page on {project}", "run this again"
        ) from error


def _file_name(file: dict[str, Any]) -> str:
    return str(file.get("name") or unquote(urlsplit(file.get("url", "")).path).rpartition("/")[2])
