"""A job as its folder and the scheduler last showed it."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING, Any

from provision.core.frozen import frozen
from provision.core.jobs import JobState, JobStatus, Resources
from provision.core.layout import Layout
from provision.core.records import Record
from provision.core.units import whole_number
from provision.jobs import sweep
from provision.schedulers.registry import schedulers

if TYPE_CHECKING:
    from provision.schedulers.base import Scheduler

# In a job's folder.
RECIPE_FILE, PATCH_FILE, GIT_FILE = "recipe.json", "changes.patch", "bin/git"


@frozen
class JobInfo:
    """A job, or one task of an array, whose id is the job's with `_N`."""

    id: str
    layout: Layout
    home: str | None  # the node that keeps it, if that shares no home with the host
    record: Record
    status: JobStatus
    notes: dict[str, str]  # of its latest attempt
    restarts: int
    scheduler_id: str | None
    expected_start: int | None
    task: int | None = None
    point: sweep.Point | None = None
    tasks: tuple[JobInfo, ...] = ()
    is_cancelled: bool = False  # by `cancel`, though it may not have gone yet
    earlier_s: int = 0  # how long the attempts before the latest ran
    is_ours: bool | None = None  # whether it is of the project that the user works in, if there is one
    has_exited: bool = False  # and recorded how
    needs_verdict: bool = False  # only the scheduler knows how it ended, and it will forget
    is_forgotten: bool = False  # the queue was asked, and does not list it
    # Of one that was given several clusters. handover.sh describes the files.
    is_movable: bool = False  # until it starts, or is pinned
    is_arriving: bool = False  # a copy that has not been admitted
    moved_to: str | None = None
    move_token: str = ""
    is_delivered: bool = False  # its copy there has been admitted
    # Of a set-up job.
    result: str = ""
    node_facts: str = ""
    log_tail: str = ""  # unless it succeeded

    @property
    def state(self) -> JobState:
        return self.status.state

    @property
    def is_over(self) -> bool:
        return self.state.is_final

    @property
    def succeeded(self) -> bool:
        return self.state == JobState.COMPLETED

    @property
    def is_setup(self) -> bool:
        return bool(self.record["kind"] != "user")

    @property
    def scheduler(self) -> type[Scheduler]:
        return schedulers()[self.record["scheduler"]]

    @property
    def resources(self) -> Resources:
        """With the defaults and the site's rules applied."""
        return Resources(**self.record["resources"])

    @property
    def asked_for(self) -> Resources:
        return Resources(**self.record["request"]["resources"])

    @property
    def moved_from(self) -> list[str]:
        names = self.record.get("moved_from")
        return [*map(str, names)] if isinstance(names, list) else []

    @property
    def parent_id(self) -> str:
        return self.id if self.task is None else self.id.rpartition("_")[0]

    @property
    def folder(self) -> str:
        return self.layout.job(self.id)

    @property
    def attempt(self) -> str:
        return f"{self.folder}/attempt-{self.restarts}"

    @property
    def role(self) -> str | None:
        role: str | None = self.record["request"].get("role")
        return role

    @property
    def start_in(self) -> str:
        return f"{self.work}/{self.record['subfolder']}".removesuffix("/.")

    @property
    def point_names(self) -> list[str]:
        return [*((self.tasks[0] if self.tasks else self).point or {})]

    @property
    def work(self) -> str:
        folder = self.layout.job(self.id if self.point else self.parent_id)
        return self.record["script_folder"] or f"{folder}/work"

    @property
    def began(self) -> int | None:
        return min(self._times("began"), default=None)

    @property
    def ended(self) -> int | None:
        is_waiting_again = self.state == JobState.PENDING and not self.tasks
        return max(self._times("ended"), default=None) if self.is_over or is_waiting_again else None

    @property
    def changed_at(self) -> float:
        return float(self.ended or self.began or self.record["created"])

    @property
    def attempt_s(self) -> int | None:
        """How long the latest attempt has run."""
        end = self.ended or (None if self.is_over or self.state == JobState.PENDING else int(time.time()))
        return max(0, end - self.began) if self.began and end else None

    @property
    def elapsed_s(self) -> int | None:
        """Over all its attempts. An array's is its longest task's at least."""
        own = self.attempt_s if not self.earlier_s else self.earlier_s + (self.attempt_s or 0)
        times = [own, *(task.elapsed_s for task in self.tasks)]
        return max((each for each in times if each is not None), default=None)

    def _times(self, note: str) -> list[int]:
        times = (whole_number(each.notes.get(note, "")) for each in self.tasks or [self])
        return [moment for moment in times if moment is not None]

    def log(self, stream: str = "log") -> str:
        """Where the job found its output going, or else where it was sent."""
        if not self.tasks and self.notes.get(stream, "").startswith("/"):
            return self.notes[stream]
        return self.scheduler.log_path(
            self.record[stream], self.record["name"], self.scheduler_id, self.task, bool(self.record["array"])
        )

    @property
    def env_version(self) -> str | None:
        """Where GPUs have different versions, the one that it got."""
        known = [str(each) for each in self.record.get("env_versions", [])]
        if noted := re.search(r"/versions/([^/]+)/env/bin/python$", self.notes.get("python", "")):
            return noted[1]
        return known[0] if len(known) == 1 else None

    @property
    def provenance(self) -> dict[str, Any]:
        about, size = self.record.get("provenance") or {}, self.resources
        return {
            **{name: about.get(name) for name in ("commit", "branch", "dirty", "rerun_of")},
            "submodules": about.get("submodules", {}),
            "not_in_patch": about.get("not_in_patch", []),
            "snapshot": self.record.get("snapshot"),
            "env": self.record["env"],
            "env_version": self.env_version,
            "image": self.record.get("image"),
            "command": self.record["command"],
            "size": {
                "gpus": self.record["gpus"],
                **{
                    name: getattr(size, name)
                    for name in ("cpus", "memory_mib", "time_s", "nodes", "partition")
                },
            },
            "node": self.notes.get("node") or self.record["node"],
            "gpu": self.notes.get("gpu"),
            "driver": self.notes.get("driver"),
        }

    def as_json(self) -> dict[str, Any]:
        return {
            "job": self.id,
            "name": self.record["name"],
            "state": self.state,
            "exit_code": self.status.exit_code,
            "reason": self.status.reason,
            "slurm_id": self.scheduler_id,
            "node": self.notes.get("node") or self.record["node"],
            "gpus": self.record["gpus"],
            "submitted": self.record["created"],
            "expected_start": self.expected_start,
            "elapsed_s": self.elapsed_s,
            "restarts": self.restarts,
            "moved_from": self.moved_from,
            "command": self.record["command"],
            "folder": self.work,
            "log": self.log(),
            "parameters": self.point,
            "provenance": self.provenance,
            "tasks": [task.as_json() for task in self.tasks],
        }
