"""A job worked out in full, with nothing yet written."""

import posixpath
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from secrets import token_hex

from provision.cluster.cluster import Cluster
from provision.core import cluster_state
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.jobs import Allocation, JobSpec, array_of, array_tasks
from provision.core.records import Record
from provision.core.safe_text import slug
from provision.core.units import whole_number
from provision.environments.job_env import JobEnv
from provision.environments.requirements import lock_file
from provision.environments.versions import Selection
from provision.jobs import sweep
from provision.schedulers.script_paths import other_folder
from provision.submit.datasets import locate_datasets, names_to_stage
from provision.submit.dependencies import Dependencies, find_dependencies
from provision.submit.placement import Misfit, Placement
from provision.submit.program import Program, snapshot_for
from provision.submit.provenance import Provenance, read_provenance
from provision.submit.request import WARNING_SIGNALS, Request
from provision.transfer.snapshot import Snapshot

DEFAULT_PARALLEL = 4
DEFAULT_LEAD_S = 120


@frozen
class Origin:
    """What a job that repeats another takes from it, in place of the project as it is now."""

    project_name: str | None
    snapshot: Snapshot | None
    provenance: Provenance
    tasks: list[int] | None


@frozen
class Plan:
    id: str
    request: Request
    program: Program
    cluster: Cluster  # as seen from the job's node, or with the job's partition as its own
    allocation: Allocation
    dependencies: Dependencies = field(default_factory=Dependencies)
    snapshot: Snapshot | None = None
    env: JobEnv | None = None  # once it is staged
    mail: str | None = None
    datasets: dict[str, str] = field(default_factory=dict)  # their paths, by name
    staged: list[str] = field(default_factory=list)
    project_name: str | None = None  # on the cluster
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    warnings: list[str] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)
    only_tasks: list[int] | None = None

    @property
    def folder(self) -> str:
        return self.cluster.layout.job(self.id)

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
        return other_folder(commands, self.allocation.chdir) if self.snapshot else None

    @property
    def runs_on_each_node(self) -> bool:
        return self.allocation.nodes > 1 and not self.program.starts_own_tasks

    @cached_property
    def points(self) -> list[sweep.Point]:
        return sweep.grid(self.request.sweep)[: 1 if self.request.smoke_s else None]

    @cached_property
    def array(self) -> str | None:
        own, parallel = self.allocation.array, self.request.parallel
        if own and self.points:
            raise UsageError("--sweep makes an array, and there already is one", "use only one of the two")
        if self.only_tasks:
            limit = parallel or (own.partition("%")[2] if own else DEFAULT_PARALLEL)
            return f"{array_of(self.only_tasks)}%{limit}".removesuffix("%")
        if self.points:
            return f"0-{len(self.points) - 1}%{parallel or DEFAULT_PARALLEL}"
        if parallel and not own:
            raise UsageError("--parallel is for a sweep or an array", "add --sweep, or leave it out")
        if own and self.request.smoke_s:
            return str(array_tasks(own)[0])
        return f"{own.partition('%')[0]}%{parallel}" if own and parallel else own

    @property
    def tasks(self) -> list[int]:
        return array_tasks(self.array) if self.array else []

    @property
    def parallel(self) -> int:
        return whole_number((self.array or "").partition("%")[2]) or DEFAULT_PARALLEL

    @cached_property
    def warning(self) -> tuple[str, int]:
        """The signal, and how long before the time limit it comes. A script's own --signal is the default."""
        (named, own_lead_s), time_s = self.allocation.signal, self.allocation.resources.time_s
        signal = self.request.warn_signal or (named if named in WARNING_SIGNALS else None) or "USR1"
        usual = min(DEFAULT_LEAD_S, (time_s or DEFAULT_LEAD_S * 4) // 4)
        lead_s = self.request.warn_before_s or own_lead_s or usual
        if self.request.requeue and time_s and lead_s >= time_s:
            raise UsageError(f"a warning {lead_s} s ahead comes before the job starts", "lower --warn-before")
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
                self.cluster.settings.playbook.env.vars,
                self.datasets,
            ]
        )

    @property
    def name(self) -> str:
        return _name_of(self.request, self.program)

    @property
    def needs_env(self) -> bool:
        return self.request.use_env and not self.brings_environment

    @property
    def brings_environment(self) -> bool:
        return self.program.brings_environment(self.request.resources, self.cluster.settings.playbook.env)

    @property
    def spec(self) -> JobSpec:
        request, batch = self.request, self.program.batch
        is_unnamed = batch and not (request.name or request.smoke_s or batch.job_name)
        return JobSpec(
            self.id,
            posixpath.basename(batch.name)
            if batch and is_unnamed
            else self.name,  # as a scheduler names a script
            self.folder,
            self.start_in,
            self.allocation,
            is_script=bool(batch),
            # A script is left to the site's default, or to its routing, unless an environment has to fit its GPUs.
            needs_partition=not batch or bool(self.allocation.gpus and self.needs_env),
            array=self.array,
            after_ok=[*filter(None, self.dependencies.ok.values())],
            after_any=[*filter(None, self.dependencies.any.values())],
            after_jobs=self.dependencies.whole_jobs,
            mail=self.mail,
            mail_is_explicit=bool(request.mail),
            requeues=request.requeue,
            warning=self.warning,
            secrets=self.secrets,
        )

    @property
    def _packages_from(self) -> str:
        """So that `explain` can say where a missing package belongs."""
        env = self.cluster.settings.playbook.env
        if earlier := self.provenance.about.get("packages_from"):
            return str(earlier)
        if self.env and self.env.is_container:
            return "container"
        if not self.env or env.existing:
            return "own"
        path = Path(env.requirements or "")
        if path.name == "pyproject.toml":
            return "lock" if any(path.with_name(name).exists() for name in lock_file.NAMES) else "pyproject"
        return "lock" if lock_file.is_lock(path) else "requirements"

    def as_record(self) -> Record:
        settings = self.cluster.settings
        return {
            "kind": "user",
            "name": self.name,
            "cluster": settings.name,
            "command": self.program.typed,
            "gpus": self.allocation.gpus,
            "node": self.allocation.resources.node,
            "env": self.env and self.env.name,
            "env_versions": self.env.versions if self.env else [],
            "image": self.env and self.env.image,
            "provenance": self.provenance.about,
            "secret_names": sorted(self.secrets),
            "packages_from": self._packages_from,
            "project_name": self.project_name,
            "project": self.snapshot and self.snapshot.project.folder.name,
            "snapshot": self.snapshot and self.snapshot.id,
            "subfolder": self.subfolder,
            "script_folder": self.program.folder,
            "request": self.request.as_record(),
            "settings": {  # as flags, for the line that submits it again
                "cluster": settings.reference,
                "env": settings.playbook.env.name,
                "container": settings.playbook.env.container,
                "stop-if-idle": settings.playbook.job.stop_if_idle,
                "stop-if-diverged": "" if settings.playbook.job.stop_if_diverged else None,
            },
        }


