"""A job worked out in full, with nothing yet written."""

import secrets
import time
from dataclasses import dataclass, field
from functools import cached_property

from provision.config.settings import slug
from provision.config.units import whole_number
from provision.errors import BadInput
from provision.fingerprint import fingerprint
from provision.jobs import sweep
from provision.records import Record
from provision.schedulers import sbatch_options as sbatch
from provision.submitting.elsewhere import other_folder
from provision.submitting.placement import Placement
from provision.submitting.program import Program
from provision.submitting.readiness import JobEnv
from provision.submitting.request import WARNING_SIGNALS, Request
from provision.transfer.snapshot import Snapshot

DEFAULT_PARALLEL = 4
DEFAULT_LEAD_S = 120


@dataclass(frozen=True)
class Earlier:
    """The jobs that this one builds on."""

    ok: dict[str, str | None] = field(default_factory=dict)  # those yet to succeed, with Slurm's numbers
    any: dict[str, str | None] = field(default_factory=dict)  # those yet to end
    work: str | None = None  # the folder that it starts from
    node: str | None = None  # the node with a home of its own that they are on


@dataclass(frozen=True)
class Plan:
    id: str
    request: Request
    program: Program
    placement: Placement
    earlier: Earlier
    snapshot: Snapshot | None
    env: JobEnv | None
    mail: str | None
    datasets: dict[str, str] = field(default_factory=dict)  # their paths, by name
    staged: list[str] = field(default_factory=list)
    project_name: str | None = None  # on the cluster
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def folder(self) -> str:
        return self.placement.cluster.layout.job(self.id)

    @property
    def subfolder(self) -> str:
        return self.snapshot.project.subfolder if self.snapshot else "."

    @property
    def start_in(self) -> str:
        return self.program.folder or f"{self.folder}/work/{self.subfolder}".removesuffix("/.")

    @property
    def other_folder(self) -> str | None:
        """Where a script that is sent from here goes to run, if that is not among the code sent with it."""
        commands = self.program.batch.commands if self.program.batch and self.program.batch.is_shell else ""
        return other_folder(commands, self.placement.options.get("chdir")) if self.snapshot else None

    @property
    def nodes(self) -> int:
        return sbatch.node_count(self.placement.options)

    @property
    def runs_on_each_node(self) -> bool:
        return self.nodes > 1 and not self.program.starts_own_tasks

    @property
    def time_s(self) -> int | None:
        return sbatch.time_limit_s(self.placement.in_sites_form())

    @cached_property
    def points(self) -> list[sweep.Point]:
        return sweep.grid(self.request.sweep)[: 1 if self.request.smoke_s else None]

    @cached_property
    def array(self) -> str | None:
        own, parallel = self.placement.options.get("array"), self.request.parallel
        if own and self.points:
            raise BadInput("--sweep makes an array, and there already is one", "use only one of the two")
        if self.points:
            return f"0-{len(self.points) - 1}%{parallel or DEFAULT_PARALLEL}"
        if parallel and not own:
            raise BadInput("--parallel is for a sweep or an array", "add --sweep, or leave it out")
        if own and self.request.smoke_s:
            return str(sbatch.array_tasks(own)[0])
        return f"{own.partition('%')[0]}%{parallel}" if own and parallel else own

    @property
    def tasks(self) -> list[int]:
        return sbatch.array_tasks(self.array) if self.array else []

    @property
    def parallel(self) -> int:
        return whole_number((self.array or "").partition("%")[2]) or DEFAULT_PARALLEL

    @cached_property
    def warning(self) -> tuple[str, int]:
        """The signal, and how long before the time limit it comes. A script's own --signal is the default."""
        named, own_lead_s = sbatch.signal_request(self.placement.options.get("signal") or "")
        signal = self.request.warn_signal or (named if named in WARNING_SIGNALS else None) or "USR1"
        usual = min(DEFAULT_LEAD_S, (self.time_s or DEFAULT_LEAD_S * 4) // 4)
        lead_s = self.request.warn_before_s or own_lead_s or usual
        if self.request.requeue and self.time_s and lead_s >= self.time_s:
            raise BadInput(f"a warning {lead_s} s ahead comes before the job starts", "lower --warn-before")
        return signal, lead_s

    @property
    def contents(self) -> str:
        """A fingerprint of all that the job would run."""
        batch, snapshot = self.program.batch, self.snapshot
        return fingerprint(
            [
                snapshot and [snapshot.id, snapshot.files.empty_folders],
                batch and [batch.options, batch.body],
                self.env and self.env.activation,
                self.placement.cluster.settings.playbook.env.vars,
                self.datasets,
            ]
        )

    def as_record(self) -> Record:
        placement, settings = self.placement, self.placement.cluster.settings
        planned = {name: value for name, value in placement.options.items() if name == "partition"}
        return {
            "kind": "user",
            "name": name_of(self.request, self.program),
            "cluster": placement.cluster.settings.name,
            "created": time.time(),
            "scheduler": placement.cluster.scheduler.name,
            "command": self.program.typed,
            "gpus": placement.gpus,
            "node": placement.node,
            "options": planned | placement.in_sites_form(),
            "array": self.array,
            "env": self.env and self.env.name,
            "env_versions": self.env.versions if self.env else [],
            "project_name": self.project_name,
            "project": self.snapshot and self.snapshot.project.folder.name,
            "snapshot": self.snapshot and self.snapshot.id,
            "subfolder": self.subfolder,
            "script_folder": self.program.folder,
            "request": self.request.as_record(),
            "settings": {  # as flags, for the line that submits it again
                "cluster": settings.reference,
                "env": settings.playbook.env.name,
                "stop-if-idle": settings.playbook.job.stop_if_idle,
                "stop-if-diverged": "" if settings.playbook.job.stop_if_diverged else None,
            },
        }


def name_of(request: Request, program: Program) -> str:
    own = program.batch and program.batch.options.get("job-name")
    return (request.options.get("job-name") or own or request.role or program.name) + "-smoke" * bool(
        request.smoke_s
    )


def new_id(request: Request, program: Program) -> str:
    return f"{slug(name_of(request, program))[:24].rstrip('-.')}-{secrets.token_hex(3)}"
