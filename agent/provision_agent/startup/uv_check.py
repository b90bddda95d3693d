"""uv_check.py OPTIONS: fails if the Python, extras or groups that uv was asked for are not this environment's.

bin/uv runs it with the environment's Python, and gives uv's options one on each line, as `--extra=plot`.
What the project's files do not settle is taken to be there.
"""

from __future__ import annotations

import platform
import re
import sys
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Iterator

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


def is_this_python(request: str) -> bool:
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


def python_refusal(words: list[str]) -> str | None:
    asked = [found[2] for found in (re.fullmatch(r"(--python=|-p=?)(.+)", word) for word in words) if found]
    if not asked or is_this_python(asked[-1]):
        return None
    return (
        f"provision: uv was asked for the Python '{asked[-1]}', but this environment has {platform.python_version()};"
        " set env.python in provision.yaml, or give --no-env to let uv make its own"
    )


def package_refusal(words: list[str]) -> str | None:
    def values(option: str) -> list[str]:
        given = (word.partition("=")[2] for word in words if word.startswith(f"--{option}="))
        return [each for value in given for each in (value.split(",") if "extra" in option else [value])]

    start = Path(*values("directory"), *values("project")).resolve()
    paths = [
        each / "pyproject.toml" for each in (start, *start.parents) if (each / "pyproject.toml").exists()
    ]
    projects = [*map(ProjectTables, paths[:1])]
    if projects and (values("package") or "--all-packages" in words):
        members = projects[0].uv.get("workspace", {}).get("members", [])
        projects += [
            ProjectTables(path) for each in members for path in paths[0].parent.glob(f"{each}/pyproject.toml")
        ]
        projects = [each for each in projects if each.name in map(_name, values("package") or [each.name])]
    for project in projects:
        for kind in ("extra", "group"):
            asked = (
                [*project.lists[kind]] if f"--all-{kind}s" in words else values(kind) + values(f"only-{kind}")
            )
            for name in (each for each in asked if _name(each) not in map(_name, values(f"no-{kind}"))):
                unmet = ", ".join(project.unmet(kind, name))
                if unmet:
                    return (
                        f"provision: the {kind} '{name}' needs {unmet}, which this environment lacks;"
                        f" add it to env.{kind}s in provision.yaml"
                    )
    return None


if __name__ == "__main__":
    options = sys.argv[1].splitlines()
    with suppress(ImportError, OSError, ValueError, LookupError, TypeError, AttributeError):
        sys.exit(python_refusal(options) or package_refusal(options))
