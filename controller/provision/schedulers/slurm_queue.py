"""Pure parsers of squeue and sacct, for every Slurm from 17.02 on."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from provision.errors import BadInput
from provision.schedulers.sbatch_options import array_tasks
from provision.schedulers.slurm_output import parse_gres
from provision.schedulers.slurm_reasons import in_plain_words

TERMINAL_STATES = frozenset(
    "COMPLETED CANCELLED FAILED TIMEOUT NODE_FAIL PREEMPTED BOOT_FAIL DEADLINE OUT_OF_MEMORY".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class QueueEntry:
    id: str  # 12, 12_3, 12_[4-9%2] or 12+0
    user: str
    partition: str
    state: str
    elapsed: str
    limit: str
    gres: str
    nodes: str
    start: str  # seconds since 1970, real or expected
    reason: str
    command: str
    name: str

    @property
    def is_live(self) -> bool:
        return self.state not in TERMINAL_STATES

    @property
    def job_number(self) -> str:
        return re.split(r"[_+]", self.id)[0]

    @cached_property
    def tasks(self) -> frozenset[int]:
        """None of an array that provision would not have submitted."""
        with suppress(BadInput):
            return frozenset(array_tasks(self.id.partition("_")[2].strip("[]")))
        return frozenset()

    @property
    def gpus_per_node(self) -> int:
        return _gpus_in(self.gres)

    def __str__(self) -> str:
        why = f": {in_plain_words(self.reason)}" if self.state == "PENDING" else ""
        return f"Slurm job {self.id} {self.state}{why}"


@dataclass(frozen=True)
class Accounted:
    state: str
    exit_code: int | None

    @property
    def is_final(self) -> bool:
        return self.state in TERMINAL_STATES


def parse_squeue(text: str) -> list[QueueEntry] | None:
    """The lines that squeue.sh asks for, and then `answered`. A failed query tells nothing: None."""
    if not text.endswith("answered"):
        return None
    rows = (line.split("|", 11) for line in text.split("\n"))
    return [QueueEntry(*cells) for cells in rows if len(cells) == 12 and cells[0][:1].isdigit()]


def parse_gpus_by_job_or_task(text: str) -> dict[str, int]:
    """Each job's for a node, from lines of its id, nodes, tasks, and what it asks for by job and by task."""
    rows = re.findall(r"(?m)^(\S+) +([1-9]\d{0,8})\S* +(\d{1,9}) +(\S+) +(\S+)", text)
    return {
        job: -(-(_gpus_in(by_job) or _gpus_in(by_task) * int(tasks)) // int(nodes))
        for job, nodes, tasks, by_job, by_task in rows
    }


def _gpus_in(tres: str) -> int:
    return sum(parse_gres(re.sub(r"gres[:/]", "", tres).replace("=", ":")).values())


def liveliest(entries: list[QueueEntry]) -> QueueEntry | None:
    """Of a doubled submit, the one that lives is the job."""
    return max(entries, key=lambda each: (each.is_live, each.state != "PENDING"), default=None)


def parse_sacct(text: str) -> dict[str, Accounted]:
    """Lines of `JobID|State|ExitCode`. A job's last attempt comes last, and its steps follow it."""
    found: dict[str, Accounted] = {}
    for line in text.splitlines():
        if row := re.match(r"(\d[^|.]*)(\.[^|]+)?\|([A-Z_]+)\b[^|]*\|(\d{1,9}):(\d{1,9})", line):
            job, step, state, status, signal = row.groups()
            if not step:  # a job that was cancelled or timed out shows 0:0 too
                code = int(status) or (int(signal) and 128 + int(signal))
                found[job] = Accounted(state, code if code or state == "COMPLETED" else None)
            elif state == "OUT_OF_MEMORY" and job in found and found[job].state in ("COMPLETED", "FAILED"):
                found[job] = Accounted(state, found[job].exit_code or None)
    return found
