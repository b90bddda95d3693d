"""What this machine and a cluster last agreed that a file holds. That tells an edit from a stale copy."""

import os
import posixpath
import sqlite3
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from provision.config.settings import Settings
from provision.core import records
from provision.core.errors import ProvisionError, UsageError
from provision.core.home import state_folder
from provision.core.ui import UI
from provision.projects import checkout
from provision.ssh.helpers.tree import Entry
from provision.ssh.helpers.wire import as_bytes, as_text
from provision.transfer.fingerprints import Fingerprints

PAGE, MAX_HASHED_BYTES = 20_000, 512 << 20
_IS_SCRIPT = "substr(local, -3) IN (CAST('.py' AS BLOB), CAST('.sh' AS BLOB))"
_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS agreed (
    local BLOB, cluster TEXT, remote BLOB, size INTEGER, mtime_ns INTEGER, digest TEXT,
    PRIMARY KEY (local, cluster, remote)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS scripts ON agreed (cluster) WHERE {_IS_SCRIPT};
CREATE TABLE IF NOT EXISTS results (name BLOB, digest TEXT, PRIMARY KEY (name, digest)) WITHOUT ROWID;
PRAGMA user_version = {records.FORMAT};
"""
Pair = tuple[str, str]  # a path on this machine, and one on the cluster


class FileVersion(NamedTuple):
    size: int
    mtime_ns: int
    digest: str  # empty if the file was never read

    def looks_like(self, entry: Entry) -> bool:
        return entry.kind == "file" and self.has(entry.size, entry.mtime_ns)

    def has(self, size: int, mtime_ns: int) -> bool:
        return size == self.size and same_time(mtime_ns, self.mtime_ns)

    def describes(self, entry: Entry, digest: str | None) -> bool:
        return digest == self.digest if self.digest else self.looks_like(entry)


def same_time(first_ns: int, second_ns: int) -> bool:
    """File systems keep times to a nanosecond, a microsecond, or only a second."""
    is_coarse = not (first_ns % 10**9 and second_ns % 10**9)
    return abs(first_ns - second_ns) < (10**9 if is_coarse else 10**4)


class History:
    def __init__(self, settings: Settings) -> None:
        self.project, self._cluster = settings.checkout, settings.reference
        self._top, self._checkout = f"{self.project.folder.as_posix()}/", checkout.known_id(self.project)

    def agreed(self, pairs: list[Pair]) -> list[FileVersion | None]:
        query = "SELECT size, mtime_ns, digest FROM agreed WHERE local = ? AND cluster = ? AND remote = ?"
        with _database() as database:
            rows = [database.execute(query, self._key(pair)).fetchone() for pair in pairs]
        return [row and FileVersion(*row) for row in rows]

    def is_code(self, pair: Pair) -> bool:
        """Whether the cluster's file only mirrors this machine's."""
        return False

    def scripts(self, project_folder: str) -> dict[str, FileVersion]:
        """The project's that have been copied to or from their place on the cluster, and are still here."""
        found = self._in_place(project_folder, _IS_SCRIPT)
        return {name: last for name, last in found.items() if (self.project.folder / name).is_file()}

    def edited_scripts(self, project_folder: str) -> list[str]:
        """Those that have changed here since."""
        return self._edited(self.scripts(project_folder))

    def edited_files(self, project_folder: str, apart: Iterable[str], ui: UI) -> dict[str, FileVersion]:
        """Of any kind, as they were. The folders `apart` are not looked into."""
        edited: dict[str, FileVersion] = {}
        count = 0
        for versions in self._pages(project_folder, apart):
            edited |= {name: versions[name] for name in self._edited(versions)}
            if (count := count + len(versions)) >= PAGE:
                ui.tell("activity", f"looked for edits in {count:,} pushed files")
        touched = self._only_touched(edited)
        return {name: last for name, last in edited.items() if name not in touched}

    def _pages(self, project_folder: str, apart: Iterable[str]) -> Iterator[dict[str, FileVersion]]:
        """A page at a time, so that a `push` can write meanwhile."""
        top = after = self._key((self._top, ""))[0]
        between = f"local > ? AND local < ? ORDER BY local LIMIT {PAGE}"
        for before in [*sorted(top + as_bytes(f"{name}/") for name in apart), top + b"\xff"]:
            while page := self._in_place(project_folder, between, after, before):
                yield page
                after = top + as_bytes(next(reversed(page)))
            after = max(after, before + b"\xff")

    def _only_touched(self, edited: dict[str, FileVersion]) -> set[str]:
        """Those whose content is as it was. The smallest are read, and each only once."""
        names = sorted((name for name in edited if edited[name].digest), key=lambda name: edited[name].size)
        totals = accumulate(edited[name].size for name in names)
        names = [name for name, total in zip(names, totals, strict=True) if total <= MAX_HASHED_BYTES]
        with suppress(OSError, UsageError):
            names = [
                name for name in names if (self.project.folder / name).stat().st_size == edited[name].size
            ]
            found = Fingerprints(self.project.folder, names, "pushed").read_all() if names else {}
            return {name for name in names if found[name][1:] == edited[name].digest}
        return set()

    def _in_place(self, project_folder: str, condition: str, *values: bytes) -> dict[str, FileVersion]:
        here, cluster, there = self._key((self._top, f"{project_folder}/"))
        query = f"""SELECT remote, size, mtime_ns, digest FROM agreed WHERE cluster = ?
            AND substr(local, 1, {len(here)}) = ? AND substr(remote, 1, {len(there)}) = ?
            AND substr(local, {len(here) + 1}) = substr(remote, {len(there) + 1}) AND {condition}"""
        with _database() as database:
            rows = database.execute(query, (cluster, here, there, *values)).fetchall()
        return {as_text(row[0][len(there) :]): FileVersion._make(row[1:]) for row in rows}

    def _edited(self, versions: dict[str, FileVersion]) -> list[str]:
        found = []
        for name, last in versions.items():
            try:
                now = os.stat(self._top + name)  # noqa: PTH116
            except OSError:
                continue
            if stat.S_ISREG(now.st_mode) and not last.has(now.st_size, now.st_mtime_ns):
                found.append(name)
        return found

    def other_copies(self, local: str, digest: str) -> list[str]:
        """Where on the cluster this content went, or came from."""
        query = "SELECT remote FROM agreed WHERE local = ? AND cluster = ? AND digest = ?"
        with _database() as database:
            rows = database.execute(query, (*self._key((local, ""))[:2], digest)).fetchall()
        return [os.fsdecode(remote) for (remote,) in rows]

    def record(self, versions: dict[Pair, FileVersion]) -> None:
        rows = [(*self._key(pair), *version) for pair, version in versions.items()]
        _write("REPLACE INTO agreed VALUES (?, ?, ?, ?, ?, ?)", rows)

    def forget(self, pairs: list[Pair]) -> None:
        _write("DELETE FROM agreed WHERE local = ? AND cluster = ? AND remote = ?", [*map(self._key, pairs)])

    def _key(self, pair: Pair) -> tuple[bytes, str, bytes]:
        """A project's files are known by its id, so that it can be moved."""
        local, remote = pair
        if self._checkout and local.startswith(self._top):
            local = f"{self._checkout}:{local.removeprefix(self._top)}"
        return as_bytes(local), self._cluster, as_bytes(remote)


def record_results(files: Iterable[tuple[str, str]]) -> None:
    """Paths and digests of what was pulled from a job."""
    rows = [(as_bytes(posixpath.basename(path)), digest) for path, digest in files if digest]
    _write("REPLACE INTO results VALUES (?, ?)", rows)


def pulled_results(digests: dict[str, str]) -> list[str]:
    """Those of these files that are as some job wrote them, wherever they have been moved since."""
    query = "SELECT 1 FROM results WHERE name = ? AND digest = ?"
    keys = {name: (as_bytes(posixpath.basename(name)), digest) for name, digest in digests.items()}
    with _database() as database:
        return [name for name, key in keys.items() if database.execute(query, key).fetchone()]


def _write(statement: str, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        with _database(to_write=True) as database:
            database.executemany(statement, rows)


@contextmanager
def _database(to_write: bool = False) -> Iterator[sqlite3.Connection]:
    path = state_folder() / "transfers.sqlite"
    if to_write:
        records.make_private_folder(path.parent)
        path.touch(0o600)
    try:
        database = sqlite3.connect(path if path.exists() else ":memory:", timeout=60)
        with closing(database), database:
            _check_format(database, path)
            yield database
    except sqlite3.Error as error:
        hint = "make room on that disk; if the file is damaged, remove it: files that differ then count as conflicts"
        raise ProvisionError(f"cannot use {path}: {error}", hint) from error


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > records.FORMAT:
        raise ProvisionError(f"a newer release of provision wrote {path}", "upgrade provision")
    if not found:
        database.executescript(_SCHEMA)
