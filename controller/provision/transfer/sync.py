"""Making one side's files match the other's: compare, then carry what differs."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from provision.core.errors import UsageError
from provision.core.formatting import counted, some
from provision.core.platform import system
from provision.ssh.helpers.tree import PART_SUFFIX, Entry
from provision.transfer.fingerprints import digest_of
from provision.transfer.hazards import Hazards, refuse_pulled_links, remember_links
from provision.transfer.history import FileVersion, History, Pair, same_time
from provision.transfer.options import TransferOptions
from provision.transfer.project_files import private_among
from provision.transfer.sides import Load, Side, Transfer

NEWER = "the copy at the destination is newer; --overwrite replaces it"
EDITED = "it has changed only at the destination; --overwrite replaces it"
CONFLICT = "it has changed on both sides, so each keeps its own"
UNRELATED = "the destination holds another file of that name, which did not come from here, so each side keeps its own"
ONLY_COPY = "--delete spares what may be the only copy"
OUTSIDE = "it is a link that leads out of the folder; --follow-links copies what it points to"
HAZARD = "this machine could run it unasked; to take it, pull it by name"


class NoSuchFile(UsageError):
    pass


@dataclass
class TransferStats:
    copied: list[str] = field(default_factory=list)
    unchanged: int = 0
    deleted: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # on purpose, with the reason
    failed: dict[str, str] = field(default_factory=dict)
    conflicts: list[str] = field(default_factory=list)  # of those skipped
    size: int = 0  # of those copied
    agreed: dict[Pair, FileVersion] = field(default_factory=dict)  # all that is now the same on both sides

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("size", "agreed")}


def look_alike(first: Entry, second: Entry) -> bool:
    if first.kind != "file":
        return (first.kind, first.detail) == (second.kind, second.detail)
    return (second.kind, second.size) == ("file", first.size) and same_time(first.mtime_ns, second.mtime_ns)


class Sync:
    """One file or folder, to the path that it is to have."""

    def __init__(
        self,
        transfer: Transfer,
        history: History,
        is_pull: bool,
        source: str,
        target: str,
        options: TransferOptions,
    ) -> None:
        self._transfer, self._history, self._is_pull, self._options = transfer, history, is_pull, options
        self._from: Side = transfer.there if is_pull else transfer.here
        self._to: Side = transfer.here if is_pull else transfer.there
        self._source, self._target = source, target
        self._hazards = Hazards(target, options.include)

    def run(
        self,
        stats: TransferStats,
        keep: Callable[[Entry], bool] | None = None,
        only: list[Entry] | None = None,
    ) -> None:
        """`only` stands in for a listing of the whole folder, with parents first."""
        options, self._stats = self._options, stats
        top = self._from.look([self._source], follow=True)[0]._replace(name="")
        if top.kind not in ("file", "folder"):
            cause = f"cannot read {self._source} on {self._from.name}: {top.detail}"
            absent = f"there is no {self._source} on {self._from.name}"
            raise NoSuchFile(cause if top.kind == "unreadable" else absent, "check its name")
        if self._is_pull:  # a file replaces a link, and is not written through it
            refuse_pulled_links(self._target if top.kind == "folder" else posixpath.dirname(self._target))
        self._transfer.ui.tell("activity", f"comparing {self._source}")
        is_folder = top.kind == "folder"
        listed = only or []
        if is_folder and only is None:
            listed = self._from.walk(self._source, options.prune, options.follow_links)
        entries = _with_parents([top, *listed], lambda entry: self._takes(entry, keep))
        pairs = [*self._fitting(entries)]
        stale = self._differing([(new, old) for new, old in pairs if new.kind != "folder"])
        if not options.dry_run:
            self._make([new for new, old in pairs if (new.kind, old.kind) == ("folder", "absent")])
            self._carry([entry for entry in stale if entry.kind == "file"])
            links = [entry for entry in stale if entry.kind == "link"]
            remember_links(links if self._is_pull else [])
            self._make(links)  # last: nothing is written through one
            made = [each for each in links if self._to_path(each) not in stats.failed]
            self._agree({self._pair(each): FileVersion(0, 0, digest_of(each.detail)) for each in made})
        arrived = [entry for entry in stale if self._to_path(entry) not in stats.failed]
        stats.copied += map(self._to_path, arrived)
        stats.size += sum(entry.size for entry in arrived)
        if options.delete and is_folder and not stats.failed:
            self._delete_all_but({entry.name for entry in listed})

    def _from_path(self, entry: Entry) -> str:
        return posixpath.join(self._source, entry.name) if entry.name else self._source

    def _to_path(self, entry: Entry) -> str:
        return posixpath.join(self._target, entry.name) if entry.name else self._target

    def _pair(self, entry: Entry) -> Pair:
        source, target = self._from_path(entry), self._to_path(entry)
        return (target, source) if self._is_pull else (source, target)

    def _agree(self, versions: dict[Pair, FileVersion]) -> None:
        self._stats.agreed |= versions
        if not self._options.dry_run:
            self._history.record(versions)

    def _takes(self, entry: Entry, keep: Callable[[Entry], bool] | None) -> bool:
        if not entry.name:
            return entry.kind == "folder" or self._options.takes(posixpath.basename(self._source))
        if entry.kind == "unreadable":
            return True
        return self._options.takes(entry.name, entry.kind == "folder") and (not keep or keep(entry))

    def _fitting(self, entries: list[Entry]) -> Iterator[tuple[Entry, Entry]]:
        """Each entry that can safely be written, with what is in its place. A cluster's listing is not trusted."""
        entries = [*self._safely_named(entries)]
        present = self._to.look([self._to_path(entry) for entry in entries])
        folders = set()
        for entry, old in zip(entries, present, strict=True):
            path = self._to_path(entry)
            if entry.name and posixpath.dirname(entry.name) not in folders:
                continue
            if old.kind == "link" and (not entry.name or (entry.kind == "folder" and not self._is_pull)):
                old = self._to.look([path], follow=True)[0]  # the user's own link
            may_replace = self._options.overwrite and "folder" not in (entry.kind, old.kind)
            if entry.kind == "link" and not _stays_inside(entry):
                self._stats.skipped[path] = OUTSIDE
            elif self._is_hazard(entry) and (entry.kind == "folder" or not look_alike(entry, old)):
                if posixpath.basename(entry.name) != "__pycache__":  # nobody misses it
                    self._stats.skipped[path] = HAZARD
            elif "unreadable" in (entry.kind, old.kind):
                self._stats.failed[path] = old.detail if old.kind == "unreadable" else entry.detail
            elif old.kind not in ("absent", entry.kind) and not may_replace:
                self._stats.failed[path] = f"it is a {entry.kind}, and a {old.kind} is in its place"
            else:
                folders |= {entry.name} if entry.kind == "folder" else set()
                yield entry, old

    def _safely_named(self, entries: list[Entry]) -> Iterator[Entry]:
        seen = set()
        for entry in entries:
            key = system.file_name_key(entry.name)
            is_new = key not in seen or entry.kind == "unreadable"  # a closed folder is listed twice
            is_plain = not entry.name or all(map(_is_plain_name, entry.name.split("/")))
            if not self._is_pull or (is_new and is_plain):
                yield entry
            else:
                self._stats.failed[self._to_path(entry)] = "this machine cannot hold a file of that name"
            seen.add(key)

    def _is_hazard(self, entry: Entry) -> bool:
        if not self._is_pull or not entry.name:
            return False
        return self._hazards.covers(entry) or (entry.kind == "link" and self._hazards.covers_target_of(entry))

    def _differing(self, pairs: list[tuple[Entry, Entry]]) -> list[Entry]:
        """Those that are to be copied."""
        agreed = dict(zip(pairs, self._history.agreed([self._pair(new) for new, _ in pairs]), strict=True))
        doubtful = [
            (new, old)
            for new, old in pairs
            if (new.kind, new.size) == (old.kind, old.size) == ("file", new.size)
            and (self._options.checksum or not look_alike(new, old))
        ]
        same = {new: "" for new, old in pairs if look_alike(new, old)}
        damaged = {new for new, _ in doubtful if same.pop(new, None) is not None}
        same |= self._equal_by_hash(doubtful)
        self._note_unchanged(same, {new: last for (new, _), last in agreed.items()})
        rivals = [
            (new, old, last)
            for (new, old), last in agreed.items()
            if new not in same and new not in damaged and old.kind != "absent" and not self._options.overwrite
        ]
        kept = self._keep_edits(rivals)
        return [new for new, _ in pairs if new not in same and new not in kept]

    def _equal_by_hash(self, pairs: list[tuple[Entry, Entry]]) -> dict[Entry, str]:
        theirs = self._from.digests([self._at_source(new) for new, _ in pairs])
        ours = self._to.digests([old for _, old in pairs])
        compared = zip(pairs, theirs, ours, strict=True)
        equal = {new: one for (new, _), one, other in compared if one and one == other}
        if not self._options.dry_run:  # so that they need not be read again
            self._to.each("make", [*map(self._at_target, equal)])
        return equal

    def _note_unchanged(self, digests: dict[Entry, str], agreed: dict[Entry, FileVersion | None]) -> None:
        self._stats.unchanged += len(digests)
        news = {}
        for entry, digest in digests.items():
            if (last := agreed[entry]) and last.looks_like(entry) and digest in ("", last.digest):
                self._stats.agreed[self._pair(entry)] = last
            else:
                digest = digest_of(entry.detail) if entry.kind == "link" else digest
                news[self._pair(entry)] = FileVersion(entry.size, entry.mtime_ns, digest)
        self._agree(news)

    def _keep_edits(self, rivals: list[tuple[Entry, Entry, FileVersion | None]]) -> set[Entry]:
        """A file is replaced only if it is still what both sides last agreed on. Returns those that are not."""
        known = [(new, old, last) for new, old, last in rivals if last]
        unchanged = self._still_are(self._to, [(old, last) for _, old, last in known])
        edited = [(new, last) for (new, _, last), same in zip(known, unchanged, strict=True) if not same]
        sources = self._still_are(self._from, [(self._at_source(new), last) for new, last in edited])
        for (new, _), is_same in zip(edited, sources, strict=True):
            if is_same:
                self._stats.skipped[self._to_path(new)] = EDITED
            else:
                self._conflict(self._to_path(new), CONFLICT)
        for new, old, last in rivals:
            if not last and new.mtime_ns < old.mtime_ns:
                self._stats.skipped[old.name] = NEWER
            elif not last and not self._is_still_on_cluster(old):
                self._conflict(old.name, UNRELATED)
        return {new for new, _, _ in rivals if self._to_path(new) in self._stats.skipped}

    def _still_are(self, side: Side, files: list[tuple[Entry, FileVersion]]) -> list[bool]:
        def is_untouched(entry: Entry, last: FileVersion) -> bool:
            has_same_stamp = (entry.kind, entry.size, entry.mtime_ns) == ("file", last.size, last.mtime_ns)
            return has_same_stamp and not self._options.checksum

        touched = [entry for entry, last in files if not is_untouched(entry, last)]
        digests = dict(zip(touched, side.digests(touched), strict=True))
        return [entry not in digests or last.describes(entry, digests[entry]) for entry, last in files]

    def _is_still_on_cluster(self, old: Entry) -> bool:
        """As when one job's checkpoint is pulled over that of another."""
        if not self._is_pull or not (digest := self._to.digests([old])[0]):
            return False
        return digest in self._from.digests(self._from.look(self._history.other_copies(old.name, digest)))

    def _conflict(self, path: str, reason: str) -> None:
        self._stats.skipped[path] = reason
        self._stats.conflicts.append(path)

    def _at_source(self, entry: Entry) -> Entry:
        return entry._replace(name=self._from_path(entry))

    def _at_target(self, entry: Entry) -> Entry:
        return entry._replace(name=self._to_path(entry))

    def _make(self, entries: list[Entry]) -> None:
        self._note(entries, self._to.each("make", [*map(self._at_target, entries)]))

    def _carry(self, entries: list[Entry]) -> None:
        loads = [Load(self._from_path(entry), self._to_path(entry), entry.size) for entry in entries]
        try:
            self._note(entries, self._transfer.carry(loads, self._to))
        finally:
            versions = ((each, self._transfer.arrived.pop(self._to_path(each), None)) for each in entries)
            self._agree({self._pair(each): version for each, version in versions if version})

    def _note(self, entries: list[Entry], problems: list[str | None]) -> None:
        for entry, problem in zip(entries, problems, strict=True):
            if problem:
                self._stats.failed[self._to_path(entry)] = problem

    def _delete_all_but(self, names: set[str]) -> None:
        present, spared = self._to.walk(self._target, self._options.prune), set()
        for entry in present:  # what a pull would not bring back
            if entry.name.rpartition("/")[0] in spared or self._is_hazard(entry):
                spared.add(entry.name)
        doomed = [
            entry
            for entry in reversed(present)
            if entry.name not in names
            and entry.name not in spared
            and entry.kind != "unreadable"
            and ".git" not in entry.name.split("/")
            and self._options.takes(entry.name, entry.kind == "folder")
        ]
        doomed = self._deletable(doomed)
        if not self._options.dry_run:
            self._history.forget([*map(self._pair, doomed)])
            self._note(doomed, self._to.each("remove", [*map(self._to_path, doomed)]))
        paths = [self._to_path(entry) for entry in doomed if entry.kind != "folder"]
        self._stats.deleted += [path for path in paths if path not in self._stats.failed]

    def _deletable(self, entries: list[Entry]) -> list[Entry]:
        """Neither an edit that the source has not seen, nor this machine's private files, go with the rest."""
        files, stats = [entry for entry in entries if entry.kind != "folder"], self._stats
        agreed = dict(zip(files, self._history.agreed([*map(self._pair, files)]), strict=True))
        known = [(self._at_target(entry), last) for entry, last in agreed.items() if last]
        if not self._options.overwrite:
            for (entry, _), is_same in zip(known, self._still_are(self._to, known), strict=True):
                if not is_same:
                    self._conflict(entry.name, CONFLICT)
        strangers = [self._at_target(entry) for entry, last in agreed.items() if not last]
        spared = private_among(self._history.project.folder, strangers) if self._is_pull else set()
        # A file that once travelled is no copy now that the source has lost it. Code is the laptop's to drop.
        data = [each for each in files if self._is_pull or not self._history.is_code(self._pair(each))]
        rest = [path for path in map(self._to_path, data) if path not in spared and path not in stats.skipped]
        local = self._target if self._is_pull else self._source
        if rest and local == self._history.project.folder.as_posix():
            listed = some([name.removeprefix(f"{self._target}/") for name in rest])
            question = f"Delete the only copy of {counted(len(rest), 'file')} on {self._to.name}: {listed}?"
            if not self._options.dry_run and self._transfer.ui.ask("confirm", question) != "yes":
                spared.update(rest)
        stats.skipped |= dict.fromkeys(sorted(spared), ONLY_COPY)
        return [entry for entry in entries if self._to_path(entry) not in stats.skipped]


def _with_parents(entries: list[Entry], takes: Callable[[Entry], bool]) -> list[Entry]:
    taken, listed = set(), {entry.name for entry in entries}
    for entry in filter(takes, entries):
        name = entry.name
        while name in listed and name not in taken:
            taken.add(name)
            name = name.rpartition("/")[0]
    return [entry for entry in entries if entry.name in taken]


def _is_plain_name(name: str) -> bool:
    return system.is_file_name(name) and not name.lower().endswith(PART_SUFFIX)


def _stays_inside(link: Entry) -> bool:
    """It may climb only at its start: after a name, which could be another link, `..` could lead anywhere."""
    steps = [step for step in link.detail.split("/") if step not in ("", ".")]
    climbs = steps.count("..")
    is_plain = not link.detail.startswith("/") and all(map(system.is_file_name, steps[climbs:]))
    return is_plain and climbs <= link.name.count("/")
