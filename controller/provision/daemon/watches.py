"""A cluster that the daemon looks after, with nobody to ask: over the logins that it holds, and no others."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from provision.config.schema import Playbook, Project
from provision.config.settings import Settings
from provision.core.errors import LoginError, ProvisionError, TemporaryError
from provision.core.records import Record
from provision.core.ui import UI
from provision.daemon.logins import Login, Logins
from provision.health.journal import Journal
from provision.jobs import old_jobs
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics import watchlist
from provision.metrics.cache import SpoolCache
from provision.metrics.run_names import note_parameters
from provision.metrics.snapshot import ClusterSnapshot
from provision.ssh.connector import Connector
from provision.ssh.remote import Remote
from provision.ssh.route import Route, ends_here, route_to

TRACK_EVERY_S, RECENT_S = 60, 15
SAVE_ACTIVITY_EVERY_S = 3600
UNKNOWN_ROUTE = "its jobs were submitted with other SSH settings than those in force now"


def settings_of(record: Record) -> Settings:
    playbook, ssh_config = Playbook(**record["playbook"]), record.get("ssh_config")
    path = Path(ssh_config) if ssh_config else None
    return Settings(record["name"], record["reference"], playbook, None, record["project"], path, Project())


class HeldConnector(Connector):
    def __init__(self, watch: "Watch") -> None:
        super().__init__(settings_of(watch.record), UI(), read_only=True)
        self._watch = watch

    def to_login_node(self, starts_shell: bool = False) -> Remote:
        return self._held("")

    def to_node(self, node: str) -> Remote:
        if node not in self._watch.record["routes"]:
            raise TemporaryError(f"the daemon holds no login to {node}", "run `provision gpus`")
        return self._held(node)

    def to_node_with_jobs(self, node: str) -> Remote:
        """Even if no command has left a route to it."""
        if node not in self._watch.record["routes"]:
            route = route_to(self.playbook_for(node), self.settings.ssh_config)
            if ends_here(route):
                return self._watch.logins.reach(None, self.settings.setup_lines)
            self._watch.change(routes=self._watch.record["routes"] | {node: asdict(route)})
        return self._held(node)

    def _held(self, node: str) -> Remote:
        if self._watch.record["routes"].get(node, {}) is None:
            raise LoginError(f"{self._watch.name} needs a login: {UNKNOWN_ROUTE}", "run `provision login`")
        login = self._watch.login(node)
        if login and login.retry_at and login.state == "reconnecting":  # at the pace that the logins set
            raise TemporaryError(f"{login.route.name} cannot be reached", "check the network or VPN", "tcp")
        return self._watch.logins.reach(login.route.key if login else None, self.settings.setup_lines)


class _HeldTracker(Tracker):
    connector: HeldConnector

    def remote_at(self, home: str | None) -> Remote:
        try:
            return self.connector.to_node_with_jobs(home) if home else super().remote_at(None)
        except ProvisionError as error:  # one node that needs a login must not hide the others' jobs
            raise TemporaryError(error.cause, error.hint, error.stage) from error


@dataclass
class Watch:
    record: Record
    logins: Logins
    jobs: list[JobInfo] = field(default_factory=list)
    roots: dict[str | None, str] = field(default_factory=dict)  # by the node that has one of its own
    unreachable: dict[str, str] = field(default_factory=dict)  # such nodes, and why
    capacity: list[Record] = field(default_factory=list)
    problem: str | None = None  # with the relay's latest pass
    tracked_at: float = 0
    fetched_at: float = 0
    login_keys: dict[str, str] = field(default_factory=dict)  # by node, of those that it has needed
    _tracked_news_at: float | None = None
    _tracking: "threading.RLock" = field(default_factory=threading.RLock)

    @property
    def name(self) -> str:
        return str(self.record["name"])

    @property
    def is_busy(self) -> bool:
        return any(not job.is_over for job in self.jobs)

    @property
    def is_confirmed(self) -> bool:
        return not self.record["unconfirmed_jobs"]

    def login(self, node: str) -> Login | None:
        """None where there is no route, as to this machine."""
        if not (saved := self.record["routes"].get(node)):
            return None
        route = Route.from_json(saved)
        self.login_keys[node] = route.key
        self.logins.needed.add(route.key)
        return self.logins.of(route)

    def status(self) -> Record:
        """Its `state` is None on this machine."""
        host = self.login("")
        logins = [host, *map(self.login, self.unreachable)]
        refusals = [each.needs_login for each in logins if each and each.state == "needs login"]
        if self.record["routes"].get("", {}) is None:
            refusals = [UNKNOWN_ROUTE]
        state = "needs login" if refusals else host and host.state
        problem = refusals[0] if refusals else self.problem or next(iter(self.unreachable.values()), None)
        return {"state": state, "detail": problem, "watched": state in (None, "connected") and not problem}

    def change(self, **news: object) -> None:
        with watchlist.changing(self.name) as record:
            record |= news if record else {}
        self.record = self.record | news

    @contextmanager
    def tracker(self) -> Iterator[Tracker]:
        with HeldConnector(self) as connector:
            yield _HeldTracker(connector, connector.to_login_node(), UI())

    def snapshot(self) -> ClusterSnapshot:
        """The relay's latest pass will do if it is recent."""
        if abs(time.time() - self.fetched_at) < (RECENT_S if self.is_busy else 2 * TRACK_EVERY_S):
            return ClusterSnapshot(self.name, self.track(TRACK_EVERY_S), self.roots, self.fetched_at)
        return self.fetch()

    def fetch(self) -> ClusterSnapshot:
        with self._tracking:
            jobs, news_at = self.track(TRACK_EVERY_S), self._tracked_news_at
            roots, is_whole = self.roots, not self.unreachable
        with self.tracker() as tracker:
            snapshot = ClusterSnapshot.fetched(tracker, jobs, roots)
        self.fetched_at = snapshot.fetched_at
        if _has_work(snapshot):
            if not self.record["has_work"] or time.time() - self.record["active_at"] > SAVE_ACTIVITY_EVERY_S:
                self.change(has_work=True, active_at=time.time())
        elif is_whole and self.record["has_work"]:
            self._note_no_work(news_at)
        return snapshot

    def track(self, fresh_within_s: float) -> list[JobInfo]:
        """All the daemon's work shares this one look at the queue, which is asked only if a job is unfinished."""
        with self._tracking:
            news_at = self.record["news_at"]
            has_news = news_at != self._tracked_news_at
            if has_news or abs(time.time() - self.tracked_at) > fresh_within_s:
                with self.tracker() as tracker:
                    asks = self.is_busy or has_news
                    recent = (
                        abs(time.time() - self.tracked_at) < old_jobs.AGE_S
                    )  # else it may have missed an end
                    jobs = tracker.read(ask_queue=asks, recent=recent)
                    jobs = jobs if asks or all(job.is_over for job in jobs) else tracker.read(recent=recent)
                self.unreachable = tracker.unreachable
                self._confirm(jobs, news_at)
                self._note_ends(jobs)
                note_parameters(self.name, jobs)
                self.jobs, self.roots = jobs, tracker.roots
                self.tracked_at, self._tracked_news_at = time.time(), news_at
            return self.jobs

    def _confirm(self, jobs: list[JobInfo], news_at: float) -> None:
        if self.is_confirmed:
            return
        if not any(_is_monitored(job) for job in jobs if job.id in self.record["unconfirmed_jobs"]):
            if not self.unreachable:
                self._note_no_work(news_at)
            raise TemporaryError(f"no job on {self.name} is known to want watching", "submit one")
        self.change(unconfirmed_jobs=[])

    def _note_ends(self, jobs: list[JobInfo]) -> None:
        journal = Journal(self.name)
        with journal.changing() as state:  # a job may have ended long before the first daemon ran
            state["since"] = min(state["since"], self.record["since"])
        journal.note_jobs(jobs)

    def _note_no_work(self, news_at: float | None) -> None:
        with watchlist.changing(self.name) as record:
            if record and record["news_at"] == news_at:  # else a job has been submitted since that look
                record["has_work"] = False


def _is_monitored(job: JobInfo) -> bool:
    return bool(job.record["request"].get("monitor", True))


def _has_work(snapshot: ClusterSnapshot) -> bool:
    """Jobs that were submitted with --no-monitor are seen in passing, and hold no watch open."""
    unmonitored = {task.id for job in snapshot.jobs if not _is_monitored(job) for task in job.tasks or [job]}
    caches = [SpoolCache(snapshot.cluster, root) for root in snapshot.roots.values()]
    unread = {stream.job for cache in caches for stream in cache.open_streams()} - {""}
    unfinished = {task.id for task in snapshot.tasks if not task.is_over}
    has_standing_agent = any(not stream.job for cache in caches for stream in cache.live_streams())
    return has_standing_agent or bool((unread | unfinished) - unmonitored)
