"""A short name for each file's kind and content. A file that is as it was is not read again."""

import hashlib
import os
import stat
import time
from pathlib import Path

from provision.core import home, records
from provision.core.errors import UsageError
from provision.core.fingerprint import SETTLED_NS, fingerprint, sha256_of
from provision.core.platform import system

DIGEST_LENGTH = 20


def digest_of(text: str) -> str:
    """Of a link's target."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:DIGEST_LENGTH]


class Fingerprints:
    """Each starts with l, p or f, for a link, a program or any other file, and ends with a digest."""

    def __init__(self, folder: Path, names: list[str], purpose: str = "") -> None:
        """Each `purpose` remembers its own files."""
        self._folder = folder
        self._cache = home.cache_folder() / "fingerprints" / f"{fingerprint(f'{folder}{purpose}')}.json"
        self._known: dict[str, list[str]] = records.load(self._cache).get("files", {})
        self._looked_ns = time.time_ns()
        self.stats = {name: self._stat(name) for name in names}
        self._stamps = {
            name: f"{each.st_size} {each.st_mtime_ns} {each.st_ctime_ns} {each.st_ino} {each.st_mode}"
            for name, each in self.stats.items()
        }

    def known(self, name: str) -> str | None:
        stamp, found = self._known.get(name, (None, None))
        return found if stamp == self._stamps[name] else None

    def read_all(self) -> dict[str, str]:
        found = {name: self.known(name) or self._read(name) for name in self.stats}
        settled = {
            name: [self._stamps[name], found[name]]
            for name, each in self.stats.items()
            if max(each.st_mtime_ns, each.st_ctime_ns) < self._looked_ns - SETTLED_NS
        }
        if settled != self._known:
            records.save(self._cache, {"files": settled})
        return found

    def _stat(self, name: str) -> os.stat_result:
        try:
            return os.lstat(f"{self._folder}/{name}")  # a Path takes longer to make than this call
        except OSError as error:
            raise self._unreadable(name, error.strerror) from error

    def _read(self, name: str) -> str:
        path, mode = self._folder / name, self.stats[name].st_mode
        try:
            if stat.S_ISLNK(mode):
                return "l" + digest_of(path.readlink().as_posix())
            with path.open("rb") as file:
                is_program = file.read(2) == b"#!" if system.WINDOWS else mode & stat.S_IXUSR
            return ("p" if is_program else "f") + sha256_of(path)[:DIGEST_LENGTH]
        except OSError as error:
            raise self._unreadable(name, error.strerror) from error

    def _unreadable(self, name: str, reason: str | None) -> UsageError:
        return UsageError(f"cannot send {self._folder / name}: {reason}", "list it in .gitignore")
