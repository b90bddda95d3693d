"""What `provision top` shows of a cluster, as plain data, and keeping that fresh."""

import time
from contextlib import suppress

import tenacity

from provision.config.configuration import Configuration
from provision.config.settings import Settings
from provision.core.errors import LoginError, ProvisionError
from provision.core.jobs import JobState
from provision.core.records import Record
from provision.core.ui import UI
from provision.health.checks.gpu import check_gpus
from provision.health.checks.job import check_jobs, rules_without_readings
from provision.health.journal import Journal
from provision.jobs.job import JobInfo
from provision.jobs.opening import open_tracker
from provision.jobs.tracker import Tracker
from provision.metrics.cache import SILENT_S
from provision.metrics.history import training_curves
from provision.metrics.notices import PATIENCE_S, nothing_read
from provision.metrics.snapshot import TAIL_BYTES, ClusterSnapshot, NodeView, first_value
from provision_agent.spool import plain
from provision_agent.training.progress import main_loss

QUEUE_EVERY_S, RETRY_S = 60, 15
ENDED_SHOWN_S, ENDED_SHOWN = 3600, 3
SPARK_POINTS = 24
_GPU_VALUES = (
    "utilization_ratio",
    "memory_used_bytes",
    "memory_total_bytes",
    "temperature_celsius",
    "power_watts",
)


class ClusterMonitor:
    def __init__(self, settings: Settings, configuration: Configuration) -> None:
        self._settings, self._configuration = settings, configuration
        self.latest: Record = {
            "cluster": settings.name,
            "read_at": None,
            "problem": None,
            "jobs": [],
            "nodes": [],
            "alerts": [],
        }
        self._jobs: list[JobInfo] = []
        self._queue_due = 0.0

    def follow(self, every_s: float | None, ui: UI) -> ProvisionError | None:
        """Once, or for good. A refused login is never tried again."""

        def note(state: tenacity.RetryCallState) -> None:
            self.latest = self.latest | {"problem": str(state.outcome and state.outcome.exception())}

        def watch() -> None:
            with open_tracker(self._settings, ui, read_only=not ui.can_ask()) as tracker:
                self._look(tracker)
                while every_s:
                    time.sleep(every_s)
                    self._look(tracker)

        def is_passing(error: BaseException) -> bool:
            return bool(every_s) and isinstance(error, ProvisionError) and not isinstance(error, LoginError)

        retry = tenacity.retry_if_exception(is_passing)
        try:
            tenacity.Retrying(retry=retry, wait=tenacity.wait_fixed(RETRY_S), before_sleep=note)(watch)
        except ProvisionError as error:
            self.latest = self.latest | {"problem": error.cause}
            return error
        return None

    def _look(self, tracker: Tracker) -> None:
        """Between queries of the queue, a waiting job keeps the reason that the scheduler last gave."""
        asks, earlier = time.time() >= self._queue_due, {job.id: job for job in self._jobs}
        self._queue_due = time.time() + QUEUE_EVERY_S if asks else self._queue_due
        jobs = tracker.read(ask_queue=asks, recent=True)
        for at, job in enumerate(jobs):
            known = earlier.get(job.id)
            if known and not (asks or job.is_over or job.moved_to) and (known.is_over or not job.began):
                jobs[at] = known
        self._jobs = jobs
        self.latest = described(ClusterSnapshot.of_present(tracker, jobs), self._configuration)


def described(snapshot: ClusterSnapshot, configuration: Configuration) -> Record:
    jobs, now = snapshot.jobs, snapshot.fetched_at
    waiting = [job for job in jobs if not job.is_over and (job.tasks or job.state != JobState.RUNNING)]
    ended = [job for job in jobs if job.is_over and not job.role and now - job.changed_at < ENDED_SHOWN_S]
    shown = [*snapshot.running, *waiting, *sorted(ended, key=lambda job: job.changed_at)[-ENDED_SHOWN:]]
    views = (view for stream in snapshot.standing() for view in snapshot.views(stream))
    standing = [view for view in views if now - view.heard_at < SILENT_S]
    latest = Journal(snapshot.cluster).latest()
    kept = [check for check in latest if not check.subject and check.name != "reachable"]
    checks = [*kept, *check_gpus(snapshot), *check_jobs(snapshot, configuration)]
    return {
        "cluster": snapshot.cluster,
        "read_at": snapshot.fetched_at,
        "problem": None,
        "jobs": [_job(snapshot, job) for job in shown],
        "nodes": [{"node": view.node, "heard_at": view.heard_at, "gpus": _gpus([view])} for view in standing],
        "alerts": [check.as_json() for check in checks if check.status in ("warn", "critical")],
    }


def _job(snapshot: ClusterSnapshot, job: JobInfo) -> Record:
    is_running = job.state == JobState.RUNNING and not job.tasks
    views = snapshot.views_of_job(job) if is_running else []
    curves = training_curves(snapshot.streams(job)[-1:], TAIL_BYTES, is_live=True) if is_running else {}
    name, last = main_loss(curves), {name: plain(curve.values[-1]) for name, curve in curves.items()}
    document = {key: value for key, value in job.as_json().items() if key != "tasks"}
    if job.tasks:
        document["reason"] = f"{sum(task.is_over for task in job.tasks)} of {len(job.tasks)} tasks over"
    document |= {
        "time_limit_s": job.resources.time_s,
        "heard_at": min((view.heard_at for view in views), default=None),
        "readings": _gpus(views),
        "cpus_used": sum(view.rate("job_cpu_seconds_total") or 0 for view in views) if views else None,
    }
    for key in ("cpus", "memory_used_bytes", "memory_limit_bytes"):
        document[key] = sum(view.value(f"job_{key}") or 0 for view in views) or None
    for key in ("steps_per_second", "progress_ratio", "remaining_seconds"):
        document[key] = first_value(views, f"training_{key}")
    loss = _thinned([*curves[name].values]) if name else []
    notices = []
    if views and snapshot.running_s(job) >= PATIENCE_S:
        # The curves have only the latest records, which may all be a bar's.
        has_loss = first_value(views, "training_diverged") is not None
        notices = [*(() if has_loss else nothing_read(job, curves)), *rules_without_readings(job, views)]
    document["notices"] = [each._asdict() for each in notices]
    return document | {"last": last, "loss_name": name, "loss": loss}


def _gpus(views: list[NodeView]) -> list[Record]:
    rows = []
    for view in views:
        for gpu in (labels["gpu"] for labels in view.labels_of("gpu_up") if "gpu" in labels):
            values = {key: view.value(f"gpu_{key}", gpu=gpu) for key in _GPU_VALUES}
            rows.append({"node": view.node, "gpu": gpu, **values})
    return rows


def _thinned(values: list[float]) -> list[float | str]:
    count, means = min(SPARK_POINTS, len(values)), []
    for part in (values[len(values) * at // count : len(values) * (at + 1) // count] for at in range(count)):
        with suppress(OverflowError):
            means.append(plain(sum(part) / len(part)))
    return means
