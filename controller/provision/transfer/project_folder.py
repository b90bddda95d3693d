"""A project's own folder on the cluster, where `run`, `shell` and Jupyter work, and where its data is kept."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from provision.config.settings import Settings
from provision.core.errors import UsageError
from provision.core.layout import Layout
from provision.ssh.helpers.tree import PART_SUFFIX
from provision.transfer.data_locks import DataLocks
from provision.transfer.history import FileVersion, Pair
from provision.transfer.mirror import Mirror
from provision.transfer.ownership import (
    Ownership,
    ProjectHistory,
    code_among,
    folders_above,
    is_under,
    topmost_without,
)
from provision.transfer.project_files import LITTER, VERSION_CONTROL, ProjectFiles, read_project
from provision.transfer.sides import Transfer
from provision.transfer.snapshot import Snapshot
from provision_agent.supervisor.work_folder import looks_like_output


class ProjectFolder:
    def __init__(self, transfer: Transfer, layout: Layout, settings: Settings, name: str) -> None:
        self._transfer, self._layout, self._project, self._name = transfer, layout, settings.checkout, name
        self._owners = Ownership(transfer.there, layout, name)
        self.path, self.history = self._owners.folder, ProjectHistory(settings, self._owners)
        self.locks = DataLocks(transfer, layout, name)

    @property
    def shared(self) -> set[str]:
        return self._owners.shared

    def update(self, snapshot: Snapshot, datasets: dict[str, str]) -> None:
        links = {name: path for name, path in datasets.items() if path != f"{self.path}/{name}"}
        with self._changing():
            Mirror(self._transfer, self._layout, snapshot, self._owners, self.history).update(links)

    def note_pushed(self, target: str, agreed: dict[Pair, FileVersion]) -> list[str]:
        """`agreed` is all that is now at that place in this folder. Returns the data among it."""
        files, start, is_named = ProjectFiles(self._project), f"{self.path}/", target != self.path
        pairs = {pair[1].removeprefix(start): pair for pair in agreed}
        with suppress(UsageError):  # too large to be a project's code
            files = read_project(self._project, pairs)
        by_top: dict[str, list[str]] = {target.removeprefix(start): [*pairs]} if is_named else {}
        for name in () if is_named else pairs:
            by_top.setdefault(name.partition("/")[0], []).append(name)
        data: set[str] = set()
        self.history.record(agreed)  # what stops being code has no other record
        self._owners.reload()
        with self._changing() as owners:
            for top, names in by_top.items():
                in_place = [name for name in names if self.history.name_of(pairs[name])]
                code = code_among(in_place, files, is_named)
                for name in names:
                    owners.code.pop(name, None)
                owners.code |= {name: agreed[pairs[name]] for name in code}
                owners.set_aside |= code
                owners.shared -= code
                data |= topmost_without(code, names, top) if names else {top} - {*owners.code}
            owners.shared |= {name for name in data if not is_under(name, owners.shared)}
        return sorted(data)

    def note_pulled(self, agreed: dict[Pair, FileVersion]) -> None:
        """Code that was edited on the cluster is a copy of this laptop's again."""
        code = {self.history.name_of(pair) or "": version for pair, version in agreed.items()}
        if any(self._owners.code.get(name, version) != version for name, version in code.items()):
            self._owners.reload()
            with self._changing() as owners:
                owners.code |= {name: version for name, version in code.items() if name in owners.code}

    def begin_session(self, shares: bool) -> None:
        """With `shares`, what appears from now on is for jobs too. A try that was cut off has begun already."""
        with self._changing() as owners:
            if not shares or owners.notes.get("before") is None:
                owners.notes["before"] = self.extras() if shares else None

    def end_sharing(self) -> list[str]:
        """Returns what is newly shared."""
        with self._changing() as owners:
            before, owners.notes["before"] = owners.notes.get("before"), None
            new = sorted({*self.extras()} - {*before} - owners.shared) if before is not None else []
            new = [name for name in new if not looks_like_output(posixpath.basename(name))]
            owners.shared |= {*new}
        return new

    def extras(self) -> list[str]:
        """The topmost files and folders there that did not come with the code."""
        code, empty = self._owners.code, {*self._owners.notes.get("empty_folders", [])}
        folders = {""}.union(*map(folders_above, [*code, *empty]))
        ordered = sorted(folders | empty)
        children = self._transfer.there.each("children", [f"{self.path}/{each}" for each in ordered])
        listings = dict(zip(ordered, children, strict=True))
        return [
            name
            for folder in sorted(folders)
            for child in listings[folder]
            if (name := posixpath.join(folder, child)) not in code
            and name not in folders
            and (name not in empty or listings[name])
            and child not in LITTER | VERSION_CONTROL
            and not child.endswith(PART_SUFFIX)
        ]

    @contextmanager
    def _changing(self) -> Iterator[Ownership]:
        self.history.keep_former_code()
        yield self._owners
        self._owners.save()
