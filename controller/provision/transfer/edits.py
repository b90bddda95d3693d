"""Finding what has been edited in a project's folder on the cluster, and pulling only that."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from provision.config.settings import Settings
from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.home import state_folder
from provision.core.layout import Layout
from provision.core.platform import system
from provision.ssh.helpers.tree import Entry
from provision.transfer.credentials import holds_credentials, with_earlier_env_files
from provision.transfer.hazards import acts_by_itself
from provision.transfer.ignored import Ignored
from provision.transfer.options import TransferOptions
from provision.transfer.ownership import Ownership, ProjectHistory, folders_above, is_source, is_under
from provision.transfer.project_files import LITTER, VERSION_CONTROL, private_among
from provision.transfer.sides import Transfer
from provision.transfer.sync import Sync, TransferStats
from provision_agent.supervisor.work_folder import looks_like_output

# Past these, what is new was made by a program, and is left for `pull`.
MAX_NEW_BYTES, MAX_NEW_FOLDERS, MAX_NEW_FOLDER_ENTRIES = 10 << 20, 200, 200
_ALSO_WRITTEN_BY_HAND = re.compile(r"(?i).*\.(txt|json|rst|tex)|Makefile|Dockerfile|\.gitignore")
_NOT_THE_PROJECTS = {*VERSION_CONTROL, "pyvenv.cfg", "conda-meta"}  # marks a clone or an environment


@dataclass(frozen=True)
class Edits:
    """Names are relative to the project's folder."""

    pulled: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)  # this machine lacks the cluster's version
    conflicts: list[str] = field(default_factory=list)  # of those left
    deleted: list[str] = field(default_factory=list)  # there, and not here


def mirror_lock(settings: Settings) -> AbstractContextManager[object]:
    """Sending code and pulling edits both rewrite the record of the project's folder, so they take turns."""
    name = fingerprint([settings.reference, str(settings.checkout.folder)])
    return records.lock_beside(state_folder() / "pulling" / name)


