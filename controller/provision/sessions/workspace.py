"""Getting the project's folder on the cluster ready to work in."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from provision.cluster.cluster import Cluster
from provision.core.formatting import some
from provision.core.frozen import frozen
from provision.core.safe_text import is_name
from provision.ssh.remote import Remote
from provision.submit.datasets import locate_datasets
from provision.submit.program import take_snapshot
from provision.submit.request import Request
from provision.transfer.edits import mirror_lock
from provision.transfer.ownership import folders_above, is_source, is_under
from provision.transfer.project_folder import ProjectFolder
from provision.transfer.sides import open_transfer


@frozen
class Workspace:
    cluster: Cluster
    remote: Remote
    project_name: str
    _code: set[str]  # all that a job would get from the laptop, with the folders that hold it

    @classmethod
    def prepared(
        cls, cluster: Cluster, remote: Remote, request: Request, shares: bool = False
    ) -> "Workspace":
        """With `shares`, what appears there until `share_news` is for jobs too."""
        snapshot = take_snapshot(cluster, request, cluster.claim_project(), request.command, is_for_job=False)
        code = snapshot.files.name_set.union(*map(folders_above, snapshot.files.names))
        place = cls(cluster, remote, snapshot.project_name, code)
        datasets, warnings = locate_datasets(cluster, place.project_name, must_exist=False)
        for warning in warnings:
            cluster.ui.tell("warning", warning)
        with cluster.ui.step("Sending the code"), place._open() as folder:
            if jobs := folder.locks.update():
                cluster.ui.tell("note", f"Large data files are read-only while {some(jobs)} runs.")
            folder.update(snapshot, datasets)
            folder.begin_session(shares)
        return place

    @property
    def folder(self) -> str:
        return self.cluster.layout.project(self.project_name)

    @property
    def start_in(self) -> str:
        return posixpath.normpath(f"{self.folder}/{self.cluster.settings.checkout.subfolder}")

    def share_news(self) -> list[str]:
        settings = self.cluster.settings.project
        with self._open() as folder:
            folder.locks.update()
            new = [name for name in folder.end_sharing() if name not in settings.outputs]
            known = {*folder.shared, *settings.outputs, *settings.datasets}
            unseen = {name for name in folder.extras() if not is_under(name, known)}
            unseen -= self._code.union(*map(folders_above, folder.shared))
        if new:
            self.cluster.ui.tell("note", f"Jobs will find {some(new)} in their folders.")
        if data := sorted(name for name in unseen if not is_source(name)):
            name = data[0] if all(map(is_name, data[0].split("/"))) else "NAME"
            advice = f"if they should, add `datasets: {{{name}: {name}}}` to provision.yaml"
            self.cluster.ui.tell("note", f"Jobs do not see {some(data)}; {advice}.")
        return new

    @contextmanager
    def _open(self) -> Iterator[ProjectFolder]:
        layout, settings = self.cluster.layout, self.cluster.settings
        with mirror_lock(settings), open_transfer(self.remote, layout.root, self.cluster.ui) as transfer:
            yield ProjectFolder(transfer, layout, settings, self.project_name)
