"""poetry.lock, of any release. Poetry cannot export without a plug-in, so this follows the dependencies itself."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from provision.environments.requirements.lock import TARGETS, Lock, locked_package
from provision.environments.requirements.pyproject import Table, poetry_versions

_marker = cache(Marker)
_Need = tuple[str, str, frozenset[str]]  # a name, its versions and its extras


def from_poetry(data: Table, roots: list[Requirement] | None) -> Lock:
    """With no roots, every package that it lists."""
    by_name = defaultdict(list)
    for package in sorted(data["package"], key=lambda each: Version(each["version"]), reverse=True):
        by_name[str(canonicalize_name(package["name"]))].append(package)
    targets = defaultdict(list)
    for target, values in TARGETS.items():
        needs = [
            (str(canonicalize_name(each.name)), str(each.specifier), frozenset(each.extras))
            for each in ([*map(Requirement, by_name)] if roots is None else roots)
            if not each.marker or each.marker.evaluate(values)
        ]
        for package in _reached(by_name, needs, values):
            targets[id(package)].append(target)
    old_files = {canonicalize_name(name): files for name, files in data["metadata"].get("files", {}).items()}
    packages = [
        locked_package(
            _as_pylock(each, old_files.get(canonicalize_name(each["name"]), [])),
            [*dict.fromkeys(targets[id(each)])],
        )
        for each in data["package"]
        if id(each) in targets
    ]
    python = data["metadata"].get("python-versions", "")
    return Lock("poetry.lock", "" if "||" in python else poetry_versions(python), packages)


def _reached(by_name: dict[str, list[Table]], needs: list[_Need], values: dict[str, str]) -> Iterator[Table]:
    chosen: dict[str, Table] = {}
    seen: set[_Need] = set()
    while needs:
        name, versions, extras = need = needs.pop(0)
        fitting = [
            each
            for each in by_name.get(name, [])
            if _admits(versions, each["version"]) and _suits(each, values)
        ]
        if need in seen or not fitting:
            continue
        seen.add(need)
        yield (package := chosen.setdefault(name, fitting[0]))
        for other, listed in package.get("dependencies", {}).items():
            for each in listed if isinstance(listed, list) else [listed]:
                table = {"version": each} if isinstance(each, str) else each
                if _is_wanted(package, other, table, extras, values):
                    needs.append(
                        (
                            canonicalize_name(other),
                            table.get("version", "*"),
                            frozenset(table.get("extras", [])),
                        )
                    )


def _is_wanted(
    package: Table, name: str, table: Table, extras: frozenset[str], values: dict[str, str]
) -> bool:
    if "markers" in table and not any(
        _marker(table["markers"]).evaluate({**values, "extra": extra}) for extra in ("", *extras)
    ):
        return False
    listed = {canonicalize_name(extra): lines for extra, lines in package.get("extras", {}).items()}
    brought = (
        Requirement(line).name for extra in extras for line in listed.get(canonicalize_name(extra), [])
    )
    return not table.get("optional") or canonicalize_name(name) in map(canonicalize_name, brought)


def _suits(package: Table, values: dict[str, str]) -> bool:
    """Which tells apart two versions of one package."""
    markers = package.get("markers", {})
    usable = [
        each for each in ([markers] if isinstance(markers, str) else markers.values()) if "extra" not in each
    ]
    is_for_some = usable and (isinstance(markers, str) or len(usable) == len(package.get("groups", [])))
    if is_for_some and not any(_marker(each).evaluate(values) for each in usable):
        return False
    return _admits(package.get("python-versions", "*"), values["python_full_version"])


@cache
def _admits(versions: str, version: str) -> bool:
    try:
        return any(
            SpecifierSet(poetry_versions(each)).contains(version, prereleases=True)
            for each in versions.split("||")
        )
    except ValueError:  # old packages state what no tool reads
        return True


def _as_pylock(package: Table, old_files: list[Table]) -> Table:
    source = package.get("source", {})
    kind, url = source.get("type"), source.get("url")
    files = [
        {"name": each["file"], "hashes": dict([each["hash"].split(":")])}
        for each in package.get("files", old_files)
    ]
    table = {"name": package["name"], "version": package["version"]}
    if kind == "git":
        return table | {
            "vcs": {
                "url": url,
                "commit-id": source["resolved_reference"],
                "subdirectory": source.get("subdirectory"),
            }
        }
    if kind in ("directory", "file"):
        return table | {"directory": {"path": url}}
    return table | (
        {"archive": {**next(iter(files), {}), "url": url}}
        if kind == "url"
        else {"index": url, "wheels": files}
    )
