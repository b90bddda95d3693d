"""Health checks on their schedule, and the messages that come of them and of jobs' ends."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from functools import partial

from apscheduler.schedulers.base import BaseScheduler
from apscheduler.triggers.interval import IntervalTrigger

from provision.config.configuration import DEFAULT_SCHEDULE, Configuration, Group
from provision.config.schedule import trigger_for
from provision.core.errors import LoginError, ProvisionError, TemporaryError
from provision.core.threads import in_background
from provision.daemon.watches import Watch
from provision.health import notify
from provision.health.check import Check
from provision.health.journal import Journal
from provision.health.publishing import publish
from provision.health.runner import CheckRunner, unreachable
from provision.metrics.cache import SpoolCache

FIRST_RUN_S: dict[Group, int] = {"storage": 600, "environment": 600, "deep": 600}  # else soon
SOON_S, RETRY_S, PUBLISH_EVERY_S = 15, 30, 60
UNREACHABLE_S = 120  # awake: a laptop that has just woken has no network yet

log = logging.getLogger(__name__)


class HealthSchedule:
    def __init__(self, scheduler: BaseScheduler) -> None:
        self._scheduler, self._configuration = scheduler, Configuration()
        self._timings: dict[tuple[str, Group], str] = {}
        self._running: set[object] = set()
        self._retry_at: dict[tuple[str, Group], float] = {}
        self._cut_off_since: dict[str, float] = {}
        self._told_at: dict[str, float] = {}
        self._watches: dict[str, Watch] = {}
        self._swept_at = 0.0
        self.problems: dict[str, str | None] = {}

    def tick(self, watches: list[Watch], configuration: Configuration) -> None:
        self._configuration = configuration
        before, self._watches = self._watches, {watch.name: watch for watch in watches}
        for name in (name for name, watch in before.items() if self._watches.get(name) is not watch):
            self._forget(name)
        if abs(time.time() - self._swept_at) > PUBLISH_EVERY_S:
            self._start(None, self._tell_of_unwatched)
        for watch in watches:
            for group, timing in (DEFAULT_SCHEDULE | configuration.health).items():
                key = watch.name, group
                if self._timings.get(key) != timing:
                    self._timings[key] = timing
                    self._schedule(watch, group, timing)
                if time.time() > self._retry_at.get(key, float("inf")):
                    self._start_checks(watch, group)
            is_new = watch.tracked_at > self._told_at.get(watch.name, 0)
            if is_new or time.time() - self._told_at.get(watch.name, 0) > PUBLISH_EVERY_S:
                self._start(watch.name, partial(self._tell, watch))

    def _forget(self, cluster: str) -> None:
        for group in DEFAULT_SCHEDULE:
            self._unschedule(f"{cluster} {group}")
            self._timings.pop((cluster, group), None)
            self._retry_at.pop((cluster, group), None)
        self._cut_off_since.pop(cluster, None)
        self._swept_at = 0

    def _unschedule(self, name: str) -> None:
        if self._scheduler.get_job(name):
            self._scheduler.remove_job(name)

    def _schedule(self, watch: Watch, group: Group, timing: str) -> None:
        """After a sleep or a restart, all the runs that were missed become one."""
        name, now = f"{watch.name} {group}", datetime.now(timezone.utc)
        self._unschedule(name)
        if not (trigger := trigger_for(timing)):
            return
        ran = Journal(watch.name).read()["ran"].get(group)
        last = datetime.fromtimestamp(ran, timezone.utc) if ran else None
        first = trigger.get_next_fire_time(last, last or now)
        if not last and isinstance(trigger, IntervalTrigger):
            first = min(first, now + timedelta(seconds=FIRST_RUN_S.get(group, SOON_S)))
        work = partial(self._start_checks, watch, group)
        self._scheduler.add_job(
            work, trigger, id=name, next_run_time=first, misfire_grace_time=None, coalesce=True
        )

    def _start_checks(self, watch: Watch, group: Group) -> None:
        self._retry_at.pop((watch.name, group), None)
        self._start((watch.name, group), partial(self._check, watch, group))

    def _start(self, key: object, work: Callable[[], None]) -> None:
        """In a thread of its own, not the scheduler's: those are few, and a hung check would keep one."""

        def run() -> None:
            try:
                work()
            except Exception:
                log.exception("could not check %s", key)
            self._running.discard(key)

        if key not in self._running:
            self._running.add(key)
            in_background(run)

    def _check(self, watch: Watch, group: Group) -> None:
        try:
            with watch.tracker() as tracker:
                runner = CheckRunner(tracker, self._configuration, watch.snapshot)
                checks = runner.run([group])[group]
                if group == "cluster" and checks[0].status == "ok":
                    with suppress(ProvisionError):
                        watch.capacity = runner.cluster().scheduler.capacity()
        except (TemporaryError, LoginError) as error:
            checks = [unreachable(error)]
        if self._stands(watch, group, checks):
            Journal(watch.name).note_checks(group, checks)
            self._told_at.pop(watch.name, None)

    def _stands(self, watch: Watch, group: Group, checks: list[Check]) -> bool:
        """A lost link is tried again, and is news only when it has lasted."""
        if not any(check.name == "reachable" and check.status != "ok" for check in checks):
            self._cut_off_since.pop(watch.name, None)
            return True
        self._retry_at[watch.name, group] = time.time() + RETRY_S
        since = self._cut_off_since.setdefault(watch.name, time.monotonic())
        return group == "cluster" and time.monotonic() - since > UNREACHABLE_S

    def _tell(self, watch: Watch) -> None:
        journal, self._told_at[watch.name] = Journal(watch.name), time.time()
        if watch.roots:
            publish(SpoolCache(watch.name, watch.roots[None]), journal.latest(), watch.jobs, watch.capacity)
        self._deliver(journal)

    def _tell_of_unwatched(self) -> None:
        """A cluster's last messages can outlive its watch."""
        self._swept_at = time.time()
        for journal in (each for each in Journal.every() if each.cluster not in self._watches):
            self._deliver(journal)

    def _deliver(self, journal: Journal) -> None:
        failed = ", ".join(notify.deliver(journal, self._configuration.notify))
        self.problems[journal.cluster] = f"messages to {failed} do not get through" if failed else None
