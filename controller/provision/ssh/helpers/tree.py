"""Looking at files and changing them, the same on either side of a transfer. Each method yields plain rows."""

import getpass
import glob
import hashlib
import os
import re
import shutil
import stat
from contextlib import suppress
from typing import Any, BinaryIO, Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from provision.ssh.helpers.wire import as_bytes, as_text

BLOCK = 1 << 18
PART_SUFFIX = ".provision-part"


class Entry(NamedTuple):
    name: str
    kind: str  # file, folder, link, absent, or unreadable
    size: int
    mtime_ns: int
    detail: str  # a link's target, or why it cannot be read


def part_of(path: str) -> bytes:
    """Where a file waits until it is whole. Not by its own name, which may be as long as a name can be."""
    folder, name = os.path.split(as_bytes(path))
    return os.path.join(folder, as_bytes("." + hashlib.sha256(name).hexdigest()[:16] + PART_SUFFIX))


def reason(error: OSError) -> str:
    return error.strerror or str(error)


class Tree:
    def __init__(self, busy: Callable[[], None]) -> None:
        self._busy = busy
        self.begun: Dict[str, Tuple[int, Any]] = {}  # by path: the size and the running hash of its part
        self.moved: Dict[str, Tuple[int, int, str]] = {}  # by path: the size, time and hash that travelled

    def locate(self, paths: List[str]) -> Iterator[Optional[str]]:
        """Fills in {user}, and a leading ~ or $VARIABLE. None where that is not set."""
        for path in paths:
            first, slash, rest = path.partition("/")
            found = os.environ.get(first.strip("${}")) if first[:1] == "$" else os.path.expanduser(first)
            whole = (found or "") + slash + rest
            yield None if first and not found else re.sub("{user}", lambda _: getpass.getuser(), whole)

    def look(self, paths: List[str], follow: bool = False) -> Iterator[Entry]:
        for path in paths:
            self._busy()
            yield _entry(as_bytes(path), path, follow)

    def children(self, paths: List[str]) -> Iterator[List[str]]:
        for path in paths:
            try:
                yield sorted(map(as_text, os.listdir(as_bytes(path))))
            except OSError:
                yield []

    def walk(self, top: str, prune: Optional[str], follow: bool) -> Iterator[Entry]:
        """All that is under a folder, parents first, but for the folders whose names match `prune`."""
        waiting: List[Tuple[str, Tuple[bytes, ...]]] = [("", ())]
        while waiting:
            folder, above = waiting.pop()
            path = os.path.join(as_bytes(top), as_bytes(folder))
            real = os.path.realpath(path) if follow else path
            try:
                names = [] if real in above else sorted(os.listdir(path))
            except OSError as error:
                names = []
                yield Entry(folder.rstrip("/"), "unreadable", 0, 0, reason(error))
            for name in names:
                self._busy()
                entry = _entry(os.path.join(path, name), folder + as_text(name), follow)
                if entry.kind == "folder" and prune and re.search(prune, entry.name + "/"):
                    continue
                if entry.kind == "folder":
                    waiting.append((entry.name + "/", (*above, real)))
                if entry.kind != "absent" and not entry.name.endswith(PART_SUFFIX):
                    yield entry

    def hashes(self, paths: List[str]) -> Iterator[Optional[str]]:
        for path in paths:
            try:
                with open(as_bytes(path), "rb") as file:
                    yield self.digest(file).hexdigest()
            except OSError:
                yield None

    def parts(self, paths: List[str]) -> Iterator[Tuple[int, str]]:
        """How much of each file an earlier try brought, and the hash of that."""
        for path in paths:
            try:
                with open_part(path, os.O_RDONLY) as file:
                    digest = self.digest(file)
                    self.begun[path] = file.tell(), digest
                    yield file.tell(), digest.hexdigest()
            except OSError:
                yield 0, ""

    def make(self, entries: List[List[Any]]) -> Iterator[Optional[str]]:
        """Makes folders and links, and gives files their times. Yields what went wrong with each."""
        for entry in (Entry(*row) for row in entries):
            self._busy()
            yield _attempt(_make, entry)

    def remove(self, paths: List[str]) -> Iterator[Optional[str]]:
        """A folder goes only if it is empty."""
        for path in map(as_bytes, paths):
            self._busy()
            is_folder = os.path.isdir(path) and not os.path.islink(path)
            yield _attempt(_remove_file, path) if not is_folder else _attempt(_remove_if_empty, path)

    def remove_empty(self, folders: List[str]) -> Iterator[Optional[str]]:
        for folder in folders:
            yield _attempt(os.rmdir, as_bytes(folder))

    def move(self, pairs: List[List[str]]) -> Iterator[Optional[str]]:
        for pair in pairs:
            yield _attempt(_move, pair)

    def read(self, paths: List[str]) -> Iterator[str]:
        for path in paths:
            try:
                with open(as_bytes(path), "rb") as file:
                    yield as_text(file.read())
            except OSError:
                yield ""

    def write(self, texts: List[List[str]]) -> Iterator[Optional[str]]:
        for pair in texts:
            yield _attempt(_write, pair)

    def digest(self, file: BinaryIO, limit: float = float("inf")) -> Any:
        digest = hashlib.sha256()
        for block in iter(lambda: file.read(int(min(BLOCK, limit - file.tell()))), b""):
            self._busy()
            digest.update(block)
        return digest


