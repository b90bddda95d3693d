"""Which files git ignores. Git itself answers in a repository; elsewhere the .gitignore files are read."""

import posixpath
from contextlib import suppress
from dataclasses import field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from provision.config.text_file import decode_text, read_bytes
from provision.core.frozen import frozen
from provision.projects import git

if TYPE_CHECKING:
    from pathspec import Pattern


@frozen
class _Rule:
    base: str  # the folder that it applies in
    line: str
    pattern: "Pattern"

    def applies_to(self, path: str) -> bool:
        """To git a rule is about what it names; to pathspec, also about all that is under that."""
        inside = path.removeprefix(self.base)
        parent, _, name = inside.removesuffix("/").rpartition("/")
        if not self.pattern.match_file(inside):
            return False
        if not parent or not self.pattern.match_file(f"{parent}/"):
            return True
        _, is_anchored, last = self.line.removeprefix("!").removesuffix("/").rpartition("/")
        at_any_depth = "**" in self.line or not is_anchored
        fits_kind = path.endswith("/") or not self.line.endswith("/")
        return at_any_depth and fits_kind and fnmatchcase(name, last)


@frozen
class Ignored:
    """What holds in one folder. Paths are full ones, and a folder's ends with a slash."""

    by_git: frozenset[str] | None = None
    tracked: frozenset[str] = frozenset()  # with the folders that hold them
    rules: list[_Rule] = field(default_factory=list)  # the outermost folder's first

    @classmethod
    def at(cls, folder: Path, asks_git: bool = True) -> "Ignored":
        """Git answers only for files that exist."""
        found, top = cls(), git.repository_of(folder)
        # A project that lies in an ignored folder of some repository is no part of that.
        if top and (top == folder or git.ask(folder, "check-ignore", ".") is None):
            answers = _from_git(folder) if asks_git else None
            found = answers or cls(rules=_rules_in(top / ".git/info/exclude", top))
        for parent in reversed(folder.parents):
            if top and parent.is_relative_to(top):
                found = found._with_rules_of(parent)
        return found._with_rules_of(folder)

    def within(self, folder: Path, asks_git: bool = True) -> "Ignored":
        """A submodule, or any other repository inside this one, has its own answers."""
        nested = _from_git(folder) if asks_git and (folder / ".git").exists() else None
        return (nested or self)._with_rules_of(folder)

    def covers(self, path: str) -> bool:
        """Even if it is tracked."""
        if self.by_git and path in self.by_git:
            return True
        matching = (bool(rule.pattern.include) for rule in reversed(self.rules) if rule.applies_to(path))
        return next(matching, False)

    def _with_rules_of(self, folder: Path) -> "Ignored":
        rules = _rules_in(folder / ".gitignore", folder, only_if_git_cannot=self.by_git is not None)
        return replace(self, rules=self.rules + rules) if rules else self


def _from_git(folder: Path) -> Ignored | None:
    ignored = git.list_files(folder, "--others", "--ignored", "--exclude-standard", "--directory")
    if ignored is None:
        return None
    # Git also lists a folder that merely holds nothing but ignored files, and then lists those too.
    holders = _folders_of(ignored)
    tracked = git.list_files(folder, "--cached") or []
    start = f"{folder.as_posix()}/"
    return Ignored(
        frozenset(start + name for name in ignored if name not in holders),
        frozenset(start + name for name in (*tracked, *_folders_of(tracked))),
    )


def _folders_of(names: list[str]) -> set[str]:
    folders: set[str] = set()
    for name in names:
        while (name := posixpath.dirname(name.rstrip("/"))) and f"{name}/" not in folders:
            folders.add(f"{name}/")
    return folders


def _rules_in(path: Path, base: Path, only_if_git_cannot: bool = False) -> list[_Rule]:
    """Git reads nothing from the UTF-16 that PowerShell writes."""
    data = read_bytes(path) if path.is_file() else b""
    if not data or (only_if_git_cannot and b"\0" not in data):
        return []
    from pathspec import GitIgnoreSpec

    rules, start = [], f"{base.as_posix()}/"
    for line in decode_text(data, str(path)).splitlines():
        with suppress(ValueError):  # git passes over a line that it cannot read, too
            patterns = GitIgnoreSpec.from_lines([line]).patterns
            rules += [_Rule(start, line.strip(), each) for each in patterns if each.include is not None]
    return rules
