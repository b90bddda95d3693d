"""Finding a project's lock file, checking that it is fresh, and taking what it pins."""

import re
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from provision.config.constraints import parse_python
from provision.config.text_file import is_file, read_bytes
from provision.core.errors import ProvisionError, UsageError, suggest
from provision.core.fingerprint import fingerprint, sha256_of
from provision.environments.requirements import lock as locks
from provision.environments.requirements import uv_lock
from provision.environments.requirements.build_system import MARKS, name_of, setup_keywords
from provision.environments.requirements.local_packages import text_in
from provision.environments.requirements.lock import (
    PYTHONS,
    TARGETS,
    Lock,
    LockedPackage,
    from_pylock,
)
from provision.environments.requirements.model import (
    TORCH_FAMILY,
    Requirements,
    VersionConstraint,
    is_part_of_torch,
)
from provision.environments.requirements.poetry_lock import from_poetry
from provision.environments.requirements.pyproject import Pyproject, checking_form, read_toml

NAMES = ("uv.lock", "pylock.toml", "poetry.lock")
_REFRESH = {"uv.lock": "run `uv lock`", "poetry.lock": "run `poetry lock`"}
_EXPORT_AGAIN = "make it again with the tool that wrote it, such as `uv export -o pylock.toml`"


def is_lock(path: Path) -> bool:
    return path.name in NAMES or bool(re.fullmatch(r"pylock\.[^.]+\.toml", path.name))


def lock_of(pyproject: Path, project: Path) -> Path | None:
    """Beside it, or at the top of its uv workspace."""
    above = (
        each / "uv.lock"
        for each in pyproject.parent.parents
        if each.is_relative_to(project) and is_file(each / "uv.lock")
    )
    workspaces = (
        lock
        for lock in above
        if is_file(top := lock.with_name("pyproject.toml"))
        and pyproject in (member.path for member in Pyproject.at(top).members)
    )
    return next(filter(is_file, map(pyproject.with_name, NAMES)), None) or next(workspaces, None)


def read_lock(path: Path, pyproject: Path, into: Requirements) -> list[Path]:
    """Returns the packages in it that are on this machine."""
    if path.name in _REFRESH and is_file(pyproject) and not is_file(path):
        raise UsageError(f"there is no {path}", _REFRESH[path.name])
    read_bytes(path, 0)
    with checking_form(path, _REFRESH.get(path.name, _EXPORT_AGAIN)):
        own = Pyproject.at(pyproject) if is_file(pyproject) else None
        lock = _cached(path, own, into)
        _add_python(lock, path, into)
    on_cluster = [each for each in lock.packages if any("linux" in target for target in each.targets)]
    for package in on_cluster:
        if package.name == "torch" and any("x86_64" in target for target in package.targets):
            into.locked_torch = package.version
        if package.name == "torchaudio":
            into.version_constraints.append(VersionConstraint("torchaudio", SpecifierSet(), None, path.name))
    into.locked = sorted({each.line for each in on_cluster if is_installed_as_locked(each)})
    local = [pyproject.parent / each.path for each in on_cluster if each.path]
    return local + [pyproject.parent] * bool(own and own.is_package and path.name != "uv.lock")


def is_installed_as_locked(package: LockedPackage) -> bool:
    return not (package.path or package.name in TORCH_FAMILY or is_part_of_torch(package.name))


def _cached(path: Path, own: Pyproject | None, into: Requirements) -> Lock:
    """Every submit comes by here, and reading a lock anew can take seconds."""
    into.lock = fingerprint(
        [
            path.name,
            sha256_of(path),
            own and own.name,
            into.extras,
            into.groups,
            own and path.name == "poetry.lock" and str(_roots(path, own, into)),
        ]
    )
    with suppress(ProvisionError):
        lock = Lock.stored(into.lock)
        return Lock.stored(_with_projects(into.lock, lock, path, own))
    lock = _read(path, own, into)
    for digest in (into.lock, _with_projects(into.lock, lock, path, own)):
        lock.store(digest)
    return lock


def _with_projects(digest: str, lock: Lock, path: Path, own: Pyproject | None) -> str:
    """Whether it is fresh depends on these too."""
    folders = [
        path.parent,
        *((own.path if own else path).parent / each.path for each in lock.packages if each.path),
    ]
    folders += [each.path.parent for each in (own, *own.members)] if own else []
    return fingerprint([digest, *(text_in(folder, name) for folder in folders for name in MARKS)])


