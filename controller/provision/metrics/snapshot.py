"""A cluster's jobs together with what their agents last said."""

import time
from dataclasses import dataclass, field

from provision.core.jobs import JobState
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics.cache import MetricStream, SpoolCache
from provision.metrics.fetching import fetch
from provision.metrics.latest import NodeView, views_of

RECENT_S, MOST_RECENT = 86400, 50


@dataclass
class ClusterSnapshot:
    cluster: str
    jobs: list[JobInfo]
    roots: dict[str | None, str]
    fetched_at: float  # silence is measured up to here, so a laptop's sleep is not taken for an agent's
    _views: dict[str, list[NodeView]] = field(default_factory=dict)

    @classmethod
    def fetched(
        cls, tracker: Tracker, jobs: list[JobInfo], roots: dict[str | None, str]
    ) -> "ClusterSnapshot":
        started = time.time()
        for home, root in roots.items():
            fetch(SpoolCache(tracker.name, root), tracker.remote_at(home), ui=tracker.ui)
        return cls(tracker.name, jobs, roots, started)

    @property
    def tasks(self) -> list[JobInfo]:
        return [task for job in self.jobs for task in job.tasks or [job]]

    @property
    def running(self) -> list[JobInfo]:
        return [task for task in self.tasks if task.state == JobState.RUNNING]

    def streams(self, job: JobInfo) -> list[MetricStream]:
        return SpoolCache(self.cluster, job.layout.root).of_job(job.id)

    def views(self, stream: MetricStream) -> list[NodeView]:
        if stream.name not in self._views:
            self._views[stream.name] = views_of(stream)
        return self._views[stream.name]

    def views_of_job(self, job: JobInfo) -> list[NodeView]:
        """Of its present attempt."""
        return [
            view
            for stream in self.streams(job)
            if stream.attempt == job.restarts
            for view in self.views(stream)
        ]

    def standing(self) -> list[MetricStream]:
        caches = [SpoolCache(self.cluster, root) for root in set(self.roots.values())]
        return [
            cache.stream(name)
            for cache in caches
            for name in sorted(cache.names("open"))
            if name.startswith("@")
        ]

    def recent_gpu_views(self) -> list[tuple[MetricStream, NodeView]]:
        """Of the last day, the newest first."""
        with_gpus = [task for task in self.tasks if task.record["gpus"] and task.notes]
        latest = [task for task in with_gpus if task.is_over][-MOST_RECENT:] + [
            t for t in with_gpus if not t.is_over
        ]
        streams = [*self.standing(), *(stream for task in latest for stream in self.streams(task))]
        fresh = [
            stream
            for stream in streams
            if (stream.note.get("ended_ms") or float("inf")) > (self.fetched_at - RECENT_S) * 1000
        ]
        found = [
            (stream, view)
            for stream in fresh
            for view in self.views(stream)
            if self.fetched_at - view.heard_at < RECENT_S
        ]
        return sorted(found, key=lambda pair: -pair[1].heard_at)
