"""Finding what has been edited in a project's folder on the cluster, and pulling only that."""

import posixpath
from contextlib import AbstractContextManager
from dataclasses import field

from provision.config.settings import Settings
from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.layout import Layout
from provision.core.platform import system
from provision.ssh.helpers.tree import Entry
from provision.transfer.authorship import Listing, is_result
from provision.transfer.credentials import holds_credentials, with_earlier_env_files
from provision.transfer.hazards import acts_by_itself
from provision.transfer.ignored import Ignored
from provision.transfer.options import TransferOptions
from provision.transfer.ownership import Ownership, ProjectHistory, folders_above, is_under
from provision.transfer.project_files import LITTER, VERSION_CONTROL, private_among
from provision.transfer.sides import Transfer
from provision.transfer.sync import NEWER, Sync, TransferStats

# Past these, what is new was made by a program, and is left for `pull`.
MAX_NEW_BYTES, MAX_NEW_FOLDERS, MAX_NEW_FOLDER_ENTRIES = 10 << 20, 200, 200
_NOT_THE_PROJECTS = {*VERSION_CONTROL, "pyvenv.cfg", "conda-meta"}  # marks a clone or an environment


@frozen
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
        changed = self._changed(code | self._new_files([*code]))
        results = [name for name in changed if is_result(name)]
        if not (changed := {name: changed[name] for name in changed.keys() - results}):
            return Edits(left=sorted(results), deleted=deleted)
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
            sorted([*results, *(name for name in pairs if name not in agreed)]),
            # A file that was made on both sides is one too, whichever is newer: `pull` would not take it.
            [
                name
                for name, (local, _) in pairs.items()
                if local in stats.conflicts or stats.skipped.get(local) == NEWER
            ],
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
        """What was written by hand. Data, outputs and what git ignores are not even listed."""
        if not self._settings.checkout.is_whole:
            return {}
        empty = [*filter(_is_plain, self._owners.notes.get("empty_folders", []))]
        # A script that was pulled by name is in the project, though not yet in the cluster's record.
        pulled = [name for name in self._history.scripts(self._owners.folder) if not self._is_data(name)]
        known = {""}.union(*map(folders_above, [*code, *empty, *pulled]))
        code_names = {*map(posixpath.basename, code)}
        level, room = {"": (Ignored.at(self._here, asks_git=False), False)}, MAX_NEW_FOLDERS
        found: dict[str, Entry] = {}
        while level:
            inner: dict[str, tuple[Ignored, bool]] = {}
            wanted: set[str] = set()
            listings = self._there.each("children", [*map(self._path, level)])
            for (folder, (rules, is_in_run)), children in zip(level.items(), listings, strict=True):
                is_foreign = len(children) > MAX_NEW_FOLDER_ENTRIES or _NOT_THE_PROJECTS & {*children}
                listing = Listing(folder, children, folder in known, code_names, is_in_run)
                if (folder in known or not is_foreign) and (own := listing.wanted()) is not None:
                    inner |= dict.fromkeys(self._candidates(folder, children), (rules, listing.is_runs()))
                    wanted |= {posixpath.join(folder, child) for child in own}
            entries = self._look([name for name in inner if name not in known])
            found |= {
                name: entry
                for name, entry in entries.items()
                if name in wanted
                and entry.kind == "file"
                and entry.size <= MAX_NEW_BYTES
                and not self._is_private(name, False, inner[name][0])
            }
            new = [
                name
                for name, entry in entries.items()
                if entry.kind == "folder" and not self._is_private(name, True, inner[name][0])
            ]
            new = sorted(new, key=lambda name: inner[name][1])[:room]  # a run's folders come last
            room -= len(new)
            level = {
                name: (inner[name][0].within(self._here / name, asks_git=False), inner[name][1])
                for name in (*(known & inner.keys()), *new)
            }
        return found

    def _candidates(self, folder: str, children: list[str]) -> list[str]:
        """What it holds besides code and data."""
        plain = (each for each in children if system.is_file_name(each) and each not in LITTER)
        names = (posixpath.join(folder, each) for each in plain if not acts_by_itself(each))
        return [name for name in names if name not in self._owners.code and not self._is_data(name)]

    def _is_data(self, name: str) -> bool:
        project = self._settings.project
        return any(is_under(name, tops) for tops in (self._owners.shared, project.outputs, project.datasets))

    def _is_private(self, name: str, is_folder: bool, rules: Ignored) -> bool:
        path = self._here / name
        is_ignored = rules.covers(path.as_posix() + "/" * is_folder)
        return is_ignored or holds_credentials(path.parent, path.name, is_folder)


def _is_plain(name: str) -> bool:
    return all(map(system.is_file_name, name.split("/")))
