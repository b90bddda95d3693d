"""`provision pull JOB`: what a job wrote, and its log, without the code and data that it was given."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from provision.config.settings import Settings
from provision.core import records
from provision.core.errors import TemporaryError, UsageError
from provision.core.platform import system
from provision.core.safe_text import is_minted_id, slug
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.ssh.helpers.tree import Entry
from provision.transfer.fingerprints import digest_of
from provision.transfer.hazards import acts_by_itself, refuse_pulled_links
from provision.transfer.history import FileVersion, History, Pair, record_results
from provision.transfer.job_provenance import write_provenance
from provision.transfer.options import TransferOptions
from provision.transfer.push_pull import TransferResult, local_path, sole_writer, transfer_for
from provision.transfer.sides import Transfer
from provision.transfer.sync import NoSuchFile, Sync, TransferStats
from provision_agent.supervisor.work_folder import Given

CLOCK_SLACK_S = 2


class _JobHistory(History):
    """A laptop's file that is still what the job was given can give way to what the job made of it."""

    def __init__(self, settings: Settings, transfer: Transfer, jobs: list[JobInfo]) -> None:
        super().__init__(settings)
        texts = transfer.there.each("read", [f"{job.work}.given" for job in jobs])
        self.given: dict[str, Given | None] = {
            job.work: records.decode(text).get("files") for job, text in zip(jobs, texts, strict=True)
        }
        self._code = {
            f"{work}/{name}": FileVersion(-1, 0, str(row[2])[1:])
            for work, files in self.given.items()
            for name, row in (files or {}).items()
            if row and row[2]
        }

    def agreed(self, pairs: list[Pair]) -> list[FileVersion | None]:
        found = zip(pairs, super().agreed(pairs), strict=True)
        return [own or self._code.get(remote) for (_, remote), own in found]


def pull_job(
    tracker: Tracker, job: JobInfo, part: str, destination: str | None, options: TransferOptions
) -> TransferResult:
    """`part` is a path in the job's folder, or empty for all that it wrote."""
    _check(job, options)
    settings, stats = tracker.connector.settings, TransferStats()
    into = local_path(settings, destination or _folder_name(job)).rstrip("/") or "/"
    if Path(into).is_file():
        raise UsageError(f"{into} is a file", "name a folder to pull the job into")
    opening = transfer_for(tracker, "", f"Pulling {job.id}", options.dry_run, job.home)
    with opening as transfer, sole_writer(into):
        if not destination and not options.dry_run:
            _make_ignored_folder(into)
        tasks = [task for task in job.tasks if task.began] or [job]
        is_sweep = job.tasks and job.point_names
        folders = {f"{into}/{task.task}": task for task in tasks} if is_sweep else {into: job}
        history = _JobHistory(settings, transfer, [*folders.values()])
        sync = partial(Sync, transfer, history, True, options=options)
        if part:
            _pull_part(sync, folders, part, stats)
        for folder, task in folders.items() if not part else ():
            sync(task.work, folder).run(stats, _written_by(transfer, history, task))
        if not options.dry_run:
            record_results((local, version.digest) for (local, _), version in stats.agreed.items())
        for log, name in _logs_of(transfer, tasks) if not part else ():
            sync(log, f"{into}/{name}").run(stats, keep=lambda _: False)
        if not (part or options.dry_run or options.include):
            write_provenance(transfer, job, into)
    if not job.is_over:
        tracker.ui.tell("note", f"{job.id} is still running: pull it again when it has ended.")
    return TransferResult(tracker.name, into, stats, transfer.moved_bytes, options.dry_run)


def _check(job: JobInfo, options: TransferOptions) -> None:
    if options.delete:
        raise UsageError("--delete is for a folder, not for a job", "leave it out")
    if not job.began and not job.restarts:
        error = UsageError if job.is_over else TemporaryError
        raise error(f"{job.id} has not run", f"see `provision jobs {job.id}`")


def _logs_of(transfer: Transfer, tasks: list[JobInfo]) -> Iterator[tuple[str, str]]:
    """Those outside the folders that the tasks ran in, each with its name here."""
    logs = sorted({task.log(each) for task in tasks for each in ("log", "error_log")})
    for log in transfer.there.look(logs, follow=True):
        if log.kind == "file" and not any(log.name.startswith(f"{task.work}/") for task in tasks):
            name = slug(posixpath.basename(log.name))
            is_safe = system.is_file_name(name) and not acts_by_itself(name)
            yield log.name, name if is_safe else f"job-{name}.log"


def _folder_name(job: JobInfo) -> str:
    if not (is_minted_id(job.id) and system.is_file_name(job.id)):
        cause = f"'{job.id}' is not an id that provision gives"
        raise UsageError(cause, "name a folder to pull the job into")
    return job.id


def _make_ignored_folder(folder: str) -> None:
    """Or the next submit would send it back."""
    refuse_pulled_links(folder)
    Path(folder).mkdir(exist_ok=True)
    with suppress(FileExistsError), Path(folder, ".gitignore").open("x") as file:  # never through a link
        file.write("*\n")


def _pull_part(sync: partial[Sync], folders: dict[str, JobInfo], part: str, stats: TransferStats) -> None:
    """Some of a sweep's tasks may lack it."""
    absent = 0
    for folder, task in folders.items():
        target = posixpath.normpath(posixpath.join(folder, posixpath.basename(part)))
        try:
            sync(posixpath.join(task.work, part), target).run(stats)
        except NoSuchFile:
            stats.skipped[target], absent = "its task wrote no such file", absent + 1
            if absent == len(folders):
                raise


def _written_by(transfer: Transfer, history: _JobHistory, job: JobInfo) -> Callable[[Entry], bool]:
    if job.record["script_folder"]:  # it ran among other files, so only their times can tell
        start = job.record["created"] if job.restarts else job.began or 0
        end = (job.is_over and job.ended) or float("inf")
        return lambda entry: entry.kind == "file" and start <= entry.mtime_ns / 1e9 <= end + CLOCK_SLACK_S
    if (given := history.given[job.work]) is None:
        return _newer_than_ready(transfer, job)

    def is_written(entry: Entry) -> bool:
        if entry.kind == "folder" or "__pycache__/" in entry.name:
            return False
        row = given.get(entry.name, [-1, 0])
        if entry.kind == "link":
            return row is not None and row[2:] != ["l" + digest_of(entry.detail)]
        return row is None or [entry.size, entry.mtime_ns] != row[:2]

    return is_written


def _newer_than_ready(transfer: Transfer, job: JobInfo) -> Callable[[Entry], bool]:
    """A folder with no record of what it was given has a list of the names."""
    listed = transfer.there.each("read", [f"{job.work}.code"])[0].split("\0")
    given = {name.removeprefix("./") for name in listed}
    ready_ns = transfer.there.look([f"{job.work}.ready"])[0].mtime_ns
    return lambda entry: (
        entry.kind != "folder"
        and "__pycache__/" not in entry.name
        and ((entry.kind == "file" and entry.mtime_ns > ready_ns) or entry.name not in given)
    )