class EditedFolder:
    def __init__(self, transfer: Transfer, layout: Layout, settings: Settings, name: str) -> None:
        self._transfer, self._there, self._settings = transfer, transfer.there, settings
        self._owners, self._here = Ownership(transfer.there, layout, name), settings.checkout.folder
        self._history = ProjectHistory(settings, self._owners)

    def pull(self, dry_run: bool) -> Edits:
        """It deletes nothing, and replaces only a file that is as both sides last agreed."""
        code = self._look([name for name in self._owners.code if _is_plain(name)])
        absent = [name for name, entry in code.items() if entry.kind == "absent"]
        deleted = [name for name in absent if (self._here / name).is_file()]
        if not (changed := self._changed(code | self._new_files([*code]))):
            return Edits(deleted=deleted)
        folders = {folder for name in changed for folder in folders_above(name)}
        listed = [Entry(name, "folder", 0, 0, "") for name in folders]
        listed += [entry._replace(name=name) for name, entry in changed.items()]
        stats, options = TransferStats(), TransferOptions(dry_run=dry_run)
        sync = Sync(self._transfer, self._history, True, self._owners.folder, self._here.as_posix(), options)
        sync.run(stats, only=sorted(listed))
        pairs = {name: self._history.pair_of(name) for name in sorted(changed)}
        agreed = {name: stats.agreed[pair] for name, pair in pairs.items() if pair in stats.agreed}
        if agreed and not dry_run:
            owners = self._owners
            self._history.keep_former_code()
            owners.reload()
            # A new file is code from now on. If it leaves the laptop it is set aside, since that was a guess.
            owners.set_aside |= agreed.keys() - owners.code.keys()
            owners.code |= agreed
            owners.save()
        return Edits(
            [name for name in agreed if pairs[name][0] in stats.copied],
            [name for name in pairs if name not in agreed],
            [name for name, pair in pairs.items() if pair[0] in stats.conflicts],
            deleted,
        )

    def _look(self, names: list[str]) -> dict[str, Entry]:
        return dict(zip(names, self._there.look([*map(self._path, names)]), strict=True))

    def _path(self, name: str) -> str:
        return f"{self._owners.folder}/{name}"

    def _changed(self, found: dict[str, Entry]) -> dict[str, Entry]:
        files = {name: entry for name, entry in found.items() if entry.kind == "file"}
        agreed = dict(zip(files, self._history.agreed([*map(self._history.pair_of, files)]), strict=True))
        touched = {name: last for name, last in agreed.items() if last and not last.looks_like(files[name])}
        digests = zip(touched.items(), self._there.digests([files[name] for name in touched]), strict=True)
        names = [name for (name, last), digest in digests if not last.describes(files[name], digest)]
        names += [name for name, last in agreed.items() if not last]
        # The record is the cluster's word, which must not reach this machine's secrets or ignored files.
        local = {name: Entry((self._here / name).as_posix(), "file", 0, 0, "") for name in names}
        private = private_among(self._here, [*local.values()])
        env_files = with_earlier_env_files(self._settings.checkout, self._settings.env_files)
        private |= {path.as_posix() for path in env_files}
        return {name: files[name] for name in names if local[name].name not in private}

    def _new_files(self, code: list[str]) -> dict[str, Entry]:
        """Source files beside the code or in new folders. Data, outputs and what git ignores are not even listed."""
        if not self._settings.checkout.is_whole:
            return {}
        empty = [*filter(_is_plain, self._owners.notes.get("empty_folders", []))]
        known = {""}.union(*map(folders_above, [*code, *empty]))
        level, room = {"": Ignored.at(self._here, asks_git=False)}, MAX_NEW_FOLDERS
        found: dict[str, Entry] = {}
        while level:
            rules = dict(self._candidates(level, known))
            entries = self._look([name for name in rules if name not in known])
            found |= {
                name: entry
                for name, entry in entries.items()
                if _is_written_by_hand(name, entry, posixpath.dirname(name) in known)
                and not self._is_private(name, False, rules[name])
            }
            new = [
                name
                for name, entry in entries.items()
                if entry.kind == "folder"
                and not looks_like_output(posixpath.basename(name))
                and not self._is_private(name, True, rules[name])
            ][:room]
            room -= len(new)
            inner = [*(known & rules.keys()), *new]
            level = {name: rules[name].within(self._here / name, asks_git=False) for name in inner}
        return found

    def _candidates(self, level: dict[str, Ignored], known: set[str]) -> Iterator[tuple[str, Ignored]]:
        """What these folders hold besides code and data, each with the rules that apply to it."""
        project, owners = self._settings.project, self._owners
        data = {*owners.shared, *project.outputs, *project.datasets}
        listings = self._there.each("children", [*map(self._path, level)])
        for (folder, rules), children in zip(level.items(), listings, strict=True):
            is_foreign = len(children) > MAX_NEW_FOLDER_ENTRIES or _NOT_THE_PROJECTS & {*children}
            for child in children if folder in known or not is_foreign else ():
                name = posixpath.join(folder, child)
                is_wanted = system.is_file_name(child) and child not in LITTER and not acts_by_itself(child)
                if is_wanted and name not in owners.code and not is_under(name, data):
                    yield name, rules

    def _is_private(self, name: str, is_folder: bool, rules: Ignored) -> bool:
        path = self._here / name
        is_ignored = rules.covers(path.as_posix() + "/" * is_folder)
        return is_ignored or holds_credentials(path.parent, path.name, is_folder)


def _is_plain(name: str) -> bool:
    return all(map(system.is_file_name, name.split("/")))


def _is_written_by_hand(name: str, entry: Entry, is_beside_code: bool) -> bool:
    last = posixpath.basename(name)
    is_text = is_beside_code and _ALSO_WRITTEN_BY_HAND.fullmatch(last)
    is_code = is_source(last) and not last.endswith(".so")
    fits = is_code or (is_text and not looks_like_output(last.rpartition(".")[0]))
    return bool(fits) and entry.kind == "file" and entry.size <= MAX_NEW_BYTES
