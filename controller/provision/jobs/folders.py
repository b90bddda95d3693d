"""What jobs have written of themselves, as ledger.sh prints it. Pure."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from provision.core import records
from provision.core.jobs import JobState, JobStatus
from provision.core.records import Record
from provision.core.units import whole_number
from provision.schedulers.status import AttemptRecord
from provision.ssh.script import Output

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
