"""What a pull keeps off this machine: files that act without being started."""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from provision.core import home
from provision.ssh.helpers.tree import Entry

_ACTS_BY_ITSELF = re.compile(
    r"\.(git|hg|svn|jj|husky|githooks|pre-commit-config\.yaml|vscode|idea|devcontainer|venv|envrc|ssh|provision)"
    r"|git~\d+|provision\.ya?ml|__pycache__"
)
_SETTINGS_IN_HOME = re.compile(r"\..*|library|appdata|bin")


def as_any_disk_reads(name: str) -> str:
    """Some ignore case, invisible characters, or a last dot."""
    if not name.isascii():
        name = "".join(each for each in name if unicodedata.category(each) != "Cf")
    return name.casefold().rstrip(". ")


def acts_by_itself(name: str, is_folder: bool = False) -> bool:
    """Git takes any folder with a HEAD in it for a repository, and obeys the `config` beside that."""
    name = as_any_disk_reads(name)
    return bool(_ACTS_BY_ITSELF.fullmatch(name)) or (name == "head" and not is_folder)


class Hazards:
    """In one destination. The user takes one of them by naming it in --include."""

    def __init__(self, destination: str, included: Iterable[str]) -> None:
        self._destination = destination
        self._named = {name for pattern in included for name in pattern.split("/")}

    def covers(self, entry: Entry) -> bool:
        folder, _, name = entry.name.rpartition("/")
        if name in self._named:
            return False
        return (
            acts_by_itself(name, entry.kind == "folder")
            or (folder.casefold() == self._home and bool(_SETTINGS_IN_HOME.fullmatch(name.casefold())))
            or (entry.kind == "folder" and self._holds_programs(entry.name))
        )

    def covers_target_of(self, link: Entry) -> bool:
        return any(acts_by_itself(step, is_folder=True) for step in {*link.detail.split("/")} - self._named)

    def _holds_programs(self, name: str) -> bool:
        marks = (f"{self._destination}/{name}/{mark}" for mark in ("pyvenv.cfg", "conda-meta"))
        return name.casefold() in self._own_folders or any(map(os.path.exists, marks))

    @cached_property
    def _home(self) -> str | None:
        return self._name_within(Path.home())

    @cached_property
    def _own_folders(self) -> set[str | None]:
        return {*map(self._name_within, (home.config_folder(), home.state_folder(), home.cache_folder()))}

    def _name_within(self, folder: Path) -> str | None:
        top, real = (Path(os.path.realpath(each)) for each in (self._destination, folder))
        return "/".join(real.relative_to(top).parts).casefold() if real.is_relative_to(top) else None
