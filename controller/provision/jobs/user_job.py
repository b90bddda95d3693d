"""A job that the user has submitted, as the laptop knows it."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from provision.config.units import whole_number
from provision.jobs import sweep
from provision.jobs.standing import Standing
from provision.layout import Layout
from provision.records import Record
from provision.schedulers.slurm_queue import TERMINAL_STATES


@dataclass(frozen=True)
class UserJob:
    """A job, or one task of an array, whose id is the job's with `_N`."""

    id: str
    layout: Layout
    home: str | None  # the node that keeps it, if that shares no home with the host
    record: Record
    standing: Standing
    notes: dict[str, str]  # of its latest attempt
    restarts: int
    slurm_id: str | None
    expected_start: int | None
    task: int | None = None
    point: sweep.Point | None = None
    tasks: tuple["UserJob", ...] = ()
    is_cancelled: bool = False  # by `cancel`, though it may not have gone yet
    earlier_s: int = 0  # how long the attempts before the latest ran
    is_ours: bool | None = None  # whether it is of the project that the user stands in, if they stand in one

    @property
    def state(self) -> str:
        return self.standing.state

    @property
    def is_over(self) -> bool:
        return self.state in TERMINAL_STATES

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
        return (
            self.record["script_folder"]
            or f"{self.layout.job(self.id if self.point else self.parent_id)}/work"
        )

    @property
    def began(self) -> int | None:
        return min(self._times("began"), default=None)

    @property
    def ended(self) -> int | None:
        is_waiting_again = self.state == "PENDING" and not self.tasks
        return max(self._times("ended"), default=None) if self.is_over or is_waiting_again else None

    @property
    def attempt_s(self) -> int | None:
        """How long the latest attempt has run."""
        end = self.ended or (None if self.is_over or self.state == "PENDING" else int(time.time()))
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
        number, task = (self.slurm_id or "").partition("_")[0], None if self.task is None else str(self.task)
        known = {
            "j": None if self.record["array"] else number,
            "A": number,
            "a": task,
            "x": self.record["name"],
        }
        return log_path(self.record[stream], known)

    def as_json(self) -> dict[str, Any]:
        return {
            "job": self.id,
            "name": self.record["name"],
            "state": self.state,
            "exit_code": self.standing.exit_code,
            "reason": self.standing.reason,
            "slurm_id": self.slurm_id,
            "node": self.notes.get("node") or self.record["node"],
            "gpus": self.record["gpus"],
            "submitted": self.record["created"],
            "expected_start": self.expected_start,
            "elapsed_s": self.elapsed_s,
            "restarts": self.restarts,
            "command": self.record["command"],
            "folder": self.work,
            "log": self.log(),
            "parameters": self.point,
            "tasks": [task.as_json() for task in self.tasks],
        }


def log_path(pattern: str, known: Mapping[str, str | None]) -> str:
    """Fills in those of Slurm's % letters that are known."""

    def fill(letter: re.Match[str]) -> str:
        value = known.get(letter[2])
        return value.zfill(int(letter[1] or 0)) if value else letter[0]

    return re.sub(r"%(\d?)(.)", fill, pattern)
