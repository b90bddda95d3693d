"""What `provision top` shows of a cluster, as plain data, and keeping that fresh."""

import time
from contextlib import suppress

from provision.config.configuration import Configuration
from provision.config.settings import Settings
from provision.dialogue import Dialogue
from provision.errors import NeedsLogin, ProvisionError
from provision.health.checks.gpu import check_gpus
from provision.health.checks.job import check_jobs
from provision.health.journal import Journal
from provision.jobs.tracker import Tracker, open_tracker
from provision.jobs.user_job import UserJob
from provision.monitoring.copies import SILENT_S
from provision.monitoring.history import training_curves
from provision.monitoring.present import TAIL_BYTES, NodeView, first_value
from provision.monitoring.scene import Scene
from provision.records import Record
from provision.schedulers.sbatch_options import time_limit_s
from provision_agent.progress import main_loss
from provision_agent.spool import plain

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


class Follower:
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
        self._jobs: list[UserJob] = []
        self._queue_due = 0.0

    def follow(self, every_s: float | None, dialogue: Dialogue) -> ProvisionError | None:
        """Once, or for good. A refused login is never tried again."""
        while True:
            try:
                with open_tracker(self._settings, dialogue, read_only=not dialogue.can_ask()) as tracker:
                    self._look(tracker)
                    while every_s:
                        time.sleep(every_s)
                        self._look(tracker)
                return None
            except ProvisionError as error:
                self.latest = self.latest | {"problem": error.cause}
                if not every_s or isinstance(error, NeedsLogin):
                    return error
            time.sleep(RETRY_S)

    def _look(self, tracker: Tracker) -> None:
        """Between queries of the queue, a waiting job keeps the reason that Slurm last gave."""
        asks, earlier = time.time() >= self._queue_due, {job.id: job for job in self._jobs}
        self._queue_due = time.time() + QUEUE_EVERY_S if asks else self._queue_due
        self._jobs = [
            known
            if not asks
            and (known := earlier.get(job.id))
            and not job.is_over
            and (known.is_over or not job.began)
            else job
            for job in tracker.read(ask_slurm=asks)
        ]
        self.latest = described(Scene.fetched(tracker, self._jobs, tracker.roots), self._configuration)


def described(scene: Scene, configuration: Configuration) -> Record:
    def ended_at(job: UserJob) -> float:
        return float(job.ended or job.began or job.record["created"])

    waiting = [job for job in scene.jobs if not job.is_over and (job.tasks or job.state != "RUNNING")]
    ended = [
        job
        for job in scene.jobs
        if job.is_over and not job.role and scene.fetched_at - ended_at(job) < ENDED_SHOWN_S
    ]
    shown = [*scene.running, *waiting, *sorted(ended, key=ended_at)[-ENDED_SHOWN:]]
    standing = [
        view
        for unit in scene.standing()
        for view in scene.views(unit)
        if scene.fetched_at - view.heard_at < SILENT_S
    ]
    kept = [
        check for check in Journal(scene.cluster).latest() if not check.subject and check.name != "reachable"
    ]
    checks = [*kept, *check_gpus(scene), *check_jobs(scene, configuration)]
    return {
        "cluster": scene.cluster,
        "read_at": scene.fetched_at,
        "problem": None,
        "jobs": [_job(scene, job) for job in shown],
        "nodes": [{"node": view.node, "heard_at": view.heard_at, "gpus": _gpus([view])} for view in standing],
        "alerts": [check.as_json() for check in checks if check.status in ("warn", "critical")],
    }


def _job(scene: Scene, job: UserJob) -> Record:
    is_running = job.state == "RUNNING" and not job.tasks
    views = scene.views_of_job(job) if is_running else []
    curves = training_curves(scene.units(job)[-1:], TAIL_BYTES) if is_running else {}
    name, last = main_loss(curves), {name: plain(curve.values[-1]) for name, curve in curves.items()}
    document = {key: value for key, value in job.as_json().items() if key != "tasks"}
    if job.tasks:
        document["reason"] = f"{sum(task.is_over for task in job.tasks)} of {len(job.tasks)} tasks over"
    return document | {
        "time_limit_s": time_limit_s(job.record["options"]),
        "heard_at": min((view.heard_at for view in views), default=None),
        "readings": _gpus(views),
        "cpus_used": sum(view.rate("job_cpu_seconds_total") or 0 for view in views) if views else None,
        **{
            key: sum(view.value(f"job_{key}") or 0 for view in views) or None
            for key in ("cpus", "memory_used_bytes", "memory_limit_bytes")
        },
        **{
            key: first_value(views, f"training_{key}")
            for key in ("steps_per_second", "progress_ratio", "remaining_seconds")
        },
        "last": last,
        "loss_name": name,
        "loss": _thinned([*curves[name].values]) if name else [],
    }


def _gpus(views: list[NodeView]) -> list[Record]:
    return [
        {
            "node": view.node,
            "gpu": each["gpu"],
            **{key: view.value(f"gpu_{key}", gpu=each["gpu"]) for key in _GPU_VALUES},
        }
        for view in views
        for each in view.labels_of("gpu_up")
        if "gpu" in each
    ]


def _thinned(values: list[float]) -> list[float | str]:
    count, means = min(SPARK_POINTS, len(values)), []
    for part in (values[len(values) * at // count : len(values) * (at + 1) // count] for at in range(count)):
        with suppress(OverflowError):
            means.append(plain(sum(part) / len(part)))
    return means