def open_part(path: str, flags: int) -> BinaryIO:
    flags |= getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)
    descriptor = os.open(part_of(path), flags, 0o666)
    return os.fdopen(descriptor, "r+b") if flags & os.O_RDWR else os.fdopen(descriptor, "rb")


def _entry(path: bytes, name: str, follow: bool) -> Entry:
    try:
        found = os.stat(path) if follow and os.path.exists(path) else os.lstat(path)
        if stat.S_ISLNK(found.st_mode):
            return Entry(name, "link", 0, found.st_mtime_ns, as_text(os.readlink(path)))
    except (FileNotFoundError, NotADirectoryError):
        return Entry(name, "absent", 0, 0, "")
    except OSError as error:
        return Entry(name, "unreadable", 0, 0, reason(error))
    if stat.S_ISREG(found.st_mode):
        return Entry(name, "file", found.st_size, found.st_mtime_ns, "")
    return Entry(name, "folder" if stat.S_ISDIR(found.st_mode) else "absent", 0, 0, "")  # or a socket or pipe


def _attempt(action: Callable[[Any], None], argument: Any) -> Optional[str]:
    try:
        action(argument)
    except OSError as error:
        return reason(error)
    return None


def _make(entry: Entry) -> None:
    path = as_bytes(entry.name)
    if entry.kind == "file":
        os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns))
    elif entry.kind == "folder":
        os.makedirs(path, exist_ok=True)
    else:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with suppress(OSError):
            os.remove(part_of(entry.name))
        os.symlink(as_bytes(entry.detail), part_of(entry.name))
        os.replace(part_of(entry.name), path)


def drop_bytecode(path: bytes) -> None:
    """Python would go on using it if the new source has the old one's size, and its time to the second."""
    folder, name = os.path.split(path)
    if name.endswith(b".py"):
        for stale in glob.glob(glob.escape(os.path.join(folder, b"__pycache__", name[:-3])) + b".*.pyc"):
            with suppress(OSError):
                os.remove(stale)


def _remove_file(path: bytes) -> None:
    os.remove(path)
    drop_bytecode(path)


def _move(source_and_target: List[str]) -> None:
    source, target = map(as_bytes, source_and_target)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(os.fsdecode(source), os.fsdecode(target))
    drop_bytecode(source)


def _remove_if_empty(path: bytes) -> None:
    if not os.listdir(path):
        os.rmdir(path)


def _write(path_and_text: List[str]) -> None:
    path, text = map(as_bytes, path_and_text)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = path + b".%d" % os.getpid()
    with open(temporary, "wb") as file:
        file.write(text)
    os.replace(temporary, path)
