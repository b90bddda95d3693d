"""A project's code: all its files but what git ignores, credentials, and what no cluster can use."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import field
from functools import cache, cached_property
from pathlib import Path

from provision.config.project_dir import ProjectDir
from provision.core import home
from provision.core.errors import UsageError
from provision.core.formatting import some
from provision.core.frozen import frozen
from provision.core.safe_text import is_minted_id
from provision.ssh.helpers.tree import PART_SUFFIX, Entry
from provision.transfer.credentials import holds_credentials, is_dotenv
from provision.transfer.ignored import Ignored

MAX_FILES = 100_000
VERSION_CONTROL = {".git", ".hg", ".svn", ".jj"}
LITTER = {"__pycache__", ".ipynb_checkpoints", ".DS_Store", ".provision"}


@frozen
class ProjectFiles:
    """Names are relative to the project's folder."""

    project: ProjectDir
    names: list[str] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)  # of all that is sent, at least
    tracked: set[str] = field(default_factory=set)
    credentials: list[str] = field(default_factory=list)  # left out, though git does not ignore them
    dotenv_files: list[str] = field(default_factory=list)  # left out for either reason
    edited_data: list[str] = field(default_factory=list)  # among the names, in place of the cluster's copies

    @cached_property
    def name_set(self) -> set[str]:
        return {*self.names}

    def notes(self, env_files: Iterable[Path]) -> list[str]:
        """`env_files` are those whose variables the program gets."""
        passed = {*env_files}
        unsent = [name for name in self.credentials if self.project.folder / name not in passed]
        notes = [f"Not sent, since they may hold secrets: {some(unsent)}. `push` sends what you name."]
        if self.dotenv_files and not passed:
            name = min(self.dotenv_files, key=len)
            note = f"{name} stays on this machine; `--env-file {name}` passes its variables as secrets."
            notes.append(note)
        return notes[not unsent :]


def read_project(
    project: ProjectDir,
    words: Iterable[str] = (),
    without: Iterable[str] = (),
    env_files: Iterable[Path] = (),
) -> ProjectFiles:
    """A whole home is no project: from there go only the files that the command's words name."""
    if not project.is_whole:
        plain = (word for word in words if re.fullmatch(r"(\./)?\w[\w-]*([./][\w-]+)*", word[:256]))
        named = {Path(word).as_posix() for word in plain}
        return ProjectFiles(project, sorted(name for name in named if (project.folder / name).is_file()))
    walk = _Walk(ProjectFiles(project), {*without}, {each.as_posix() for each in env_files})
    walk.enter(project.folder, "", Ignored.at(project.folder), only_tracked=False)
    walk.found.names.sort()
    return walk.found


@frozen
class _Walk:
    found: ProjectFiles
    left_out: set[str]
    env_files: set[str]

    def enter(self, folder: Path, prefix: str, ignored: Ignored, only_tracked: bool) -> None:
        found, start = self.found, f"{folder.as_posix()}/"
        sent_before = len(found.names), len(found.empty_folders)
        for entry in _entries(folder):
            name, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            if entry.name in VERSION_CONTROL or entry.name in LITTER or name in self.left_out:
                continue
            path = start + entry.name + "/" * is_folder
            is_tracked = path in ignored.tracked or path.removesuffix("/") in ignored.tracked  # a submodule
            is_ignored = only_tracked or ignored.covers(path)
            is_secret = path in self.env_files or holds_credentials(folder, entry.name, is_folder)
            if not is_tracked and (is_ignored or is_secret):
                self._pass_over(entry, name, is_secret, is_ignored)
            elif not is_tracked and (_is_pulled_job(entry) if is_folder else _is_report(entry)):
                continue
            elif is_folder and not is_this_machines(inner := Path(entry.path)):
                self.enter(inner, f"{name}/", ignored.within(inner), is_ignored or is_secret)
            elif entry.is_symlink() or entry.is_file():
                found.names.append(name)
                found.tracked.update([name] * is_tracked)
            if len(found.names) + len(found.empty_folders) > MAX_FILES:
                cause = f"{found.project.folder} holds more than the limit of {MAX_FILES:,} files"
                raise UsageError(cause, "list data sets in .gitignore, and send them with `provision push`")
        if prefix and sent_before == (len(found.names), len(found.empty_folders)):
            found.empty_folders.append(prefix.removesuffix("/"))

    def _pass_over(self, entry: "os.DirEntry[str]", name: str, is_secret: bool, is_ignored: bool) -> None:
        is_folder = entry.is_dir(follow_symlinks=False)
        if is_secret and not is_ignored:
            self.found.credentials.append(name)
        if is_secret and is_dotenv(entry.name) and entry.name != ".envrc":
            self.found.dotenv_files.append(name)
        if is_folder and not is_secret and _is_empty(entry.path):  # a program may count on it all the same
            self.found.empty_folders.append(name)


