"""A cluster's jobs together with what their agents last said."""

import time
from dataclasses import dataclass, field

from provision.core.frozen import frozen
from provision.core.jobs import JobState
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics.cache import MetricStream, SpoolCache
from provision.metrics.clock import RetimedStream, laptop_time
from provision.metrics.curves import Curve
from provision.metrics.fetching import fetch
from provision.metrics.history import Series, system_curves

RECENT_S, MOST_RECENT = 86400, 50
TAIL_BYTES = 256 << 10  # ten minutes of eight GPUs
CURRENT_S = 100  # slow readings come every 30 seconds
EARLIER_S = 600
Row = tuple[str, dict[str, str], float]


@frozen
class NodeView:
    node: str
    heard_at: float
    curves: dict[Series, Curve]  # those that were still being read

    def rows(self, seconds_before: float = 0) -> list[Row]:
        def at(curve: Curve) -> float:
            since, pairs = self.heard_at - seconds_before, zip(curve.times, curve.values, strict=True)
            return next((value for moment, value in pairs if moment >= since), curve.values[-1])

        return [(series.name, dict(series.labels), at(curve)) for series, curve in self.curves.items()]

    def values(self, name: str, **labels: str) -> list[float]:
        return [curve.values[-1] for curve in self._matching(name, labels)]

    def value(self, name: str, **labels: str) -> float | None:
        return next(iter(self.values(name, **labels)), None)

    def rate(self, name: str) -> float | None:
        """Of a counter, over its last few readings."""
        for curve in self._matching(name, {}):
            times, values = curve.times[-6:], curve.values[-6:]
            return (values[-1] - values[0]) / (times[-1] - times[0]) if times[-1] > times[0] else None
        return None

    def labels_of(self, name: str) -> list[dict[str, str]]:
        return [dict(series.labels) for series in self.curves if series.name == name]

    def _matching(self, name: str, labels: dict[str, str]) -> list[Curve]:
        named = ((series, curve) for series, curve in self.curves.items() if series.name == name)
        return [curve for series, curve in named if labels.items() <= set(series.labels)]


def views_of(stream: MetricStream) -> list[NodeView]:
    curves, views = system_curves([RetimedStream(stream.folder)], TAIL_BYTES), []
    for node in sorted({series.node for series in curves}):
        own = {series: curve for series, curve in curves.items() if series.node == node}
        heard_at = max(curve.times[-1] for curve in own.values())
        current = {series: curve for series, curve in own.items() if heard_at - curve.times[-1] < CURRENT_S}
        views.append(NodeView(node, heard_at, current))
    return views


def first_value(views: list[NodeView], name: str) -> float | None:
    """Of what only one of a job's nodes reports."""
    return next((value for view in views if (value := view.value(name)) is not None), None)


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

    @classmethod
    def of_present(cls, tracker: Tracker, jobs: list[JobInfo]) -> "ClusterSnapshot":
        """Fetches only what its views need, however long the cluster's history is."""
        snapshot = cls(tracker.name, jobs, tracker.roots, time.time())
        wanted = [*snapshot.running, *snapshot._latest_with_gpus()]
        for home, root in snapshot.roots.items():
            ids = {task.id for task in wanted if task.layout.root == root}
            cache, remote = SpoolCache(tracker.name, root), tracker.remote_at(home)
            fetch(cache, remote, ids, tracker.ui, standing_agents=True, awaits_logs=False)
        return snapshot

    @classmethod
    def read(cls, tracker: Tracker) -> "ClusterSnapshot":
        return cls.fetched(tracker, tracker.read(), tracker.roots)

    @property
    def tasks(self) -> list[JobInfo]:
        return [task for job in self.jobs for task in job.tasks or [job]]

    @property
    def running(self) -> list[JobInfo]:
        return [task for task in self.tasks if task.state == JobState.RUNNING]

    def began(self, job: JobInfo) -> float | None:
        """By the laptop's clock, as the views' times are."""
        return job.began and laptop_time(SpoolCache(self.cluster, job.layout.root), job.began)

    def running_s(self, job: JobInfo) -> float:
        """How long its present attempt had run when an agent last reported."""
        began = self.began(job) or self.fetched_at
        return max((view.heard_at - began for view in self.views_of_job(job)), default=0)

    def streams(self, job: JobInfo) -> list[MetricStream]:
        cache = SpoolCache(self.cluster, job.layout.root)
        attempts = (cache.stream(f"{job.id}@{number}") for number in range(job.restarts + 1))
        return [stream for stream in attempts if stream.folder.is_dir()]

    def views(self, stream: MetricStream) -> list[NodeView]:
        if stream.name not in self._views:
            self._views[stream.name] = views_of(stream)
        return self._views[stream.name]

    def views_of_job(self, job: JobInfo) -> list[NodeView]:
        """Of its present attempt."""
        present = (stream for stream in self.streams(job) if stream.attempt == job.restarts)
        return [view for stream in present for view in self.views(stream)]

    def standing(self) -> list[MetricStream]:
        caches = [SpoolCache(self.cluster, root) for root in set(self.roots.values())]
        return [stream for cache in caches for stream in cache.open_streams() if not stream.job]

    def _latest_with_gpus(self) -> list[JobInfo]:
        with_gpus = [task for task in self.tasks if task.record["gpus"] and task.notes]
        latest = [task for task in with_gpus if task.is_over][-MOST_RECENT:]
        return latest + [task for task in with_gpus if not task.is_over]

    def recent_gpu_views(self) -> list[tuple[MetricStream, NodeView]]:
        """Of the last day, the newest first."""
        latest = self._latest_with_gpus()
        since, found = self.fetched_at - RECENT_S, []
        for stream in [*self.standing(), *(stream for task in latest for stream in self.streams(task))]:
            if (stream.note.get("ended_ms") or float("inf")) > since * 1000:
                found += [(stream, view) for view in self.views(stream) if view.heard_at > since]
        return sorted(found, key=lambda pair: -pair[1].heard_at)
