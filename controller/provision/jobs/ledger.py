"""A cluster's jobs, from their folders and one look at the queue. Pure."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from types import UnionType

from provision.core import records
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.jobs import JobState, JobStatus, Resources, array_tasks
from provision.core.layout import Layout
from provision.core.records import Record
from provision.core.safe_text import is_name
from provision.core.units import whole_number
from provision.jobs import sweep
from provision.jobs.job import JobInfo
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.schedulers.registry import queue_script, schedulers
from provision.schedulers.status import AttemptRecord, AttemptState, QueuedJob, needs_verdict
from provision.ssh.script import Output, script

_RECORD_TYPES: dict[str, type | UnionType] = {
    **dict.fromkeys(("name", "scheduler", "command", "subfolder", "log", "error_log"), str),
    **dict.fromkeys(("node", "array", "env", "project", "script_folder"), str | None),
    **dict.fromkeys(("options", "request"), dict),
    "created": int | float,
    "gpus": int,
}
_HANDOVER_FILES = ("movable", "claim", "delivered", "arriving", "arrival")
_LINE = re.compile(r"([^/:]+)/(?:attempt-(\d{1,9})/)?([\w.-]+):(.*)")


@dataclass
class JobFolder:
    record: Record = field(default_factory=dict)
    scheduler_id: str | None = None
    is_new: bool = False
    is_cancelled: bool = False
    verdicts: dict[str, JobStatus] = field(default_factory=dict)  # by the id of the job or its task
    attempts: dict[int, AttemptRecord] = field(default_factory=lambda: defaultdict(AttemptRecord))
    results: dict[str, str] = field(default_factory=dict)  # a set-up job's `node`, `result` and `log`
    handover: dict[str, str] = field(default_factory=dict)  # the files of a job that can move

    @property
    def latest(self) -> AttemptRecord:
        return self.attempts[max(self.attempts)] if self.attempts else AttemptRecord()


def parse_folders(output: Output) -> dict[str, JobFolder]:
    folders: dict[str, JobFolder] = defaultdict(JobFolder)
    for line in filter(None, map(_LINE.fullmatch, output.section("files").split("\n"))):
        name, attempt, file, text = line.groups()
        folder = folders[name]
        if file == "notes" and attempt:
            key, _, value = text.partition("=")
            folder.attempts[int(attempt)].notes[key] = value
        elif file == "exit" and attempt and (code := whole_number(text)) is not None:
            folder.attempts[int(attempt)].exit_code = code
        elif file == "job.json":
            folder.record = records.decode(text)
        elif file == "scheduler-id":
            folder.scheduler_id = text
        elif file in _HANDOVER_FILES:
            folder.handover[file] = text
        elif file == "cancelled":
            folder.is_cancelled = True
        elif file == "verdicts" and (said := re.fullmatch(r"(\S+) ([A-Z_]+) (\d{1,9}|-)", text)):
            folder.verdicts[said[1]] = JobStatus(JobState(said[2]), None if said[3] == "-" else int(said[3]))
    return _with_sections(folders, output)


def _with_sections(folders: dict[str, JobFolder], output: Output) -> dict[str, JobFolder]:
    for part in ("node", "result", "log"):
        for name, text in output.each(part).items():
            folders[name].results[part] = text
    for path in output.section("new").splitlines():
        folders[path.removeprefix("./").partition("/")[0]].is_new = True
    for name, number in re.findall(r"(?m)^(.+)/attempt-(\d{1,9})$", output.section("running")):
        alive = folders[name].attempts[int(number)]
        alive.is_running = alive.exit_code is None
    return dict(folders)


def verdict_line(job_id: str, verdict: JobStatus) -> str:
    return f"{job_id} {verdict.state} {'-' if verdict.exit_code is None else verdict.exit_code}\n"


def ledger_functions(ask_queue: bool) -> str:
    return f"{ATTEMPT_FUNCTIONS}\n{script(__file__, 'ledger.sh', READ_QUEUE=queue_script() if ask_queue else None)}"


def parse_ledger(output: Output, home: str | None) -> list[JobInfo]:
    """A record that was edited or damaged counts as absent, and hides no other job."""
    queues = {name: scheduler.read_queue(output) for name, scheduler in schedulers().items()}
    ledger, jobs = Ledger(parse_folders(output), Layout(output.section("root")), home, queues), []
    for name, folder in ledger.folders.items():
        if _is_whole(folder.record) and is_name(name):  # it goes into paths, and commands to paste
            with suppress(UsageError, TypeError, AttributeError):
                folder.record = _upgraded(folder.record)
                jobs.append(ledger.job(name))
    return jobs


def _is_whole(record: Record) -> bool:
    types = _RECORD_TYPES if record.get("kind") == "user" else {"kind": str, "scheduler": str}
    is_typed = all(name in record and isinstance(record[name], kind) for name, kind in types.items())
    return is_typed and record["scheduler"] in schedulers()


def _upgraded(record: Record) -> Record:
    """One without `resources` has them as sbatch's options, on bare nodes too."""
    from provision.schedulers import syntax

    if record["kind"] != "user":
        return {"created": 0, "array": None} | record
    request, options = dict(record["request"]), record["options"]
    if "resources" not in request:
        typed = request.pop("options", {})
        asked = asdict(syntax.resources_of(typed))
        asked |= {name: request.pop(name, None) for name in ("gpus", "gpu_type", "node")}
        request |= {"name": typed.get("job-name"), "resources": asked}
    if not (given := record.get("resources")):
        given = asdict(syntax.resources_of(options)) | {"gpus": record["gpus"], "node": record["node"]}
    request["resources"] = vars(Resources(**request["resources"]))
    return record | {"resources": vars(Resources(**given)), "request": request}