def _read(path: Path, own: Pyproject | None, into: Requirements) -> Lock:
    data, is_checked = read_toml(path, locks.MAX_BYTES), False
    if path.name == "poetry.lock":
        lock = from_poetry(data, _roots(path, own, into) if own else None)
    elif path.name == "uv.lock":
        data, is_checked = (
            uv_lock.export(path, own.path.parent, into.extras, into.groups)
            if own
            else (uv_lock.alone(data), True)
        )
        lock = from_pylock(path.name, {"packages": []} | data)
    else:
        for kind, chosen, known in (
            ("extra", into.extras, data.get("extras", [])),
            (
                "group",
                into.groups or [],
                [*data.get("dependency-groups", []), *data.get("default-groups", [])],
            ),
        ):
            if unknown := min({*chosen} - {*known}, default=None):
                raise UsageError(
                    f"{path} has no {kind} '{unknown}'",
                    suggest(unknown, known) if known else "make the lock with it, and leave it out here",
                )
        lock = from_pylock(path.name, data, into.extras, into.groups)
    if own and not is_checked:
        asked = {each.name: _needs_of(own.path.parent / each.path) for each in lock.packages if each.path}
        for asker, roots in {own.path.name: _roots(path, own, into), **asked}.items():
            if asker != own.name and (stale := _unmet(lock, roots, own)):
                raise UsageError(
                    f"{path} is out of date: {asker} {stale}", _REFRESH.get(path.name, _EXPORT_AGAIN)
                )
    return lock


def _needs_of(folder: Path) -> list[Requirement]:
    """As far as a path dependency states them."""
    if is_file(folder / MARKS[0]) and (own := Pyproject.at(folder / MARKS[0])).lists_dependencies:
        return [Requirement(each.line) for each in own.dependencies()]
    listed = setup_keywords(*(text_in(folder, name) for name in MARKS[1:])).get("install_requires") or []
    lines = (
        each.partition("#")[0].strip() for each in (listed.split("\n") if isinstance(listed, str) else listed)
    )
    return [*map(Requirement, filter(None, lines))]


def _roots(path: Path, own: Pyproject, into: Requirements) -> list[Requirement]:
    is_poetry = path.name == "poetry.lock"
    groups = (own.poetry_groups if into.groups is None else into.groups) if is_poetry else []
    extras, roots = [*into.extras] if is_poetry else [], []
    while True:  # an extra may name the project's others
        roots = [Requirement(each.line) for each in own.dependencies(extras, groups)]
        more = {extra for each in roots if name_of(each.name) == own.name for extra in each.extras} - {
            *extras
        }
        if not more:
            return [each for each in roots if name_of(each.name) != own.name]
        extras += sorted(more)


def _unmet(lock: Lock, roots: list[Requirement], own: Pyproject) -> str | None:
    python = parse_python(lock.python) & parse_python(own.python)
    targets = {
        name: values
        for name, values in TARGETS.items()
        if "x86_64" in name and python.contains(values["python_full_version"])
    }
    overridden = {
        *map(name_of, own.table("tool.uv").get("override-dependencies", [])),
        *own.table("tool.uv").get("exclude-dependencies", []),
    }
    for root in (each for each in roots if name_of(each.name) not in {*overridden, own.name}):
        wanted_on = {
            name for name, values in targets.items() if not root.marker or root.marker.evaluate(values)
        }
        found = [
            each for each in lock.packages if each.name == name_of(root.name) and wanted_on & {*each.targets}
        ]
        if wanted_on and not any(
            not each.version or root.specifier.contains(each.version, prereleases=True) for each in found
        ):
            return f"asks for {root}, and it has {found[0].line if found else 'none that fits'}"
    return None


def _add_python(lock: Lock, path: Path, into: Requirements) -> None:
    wanted = parse_python(lock.python)
    pinned = re.match(r"\s*(?:cpython-)?(3\.\d+)", text_in(path.parent, ".python-version"))
    allowed = [each for each in PYTHONS if wanted.contains(f"{each}.99")]
    with_wheels = [
        each
        for each in allowed
        if all(
            package.has_wheel_for(each)
            for package in lock.on(f"{each} linux x86_64")
            if is_installed_as_locked(package)
        )
    ]
    into.version_constraints.append(
        VersionConstraint("python", wanted, None, f"Python {lock.python} ({path.name})")
    )
    into.preferred_pythons = [pinned[1]] if pinned else with_wheels
