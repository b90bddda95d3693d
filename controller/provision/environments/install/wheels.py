"""Resolving wheels here for another machine. pip would apply this machine's markers; uv does not."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import requests
import tomli
from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, DistributionPackage, NoSuchProjectError, PyPISimple
from uv import find_uv_bin

from provision.core import records
from provision.core.downloads import Download, session
from provision.core.errors import ProvisionError, ResolutionError, TemporaryError, UsageError, last_line
from provision.core.hardware import Machine
from provision.core.home import cache_folder
from provision.core.sources import OLD_SETUPTOOLS
from provision.core.versions import dotted, numbers
from provision.environments.install import own_requirements

RESOLVE_TIMEOUT_S = 600
_UV_GLIBCS = (17, 28, *range(31, 41))
Package = dict[str, Any]  # an entry of pylock.toml


@dataclass(frozen=True)
class Resolver:
    machine: Machine
    python: str
    index: str | None
    cache: Path | None = None
    unverified: Collection[str] = ()

    def resolve(
        self, lines: Sequence[str], constraints: Sequence[str] = (), excludes: Sequence[str] = ()
    ) -> dict[str, Package]:
        own_requirements.refuse({*lines, *constraints}.intersection(self.unverified))
        records.make_private_folder(self.cache or cache_folder())
        with tempfile.TemporaryDirectory() as folder:
            for name, content in {"wanted": lines, "constraints": constraints, "excludes": excludes}.items():
                Path(folder, f"{name}.txt").write_text("\n".join(content), encoding="utf-8")
            done = self._run_uv(folder)
            if "No module named 'pkg_resources'" in done.stderr:
                Path(folder, "build.txt").write_text(OLD_SETUPTOOLS, encoding="utf-8")
                done = self._run_uv(folder, "--build-constraints=build.txt")
        if done.returncode:
            said = " ".join(re.sub(r"[^\x20-\x7e\n]", " ", done.stderr.partition("hint:")[0]).split())
            if "No solution found" in said:
                reason = re.sub(r"^.*?dependencies:? (cause: |Caused by: )?", "", said)
                raise ResolutionError(reason[:700], "loosen or correct those requirements")
            raise ProvisionError(
                f"could not resolve the requirements here: {said[:300]}", last_line(done.stderr)
            )
        return {package["name"]: package for package in tomli.loads(done.stdout).get("packages", [])}

    def file_of(self, package: Package) -> Download:
        """The wheel that the machine would pick, else the source archive."""
        wheels = {_file_name(file): file for file in package.get("wheels", [])}
        file = wheels.get(self._best(list(wheels)) or "") or package.get("sdist") or package.get("archive")
        if not file or "sha256" not in file.get("hashes", {}):
            raise UsageError(
                f"{package['name']} cannot be carried to the cluster: it has no file with a checksum",
                "require a released version, or clone it with env.repos and install it with env.post_install",
            )
        return Download(file["url"], _file_name(file), file["hashes"]["sha256"])

    def address_on(self, index: str, project: str, version: str) -> str:
        """A requirement that names the project's wheel on this index, and nothing else there."""
        files = {
            p.filename: p for p in _files(index, project) if (p.version or "").partition("+")[0] == version
        }
        if best := self._best([name for name in files if name.endswith(".whl")]):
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
            for file in _files(self.index or PYPI_SIMPLE_ENDPOINT, wanted.name)
            if file.package_type == "sdist"
            and file.version
            and "sha256" in file.digests
            and not file.is_yanked
        }
        if not (versions := list(wanted.specifier.filter(archives))):
            raise UsageError(f"the index has no source archive of {line}", "check its name and version")
        newest = archives[max(versions, key=Version)]
        return Download(newest.url, newest.filename, newest.digests["sha256"])

    def _best(self, wheel_names: list[str]) -> str | None:
        python, arch, system = numbers(self.python), self.machine.arch, self.machine.system or (2, 17)
        platforms = [f"manylinux_2_{minor}_{arch}" for minor in range(system[1], 4, -1)]
        platforms += [f"{name}_{arch}" for name in ("manylinux2014", "manylinux2010", "manylinux1", "linux")]
        if self.machine.os == "macos":
            platforms = list(tags.mac_platforms((system[0], system[1]), arch.replace("aarch64", "arm64")))
        interpreter = f"cp{python[0]}{python[1]}"
        abis = [interpreter + ("m" if python < (3, 8) else "")]
        by_tag = {tag: name for name in wheel_names for tag in parse_wheel_filename(name)[3]}
        preferred = [
            *tags.cpython_tags(python, abis, platforms),
            *tags.compatible_tags(python, interpreter, platforms),
        ]
        return next((by_tag[tag] for tag in preferred if tag in by_tag), None)

    def _run_uv(self, folder: str, *options: str) -> "subprocess.CompletedProcess[str]":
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
            *options,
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


def _files(index: str, project: str) -> list[DistributionPackage]:
    try:
        return PyPISimple(index, session=session()).get_project_page(project, timeout=60).packages
    except NoSuchProjectError:
        return []
    except requests.RequestException as error:
        raise TemporaryError(
            f"this machine cannot read the index's page on {project}", "run this again"
        ) from error


def _file_name(file: dict[str, Any]) -> str:
    return str(file.get("name") or unquote(urlsplit(file.get("url", "")).path).rpartition("/")[2])
