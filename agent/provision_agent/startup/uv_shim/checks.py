"""Whether the Python, extras and groups that uv was asked for are this environment's.

What the project's files do not settle is taken to be there.
"""

from __future__ import annotations

import os
import platform
import re
import sys
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Iterator

from provision_agent.startup.uv_shim.arguments import Arguments

# They are chosen for the hardware, whatever the project says.
_OF_TORCH = re.compile(r"torch|torchvision|torchaudio|(pytorch-)?triton.*|nvidia-.*|cuda-(toolkit|bindings)")


def _module(*names: str) -> Any:
    for name in names[:-1]:
        try:
            return import_module(name)
        except ImportError:
            continue
    return import_module(names[-1])


def _name(text: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", text.strip())[0]).lower()


@lru_cache(maxsize=None)
def _installed() -> dict[str, str]:
    """Each package's version. The first on the path counts."""
    found = [each.metadata for each in import_module("importlib.metadata").distributions()]
    return {_name(each.get("Name", "")): each.get("Version", "0") for each in reversed(found)}


class ProjectTables:
    def __init__(self, path: Path) -> None:
        data = _module("tomllib", "tomli", "pip._vendor.tomli").loads(path.read_text(encoding="utf-8"))
        project, self.uv = data.get("project", {}), data.get("tool", {}).get("uv", {})
        self.name = _name(project.get("name", ""))
        tables = {
            "extra": project.get("optional-dependencies", {}),
            "group": data.get("dependency-groups", {}),
        }
        self.lists = {kind: {_name(name): table[name] for name in table} for kind, table in tables.items()}
        self._lists_all = not (
            "optional-dependencies" in project.get("dynamic", []) or "poetry" in data.get("tool", {})
        )

    def may_have(self, kind: str, name: str) -> bool:
        return _name(name) in self.lists[kind] or not self._lists_all or (kind, name) == ("group", "dev")

    def unmet(self, kind: str, name: str) -> Iterator[str]:
        """Each list is looked at once, since they may name each other."""
        parse = _module("packaging.requirements", "pip._vendor.packaging.requirements").Requirement
        for line in self.lists[kind].pop(_name(name), []):
            if isinstance(line, dict):
                yield from self.unmet(kind, line["include-group"])
                continue
            wanted = parse(line)
            if wanted.marker and not wanted.marker.evaluate({"extra": name}):
                continue
            if _name(line) == self.name:
                yield from (each for extra in wanted.extras for each in self.unmet("extra", extra))
            elif not self._has(_name(line), wanted.specifier):
                yield f"{wanted.name}{wanted.specifier}"

    def _has(self, name: str, versions: Any) -> bool:
        overruled = [*self.uv.get("override-dependencies", []), *self.uv.get("exclude-dependencies", [])]
        if _OF_TORCH.fullmatch(name) or name in map(_name, overruled):
            return True
        is_own = name in map(_name, self.uv.get("sources", {}))  # its version may be 0.0.0
        return name in _installed() and (is_own or versions.contains(_installed()[name], prereleases=True))


def _is_this_python(request: str) -> bool:
    if "/" in request or request == ".venv":
        path = Path(request)
        prefix = path.parent.parent if path.parent.name == "bin" else path
        # This environment takes the place of the project's .venv.
        return prefix.name == ".venv" or prefix.resolve() == Path(sys.prefix).resolve()
    wanted = re.sub(r"^(cpython|cp|python|any|default)[@-]?|-linux.*", "", request.strip().lower())
    if re.fullmatch(r"[\d.]*", wanted):
        numbers = re.sub(r"^3(?=\d)", "3.", wanted).split(".") if wanted else []
        return numbers == [*map(str, sys.version_info[: len(numbers)])]
    specifiers = _module("packaging.specifiers", "pip._vendor.packaging.specifiers")
    with suppress(specifiers.InvalidSpecifier):
        return bool(specifiers.SpecifierSet(wanted).contains(platform.python_version()))
    return False


def _python_refusal(given: Arguments) -> str | None:
    asked = [os.environ.get("UV_PYTHON", ""), *given.values("--python")][-1]
    if not asked or _is_this_python(asked):
        return None
    return (
        f"uv was asked for the Python '{asked}', but this environment has {platform.python_version()};"
        " leave that out, or set env.python in provision.yaml"
    )


def project_folders(given: Arguments) -> list[Path]:
    """Those with a pyproject.toml, the nearest first."""
    start = Path(*given.values("--directory"), *given.values("--project")).resolve()
    return [each for each in (start, *start.parents) if (each / "pyproject.toml").exists()]


def _chosen_projects(given: Arguments, folder: Path) -> list[ProjectTables]:
    projects, named = [ProjectTables(folder / "pyproject.toml")], given.values("--package")
    if named or given.has("--all-packages"):
        members = projects[0].uv.get("workspace", {}).get("members", [])
        projects += [
            ProjectTables(path) for each in members for path in folder.glob(f"{each}/pyproject.toml")
        ]
    return [each for each in projects if each.name in map(_name, named or [each.name])]


def _package_refusal(given: Arguments, kind: str) -> str | None:
    def names(*options: str) -> list[str]:
        return [each for value in given.values(*options) for each in value.split(",")]

    asked, is_all = names(f"--{kind}", f"--only-{kind}"), given.has(f"--all-{kind}s")
    folders = project_folders(given)
    if not folders or not (asked or is_all):
        return None
    projects = _chosen_projects(given, folders[0])
    if len(folders) == 1 and not given.has("--package"):  # otherwise a workspace's root may have it
        for name in asked:
            if not any(each.may_have(kind, name) for each in projects):
                return f"pyproject.toml has no {kind} '{name}'"
    excluded = {*map(_name, names(f"--no-{kind}"))}
    for project in projects:
        chosen = [*project.lists[kind]] if is_all else asked
        for name in (each for each in chosen if _name(each) not in excluded):
            unmet = ", ".join(project.unmet(kind, name))
            if unmet:
                return (
                    f"the {kind} '{name}' needs {unmet}, which this environment lacks;"
                    f" add it to env.{kind}s in provision.yaml"
                )
    return None


def refusal(given: Arguments) -> str | None:
    with suppress(ImportError, OSError, ValueError, LookupError, TypeError, AttributeError):
        return _python_refusal(given) or _package_refusal(given, "extra") or _package_refusal(given, "group")
    return None
