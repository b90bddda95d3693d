"""The relay as the daemon runs it. Each cluster and each destination has a thread, so that none delays another."""

import logging
import time
from collections.abc import Callable
from functools import partial

from provision.config.configuration import Configuration
from provision.core.errors import ProvisionError
from provision.core.threads import in_background
from provision.daemon.watches import Watch
from provision.jobs.job import JobInfo
from provision.metrics.cache import SpoolCache
from provision.metrics.destinations import destinations
from provision.metrics.remote_write import Destination
from provision.metrics.reports.page import live_page, write_live_page
from provision.metrics.reports.report import Report, runs_of
from provision.metrics.sending import send
from provision.metrics.snapshot import ClusterSnapshot

BUSY_EVERY_S, IDLE_EVERY_S = 6, 60
RETRY_S, CHANGE_TRACKED_WITHIN_S = 10, 5
BACKLOG_SLICE_S = 3  # then what is live has its turn again

log = logging.getLogger(__name__)


class Relay:
    def __init__(self) -> None:
        self.problems: dict[str, str | None] = {}  # by destination
        self._tracked: dict[str, object] = {}  # the streams as they stood when the jobs were last read
        self._running: set[object] = set()
        self._due_at: dict[object, float] = {}

    def hurry(self, reference: str) -> None:
        self._due_at.pop(reference, None)

    def postpone(self, reference: str) -> None:
        self._due_at[reference] = time.time() + IDLE_EVERY_S

    def tick(self, watches: list[Watch], configuration: Configuration) -> None:
        for watch in watches:
            self._start(watch.record["reference"], partial(self._fetch, watch))
        for destination in destinations(configuration):
            self._start(destination.cursors, partial(self._send, destination))

    def _start(self, key: object, work: Callable[[], float]) -> None:
        """The work returns how long until it is due again: by the wall clock, which goes on through a sleep."""

        def run() -> None:
            pause: float = IDLE_EVERY_S
            self._due_at[key] = 0
            try:
                pause = work()
            except Exception:
                log.exception("could not relay %s", key)
            if key in self._due_at:  # else it was hurried meanwhile
                self._due_at[key] = time.time() + pause
            self._running.discard(key)

        if key not in self._running and not 0 < self._due_at.get(key, 0) - time.time() <= IDLE_EVERY_S:
            self._running.add(key)
            in_background(run)

    def _fetch(self, watch: Watch) -> float:
        try:
            snapshot = watch.fetch()
            caches, fetched_at = [SpoolCache(watch.name, root) for root in watch.roots.values()], time.time()
            live = {stream.name for cache in caches for stream in cache.live_streams()}
            seen = live, {name for cache in caches for name in cache.names("open")}
            tracked = self._tracked.get(watch.name, None if watch.is_busy else seen)
            if seen != tracked:  # a job has begun or ended, or both
                watch.track(fresh_within_s=CHANGE_TRACKED_WITHIN_S)
            if watch.tracked_at >= fetched_at or not watch.is_busy:
                self._tracked[watch.name] = seen
        except ProvisionError as error:
            log.debug("%s: %s", watch.name, error.cause)
            watch.problem = error.cause
            return RETRY_S
        watch.problem = None
        for job in (each for whole in watch.jobs for each in (whole, *whole.tasks)):
            if live_page(job.id).with_suffix(".live").exists():
                self._start(live_page(job.id), partial(_refresh_page, snapshot, job))
        return BUSY_EVERY_S if watch.is_busy or live else IDLE_EVERY_S

    def _send(self, destination: Destination) -> float:
        is_behind = True
        try:
            while is_behind:
                results = [send(cache, destination, BACKLOG_SLICE_S) for cache in SpoolCache.every()]
                is_behind = any(each.is_behind for each in results)
        except ProvisionError as error:
            if self.problems.get(destination.name) != error.cause:
                log.warning("%s", error.cause)
            self.problems[destination.name] = error.cause
            return RETRY_S
        self.problems[destination.name] = None
        return 0


def _refresh_page(snapshot: ClusterSnapshot, job: JobInfo) -> float:
    started = time.monotonic()
    reports = [Report.of(snapshot.cluster, run, snapshot.streams(run)) for run in runs_of(job)]
    write_live_page(reports, job.id, refreshes=not job.is_over)
    return min(IDLE_EVERY_S, 20 * (time.monotonic() - started))
