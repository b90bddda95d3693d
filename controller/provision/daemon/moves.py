"""Moving pending jobs, over the logins that the daemon holds. Each cluster's jobs have a thread."""

import logging
import time
from collections import defaultdict
from functools import partial

from provision.config.schema import Playbook
from provision.core.errors import ProvisionError, TemporaryError
from provision.core.threads import in_background
from provision.core.ui import UI
from provision.daemon.logins import Logins
from provision.daemon.watches import TRACK_EVERY_S, Watch
from provision.health.journal import Journal
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.moves import journal
from provision.moves.journal import Candidate, MovableJob
from provision.moves.mover import Mover
from provision.ssh.connector import Connector
from provision.ssh.remote import LocalRemote, Remote
from provision.ssh.route import Route, ends_here, route_to

TEND_EVERY_S = 5

log = logging.getLogger(__name__)


class _UnattendedConnector(Connector):
    """It never prompts, and never tries a refused login again."""

    def __init__(self, logins: Logins, candidate: Candidate) -> None:
        super().__init__(candidate.settings, UI(), read_only=True)
        self._held, self._saved = logins, candidate.routes

    def _connect(self, playbook: Playbook, node: str | None) -> Remote:
        saved = self._saved.get(node or "")
        route = Route.from_json(saved) if saved else route_to(playbook, self.settings.ssh_config)
        if ends_here(route):
            return LocalRemote()
        self.routes[node] = route
        self._held.needed.add(route.key)
        login = self._held.of(route)
        if login.state == "reconnecting" and time.time() < login.retry_at:
            raise TemporaryError(f"{route.name} cannot be reached", "check the network or VPN", "tcp")
        return self._held.reach(route.key, self.settings.setup_lines)


class Moves:
    def __init__(self, logins: Logins) -> None:
        self._logins, self._mover = logins, Mover(self._connect, _announce)
        self._connectors: dict[str, Connector] = {}  # the latest to each cluster
        self._running: set[str] = set()
        self._queues: dict[str, tuple[list[JobInfo], float]] = {}
        self._problems: dict[str, str | None] = {}
        self._tended_at = 0.0
        self.jobs: list[MovableJob] = []

    def keep_secrets(self, job: str, values: dict[str, str]) -> dict[str, bool]:
        self._mover.secrets[job] = values
        return {"kept": True}

    def tick(self, watches: list[Watch]) -> None:
        if abs(time.time() - self._tended_at) < TEND_EVERY_S:
            return
        busy = {*self._running}  # before the journal is read, which their threads may yet change
        self._tended_at, self.jobs, by_cluster = time.time(), journal.load_all(), defaultdict(list)
        for job in self.jobs:
            by_cluster[job.at].append(job)
        for name in by_cluster.keys() - busy:
            self._running.add(name)
            watch = next((each for each in watches if each.name == name), None)
            in_background(partial(self._tend, name, by_cluster[name], watch))

    def login_keys(self) -> set[str]:
        wanted = {each.name for job in self.jobs for each in job.candidates}
        connectors = [each for name, each in [*self._connectors.items()] if name in wanted]
        saved = (route for job in self.jobs for each in job.candidates for route in each.routes.values())
        return {Route.from_json(route).key for route in saved} | {
            key for each in connectors for key in each.route_keys.values()
        }

    def problems(self) -> list[str]:
        passed_over = [
            f"{job.id} cannot move to {each.name}: {each.problem}"
            for job in self.jobs
            for each in job.candidates
            if each.problem
        ]
        return [*passed_over, *filter(None, map(self._problems.get, sorted({job.at for job in self.jobs})))]

    def _connect(self, candidate: Candidate) -> Connector:
        connector = self._connectors[candidate.name] = _UnattendedConnector(self._logins, candidate)
        return connector

    def _tend(self, name: str, jobs: list[MovableJob], watch: Watch | None) -> None:
        try:
            self._mover.tend(jobs, partial(self._queue, jobs[0].candidate(name), watch))
            self._problems[name] = None
        except ProvisionError as error:
            self._problems[name] = f"jobs cannot move from {name} now: {error.cause}"
        except Exception:
            log.exception("could not move the jobs of %s", name)
        finally:
            self._running.discard(name)

    def _queue(self, cluster: Candidate, watch: Watch | None) -> tuple[list[JobInfo], float]:
        """A cluster that is watched is not asked a second time."""
        if watch:
            return watch.track(TRACK_EVERY_S), watch.tracked_at
        if abs(time.time() - self._queues.get(cluster.name, ([], 0))[1]) > TRACK_EVERY_S:
            connector = self._connect(cluster)
            jobs = Tracker(connector, connector.to_login_node(), UI()).read(recent=True)
            self._queues[cluster.name] = jobs, time.time()
        return self._queues[cluster.name]


def _announce(cluster: str, title: str, text: str) -> None:
    log.info("%s: %s", title, text)
    Journal(cluster).announce(title, text)
