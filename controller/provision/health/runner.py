"""Running groups of checks on a cluster. One that fails or hangs is unknown, and holds up no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import TypeVar

from provision.cluster.cluster import Cluster, read_cluster
from provision.config.configuration import DEFAULT_SCHEDULE, Configuration, Group, read_configuration
from provision.config.settings import Settings
from provision.core.errors import LoginError, ProvisionError, TemporaryError
from provision.core.threads import in_background, wait_for
from provision.core.ui import UI
from provision.health import notify
from provision.health.check import Check
from provision.health.checks.environment import check_deeply, check_environment
from provision.health.checks.gpu import check_gpus
from provision.health.checks.job import check_jobs
from provision.health.checks.scheduler import check_scheduler
from provision.health.checks.storage import check_storage
from provision.health.journal import Journal
from provision.jobs.opening import open_tracker
from provision.jobs.tracker import Tracker
from provision.metrics.snapshot import ClusterSnapshot
from provision.metrics.watching import watch_with_daemon

DEADLINE_S = 900
Findings = dict[Group, list[Check]]
Shared = TypeVar("Shared")

log = logging.getLogger(__name__)


class CheckRunner:
    def __init__(
        self,
        tracker: Tracker,
        configuration: Configuration,
        snapshot: Callable[[], ClusterSnapshot],
        queue_wait_s: float = 600,
    ) -> None:
        self._tracker, self._configuration, self._queue_wait_s = tracker, configuration, queue_wait_s
        self.cluster, self.snapshot = _once(self._read_cluster), _once(snapshot)

    def run(self, groups: Sequence[Group]) -> Findings:
        running = {group: in_background(partial(self._group, group)) for group in groups}
        deadline = time.monotonic() + DEADLINE_S + self._queue_wait_s * ("deep" in groups)
        late = "it did not finish in time", "the cluster or its file system may be hung"
        findings: Findings = {}
        for group, work in running.items():
            is_done = wait_for(work, deadline - time.monotonic())
            findings[group] = work.result() if is_done else [Check(group, "unknown", *late)]
        return findings

    def _read_cluster(self) -> Cluster:
        """Whatever the scheduler is doing, the rest can be checked."""
        connector, remote = self._tracker.connector, self._tracker.remote_at(None)
        return read_cluster(connector.settings, connector, remote, UI(), needs_scheduler=False)

    def _group(self, group: Group) -> list[Check]:
        checks: dict[Group, Callable[[], Iterable[Check]]] = {
            "cluster": self._check_cluster,
            "storage": lambda: check_storage(self.cluster()),
            "environment": lambda: check_environment(self.cluster(), self.snapshot()),
            "gpu": lambda: check_gpus(self.snapshot()),
            "job": lambda: check_jobs(self.snapshot(), self._configuration),
            "deep": lambda: check_deeply(self._with_scheduler(), self._queue_wait_s),
        }
        found: list[Check] = []
        try:
            found.extend(checks[group]())
        except ProvisionError as error:
            if group == "cluster" and not found and isinstance(error, TemporaryError | LoginError):
                return [unreachable(error)]
            found.append(Check(group, "unknown", error.cause, error.hint))
        except Exception as error:
            log.exception("the %s checks failed", group)
            found.append(Check(group, "unknown", f"the check itself failed: {error!r}", "please report it"))
        return found

    def _with_scheduler(self) -> Cluster:
        if error := self.cluster().scheduler_error:
            raise error
        return self.cluster()

    def _check_cluster(self) -> Iterable[Check]:
        cluster = self.cluster()
        yield Check("reachable", "ok", f"{cluster.site.login.name} answers")
        if error := cluster.scheduler_error:
            advice = "running jobs go on; if it lasts, tell the administrators"
            yield Check("scheduler", "critical", error.cause, advice)
        else:
            yield from check_scheduler(cluster)


def unreachable(error: ProvisionError) -> Check:
    is_refused = isinstance(error, LoginError)
    return Check("reachable", "unknown" if is_refused else "critical", error.cause, error.hint)


def _once(make: Callable[[], Shared]) -> Callable[[], Shared]:
    """Made for the first thread that asks; the others get the same result, or the same error."""
    lock = threading.Lock()
    made: list[Future[Shared]] = []

    def get() -> Shared:
        with lock:
            if not made:
                made.append(in_background(make))
        return made[0].result()

    return get


def check_now(settings: Settings, ui: UI, deep: bool, queue_wait_s: float) -> list[Check]:
    configuration, journal = read_configuration(), Journal(settings.name)
    notify.check_addresses(configuration.notify)
    try:
        with open_tracker(settings, ui) as tracker, ui.step(f"Checking {settings.name}"):
            runner = CheckRunner(tracker, configuration, lambda: ClusterSnapshot.read(tracker), queue_wait_s)
            findings = runner.run([group for group in DEFAULT_SCHEDULE if deep or group != "deep"])
    except TemporaryError as error:
        return _noted(journal, {"cluster": [unreachable(error)]}, configuration.notify, ui)
    checks = _noted(journal, findings, configuration.notify, ui)
    with suppress(ProvisionError):
        watch_with_daemon(tracker.connector, ui)
    return checks


def _noted(journal: Journal, findings: Findings, addresses: list[str], ui: UI) -> list[Check]:
    for group, checks in findings.items():
        journal.note_checks(group, checks)
    for address in notify.deliver(journal, addresses):
        ui.tell("warning", f"a message to {address} did not get through, and will be tried again")
    return [check for checks in findings.values() for check in checks]
