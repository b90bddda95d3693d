"""This machine's notes of the editors that it has opened on clusters, whose edits are to come back.

A note lasts until its job is over and nothing is left to pull. A project with none costs a submit nothing.
"""

from __future__ import annotations

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from provision.cluster.cluster import Cluster
from provision.config.settings import Settings, load_settings
from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.formatting import some
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.layout import Layout
from provision.core.safe_text import command_to_paste, is_minted_id
from provision.core.ui import UI
from provision.jobs.job import JobInfo
from provision.jobs.opening import open_tracker
from provision.jobs.tracker import Tracker
from provision.projects.checkout import folder_of, known_id
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.remote import Remote
from provision.ssh.script import quote

if TYPE_CHECKING:
    from provision.transfer.edits import Edits

RECENT_S = 86400  # after that, no submit elsewhere logs in to an ended editor's cluster


@frozen
class Editor:
    job: str
    attempt: str
    cluster: str  # its reference
    root: str
    home: str | None  # the node that keeps the job, if that shares no home with the host
    project: str  # its name on the cluster
    checkout: str  # the id of its folder here
    route_key: str | None
    is_over: bool = False
    ended_at: float = 0

    @property
    def _path(self) -> Path:
        return _folder() / f"{self.job}.json"

    def save(self) -> None:
        records.save(self._path, asdict(self))

    def settings(self) -> Settings | None:
        """None while the project's folder is not where it was last used."""
        folder = folder_of(self.checkout)
        return load_settings(self.cluster, workdir=folder) if folder else None

    def pull(self, remote: Remote, settings: Settings, ui: UI) -> Edits:
        """Whether the job runs is asked first, so that the last pull misses nothing."""
        from provision.transfer.edits import mirror_lock

        is_over = self.is_over or not self._is_running(remote)
        with mirror_lock(settings):
            edits = self.compare(remote, settings, ui, dry_run=False)
        if is_over:
            self.end(edits)
        return edits

    def compare(self, remote: Remote, settings: Settings, ui: UI, dry_run: bool = True) -> Edits:
        from provision.transfer.edits import EditedFolder
        from provision.transfer.sides import open_transfer

        with open_transfer(remote, self.root, ui, dry_run=dry_run) as transfer:
            return EditedFolder(transfer, Layout(self.root), settings, self.project).pull(dry_run)

    def end(self, edits: Edits) -> None:
        if edits.left or edits.deleted:
            replace(self, is_over=True, ended_at=self.ended_at or time.time()).save()
        else:
            self._path.unlink(missing_ok=True)

    def _is_running(self, remote: Remote) -> bool:
        return not remote.run(f"{ATTEMPT_FUNCTIONS}\nis_running {quote(self.attempt)}").status


def known_editors() -> list[Editor]:
    return [Editor(**record) for record in map(records.load, sorted(_folder().glob("*.json"))) if record]


def follow(tracker: Tracker, job: JobInfo) -> bool:
    """From now on, if the job works in the folder of the project that the user is in."""
    settings, project = tracker.connector.settings, job.record.get("project_name")
    checkout = known_id(settings.checkout)
    if not (job.role and job.is_ours and project and checkout and is_minted_id(job.id)):
        return False
    route_key = tracker.connector.route_keys.get(job.home)
    Editor(
        job.id, job.attempt, settings.reference, job.layout.root, job.home, project, checkout, route_key
    ).save()
    return True


def pull_edits_of(tracker: Tracker, job: JobInfo) -> None:
    """If it has an editor."""
    for editor in known_editors():
        if editor.job == job.id and (settings := editor.settings()):
            edits = editor.pull(tracker.remote_at(editor.home), settings, tracker.ui)
            if edits.pulled:
                tracker.ui.tell("note", f"Pulled the edits to {some(edits.pulled)}.")
            if edits.conflicts:
                tracker.ui.tell("warning", conflict_message(edits.conflicts))


def unpulled_edits(cluster: Cluster, project_name: str) -> list[str]:
    """Warnings for a submit, which sends this machine's code."""
    settings, warnings = cluster.settings, []
    ours = [
        each for each in known_editors() if (each.cluster, each.project) == (settings.reference, project_name)
    ]
    for home, editor in {each.home: each for each in ours}.items():
        try:
            remote = cluster.connector.to_node(home) if home else _host_of(cluster)
            edits = editor.compare(remote, settings, cluster.ui)
        except ProvisionError as error:
            warnings.append(f"could not look for edits made in {editor.job}: {error.cause}")
            continue
        for each in ours:
            if each.home == home and each.is_over and not cluster.connector.read_only:
                each.end(edits)
        warnings += _warnings(edits, settings.checkout.subfolder)
    return warnings + _on_other_clusters(cluster)


def _on_other_clusters(cluster: Cluster) -> list[str]:
    """People edit on one cluster and train on another. Nothing is asked for the sake of these logins."""
    here, warnings = cluster.settings, []
    checkout = known_id(here.checkout)
    others = [
        each
        for each in known_editors()
        if (each.checkout == checkout and each.cluster != here.reference)
        and (not each.is_over or time.time() - each.ended_at < RECENT_S)
    ]
    for editor in {(each.cluster, each.home): each for each in others}.values():
        try:
            settings = load_settings(editor.cluster, workdir=here.workdir)
            with open_tracker(settings, UI(), read_only=True) as tracker:
                edits = editor.compare(tracker.remote_at(editor.home), settings, UI())
        except ProvisionError as error:
            warnings.append(f"could not look for edits made in {editor.job}: {error.cause}")
            continue
        if editor.is_over and not cluster.connector.read_only:
            editor.end(edits)
        warnings += _warnings(edits, here.checkout.subfolder, editor.cluster)
    return warnings


def conflict_message(names: list[str], place: str = "the cluster") -> str:
    advice = "`pull NAME OTHER_NAME` fetches the cluster's version, and `push --overwrite NAME` replaces it"
    return (
        f"conflict in {some(names)}: changed both here and on {place}, and each side keeps its own; {advice}"
    )


def _warnings(edits: Edits, subfolder: str, other_cluster: str | None = None) -> list[str]:
    found, place = [], other_cluster or "the cluster"
    flags = ["--cluster", other_cluster] if other_cluster else []
    if names := [name for name in edits.left if name not in edits.conflicts]:
        is_pasteable = subfolder == "." and len(names) == 1 and not names[0].startswith(("-", "$", "~"))
        command = command_to_paste(["provision", "pull", names[0] if is_pasteable else "NAME", *flags])
        found.append(
            f"the job will not get the edits made on {place} to {some(names)}; `{command}` fetches them"
        )
    if edits.conflicts:
        found.append(f"the job gets this machine's code; {conflict_message(edits.conflicts, place)}")
    if edits.deleted:
        found.append(f"deleted on {place} but not here, so the job still gets {some(edits.deleted)}")
    return found


def _host_of(cluster: Cluster) -> Remote:
    return cluster.connector.to_login_node() if cluster.node else cluster.remote


def _folder() -> Path:
    return state_folder() / "editors"
