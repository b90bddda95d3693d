"""`provision pull JOB`: what a job wrote, and its log, without the code and data that it was given."""

import posixpath
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from provision import records
from provision.config.settings import Settings, slug
from provision.errors import BadInput, NotYet
from provision.helpers.tree import Entry
from provision.jobs.tracker import Tracker
from provision.jobs.user_job import UserJob
from provision.laptop import system
from provision.safe_words import is_minted_id
from provision.transfer.choices import Choices
from provision.transfer.copying import Copy, NoSuchFile, Tally
from provision.transfer.fingerprints import digest_of
from provision.transfer.hazards import acts_by_itself
from provision.transfer.history import History, Pair, Version, record_results
from provision.transfer.moving import Moved, ferry_for, local_path, sole_writer
from provision.transfer.pulled_links import refuse_pulled_links
from provision.transfer.sides import Ferry
from provision_agent.supervisor.work_folder import Given

CLOCK_SLACK_S = 2


class _JobHistory(History):
    """A laptop's file that is still what the job was given can give way to what the job made of it."""

    def __init__(self, settings: Settings, ferry: Ferry, jobs: list[UserJob]) -> None:
        super().__init__(settings)
        texts = ferry.there.each("read", [f"{job.work}.given" for job in jobs])
        self.given: dict[str, Given | None] = {
            job.work: records.decode(text).get("files") for job, text in zip(jobs, texts, strict=True)
        }
        self._code = {
            f"{work}/{name}": Version(-1, 0, str(row[2])[1:])
            for work, files in self.given.items()
            for name, row in (files or {}).items()
            if row and row[2]
        }

    def agreed(self, pairs: list[Pair]) -> list[Version | None]:
        return [
            own or self._code.get(pair[1]) for pair, own in zip(pairs, super().agreed(pairs), strict=True)
        ]


def pull_job(tracker: Tracker, job: UserJob, part: str, destination: str | None, choices: Choices) -> Moved:
    """`part` is a path in the job's folder, or empty for all that it wrote."""
    if choices.delete:
        raise BadInput("--delete is for a folder, not for a job", "leave it out")

    if not job.began and not job.restarts:
        raise (BadInput if job.is_over else NotYet)(f"{job.id} has not run", f"see `provision jobs {job.id}`")
    into, tally = local_path(destination or _folder_name(job)).rstrip("/") or "/", Tally()
    if Path(into).is_file():
        raise BadInput(f"{into} is a file", "name a folder to pull the job into")
    with ferry_for(tracker, "", f"Pulling {job.id}", choices.dry_run, job.home) as ferry, sole_writer(into):
        if not destination and not choices.dry_run:
            _make_ignored_folder(into)
        units = [unit for unit in job.tasks if unit.began] or [job]
        folders = (
            {f"{into}/{unit.task}": unit for unit in units} if job.tasks and job.point_names else {into: job}
        )
        history = _JobHistory(tracker.connector.settings, ferry, [*folders.values()])
        if part:
            _pull_part(ferry, history, folders, part, choices, tally)
        for folder, unit in folders.items() if not part else ():
            Copy(ferry, history, True, unit.work, folder, choices).run(
                tally, _written_by(ferry, history, unit)
            )
        if not choices.dry_run:
            record_results((local, version.digest) for (local, _), version in tally.agreed.items())
        if not part:
            _pull_logs(ferry, history, units, into, choices, tally)
    if not job.is_over:
        tracker.dialogue.tell("note", f"{job.id} is still running: pull it again when it has ended.")
    return Moved(tracker.name, into, tally, ferry.moved_bytes, choices.dry_run)


def _pull_logs(
    ferry: Ferry, history: History, units: list[UserJob], into: str, choices: Choices, tally: Tally
) -> None:
    logs = sorted({unit.log(each) for unit in units for each in ("log", "error_log")})
    for log in ferry.there.look(logs, follow=True):
        if log.kind == "file" and not any(log.name.startswith(f"{unit.work}/") for unit in units):
            name = slug(posixpath.basename(log.name))
            name = f"job-{name}.log" if acts_by_itself(name) or not system.is_file_name(name) else name
            Copy(ferry, history, True, log.name, f"{into}/{name}", choices).run(tally, keep=lambda _: False)


def _folder_name(job: UserJob) -> str:
    if not (is_minted_id(job.id) and system.is_file_name(job.id)):
        raise BadInput(f"'{job.id}' is not an id that provision gives", "name a folder to pull the job into")
    return job.id


def _make_ignored_folder(folder: str) -> None:
    """Or the next submit would send it back."""
    refuse_pulled_links(folder)
    Path(folder).mkdir(exist_ok=True)
    with suppress(FileExistsError), Path(folder, ".gitignore").open("x") as file:  # never through a link
        file.write("*\n")


def _pull_part(
    ferry: Ferry, history: History, folders: dict[str, UserJob], part: str, choices: Choices, tally: Tally
) -> None:
    """Some of a sweep's tasks may lack it."""
    absent = 0
    for folder, unit in folders.items():
        target = posixpath.normpath(posixpath.join(folder, posixpath.basename(part)))
        try:
            Copy(ferry, history, True, posixpath.join(unit.work, part), target, choices).run(tally)
        except NoSuchFile:
            tally.skipped[target], absent = "its task wrote no such file", absent + 1
            if absent == len(folders):
                raise


def _written_by(ferry: Ferry, history: _JobHistory, job: UserJob) -> Callable[[Entry], bool]:
    if job.record["script_folder"]:  # it ran among other files, so only their times can tell
        start = job.record["created"] if job.restarts else job.began or 0
        end = (job.is_over and job.ended) or float("inf")
        return lambda entry: entry.kind == "file" and start <= entry.mtime_ns / 1e9 <= end + CLOCK_SLACK_S
    if (given := history.given[job.work]) is None:
        return _newer_than_ready(ferry, job)

    def is_written(entry: Entry) -> bool:
        if entry.kind == "folder" or "__pycache__/" in entry.name:
            return False
        row = given.get(entry.name, [-1, 0])
        if entry.kind == "link":
            return row is not None and row[2:] != ["l" + digest_of(entry.detail)]
        return row is None or [entry.size, entry.mtime_ns] != row[:2]

    return is_written


def _newer_than_ready(ferry: Ferry, job: UserJob) -> Callable[[Entry], bool]:
    """A folder with no record of what it was given has a list of the names."""
    listed = ferry.there.each("read", [f"{job.work}.code"])[0].split("\0")
    given = {name.removeprefix("./") for name in listed}
    ready_ns = ferry.there.look([f"{job.work}.ready"])[0].mtime_ns
    return lambda entry: (
        entry.kind != "folder"
        and "__pycache__/" not in entry.name
        and ((entry.kind == "file" and entry.mtime_ns > ready_ns) or entry.name not in given)
    )
