"""What a pull keeps off this machine: files that act without being started, and writes through pulled links."""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from provision.core import home, records
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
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
        is_folder = entry.kind == "folder"
        is_setting = folder.casefold() == self._home and bool(_SETTINGS_IN_HOME.fullmatch(name.casefold()))
        return (
            acts_by_itself(name, is_folder) or is_setting or (is_folder and self._holds_programs(entry.name))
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


def remember_links(links: list[Entry]) -> None:
    """By name and target, so that they are still known after their folder has been moved."""
    if new := {_mark(Path(link.name).name, link.detail) for link in links} - (_pulled() if links else set()):
        records.make_private_folder(_pulled_file().parent)
        with _pulled_file().open("a", encoding="ascii") as file:
            file.write("".join(f"{mark}\n" for mark in new))


def refuse_pulled_links(destination: str) -> None:
    """The user's own links are followed. One that a pull made would let a cluster choose the folder."""
    for path in (Path(destination), *Path(destination).parents):
        if os.path.islink(path) and _mark(path.name, os.readlink(path)) in _pulled():  # noqa: PTH114, PTH115
            cause = f"{path} is a link that came from a cluster, and nothing is written through it"
            raise UsageError(cause, "remove it, or name another destination")


def _mark(name: str, target: str) -> str:
    return fingerprint([as_any_disk_reads(unicodedata.normalize("NFD", name)), target])


def _pulled_file() -> Path:
    return home.state_folder() / "pulling" / "links"


def _pulled() -> set[str]:
    path = _pulled_file()
    return {*path.read_text(encoding="ascii", errors="replace").split()} if path.exists() else set()
