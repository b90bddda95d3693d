"""An earlier job's snapshot. To another cluster it goes as an archive, which the laptop does not open."""

import base64
from dataclasses import KW_ONLY, field
from functools import cached_property
from pathlib import Path

from provision.config.project_dir import ProjectDir
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.layout import Layout
from provision.core.ui import UI
from provision.jobs.kept import KeptJob
from provision.ssh.remote import Remote
from provision.ssh.script import quote, script
from provision.transfer.project_files import ProjectFiles
from provision.transfer.snapshot import Manifest, Snapshot
from provision.transfer.upload import MIB

MAX_CARRIED_MIB = 45  # packed; what one answer can hold


def kept_files(kept: KeptJob) -> ProjectFiles:
    place = ProjectDir(Path(kept.job.record["project"]), kept.job.record["subfolder"])
    empty_folders, edited = kept.listed("empty_folders"), kept.listed("edited_data")
    return ProjectFiles(place, list(kept.manifest or {}), empty_folders, edited_data=edited)


@frozen
class KeptSnapshot(Snapshot):
    _: KW_ONLY
    kept: Manifest = field(repr=False)
    source: Remote
    link: str  # to its files there

    @cached_property
    def manifest(self) -> Manifest:
        return self.kept

    def warnings(self) -> list[str]:
        return []

    def send(self, remote: Remote, layout: Layout, ui: UI) -> tuple[str, int]:
        folder = f"{layout.snapshots(self.project_name)}/{self.id}"
        count = remote.run(f"{script(__file__, 'count_snapshot.sh')}\ncount_snapshot {quote(folder)}")
        is_there = count.text.strip() == str(len(self.kept))
        if not is_there and not self._store(remote, layout, {}, ui):
            raise self._incomplete(folder)
        return f"{folder}/files", 0 if is_there else len(self.kept)

    def _pack(self, names: list[str], path: Path) -> Path:
        body = script(__file__, "kept_snapshot.sh", LINK=self.link, LIMIT=MAX_CARRIED_MIB * MIB + 1)
        packed = base64.b64decode(self.source.run(body, 1800).check("read the job's code").section("archive"))
        if len(packed) > MAX_CARRIED_MIB * MIB:
            cause = (
                f"its code is larger than the limit of {MAX_CARRIED_MIB} MiB for a rerun on another cluster"
            )
            raise UsageError(cause, "check out its commit, and submit it there")
        path.write_bytes(packed)
        return path
