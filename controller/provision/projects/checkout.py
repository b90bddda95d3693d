"""A project's folder on this machine. Its id moves with it, and a copy beside it gets another."""

import re
import secrets
from contextlib import suppress
from pathlib import Path

from provision.config.project_dir import ProjectDir
from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.records import Record
from provision.projects import git

MARKER = ".provision/project.json"
# The https, ssh and scp-like addresses of one repository come to the same; a local path is none of them.
_REMOTE = re.compile(
    r"(\w+://|(?=[^/]+:[^/]))([^@/]+@)?(?P<host>[\w.-]{2,})(:\d+/|[:/])(?P<path>.+?)(\.git)?/?"
)


@frozen
class Lineage:
    """What clones of one repository have in common."""

    first_commit: str
    origin: str  # a fingerprint, since the address may hold a token
    subfolder: str

    def matches(self, other: "Lineage") -> bool:
        if self.origin and other.origin:  # forks share a first commit, and a shallow clone lacks it
            return (self.origin, self.subfolder) == (other.origin, other.subfolder)
        return (self.first_commit, self.subfolder) == (other.first_commit, other.subfolder)


def lineage_of(folder: Path) -> Lineage | None:
    if not git.repository_of(folder):
        return None
    if not (roots := git.ask(folder, "rev-list", "--max-parents=0", "--first-parent", "HEAD")):
        return None
    address = git.ask(folder, "config", "remote.origin.url") or ""
    remote = _REMOTE.fullmatch(address)
    origin = fingerprint([remote["host"].lower(), remote["path"]]) if remote else ""
    return Lineage(roots.split()[-1], origin, git.ask(folder, "rev-parse", "--show-prefix") or "")


def known_id(project: ProjectDir) -> str | None:
    """None for a folder that has not been used yet."""
    folder = project.folder
    if not project.is_whole:
        return fingerprint(["home", folder.name])
    if marked := marked_id(folder):
        return None if folder_of(marked) not in (None, folder) else marked
    # `git clean` takes the marker, and a read-only folder never had one.
    seen = (each for each, known in _known().items() if _is_same_folder(known, folder))
    return next(seen, None)


def ensure_id(project: ProjectDir) -> str:
    folder = project.folder
    with records.lock_beside(state_folder() / "checkouts"):
        checkout, known = known_id(project) or secrets.token_hex(8), _known()
        if project.is_whole and marked_id(folder) != checkout:
            with suppress(OSError):
                (folder / MARKER).parent.mkdir(exist_ok=True)
                (folder / MARKER).with_name(".gitignore").write_text("*\n", encoding="ascii")
                (folder / MARKER).write_text(records.encode({"id": checkout}), encoding="ascii")
        place = {"folder": str(folder), "inode": folder.stat().st_ino}
        if known.get(checkout) != place:
            others = {each: there for each, there in known.items() if there != place}
            records.save(_known_file(), {"checkouts": others | {checkout: place}})
    return checkout


def folder_of(checkout: str) -> Path | None:
    """Where it was last used on this machine, if it is still there."""
    if not (known := _known().get(checkout)):
        return None
    folder = Path(known["folder"])
    marked = marked_id(folder)
    return folder if marked == checkout or (not marked and _is_same_folder(known, folder)) else None


def marked_id(folder: Path) -> str | None:
    with suppress(OSError):
        return str(records.load(folder / MARKER).get("id") or "") or None
    return None


def _is_same_folder(known: Record, folder: Path) -> bool:
    return known["folder"] == str(folder) and folder.is_dir() and known["inode"] == folder.stat().st_ino


def _known_file() -> Path:
    return state_folder() / "checkouts.json"


def _known() -> dict[str, Record]:
    known: dict[str, Record] = records.load(_known_file()).get("checkouts", {})
    return known
