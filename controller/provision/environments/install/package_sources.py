"""How packages get to the cluster: it fetches them itself, or the laptop fetches and uploads them."""

import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import cached_property
from typing import TYPE_CHECKING

from provision.cluster.cluster import Cluster
from provision.cluster.facts.reach import Reach, parse_reach, reach_script
from provision.cluster.facts.site import with_setup
from provision.core.fingerprint import fingerprint
from provision.core.hardware import Machine
from provision.core.sources import SOURCES
from provision.core.threads import in_background
from provision.environments.install.install_job import job_setup
from provision.jobs.setup import SetupRequest, setup_failure, small

if TYPE_CHECKING:
    from provision.environments.install.offline import OfflineFetcher


class PackageSources:
    def __init__(self, cluster: Cluster, machine: Machine, dry_run: bool, queue_wait_s: float) -> None:
        self._cluster, self.machine = cluster, machine
        self._dry_run, self._queue_wait_s = dry_run, queue_wait_s
        self._fetcher: OfflineFetcher | None = None
        self._asking: Future[Reach] | None = None
        self.unverified: set[str] = set()  # requirements that only the cluster's record vouches for

    def ask_ahead(self) -> None:
        """For a first install, which is sure to need `reach`."""
        if not (self._cluster.settings.playbook.offline or self._cluster.installer.has_queue):
            self._asking = in_background(self._reach_from_login)

    def _reach_from_login(self) -> Reach:
        cluster = self._cluster
        probe = with_setup(cluster.setup, reach_script(cluster.sources, self.machine))
        return parse_reach(cluster.remote.run(probe).section("reach"))

    @cached_property
    def reach(self) -> Reach:
        """What answers from where the installs run. Asked only when something has to be installed."""
        cluster = self._cluster
        if cluster.settings.playbook.offline:
            return {}
        cluster.ui.tell("activity", "asking which download sites answer")
        if self._dry_run or not cluster.installer.has_queue:
            return self._asking.result() if self._asking else self._reach_from_login()
        probe = reach_script(cluster.sources, self.machine)
        command = f'{job_setup(cluster)}\n{{\n{probe}}} >"$PROVISION_RESULT"'
        request = SetupRequest(
            "sources", f"sources-{fingerprint(probe)}", command, small(2), about={"time": time.time()}
        )
        cluster.setup_jobs.ensure(
            request, cluster.installer, lambda job: job.succeeded and _is_recent(job.record["time"])
        )
        job = cluster.setup_jobs.finished(request.key, self._queue_wait_s)
        if not job.succeeded:
            raise setup_failure(job, "could not run a job to install in")
        return parse_reach(job.result)

    @property
    def direct(self) -> tuple[str, ...]:
        return tuple(source for source in SOURCES if source in self.reach)

    def give_up_on(self, source: str) -> None:
        self.reach.pop(source, None)

    @property
    def laptop(self) -> "OfflineFetcher":
        if self._asking:
            wait([self._asking])  # it imports the same clients, and two threads that do so can deadlock
        from provision.environments.install.offline import (
            OfflineFetcher,  # its solvers take longer to import than a re-run takes
        )

        self._fetcher = self._fetcher or OfflineFetcher(self._cluster, self.machine, self._dry_run)
        self._fetcher.machine = self.machine  # which the GPU probe may have narrowed since
        self._fetcher.unverified = self.unverified
        return self._fetcher

    @property
    def laptops_pypi_mirror(self) -> str | None:
        """The playbook's, if this machine reaches it."""
        return self._cluster.settings.sources.pypi and self.laptop.sources_for("pypi").pypi

    def conda_list(self, specs: Sequence[str], cuda: str | None = None) -> str | None:
        """None where the cluster can solve and fetch."""
        return None if "conda-forge" in self.direct else self.laptop.carry_conda(specs, cuda)


def _is_recent(moment: float) -> bool:
    return time.time() - moment < 3600
