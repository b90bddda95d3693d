"""pyproject.toml: the standard tables, uv's sources, and Poetry's."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tomli
from packaging.utils import canonicalize_name

from provision.config.text_file import MAX_BYTES, read_text
from provision.core.errors import UsageError, suggest
from provision.core.frozen import frozen
from provision.environments.requirements.build_system import name_of

Table = dict[str, Any]


class Dependency(NamedTuple):
    line: str
    folder: Path | None = None  # where it is, if that is on this machine


def read_toml(path: Path, max_bytes: int = MAX_BYTES) -> Table:
    try:
        return tomli.loads(read_text(path, max_bytes))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}", "correct that line") from error


@contextmanager
def checking_form(path: Path, hint: str = "list them under [project]") -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError, ValueError, LookupError, RecursionError) as error:
        raise UsageError(f"{path}: its dependencies have the wrong form", hint) from error


@frozen
class Pyproject:
    path: Path
    data: Table

    @classmethod
    def at(cls, path: Path) -> "Pyproject":
        return cls(path, read_toml(path))

    def table(self, dotted: str) -> Table:
        found = self.data
        for key in dotted.split("."):
            found = found.get(key, {})
        return {**found}

    @property
    def name(self) -> str:
        return canonicalize_name(
            self.table("project").get("name") or self.table("tool.poetry").get("name", "")
        )

    @property
    def python(self) -> str:
        own = self.table("project").get("requires-python")
        return (
            own.strip() if own else poetry_versions(self.table("tool.poetry.dependencies").get("python", ""))
        )

    @property
    def is_package(self) -> bool:
        """Whether the project is to be installed itself, and is not only a list of what it needs."""
        stated = self.table("tool.uv").get("package", self.table("tool.poetry").get("package-mode"))
        is_laid_out = self.table("project").get("scripts") or any(self.path.parent.glob("src/*/__init__.py"))
        return bool(self.name and ("build-system" in self.data or is_laid_out) if stated is None else stated)

    @property
    def lists_dependencies(self) -> bool:
        project = self.table("project")
        if "dependencies" in project.get("dynamic", []):
            return bool(self.table("tool.poetry.dependencies") or self.requirement_files)
        return bool(project or self.table("tool.poetry.dependencies") or self.table("tool.uv.workspace"))

    @property
    def requirement_files(self) -> list[Path]:
        named = self.table("tool.setuptools.dynamic.dependencies").get("file", [])
        return [self.path.parent / name for name in ([named] if isinstance(named, str) else named)]

    @property
    def members(self) -> list["Pyproject"]:
        """Of a uv workspace."""
        folder, workspace = self.path.parent, self.table("tool.uv.workspace")
        kept, left = (
            {each for pattern in workspace.get(key, []) for each in folder.glob(f"{pattern}/pyproject.toml")}
            for key in ("members", "exclude")
        )
        return [*map(Pyproject.at, sorted(kept - left))]

    @property
    def poetry_groups(self) -> list[str]:
        """Those that `poetry install` takes."""
        tables = self.table("tool.poetry.group")
        return [name for name in self._groups() if not tables.get(name, {}).get("optional")]

    def dependencies(
        self, extras: Iterable[str] = (), groups: Iterable[str] = (), workspace: "Pyproject | None" = None
    ) -> list[Dependency]:
        project, poetry = self.table("project"), self.table("tool.poetry.dependencies")
        if not isinstance(listed := project.get("dependencies", []), list):
            raise TypeError
        if "dependencies" not in project:
            listed = [
                (name, wanted)
                for name, wanted in poetry.items()
                if name != "python" and not _table(wanted).get("optional")
            ]
        optional = self.table("project.optional-dependencies") or {
            extra: [(name, poetry[name]) for name in names if name in poetry]
            for extra, names in self.table("tool.poetry.extras").items()
        }
        listed = [
            *listed,
            *self._chosen("extra", optional, extras),
            *self._chosen(
                "group", ({"main": []} if self.table("tool.poetry") else {}) | self._groups(), groups
            ),
        ]
        return [
            self._located(each, workspace or self)
            if isinstance(each, str)
            else self._from_table(each[0], _table(each[1]))
            for each in listed
        ]

    def _groups(self) -> dict[str, list[Any]]:
        found = {
            name: [*table.get("dependencies", {}).items()]
            for name, table in self.table("tool.poetry.group").items()
        }
        if dev := [
            *self.table("tool.poetry.dev-dependencies").items(),
            *self.table("tool.uv").get("dev-dependencies", []),
        ]:
            found["dev"] = [*found.get("dev", []), *dev]
        return found | {
            name: [*found.get(name, []), *lines] for name, lines in self.table("dependency-groups").items()
        }

    def _chosen(self, kind: str, lists: dict[str, list[Any]], names: Iterable[str]) -> Iterator[Any]:
        known = {canonicalize_name(name): each for name, each in lists.items()}
        for name in map(canonicalize_name, names):
            if name not in known:
                raise UsageError(
                    f"{self.path} has no {kind} '{name}'", suggest(name, known) if known else "leave it out"
                )
            for each in known[name]:
                yield from (
                    self._chosen(kind, lists, [each["include-group"]]) if isinstance(each, dict) else [each]
                )

    def _located(self, line: str, workspace: "Pyproject") -> Dependency:
        """By uv's sources, of which a workspace's hold for its members."""
        name, line = name_of(line), line.strip()
        if name == self.name:
            return Dependency(line, self.path.parent)
        for owner in (self, workspace):
            sources = {name_of(key): _table(each) for key, each in owner.table("tool.uv.sources").items()}
            if (source := sources.get(name, {})).get("workspace"):
                folders = {each.name: each.path.parent for each in (workspace, *workspace.members)}
                return Dependency(line, folders.get(name, workspace.path.parent / name))
            if "path" in source:
                return Dependency(line, owner.path.parent / source["path"])
            if {"git", "url"} & {*source}:
                stem, marker = (
                    re.split(r"[<>=!~;@ (]", re.sub(r", +", ",", line))[0],
                    line.partition(";")[2].strip(),
                )
                return owner._from_table(stem, {"markers": marker} | source)
        return Dependency(line)

    def _from_table(self, name: str, table: Table) -> Dependency:
        name += f"[{','.join(table['extras'])}]" if "extras" in table else ""
        marker = table.get("markers") or ("platform" in table and f"sys_platform == '{table['platform']}'")
        revision = table.get("rev") or table.get("tag") or table.get("branch")
        url = (
            git_url(table["git"], revision, table.get("subdirectory")) if "git" in table else table.get("url")
        )
        line = f"{name} @ {url}" if url else name + poetry_versions(table.get("version", ""))
        return Dependency(
            f"{line} ; {marker}" if marker else line,
            self.path.parent / table["path"] if "path" in table else None,
        )


def _table(wanted: Any) -> Table:
    if isinstance(wanted, list):  # one entry for each platform
        wanted = next((each for each in wanted if "linux" in str(each).lower()), wanted[0])
    return {"version": wanted} if isinstance(wanted, str) else {**wanted}


def git_url(url: str, revision: str | None, subdirectory: str | None) -> str:
    url = re.sub(r"^([\w.-]+@[\w.-]+):(?!//)", r"ssh://\1/", url)
    return (
        f"git+{url}" + f"@{revision}" * bool(revision) + f"#subdirectory={subdirectory}" * bool(subdirectory)
    )


def poetry_versions(wanted: str) -> str:
    """^1.2.3 allows changes to the right of the first number that is not 0; ~1.2.3 to the right of the second."""
    wanted = wanted.strip()
    ranged = re.fullmatch(r"([\^~]) *(\d+(?:\.\d+)*)(?!\.?\d)\S*", wanted)
    if not ranged:
        return "" if wanted == "*" else f"=={wanted}" if wanted[:1].isdigit() else wanted
    parts = [int(part) for part in ranged[2].split(".")]
    first_set = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
    fixed = first_set if ranged[1] == "^" else min(1, len(parts) - 1)
    return f">={ranged[2]},<{'.'.join(map(str, [*parts[:fixed], parts[fixed] + 1]))}"
