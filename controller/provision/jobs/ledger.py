"""The jobs that a user has submitted, from their folders and one look at the queue. Pure."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from types import UnionType

from provision.config.units import whole_number
from provision.errors import BadInput
from provision.jobs import standing, sweep
from provision.jobs.folders import Folder, parse_folders
from provision.jobs.standing import Circumstances, Standing
from provision.jobs.user_job import UserJob
from provision.layout import Layout
from provision.records import Record
from provision.remote.script import Output
from provision.safe_words import is_name
from provision.schedulers.sbatch_options import array_tasks
from provision.schedulers.slurm_queue import QueueEntry, liveliest, parse_squeue

_RECORD_TYPES: dict[str, type | UnionType] = {
    **dict.fromkeys(("name", "scheduler", "command", "subfolder", "log", "error_log"), str),
    **dict.fromkeys(("node", "array", "env", "project", "script_folder"), str | None),
    **dict.fromkeys(("options", "request"), dict),
    "created": int | float,
    "gpus": int,
}


def parse_ledger(output: Output, home: str | None) -> list[UserJob]:
    ledger = _Ledger(output, home)
    jobs = []
    for name, folder in ledger.folders.items():
        if _is_users(folder.record) and is_name(name):  # it goes into paths, and commands to paste
            with suppress(BadInput):  # its array or its sweep is damaged
                jobs.append(ledger.job(name))
    return jobs


def _is_users(record: Record) -> bool:
    """One that was edited or damaged counts as absent, and hides no other job."""
    return record.get("kind") == "user" and all(
        name in record and isinstance(record[name], kind) for name, kind in _RECORD_TYPES.items()
    )


class _Ledger:
    def __init__(self, output: Output, home: str | None) -> None:
        self.folders, self._layout, self._home = parse_folders(output), Layout(output.section("root")), home
        queue = parse_squeue(output.section("squeue"))
        self._queue_answered = queue is not None
        # By the script's path, since Slurm's numbers come round again.
        self._entries: dict[str, list[QueueEntry]] = defaultdict(list)
        for entry in queue or []:
            if own := re.search(r"/jobs/([^/]+)/run\.sh", entry.command):
                for name in [f"{own[1]}_{task}" for task in entry.tasks] or [own[1]]:
                    self._entries[name].append(entry)

    def job(self, name: str) -> UserJob:
        whole = self._one(name, None, None)
        if not whole.record["array"]:
            return whole
        points = sweep.grid(whole.record["request"]["sweep"])
        tasks = tuple(
            replace(self._one(name, task, whole.standing), point=points[task] if points else None)
            for task in array_tasks(whole.record["array"])
        )
        slurm_id = next((task.slurm_id.partition("_")[0] for task in tasks if task.slurm_id), None)
        return replace(whole, standing=_together(tasks), tasks=tasks, slurm_id=slurm_id)

    def _one(self, parent_id: str, task: int | None, parent_standing: Standing | None) -> UserJob:
        name = parent_id if task is None else f"{parent_id}_{task}"
        parent, own = self.folders[parent_id], self.folders.get(name) or Folder()
        attempt, entry = own.latest, liveliest(self._entries.get(name, []))
        # Once Slurm has numbered a job, it is in the queue or it is over.
        is_new = parent.is_new and not parent.scheduler_id
        job = Circumstances(attempt, is_new, parent.is_cancelled or own.is_cancelled)
        if parent.record["scheduler"] == "slurm":
            found = standing.under_slurm(job, entry, self._queue_answered, parent.verdicts.get(name))
        else:
            found = standing.on_bare_node(job, parent_standing)
        number = (entry and entry.job_number) or attempt.notes.get("slurm_id") or parent.scheduler_id
        slurm_id = f"{number}_{task}" if number and task is not None else number
        start = whole_number(entry.start) if entry and entry.state == "PENDING" else None
        restarts = max(own.attempts, default=0)
        return UserJob(
            name,
            self._layout,
            self._home,
            parent.record,
            found,
            attempt.notes,
            restarts,
            slurm_id,
            start,
            task,
            is_cancelled=job.is_cancelled,
            earlier_s=sum(each.ran_s for each in own.attempts.values() if each is not attempt),
        )


def _together(tasks: tuple[UserJob, ...]) -> Standing:
    """An array is as its liveliest task, and once all are over, as its worst."""

    def weight(task: UserJob) -> tuple[bool, bool, bool, bool]:
        is_running = not task.is_over and task.state != "PENDING"
        return is_running, not task.is_over, task.state != "COMPLETED", task.state != "CANCELLED"

    found = max(tasks, key=weight).standing
    return Standing(found.state, found.exit_code, found.reason)
