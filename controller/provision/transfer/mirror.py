"""Making the code in a project's folder on the cluster match the laptop's. What was edited there is kept."""

import posixpath
import time
from pathlib import Path

from provision.core.errors import UsageError
from provision.core.formatting import some
from provision.core.layout import Layout
from provision.ssh.helpers.tree import Entry
from provision.ssh.script import failure
from provision.transfer.credentials import holds_credentials
from provision.transfer.fingerprints import digest_of
from provision.transfer.history import FileVersion, Pair
from provision.transfer.ownership import Ownership, ProjectHistory, folders_above, is_source, is_under
from provision.transfer.sides import Load, Transfer
from provision.transfer.snapshot import Snapshot


class Mirror:
    def __init__(
        self,
        transfer: Transfer,
        layout: Layout,
        snapshot: Snapshot,
        owners: Ownership,
        history: ProjectHistory,
    ) -> None:
        self._transfer, self._there, self._ui = transfer, transfer.there, transfer.ui
        self._owners, self._history = owners, history
        self._snapshot, self._project = snapshot, snapshot.files.project
        self._aside = layout.project_note(snapshot.project_name, "removed")
        self._data: dict[Pair, FileVersion] = {}  # the project's files that are data there, as they now are

    def update(self, datasets: dict[str, str]) -> None:
        """`datasets` are the links to make, by name."""
        snapshot, owners, history = self._snapshot, self._owners, self._history
        self._recover()
        names = [*snapshot.sizes, *datasets]
        agreed = dict(zip(names, history.agreed([*map(history.pair_of, names)]), strict=True))
        snapshot.confirm_if_large({name: each and each.digest for name, each in agreed.items()}, self._ui)
        wanted = snapshot.manifest | {name: "l" + digest_of(path) for name, path in datasets.items()}
        if self._project.is_whole:
            self._drop([name for name in owners.code if name not in wanted], datasets)
        found = self._look([*wanted, *owners.shared])
        owners.shared -= {name for name in owners.shared if found[name].kind == "absent"}

        def has_same_mode(name: str) -> bool:
            return name not in owners.code or (name in owners.programs) == (wanted[name][0] == "p")

        doubtful = {
            name: found[name]
            for name, content in wanted.items()
            if not (has_same_mode(name) and _is_settled(agreed[name], found[name], content[1:]))
        }
        stale, edited, equal = [], [], {}
        for name, digest in self._digests(doubtful).items():
            entry, last, is_equal = found[name], agreed[name], digest == wanted[name][1:]
            if is_equal and has_same_mode(name):
                equal[name] = FileVersion(entry.size, entry.mtime_ns, wanted[name][1:])
            elif entry.kind == "absent" or is_equal or (last and last.describes(entry, digest)):
                stale.append(name)
            else:
                edited.append(name)
        for name, version in equal.items():
            self._note(name, version, wanted[name], is_new=False)
        owners.notes["origin"] = str(self._project.folder)
        self._send({name: (wanted[name], found[name].kind == "absent") for name in stale}, datasets)
        history.record(self._data)
        if edited:
            advice = "`pull --overwrite` takes it, and `push --overwrite` replaces it"
            self._ui.tell("warning", f"the cluster's own version of {some(edited)} is kept: {advice}")

    def _recover(self) -> None:
        """What a try that was cut off did send is not to be taken for an edit."""
        sending = self._owners.notes.pop("sending", {})
        found = self._look([*sending])
        for name, digest in self._digests(found).items():
            entry, (content, is_new) = found[name], sending[name]
            if digest == content[1:]:
                self._note(name, FileVersion(entry.size, entry.mtime_ns, content[1:]), content, is_new)
        self._history.record(self._data)

    def _digests(self, entries: dict[str, Entry]) -> dict[str, str | None]:
        return dict(zip(entries, self._there.digests([*entries.values()]), strict=True))

    def _look(self, names: list[str]) -> dict[str, Entry]:
        return dict(zip(names, self._there.look([*map(self._path, names)]), strict=True))

    def _path(self, name: str) -> str:
        return f"{self._owners.folder}/{name}"

    def _drop(self, names: list[str], datasets: dict[str, str]) -> None:
        """Code that is no longer part of the project. A file that is merely ignored now becomes data."""
        owners, folder = self._owners, self._project.folder
        here = self._transfer.here.look([(folder / name).as_posix() for name in names])
        gone = []
        for name, entry in zip(names, here, strict=True):
            is_here = entry.kind not in ("absent", "folder")
            if not is_here or is_under(name, datasets) or _is_credential(folder, name):
                gone.append(name)
            elif not is_source(name):
                self._history.record({self._history.pair_of(name): owners.code.pop(name)})
        # What a data set's own path holds is that data set.
        in_place = {name for name in self._snapshot.datasets if name not in datasets}
        found = self._look([name for name in gone if not is_under(name, in_place)])
        digests = self._digests(found)
        unchanged = {name for name in found if owners.code[name].describes(found[name], digests[name])}
        if edited := [name for name in found if found[name].kind != "absent" and name not in unchanged]:
            warning = f"not in this folder, but edited on the cluster and so kept: {some(edited)}"
            self._ui.tell("warning", warning)
        self._remove(sorted(unchanged))
        for name in gone:
            del owners.code[name]
        self._history.forget([*map(self._history.pair_of, unchanged)])

    def _remove(self, names: list[str]) -> None:
        owners, files, here = self._owners, self._snapshot.files, self._project.folder
        aside = [name for name in names if name in owners.set_aside and not (here / name).is_file()]
        if aside:
            place = f"{self._aside}/{time.strftime('%Y%m%d-%H%M%S')}"
            self._there.do("move", [[self._path(name), f"{place}/{name}"] for name in aside])
            self._ui.tell("note", f"Not in this folder, so moved on the cluster to {place}: {some(aside)}.")
        emptied = {*owners.notes.get("empty_folders", [])} - {*files.empty_folders}
        folders = emptied.union(*map(folders_above, [*names, *emptied])) - {*files.empty_folders}
        folders |= {posixpath.join(folder, "__pycache__") for folder in folders}
        self._there.do("remove", [*map(self._path, sorted({*names} - {*aside}))])
        self._there.each("remove_empty", [*map(self._path, sorted(folders, reverse=True))])

    def _send(self, sending: dict[str, tuple[str, bool]], datasets: dict[str, str]) -> None:
        """`sending` has each name's fingerprint, and whether its place is empty."""
        folder, files, owners = self._project.folder, self._snapshot.files, self._owners
        owners.notes["empty_folders"] = files.empty_folders
        if sending:
            owners.notes["sending"] = sending
            owners.save()
        links = {
            name: datasets.get(name) or (folder / name).readlink().as_posix()
            for name, (content, _) in sending.items()
            if content[0] == "l"
        }
        folders = [self._project.subfolder, *files.empty_folders]
        self._there.each("make", [Entry(self._path(name), "folder", 0, 0, "") for name in folders])
        self._there.do("make", [Entry(self._path(name), "link", 0, 0, to) for name, to in links.items()])
        names, sizes = [name for name in sending if name not in links], self._snapshot.sizes
        loads = [Load((folder / name).as_posix(), self._path(name), sizes[name]) for name in names]
        for name, problem in zip(names, self._transfer.carry(loads, self._there), strict=True):
            if problem:
                error = failure(f"could not send {name}", problem)
                raise UsageError(error.cause, "put that right, or list it in .gitignore")
        arrived = self._transfer.arrived
        for name, (content, is_new) in sending.items():
            version = FileVersion(0, 0, content[1:]) if name in links else arrived[self._path(name)]
            self._note(name, version, content, is_new)
        owners.notes.pop("sending", None)

    def _note(self, name: str, version: FileVersion, content: str, is_new: bool) -> None:
        """A file becomes code by being sent to an empty place outside the data, or by being a source file."""
        owners, is_in_data = self._owners, is_under(name, self._owners.shared)
        if name in owners.code or (is_new and not is_in_data):
            owners.code[name] = version
        elif is_source(name) and (is_new or not is_in_data):
            owners.code[name] = version
            owners.set_aside.add(name)
        else:
            self._data[self._history.pair_of(name)] = version
        (owners.programs.add if content[0] == "p" else owners.programs.discard)(name)


def _is_settled(agreed: FileVersion | None, entry: Entry, digest: str) -> bool:
    return agreed is not None and agreed.digest == digest and agreed.looks_like(entry)


def _is_credential(folder: Path, name: str) -> bool:
    if any(holds_credentials(folder, posixpath.basename(each), True) for each in folders_above(name)):
        return True
    return holds_credentials((folder / name).parent, posixpath.basename(name), False)
