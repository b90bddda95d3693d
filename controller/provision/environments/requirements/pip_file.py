"""requirements.txt, the same lines wherever they stand, and the packages in the project that they lead to."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from provision.config.constraints import parse_python
from provision.config.text_file import is_file, path_from, read_text
from provision.core.errors import UsageError
from provision.environments.requirements import local_packages
from provision.environments.requirements.build_system import MARKS, setup_keywords
from provision.environments.requirements.model import (
    Requirements,
    VersionConstraint,
    applies_on_cluster,
    is_torchs_index,
)
from provision.environments.requirements.other_files import refuse_by_content
from provision.environments.requirements.pyproject import Pyproject, checking_form

MAX_INCLUDES = 50
_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
}
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
_PASSED_ON = ("--no-binary", "--only-binary")
_HARMLESS = (
    "--pre",
    "--prefer-binary",
    "--trusted-host",
    "--require-hashes",
    "--use-feature",
    "--no-cache-dir",
    "--no-build-isolation",
)


_OPTION_ON_THE_LINE = re.compile(r"\s(?=--(?!hash)[a-z]|-[if]\s)")
_PATH = re.compile(
    r"(?:(?P<name>[\w.-]+)(?P<own>\[[^]]*\])? *@ *)?"
    r"(?P<path>[^;#[]+?)(?P<extras>\[[^]]*\])? *(?:#[^;]*)?(?:;(?P<marker>.*))?"
)
_LOOKS_LIKE_PATH = re.compile(
    r"[./~]|file:|\{root:uri\}|[A-Za-z]:\\|[\w.-]+[/\\][^:]*$|[\w.+-]+\.(whl|tar\.gz)$"
)


class PipReader:
    def __init__(self, into: Requirements) -> None:
        self._into = into
        self._read: set[str] = set()
        self._followed: set[tuple[str, frozenset[str]]] = set()

    def read(self, path: Path, is_constraint: bool = False) -> None:
        if (real := os.path.realpath(path)) in self._read:
            return
        self._read.add(real)
        if len(self._read) > MAX_INCLUDES:
            raise UsageError(f"{path} is beyond the limit of {MAX_INCLUDES} included files", "merge some")
        refuse_by_content(path, text := read_text(path))
        for number, line in _logical_lines(text):
            self.add(line, f"{path.name}:{number}", path.parent, is_constraint)

    def add(self, line: str, place: str, folder: Path, is_constraint: bool = False) -> None:
        self._into.admit(line, place)
        for part in _OPTION_ON_THE_LINE.split(line):
            if option := re.fullmatch(r"(--[\w-]+|-\w)[\s=]*(.*)", part := part.strip(), re.DOTALL):
                name = _SHORT_OPTIONS.get(option[1], option[1])
                self._option(name, option[2].strip("\"'"), place, folder, is_constraint)
            elif not self._add_path(part, place, folder):
                self._into.add_pip(part, place, is_constraint)

    def add_project(
        self,
        own: Pyproject,
        extras: Iterable[str],
        groups: Iterable[str] = (),
        workspace: Pyproject | None = None,
    ) -> None:
        """What it needs."""
        place = local_packages.path_in(self._into.project, own.path) or own.path.name
        with checking_form(own.path):
            if own.python and parse_python(own.python) not in (
                each.versions for each in self._into.version_constraints
            ):
                self._into.version_constraints.append(
                    VersionConstraint(
                        "python", parse_python(own.python), None, f"Python {own.python} ({place})"
                    )
                )
            listed, files = own.dependencies(extras, groups, workspace), own.requirement_files
        for line, folder in listed:
            self._into.admit(line, place)
            if folder and applies_on_cluster(line.partition(";")[2], place):
                self.add_package(folder, _extras(line.partition(";")[0]), place, workspace or own)
            elif not folder and not self._add_path(line, place, own.path.parent, must_be_named=True):
                self._into.add_pip(line, place)
        for file in files:
            self.read(file)

    def add_package(
        self, folder: Path, extras: frozenset[str] | None, place: str, workspace: Pyproject | None = None
    ) -> None:
        """One on this machine. With no `extras`, not even none, what it needs is known from elsewhere."""
        into = self._into
        if not into.is_project_sent or not (path := local_packages.path_in(into.project, folder)):
            into.notes.append(
                f"{place}: leaving out {os.path.normpath(folder)}, which is outside the project and is not sent"
            )
            return
        if not local_packages.is_package(folder := into.project / path):
            (into.notes if path == "." else into.missing).append(
                f"{place}: {path} "
                + ("has no pyproject.toml or setup.py" if folder.is_dir() else "does not exist")
            )
            return
        own = Pyproject.at(folder / MARKS[0]) if is_file(folder / MARKS[0]) else Pyproject(folder, {})
        with checking_form(own.path):
            if path not in into.local and own.table("tool.uv").get("package") is not False:
                into.local[path] = local_packages.describe(into.project, path)
            is_listed = own.lists_dependencies
        if extras is None or (path, extras) in self._followed:
            return
        self._followed.add((path, extras))
        if is_listed:
            self.add_project(own, extras, (), workspace)
        else:
            self._add_from_setup(folder, extras, f"{path}/setup.py".removeprefix("./"))

    def _add_from_setup(self, folder: Path, extras: frozenset[str], place: str) -> None:
        """What only running it would tell is installed once it is built."""
        keywords = setup_keywords(*(local_packages.text_in(folder, name) for name in MARKS[1:]))
        with checking_form(folder / MARKS[1], "see its install_requires"):
            for listed in (
                keywords.get("install_requires"),
                *map((keywords.get("extras_require") or {}).get, sorted(extras)),
            ):
                for _, line in _logical_lines(listed if isinstance(listed, str) else "\n".join(listed or [])):
                    self.add(line, place, folder)

    def _add_path(self, line: str, place: str, folder: Path, must_be_named: bool = False) -> bool:
        """Returns whether it is one."""
        found = _PATH.fullmatch(line.partition(" --hash")[0])
        if not found or not _LOOKS_LIKE_PATH.match(found["path"]) or (must_be_named and not found["name"]):
            return False
        typed = re.sub(r"^(file:/*\$\{PROJECT_ROOT\}|\{root:uri\})", ".", found["path"]).replace("\\", "/")
        typed = unquote(re.sub(r"^file:(//)?", "", typed)) if typed.startswith("file:") else typed
        # pip reads it from where it is run, and conda from the file's folder.
        paths = [path_from(start, typed) for start in (folder, self._into.project)]
        path = next(filter(local_packages.is_package, paths), paths[0])
        if (
            found["name"]
            and found["path"].startswith("file:/")
            and not local_packages.path_in(self._into.project, path)
        ):
            return False
        if re.match(r"[A-Za-z]:/", typed) and not path.exists():
            self._into.notes.append(f"{place}: leaving out {line}, a path on another machine")
        elif applies_on_cluster(found["marker"] or "", place):
            self.add_package(path, _extras(found["own"] or found["extras"] or ""), place)
        return True

    def _option(self, name: str, value: str, place: str, folder: Path, is_constraint: bool) -> None:
        if name in ("--requirement", "--constraint"):
            self.read(folder / value.replace("\\", "/"), is_constraint or name == "--constraint")
        elif name == "--editable" and not value.startswith("-"):
            self.add(f"./{value}" if re.fullmatch(r"\w[\w.-]*(\[.*\])?", value) else value, place, folder)
        elif name in _INDEX_OPTIONS and "://" not in value:
            self._into.notes.append(f"{place}: leaving out {name} {value}, a path on this machine")
        elif name in _INDEX_OPTIONS and is_torchs_index(value):
            pass  # torch's index is chosen with its build
        elif name in _INDEX_OPTIONS + _PASSED_ON:
            self._into.index_options.append(f"{name} {value}")
        elif name not in _HARMLESS:
            raise UsageError(
                f"{place}: the option {name} is not supported", "remove it, or use env.post_install"
            )


def _extras(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"[\w.-]+", text.partition("[")[2].partition("]")[0]))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    first, parts = 1, []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        parts.append(line.removesuffix("\\").strip())
        if not line.endswith("\\"):
            if joined := " ".join(filter(None, parts)):
                yield first, joined
            first, parts = number + 1, []
