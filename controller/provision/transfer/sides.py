"""The two ends of a transfer, which answer the same questions, and the carrying of files between them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from provision.core.errors import ProvisionError, UsageError
from provision.core.formatting import amount
from provision.core.frozen import frozen
from provision.core.ui import UI
from provision.ssh.helper import Helper
from provision.ssh.helpers import files
from provision.ssh.helpers.tree import Entry, Tree
from provision.ssh.helpers.wire import END
from provision.ssh.remote import Remote
from provision.ssh.script import failure, is_disk_full
from provision.transfer.fingerprints import DIGEST_LENGTH, digest_of
from provision.transfer.history import FileVersion

MAX_ENTRIES, MAX_ANSWER_BYTES = 2_000_000, 512 << 20
BATCH_FILES, BATCH_BYTES = 5000, 4 << 30
RESUME_FROM_BYTES = 1 << 20


class Side(ABC):
    name: str

    @abstractmethod
    def rows(self, task: str, *arguments: object) -> Iterator[Any]:
        """What Tree's method of that name yields there."""

    def each(self, task: str, items: Sequence[object], *more: object) -> list[Any]:
        """One answer for each item."""
        batches = (items[start : start + BATCH_FILES] for start in range(0, len(items), BATCH_FILES))
        return [row for batch in batches for _, row in zip(batch, self.rows(task, batch, *more), strict=True)]

    def do(self, task: str, items: Sequence[Sequence[Any]]) -> None:
        """Each item is a path, or starts with one."""
        for item, problem in zip(items, self.each(task, items), strict=True):
            if problem:
                path = item if isinstance(item, str) else item[0]
                raise failure(f"could not change {path} on {self.name}", problem)

    def digests(self, entries: Sequence[Entry]) -> list[str | None]:
        """Of files and links, by their full paths."""
        hashes = iter(self.each("hashes", [entry.name for entry in entries if entry.kind == "file"]))

        def digest(entry: Entry) -> str | None:
            if entry.kind == "file":
                return str(next(hashes) or "")[:DIGEST_LENGTH] or None
            return digest_of(entry.detail) if entry.kind == "link" else None

        return [digest(entry) for entry in entries]

    def look(self, paths: Sequence[str], follow: bool = False) -> list[Entry]:
        return [Entry(*row) for row in self.each("look", paths, follow)]

    def locate(self, path: str) -> str:
        if (found := self.each("locate", [path])[0]) is None:
            raise UsageError(f"{path.partition('/')[0]} is not set on {self.name}", "write the path out")
        return str(found)

    def walk(self, top: str, prune: str | None = None, follow: bool = False) -> list[Entry]:
        entries = []
        for row in self.rows("walk", top, prune, follow):
            entries.append(Entry(*row))
            if len(entries) > MAX_ENTRIES:
                cause = f"{top} holds more than the limit of {MAX_ENTRIES:,} files"
                raise UsageError(cause, "take it in parts")
        return entries


class LocalFiles(Side):
    name = "this machine"

    def __init__(self) -> None:
        self.tree = Tree(busy=lambda: None)

    def rows(self, task: str, *arguments: object) -> Iterator[Any]:
        yield from getattr(self.tree, task)(*arguments)


class RemoteFiles(Side):
    def __init__(self, name: str, helper: Helper) -> None:
        self.name, self.helper = name, helper

    def rows(self, task: str, *arguments: object) -> Iterator[Any]:
        self.helper.say([task, arguments])
        yield from self.answers()

    def answers(self) -> Iterator[Any]:
        size = 0
        while (frame := self.helper.receive()).kind != END:
            if (size := size + len(frame.data)) > MAX_ANSWER_BYTES:
                cause = f"{self.name} sent a listing of over {amount(MAX_ANSWER_BYTES)}"
                raise ProvisionError(cause, "take it in parts")
            yield from frame.json()


@frozen
class Load:
    source: str
    target: str
    size: int


class Transfer:
    def __init__(self, remote: Remote, there: RemoteFiles, ui: UI) -> None:
        self.remote, self.here, self.there, self.ui = remote, LocalFiles(), there, ui
        self.arrived: dict[str, FileVersion] = {}  # by target
        self.moved_bytes = self._total_bytes = 0
        self._started = time.monotonic()

    def carry(self, loads: Sequence[Load], target: Side) -> list[str | None]:
        """Returns what went wrong with each."""
        self._total_bytes = self.moved_bytes + sum(load.size for load in loads)
        problems: list[str | None] = []
        for batch in _batches(loads):
            large = [load.target for load in batch if load.size >= RESUME_FROM_BYTES]
            parts = dict(zip(large, target.each("parts", large), strict=True))
            self._total_bytes -= sum(size for size, _ in parts.values())
            wanted = [[load.source, *parts.get(load.target, (0, ""))] for load in batch]
            said = self._exchange(wanted, [load.target for load in batch], target)
            for load, problem in zip(batch, said, strict=True):
                path = load.target if target is self.here else load.source
                if not problem and (moved := self.here.tree.moved.pop(path, None)):
                    self.arrived[load.target] = FileVersion(moved[0], moved[1], moved[2][:DIGEST_LENGTH])
            if full := next((problem for problem in said if problem and is_disk_full(problem)), None):
                cause = f"the disk is full on {target.name}: {full}"
                raise ProvisionError(cause, "make room there, and run this again: it resumes", "disk")
            problems += said
        return problems

    def _exchange(self, wanted: list[list[Any]], paths: list[str], target: Side) -> list[str | None]:
        wire, tree = self.there.helper, self.here.tree
        if target is self.here:
            wire.say(["send", [wanted]])
            return [*files.receive(wire, tree, paths, self._count)]
        wire.say(["receive", [paths]])
        files.send(wire, tree, wanted, self._count)
        return [*self.there.answers()]

    def _count(self, size: int) -> None:
        self.moved_bytes += size
        rate = self.moved_bytes / max(time.monotonic() - self._started, 0.01)
        progress = f"{amount(self.moved_bytes)} of {amount(self._total_bytes)}"
        self.ui.tell("activity", f"{progress}, {amount(rate)}/s")


def _batches(loads: Sequence[Load]) -> Iterator[list[Load]]:
    batch: list[Load] = []
    size = 0
    for load in loads:
        batch.append(load)
        size += load.size
        if len(batch) == BATCH_FILES or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@contextmanager
def open_transfer(
    remote: Remote, root: str, ui: UI, needs_variables: bool = False, dry_run: bool = False
) -> Iterator[Transfer]:
    with Helper(remote, "files", root, needs_variables, read_only=dry_run) as helper:
        try:
            yield Transfer(remote, RemoteFiles(remote.name, helper), ui)
        except EOFError as error:
            raise helper.failure() from error
