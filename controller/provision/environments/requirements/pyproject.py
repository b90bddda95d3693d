"""pyproject.toml: the standard table, or Poetry's."""

import re
from pathlib import Path
from typing import Any

import tomli

from provision.config.constraints import parse_python
from provision.config.text_file import read_text
from provision.core.errors import UsageError
from provision.environments.requirements.model import Requirements, VersionConstraint


def read_pyproject(path: Path, into: Requirements) -> None:
    try:
        data = tomli.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}", "correct that line") from error
    try:
        _add_dependencies(data, path, into)
    except (AttributeError, TypeError, ValueError, LookupError) as error:
        raise UsageError(
            f"{path}: its dependencies have the wrong form", "list them under [project]"
        ) from error


def _add_dependencies(data: dict[str, Any], path: Path, into: Requirements) -> None:
    lines, python = _dependencies(data, path, into)
    if python:
        into.version_constraints.append(
            VersionConstraint("python", parse_python(python), None, f"Python {python} ({path.name})")
        )
    sources = data.get("tool", {}).get("uv", {}).get("sources", {})
    for line in lines:
        name = re.match(r"[\w.-]*", line.strip())
        source = sources.get(name[0] if name else "")
        if isinstance(source, dict) and {"git", "url", "path", "workspace"} & set(source):
            line = _from_table(name[0] if name else "", source, path, into)
        if line:
            into.admit(line, path.name)
            into.add_pip(line, path.name)


def _dependencies(data: dict[str, Any], path: Path, into: Requirements) -> tuple[list[str], str]:
    project = data.get("project", {})
    poetry = dict(data.get("tool", {}).get("poetry", {}).get("dependencies", {}))
    python = project.get("requires-python") or _poetry_versions(poetry.pop("python", ""))
    if "dependencies" in project or not poetry:
        if "dependencies" in project.get("dynamic", []) or not project:
            raise UsageError(f"{path} does not list its dependencies", "name the requirements file instead")
        listed = project.get("dependencies", [])
        if not isinstance(listed, list):
            raise TypeError
        return [line.strip() for line in listed], python
    poetry.pop("python", None)
    return [_from_poetry(name, wanted, path, into) for name, wanted in poetry.items()], python


def _from_poetry(name: str, wanted: Any, path: Path, into: Requirements) -> str:
    if isinstance(wanted, list):  # one entry for each platform
        wanted = next((each for each in wanted if "linux" in str(each).lower()), wanted[0])
    return _from_table(name, {"version": wanted} if isinstance(wanted, str) else wanted, path, into)


def _from_table(name: str, table: dict[str, Any], path: Path, into: Requirements) -> str:
    if "path" in table or "workspace" in table:
        into.notes.append(f"{path.name}: leaving out {name}, a path on this machine")
    if table.get("optional") or "path" in table or "workspace" in table:
        return ""
    name += f"[{','.join(table['extras'])}]" if "extras" in table else ""
    marker = table.get("markers") or ("platform" in table and f"sys_platform == '{table['platform']}'")
    if "git" in table:
        revision = table.get("rev") or table.get("tag") or table.get("branch")
        table = {"url": f"git+{table['git']}" + (f"@{revision}" if revision else "")}
    line = f"{name} @ {table['url']}" if "url" in table else name + _poetry_versions(table.get("version", ""))
    return f"{line} ; {marker}" if marker else line


def _poetry_versions(wanted: str) -> str:
    """^1.2.3 allows changes to the right of the first number that is not 0; ~1.2.3 to the right of the second."""
    wanted = wanted.strip()
    ranged = re.fullmatch(r"([\^~]) *(\d+(?:\.\d+)*)(?!\.?\d)\S*", wanted)
    if not ranged:
        return "" if wanted == "*" else f"=={wanted}" if wanted[:1].isdigit() else wanted
    parts = [int(part) for part in ranged[2].split(".")]
    first_set = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
    fixed = first_set if ranged[1] == "^" else min(1, len(parts) - 1)
    return f">={ranged[2]},<{'.'.join(map(str, [*parts[:fixed], parts[fixed] + 1]))}"