def left_out_of_push(
    folder: Path, env_files: list[Path], ignored: Ignored | None = None
) -> Iterator[tuple[Path, bool]]:
    """What `push` takes only by name, each with whether that is for the secrets that it may hold."""
    ignored = ignored or Ignored.at(folder)
    for entry in _entries(folder) if os.access(folder, os.R_OK | os.X_OK) else ():
        path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
        if entry.name in VERSION_CONTROL or (is_folder and (is_this_machines(path) or _is_pulled_job(entry))):
            yield path, False
        elif holds_credentials(folder, entry.name, entry.is_dir()) or entry.path in map(str, env_files):
            if f"{folder.as_posix()}/{entry.name}" not in ignored.tracked:
                yield path, True
        elif is_folder and entry.name not in LITTER:
            yield from left_out_of_push(path, env_files, ignored.within(path))


def _is_pulled_job(folder: "os.DirEntry[str]") -> bool:
    ignore = Path(folder.path, ".gitignore")
    return is_minted_id(folder.name) and ignore.is_file() and ignore.read_bytes().strip() == b"*"


def _is_report(file: "os.DirEntry[str]") -> bool:
    """A page of `report --html`, which would make every later job differ from its commit."""
    if file.name.endswith(".html") and file.is_file():
        with suppress(OSError), Path(file.path).open("rb") as page:
            return b'<meta name="generator" content="provision">' in page.read(200)
    return False


def private_among(project: Path, entries: list[Entry]) -> set[str]:
    """The paths of those files on this machine that git ignores, or that hold credentials."""

    @cache
    def rules_in(folder: Path) -> tuple[Ignored, bool]:
        """And whether the folder itself is private."""
        if folder == project or folder == folder.parent:
            return Ignored.at(folder), False
        outer = rules_in(folder.parent)[0]
        return outer.within(folder), is_private(folder, True)

    def is_private(path: Path, is_folder: bool) -> bool:
        ignored, is_inside = rules_in(path.parent)
        name = path.as_posix() + "/" * is_folder
        return name not in ignored.tracked and (
            is_inside or ignored.covers(name) or holds_credentials(path.parent, path.name, is_folder)
        )

    return {entry.name for entry in entries if is_private(Path(entry.name), entry.kind == "folder")}


def is_this_machines(folder: Path) -> bool:
    marks = (folder / "pyvenv.cfg", folder / "conda-meta")  # for which pathlib raises in a closed folder
    return any(map(os.path.exists, marks)) or folder in (home.override(), Path.home())


def _entries(folder: Path) -> "list[os.DirEntry[str]]":
    try:
        whole = (each for each in os.scandir(folder) if not each.name.endswith(PART_SUFFIX))
        return sorted(whole, key=lambda each: each.name)
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}", "list it in .gitignore") from error


def _is_empty(folder: str) -> bool:
    try:
        with os.scandir(folder) as entries:
            return all(each.name == ".DS_Store" for each in entries)
    except OSError:
        return False