def plan_job(
    cluster: Cluster,
    request: Request,
    program: Program,
    job_id: str,
    dry_run: bool = False,
    allocation: Allocation | None = None,
    origin: Origin | None = None,
) -> Plan:
    settings = cluster.settings
    if request.start_from and program.folder:
        raise UsageError(
            "--from is for code that is sent from here", "a script on the cluster runs where it is"
        )
    if (batch := program.batch) and batch.options and batch.prefix != cluster.scheduler.directive:
        cause = f"{batch.name} asks for its size in {batch.prefix} lines, which {settings.name} does not read"
        raise UsageError(cause, "submit it to a cluster of the same kind")
    dependencies, secrets = (
        find_dependencies(cluster.tracker, request, job_id),
        request.secret_values(settings),
    )
    asked = replace(request.resources, node=request.resources.node or dependencies.node)
    allocation = allocation or Placement(cluster, asked, program.batch, request.smoke_s, dry_run).allocate()
    there = seen_from(cluster, allocation)
    origin = origin or _as_it_is_now(there, cluster, request, program, dry_run)
    snapshot = origin.snapshot
    datasets, warnings = (
        locate_datasets(there, snapshot.project_name, must_exist=True) if snapshot else ({}, [])
    )
    staged = names_to_stage(cluster, request.stage, datasets) if snapshot else []
    mail = request.mail or settings.playbook.job.mail or cluster_state.remembered_mail(settings.reference)
    mail = None if mail == "none" or request.smoke_s or request.role else mail
    plan = Plan(
        job_id, request, program, there, allocation, dependencies, snapshot, None, mail, datasets, staged
    )
    _check_staging(plan)
    plan = replace(
        plan, project_name=origin.project_name, provenance=origin.provenance, only_tasks=origin.tasks
    )
    return replace(plan, secrets=secrets, warnings=warnings)