@frozen
class Ledger:
    folders: dict[str, JobFolder]
    layout: Layout
    home: str | None = None
    queues: dict[str, dict[str, QueuedJob] | None] = field(default_factory=dict)  # by scheduler

    def job(self, name: str) -> JobInfo:
        whole = self._one(name, None, None)
        if not whole.record["array"]:
            return whole
        points = sweep.grid(whole.record["request"]["sweep"])
        listed = array_tasks(whole.record["array"])
        tasks = tuple(
            replace(self._one(name, task, whole.status, index), point=points[task] if points else None)
            for task, index in zip(listed, whole.scheduler.task_indexes(listed), strict=True)
        )
        numbers = (task.scheduler_id.partition("_")[0] for task in tasks if task.scheduler_id)
        return replace(whole, status=_together(tasks), tasks=tasks, scheduler_id=next(numbers, None))

    def _one(
        self, parent_id: str, task: int | None, parent_status: JobStatus | None, index: int = 0
    ) -> JobInfo:
        name = parent_id if task is None else f"{parent_id}_{task}"
        parent, own = self.folders[parent_id], self.folders.get(name) or JobFolder()
        scheduler, attempt = schedulers()[parent.record["scheduler"]], own.latest
        queue = self.queues.get(scheduler.name)
        queued = (queue or {}).get(name if task is None else f"{parent_id}_{index}")
        # Once the scheduler has numbered a job, it is in the queue or it is over.
        is_new = parent.is_new and not parent.scheduler_id
        is_cancelled, verdict = parent.is_cancelled or own.is_cancelled, parent.verdicts.get(name)
        state = AttemptState(attempt, is_new, is_cancelled, queued, queue is not None, verdict, parent_status)
        status, is_setup = scheduler.status(state), parent.record["kind"] != "user"
        if is_setup and status.state == JobState.COMPLETED and attempt.exit_code is None:
            # Its result is what counts, and a shared file system can be slow to show that.
            status = JobStatus(JobState.RUNNING if queued else JobState.FAILED)
        marks = parent.handover
        pointer = records.decode(marks.get("claim", ""))
        if moved_to := str(pointer.get("cluster", "")):
            # Only `cancel` can end it here: its place in this queue has ended by design.
            waits = JobStatus(JobState.PENDING, reason=f"it is being moved to {moved_to}")
            status, attempt = JobStatus(JobState.CANCELLED) if parent.is_cancelled else waits, AttemptRecord()
        number = (queued and queued.id) or attempt.notes.get("slurm_id") or parent.scheduler_id
        return JobInfo(
            name,
            self.layout,
            self.home,
            parent.record,
            status,
            attempt.notes,
            max(own.attempts, default=0),
            f"{number}_{index}" if number and task is not None else number,
            queued.expected_start if queued else None,
            task,
            is_cancelled=is_cancelled,
            earlier_s=sum(each.ran_s for each in own.attempts.values() if each is not own.latest),
            has_exited=attempt.exit_code is not None,
            needs_verdict=not moved_to and needs_verdict(state, status),
            is_forgotten=not queued and (queue is not None or not scheduler.has_queue),
            is_movable="movable" in marks and "claim" not in marks,
            is_arriving="arriving" in marks and "arrival" not in marks,
            moved_to=moved_to or None,
            move_token=str(pointer.get("token", "")),
            is_delivered="delivered" in marks,
            result=own.results.get("result", ""),
            node_facts=own.results.get("node", ""),
            log_tail=own.results.get("log", ""),
        )


def _together(tasks: tuple[JobInfo, ...]) -> JobStatus:
    """An array is as its liveliest task, and once all are over, as its worst."""

    def weight(task: JobInfo) -> tuple[bool, bool, bool, bool]:
        is_running = not task.is_over and task.state != JobState.PENDING
        return is_running, not task.is_over, not task.succeeded, task.state != JobState.CANCELLED

    return max(tasks, key=weight).status
