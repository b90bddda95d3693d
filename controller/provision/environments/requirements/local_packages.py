"""Packages inside the project. Each is built once for its `digest`, which an edit to its Python leaves alone."""

import os
import re
from pathlib import Path
from typing import TypedDict

import tomli

from provision.config.project_dir import ProjectDir
from provision.config.text_file import is_file, read_text
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.environments.requirements import build_inputs as inputs
from provision.environments.requirements.build_system import (
    MARKS,
    BuildSystem,
    name_of,
    setup_keywords,
)
from provision.environments.requirements.pyproject import Pyproject, checking_form
from provision.transfer.project_files import read_project

ARCHIVES = (".whl", ".tar.gz")
_BUILD_TOOLS = ("setuptools", "hatch", "poetry", "flit", "pdm", "maturin")


class LocalPackage(TypedDict):
    name: str
    path: str  # in the project
    digest: str
    against_torch: bool
    has_dynamic_needs: bool  # which only its built wheel tells


def is_package(path: Path) -> bool:
    return any(is_file(path / mark) for mark in MARKS) or (path.name.endswith(ARCHIVES) and is_file(path))


def text_in(folder: Path, name: str) -> str:
    return read_text(folder / name) if is_file(folder / name) else ""


def path_in(project: Path, path: Path) -> str | None:
    real = Path(os.path.realpath(path))
    return real.relative_to(project).as_posix() if real.is_relative_to(project) else None


def build_system_of(folder: Path) -> BuildSystem:
    try:
        with checking_form(folder / MARKS[0], "see its [build-system]"):
            return BuildSystem.of(lambda name: text_in(folder, name))
    except UsageError as error:
        if isinstance(error.__cause__, tomli.TOMLDecodeError):
            Pyproject.at(folder / MARKS[0])  # which says where
        raise


def files_of(project: Path, path: str) -> list[str]:
    """Those that are sent with a job."""
    return [
        name
        for name in read_project(ProjectDir(project, ".")).names
        if path == "." or name.startswith(f"{path}/")
    ]


def describe(project: Path, path: str) -> LocalPackage:
    if is_file(folder := project / path):
        name = re.split(r"-\d", folder.name)[0]
        return LocalPackage(
            name=name_of(name),
            path=path,
            digest=inputs.digest_of(project, [path]),
            against_torch=not path.endswith(".whl"),
            has_dynamic_needs=True,
        )
    system = build_system_of(folder)
    pyproject = Pyproject.at(folder / MARKS[0]) if is_file(folder / MARKS[0]) else Pyproject(folder, {})
    setup = [text_in(folder, name) for name in MARKS[1:]]
    tables = [
        pyproject.table(name)
        for name in ("build-system", "tool.uv.build-backend", *(f"tool.{each}" for each in _BUILD_TOOLS))
    ]
    # The packages of a flat layout are listed one by one.
    top = sorted(each.parent.name for each in folder.glob("*/__init__.py")) * system.backend.startswith(
        "setuptools"
    )
    keywords = setup_keywords(*setup)
    is_dynamic = not pyproject.lists_dependencies and (
        keywords.get("install_requires", "") is None or not keywords
    )
    copied, scripts = inputs.copied_patterns(pyproject, *setup), inputs.script_patterns(pyproject, setup[0])
    names = files_of(project, path) if system.compiles or is_dynamic or copied or scripts else []
    read = [
        inputs.compiled(project, names) if system.compiles else [],
        names if not system.is_editable else inputs.matching(names, path, copied),
        inputs.lists_of_needs(names, path, " ".join([*setup, str(tables)])) if is_dynamic else [],
    ]
    digest = fingerprint(
        [
            str([pyproject.table("project"), tables]),
            setup,
            top,
            inputs.matching(names, path, scripts),
            inputs.digest_of(project, sorted({name for each in read for name in each})),
        ]
    )
    name = pyproject.name or name_of(str(keywords.get("name") or ""))
    return LocalPackage(
        name=name, path=path, digest=digest, against_torch=system.against_torch, has_dynamic_needs=is_dynamic
    )


def as_it_is_now(project: Path, package: LocalPackage) -> LocalPackage | None:
    """None if this project has no such package."""
    path = path_in(project, project / package["path"])
    found = describe(project, path) if path and is_package(project / path) else None
    return found if found and found["name"] == package["name"] else None
