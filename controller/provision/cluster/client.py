"""Which clusters and jobs a user means, from one working directory, and the logins to them."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provision.config.project_dir import find_project_dir
from provision.config.settings import (
    Settings,
    cluster_names,
    default_cluster,
    load_settings,
    partition_flag,
    project_cluster,
)
from provision.core import cluster_state
from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.core.frozen import frozen
from provision.core.safe_text import is_minted_id
from provision.core.threads import in_background
from provision.core.ui import UI
from provision.jobs.opening import open_tracker
from provision.projects.checkout import known_id
from provision.ssh.connector import OwnLogins
from provision.ssh.daemon_client import DaemonRemote

if TYPE_CHECKING:
    from provision.cluster.cluster import Cluster
    from provision.jobs.job import JobInfo
    from provision.jobs.tracker import Tracker


@frozen
class JobList:
    jobs: list[tuple[Tracker, JobInfo]]  # oldest first
    unreachable: dict[str, str]  # clusters and nodes that did not answer, and why
    old_count: int  # of those that were left out
    old_stamp: str  # changes when they do
    clusters: set[str]  # all that were asked


@dataclass
class Client:
    workdir: Path
    ui: UI
    cluster: str | None = None
    ssh_config: Path | None = None
    user: str | None = None
    via: str | None = None
    partition: str | None = None
    logins: OwnLogins = field(default_factory=OwnLogins)

    @cached_property
    def cluster_name(self) -> str:
        if self.cluster is not None:
            return self.cluster
        name = default_cluster(self.workdir)
        self._say_why(name, "the one last used")
        return name

    @cached_property
    def cluster_names(self) -> list[str]:
        return cluster_names(self.cluster_name) if "," in self.cluster_name else [self.cluster_name]

    @cached_property
    def _first_name(self) -> str:
        """For a command that works on one cluster."""
        first, *others = self.cluster_names
        if others:
            self.ui.tell(
                "note", f"Using the cluster {first}, the first in the list; --cluster names another."
            )
        return first

    def listed(self) -> list[Settings]:
        return [*map(self.settings, self.cluster_names)]

    def _say_why(self, name: str, reason: str) -> None:
        """Unless there is no other, or the project names it."""
        if cluster_state.known_clusters()[1:] and f",{name}," not in f",{project_cluster(self.workdir)},":
            self.ui.tell("note", f"Using the cluster {name}, {reason}.")

    def settings(self, name: str | None = None, partition: str | None = None, **flags: Any) -> Settings:
        flags |= {"user": self.user, "via": self.via, **partition_flag(partition or self.partition)}
        return load_settings(name or self._first_name, flags, self.ssh_config, self.workdir)

    def open(
        self,
        settings: Settings | None = None,
        read_only: bool = False,
        node: str | None = None,
        meanwhile: Callable[[], object] | None = None,
    ) -> AbstractContextManager[Cluster]:
        from provision.cluster.cluster import open_cluster

        return open_cluster(settings or self.settings(), self.ui, read_only, node, self.logins, meanwhile)

    def tracker(self, settings: Settings | None = None) -> AbstractContextManager[Tracker]:
        """It stays usable for as long as the logins are open."""
        return open_tracker(settings or self.settings(), self.ui, logins=self.logins)

    def log_in(self, settings: Settings) -> bool:
        """Returns whether the login outlives this process."""
        with self.tracker(settings) as tracker:
            return isinstance(tracker.remote_at(None), DaemonRemote)

    def with_others(self, first: Settings) -> list[Settings]:
        """If no cluster was named: and those that this laptop has submitted to, but for any whose playbook has gone."""
        found = [first, *(each for each in self._several() if each.reference != first.reference)]
        known = {each.reference for each in found}
        for reference in cluster_state.with_jobs() if not self.cluster else ():
            if reference not in known and (reference[:1] != "/" or Path(reference).exists()):
                with suppress(UsageError):
                    found.append(load_settings(reference, workdir=self.workdir))
        return found

    def _several(self) -> list[Settings]:
        return self.listed() if self._has_list else []

    @cached_property
    def _has_list(self) -> bool:
        return "," in (self.cluster or project_cluster(self.workdir) or "")

    def follow(self, tracker: Tracker, job: JobInfo) -> tuple[Tracker, JobInfo]:
        """To where it is now, if it has moved."""
        from provision.cluster import moved

        def open_named(name: str) -> Tracker:
            # The name is a cluster's word, and must not choose where this machine logs in.
            known = {each.get("name"): each["reference"] for each in reversed(cluster_state.known_clusters())}
            if not (reference := (known | {each.name: each.reference for each in self._several()}).get(name)):
                raise UsageError(f"{job.id} has moved to {name}", "name that cluster with --cluster")
            with self.tracker(self.settings(reference)) as there:
                return there

        return moved.follow(tracker, job, open_named)

    def find_job(self, word: str) -> tuple[Tracker, JobInfo]:
        """On the first cluster that has it."""
        from provision.jobs.finding import NoSuchJob, find

        several = [each.reference for each in self._several()]
        reference = None if self.cluster and not several else self._submitted_to(word)
        if several and reference not in several and (self.cluster or word == "last" or not reference):
            reference = several[0]
        if reference and not is_minted_id(word) and reference not in several:
            self._say_why(reference, "where that job was submitted")
        errors: list[ProvisionError] = []
        for settings in self.with_others(self.settings(reference)):
            with open_tracker(settings, self.ui, bool(errors), self.logins) as tracker:
                try:
                    return self.follow(tracker, find(tracker, word))
                except NoSuchJob as error:
                    silent = [
                        TemporaryError(f"{error.cause}, unless on {node}: {why}", "run this again later")
                        for node, why in tracker.unreachable.items()
                    ]
                    errors += silent or [error]
        raise errors[0]

    def find_job_anywhere(self, word: str) -> tuple[Tracker, JobInfo]:
        """For where the cluster that was named may be a destination."""
        from provision.jobs.finding import NoSuchJob

        try:
            return self.find_job(word)
        except NoSuchJob:
            if not (self.cluster and (known := cluster_state.with_jobs())):
                raise
        elsewhere = replace(self, cluster=None, user=None, via=None, partition=None)
        elsewhere.cluster_name = next(iter(known))
        return elsewhere.find_job(word)

    def _submitted_to(self, word: str) -> str | None:
        """Within a project that names its cluster, `last` is the last one there."""
        if word == "last":
            is_named = project_cluster(self.workdir) and not self._has_list
            return (
                None
                if is_named
                else cluster_state.last_submitted_to(known_id(find_project_dir(self.workdir)))
            )
        parent = re.sub(r"_\d+$", "", word)
        return next((name for name, ids in cluster_state.with_jobs().items() if parent in ids), None)

    def list_jobs(self, recent: bool = False) -> JobList:
        """Only the first cluster may prompt."""

        def read(settings: Settings, ui: UI) -> list[tuple[Tracker, JobInfo]]:
            with open_tracker(settings, ui, settings is not first, self.logins) as tracker:
                jobs = tracker.read(recent=recent)
                old[tracker.roots[None], jobs[-1].id if jobs else tracker.name] = tracker.old_count
                stamps.add(tracker.old_stamp)
                unreachable.update(tracker.unreachable)
                return [(tracker, job) for job in jobs]

        found: dict[str, tuple[Tracker, JobInfo]] = {}
        unreachable: dict[str, str] = {}
        old: dict[object, int] = {}  # by what tells one root from another
        stamps: set[str] = set()
        first, *others = self.with_others(self.listed()[0])
        readers: list[tuple[Settings, Callable[[], list[tuple[Tracker, JobInfo]]]]] = [
            (first, partial(read, first, self.ui))
        ]
        readers += [(each, in_background(partial(read, each, UI())).result) for each in others]
        errors = []
        for settings, reader in readers:
            try:
                for tracker, job in reader():  # two names can lead to one root
                    is_own = job.record["cluster"] == settings.name and not job.moved_to
                    if job.id not in found or is_own or found[job.id][1].moved_to:
                        found[job.id] = tracker, job
            except ProvisionError as error:
                unreachable[settings.name] = error.cause
                errors.append(error)
        if len(errors) == len(readers):
            raise errors[0]
        listed = sorted(found.values(), key=lambda pair: pair[1].record["created"])
        asked = {each.name for each, _ in readers}
        return JobList(listed, unreachable, sum([*old.values()]), " ".join(sorted(stamps)), asked)
