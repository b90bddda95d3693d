"""A project's files as they are now, kept on the cluster. Only what differs from the last snapshot travels."""

import gzip
import hashlib
import io
import os
import re
import stat
import tarfile
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from provision.config.project_dir import ProjectDir
from provision.core import home, records
from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.core.fingerprint import fingerprint
from provision.core.formatting import counted
from provision.core.frozen import frozen
from provision.core.layout import Layout
from provision.core.threads import alongside
from provision.core.ui import UI
from provision.ssh.remote import Remote, upload_timeout
from provision.ssh.script import script
from provision.transfer.fingerprints import Fingerprints
from provision.transfer.project_files import ProjectFiles
from provision.transfer.upload import MIB, PIECE_MIB, upload

LARGE_MIB, LARGE_FILES = 100, 10_000
MAX_MIB = 2048
_DATA_HINT = "list data in .gitignore and send it once with `provision push`"
Manifest = dict[str, str]  # each file's fingerprint, by name


@frozen
class Snapshot:
    files: ProjectFiles
    project_name: str  # on the cluster
    datasets: tuple[str, ...] = ()  # names that are left out, for links to take

    @property
    def project(self) -> ProjectDir:
        return self.files.project

    @cached_property
    def _fingerprints(self) -> Fingerprints:
        return Fingerprints(self.project.folder, self.files.names)

    @cached_property
    def sizes(self) -> dict[str, int]:
        sizes = {name: found.st_size for name, found in self._fingerprints.stats.items()}
        if sum(sizes.values()) > MAX_MIB * MIB:
            cause = f"the project is larger than the limit of {MAX_MIB} MiB: {_bulk(sizes)}"
            raise UsageError(cause, _DATA_HINT)
        return sizes

    @cached_property
    def manifest(self) -> Manifest:
        if name := next(filter(re.compile("[\ud800-\udfff]").search, self.sizes), None):
            cause = f"cannot send {self.project.folder / name}: its name is not in UTF-8"
            raise UsageError(cause, "list it in .gitignore")
        return self._fingerprints.read_all()

    @cached_property
    def id(self) -> str:
        return fingerprint(self.manifest)

    def warnings(self) -> list[str]:
        folder = self.project.folder.resolve()
        found = [
            f"{name} is a link to {path.readlink()}, outside the project: it is sent as a link"
            for name, status in self._fingerprints.stats.items()
            if stat.S_ISLNK(status.st_mode)
            and not Path(os.path.realpath(path := folder / name)).is_relative_to(folder)
        ]
        if not self.project.is_whole:
            sent = ", ".join(self.files.names) or "nothing"
            found.append(f"{folder} is not a project's folder, so all that is sent of it is {sent}")
        if _is_large(self.sizes):
            found.append(f"the project is large, and is copied for each job: {_bulk(self.sizes)}")
        return found[-5:]

    def _sizes_to_send(self, digests_there: Mapping[str, str | None]) -> dict[str, int]:
        """Before any file is read: one that has not been read yet counts as one to send."""
        return {
            name: size
            for name, size in self.sizes.items()
            if not (known := self._fingerprints.known(name)) or known[1:] != digests_there.get(name)
        }

    def confirm_if_large(self, digests_there: Mapping[str, str | None], ui: UI) -> None:
        if _is_large(self.sizes) and _is_large(sizes := self._sizes_to_send(digests_there)):
            amount = f"{sum(sizes.values()) // MIB} MiB in {counted(len(sizes), 'file')}"
            if ui.ask("confirm", f"Send up to {amount}? {_bulk(sizes)}.") != "yes":
                raise UsageError(f"{amount} would be sent: {_bulk(sizes)}", f"{_DATA_HINT}, or give --yes")

    def send(self, remote: Remote, layout: Layout, ui: UI) -> tuple[str, int]:
        """Returns the folder that holds its files there, and how many of them had to be sent."""
        store = layout.snapshots(self.project_name)
        last_sent = home.cache_folder() / "snapshots" / f"{fingerprint([remote.name, store])}.json"
        base: Manifest = records.load(last_sent).get("files", {})
        # A small edit goes without asking what is there. If its base has gone, the cluster says so.
        if not (self._is_small_edit_of(base) and self._store(remote, layout, base, ui)):
            base = self._latest(remote, store)
            self.confirm_if_large(_digests(base), ui)
            if (not base or base != self.manifest) and not self._store(remote, layout, base, ui):
                raise self._incomplete(store)
        with suppress(OSError):
            records.save(last_sent, {"files": self.manifest})
        return f"{store}/{self.id}/files", len(self._missing_from(base))

    @staticmethod
    def _incomplete(folder: str) -> ProvisionError:
        hint = "run this again; do two names differ only in case?"
        return ProvisionError(f"some of the code is missing from {folder}", hint)

    def _is_small_edit_of(self, base: Manifest) -> bool:
        sizes = self._sizes_to_send(_digests(base))
        return bool(base) and sum(sizes.values()) <= MIB and not _is_large(sizes) and base != self.manifest

    def _latest(self, remote: Remote, store: str) -> Manifest:
        """Empty if any of its files has been purged or edited."""
        look = partial(remote.run, script(__file__, "count_snapshot.sh", "latest_snapshot.sh", STORE=store))
        latest = alongside(look, None if _is_large(self.sizes) else lambda: self.id)
        base: Manifest = records.decode(latest.section("manifest")).get("files", {})
        return base if latest.section("count") == str(len(base)) else {}

    def _missing_from(self, base: Manifest) -> list[str]:
        return [name for name, content in self.manifest.items() if base.get(name) != content]

    def _store(self, remote: Remote, layout: Layout, base: Manifest, ui: UI) -> bool:
        """Returns whether all its files are there now."""
        store = layout.snapshots(self.project_name)
        with tempfile.TemporaryDirectory() as scratch:
            archive = self._pack(self._missing_from(base), Path(scratch, "snapshot.tgz"))
            is_small = archive.stat().st_size <= PIECE_MIB * MIB
            body = script(
                __file__,
                "count_snapshot.sh",
                "snapshot.sh",
                STORE=store,
                BASE=fingerprint(base) if base else None,
                NEW=self.id,
                STALE=[name for name, content in base.items() if self.manifest.get(name) != content],
                HAS_DELETIONS=not base.keys() <= self.manifest.keys(),
                COUNT=len(self.manifest),
                ARCHIVE=None if is_small else upload(remote, [archive], layout.uploads, ui)[0],
            )
            payload = archive.read_bytes() if is_small else b""
        output = remote.run(body, 480 + upload_timeout(payload), payload).check("keep the code")
        if aside := output.section("set_aside"):
            ui.tell("warning", f"an earlier job's copy of this code was edited there; it is now in {aside}")
        return not output.section("damaged")

    def _pack(self, names: list[str], path: Path) -> Path:
        """With no times in it, so that a cut upload finds the same archive to resume."""
        with (
            gzip.GzipFile(path, "wb", compresslevel=1, mtime=0) as zipped,
            tarfile.open(fileobj=zipped, mode="w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar,
        ):
            _add(tar, "manifest.json", "f", records.encode({"files": self.manifest}).encode())
            for name in names:
                source, kind = self.project.folder / name, self.manifest[name][0]
                content = source.readlink().as_posix().encode() if kind == "l" else source.read_bytes()
                if not hashlib.sha256(content).hexdigest().startswith(self.manifest[name][1:]):
                    raise TemporaryError(f"{name} changed while it was being sent", "run this again")
                _add(tar, f"files/{name}", kind, content)
        return path


def _add(tar: tarfile.TarFile, name: str, kind: str, content: bytes) -> None:
    entry = tarfile.TarInfo(name)
    entry.mode = 0o755 if kind == "p" else 0o644
    if kind == "l":
        entry.type, entry.linkname = tarfile.SYMTYPE, content.decode()
    else:
        entry.size = len(content)
    tar.addfile(entry, io.BytesIO(content))


def _digests(manifest: Manifest) -> dict[str, str]:
    return {name: content[1:] for name, content in manifest.items()}


def _is_large(sizes: dict[str, int]) -> bool:
    return sum(sizes.values()) > LARGE_MIB * MIB or len(sizes) > LARGE_FILES


def _bulk(sizes: dict[str, int]) -> str:
    """What takes the most room, at the project's top. A file costs a block however small it is."""
    weights: Counter[str] = Counter()
    for name, size in sizes.items():
        weights[name.partition("/")[0]] += max(size, 4096)
    name, weight = weights.most_common(1)[0]
    return f"{name} takes {weight // MIB} MiB"
