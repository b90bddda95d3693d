"""What jobs have written of themselves, as ledger.sh prints it. Pure."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from provision import records
from provision.config.units import whole_number
from provision.records import Record
from provision.remote.script import Output
from provision.schedulers.slurm_queue import Accounted

_LINE = re.compile(r"([^/:]+)/(?:attempt-(\d{1,9})/)?([\w.-]+):(.*)")


@dataclass
class Attempt:
    notes: dict[str, str] = field(default_factory=dict)
    exit_code: int | None = None
    is_running: bool = False  # known only where there is no scheduler

    @property
    def ran_s(self) -> int:
        began, ended = (whole_number(self.notes.get(name, "")) for name in ("began", "ended"))
        return max(0, ended - began) if began and ended else 0


@dataclass
class Folder:
    record: Record = field(default_factory=dict)
    scheduler_id: str | None = None
    is_new: bool = False
    is_cancelled: bool = False
    verdicts: dict[str, Accounted] = field(default_factory=dict)  # by the id of the job or its task
    attempts: dict[int, Attempt] = field(default_factory=lambda: defaultdict(Attempt))

    @property
    def latest(self) -> Attempt:
        return self.attempts[max(self.attempts)] if self.attempts else Attempt()


def parse_folders(output: Output) -> dict[str, Folder]:
    folders: dict[str, Folder] = defaultdict(Folder)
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
            folder.verdicts[said[1]] = Accounted(said[2], None if said[3] == "-" else int(said[3]))
    for path in output.section("new").splitlines():
        folders[path.partition("/")[0]].is_new = True
    for name, number in re.findall(r"(?m)^(.+)/attempt-(\d{1,9})$", output.section("running")):
        alive = folders[name].attempts[int(number)]
        alive.is_running = alive.exit_code is None
    return dict(folders)


def verdict_line(job_id: str, verdict: Accounted) -> str:
    return f"{job_id} {verdict.state} {'-' if verdict.exit_code is None else verdict.exit_code}\n"