def _as_it_is_now(
    there: Cluster, cluster: Cluster, request: Request, program: Program, dry_run: bool
) -> Origin:
    # A script on the cluster, submitted from no project, makes none of the working directory.
    is_in_project = (
        not program.folder
        or request.role in ("run", "shell", "jupyter")
        or cluster.settings.project_name
        or there.projects.is_claimed
    )
    project = there.claim_project() if is_in_project and not dry_run else there.projects.name
    snapshot = snapshot_for(cluster, request, program, project)
    return Origin(
        project if is_in_project else None,
        snapshot,
        read_provenance(snapshot, request, cluster.settings),
        None,
    )


def seen_from(cluster: Cluster, allocation: Allocation) -> Cluster:
    if allocation.pools:
        return _with_env_partition(cluster, allocation).in_pools(allocation.pools)
    if allocation.env_partition:
        return cluster.in_partition(allocation.env_partition)
    return (
        cluster.on_node(node)
        if (node := allocation.resources.node) and cluster.settings.playbook.nodes
        else cluster
    )


def _with_env_partition(cluster: Cluster, allocation: Allocation) -> Cluster:
    """With no project, an environment is named after a partition. One that is already there saves an install."""
    names = [name for pool in allocation.pools for name in pool.partitions]
    views = [cluster] * (cluster.scheduler.partition in names) + [*map(cluster.in_partition, names), cluster]
    return next((each for each in views if Selection.of(each, each.env_name).default), views[0])


def fitting_env(plan: Plan, misfit: Misfit, is_final: bool, dry_run: bool = False) -> Plan:
    """A job that asks for GPU memory keeps off the GPUs that its environment cannot run on."""
    given, request = plan.allocation, plan.request
    if not given.pools:
        return plan
    wanted = request.resources.gpu_memory_mib or plan.cluster.settings.job_defaults.gpu_memory_mib
    asked = replace(request.resources, gpu_memory_mib=wanted)
    placement = Placement(plan.cluster, asked, plan.program.batch, request.smoke_s, dry_run)
    allocation = placement.fitting_env(given, misfit, is_final)
    return replace(plan, allocation=allocation, cluster=plan.cluster.in_pools(allocation.pools))


def _check_staging(plan: Plan) -> None:
    shares_folder = plan.program.folder or (plan.array and not plan.points)
    if (plan.staged or plan.request.stage) and (
        shares_folder or (plan.allocation.nodes > 1 and not plan.runs_on_each_node)
    ):
        cause = "data can be staged only for a job that has a folder of its own, and that provision starts on each node"
        raise UsageError(cause, "submit a command, use --sweep for an array, or copy the data in the script")


def _name_of(request: Request, program: Program) -> str:
    own = program.batch and program.batch.job_name
    return (request.name or own or request.role or program.name) + "-smoke" * bool(request.smoke_s)


def new_id(request: Request, program: Program) -> str:
    return f"{slug(_name_of(request, program))[:24].rstrip('-.')}-{token_hex(3)}"
