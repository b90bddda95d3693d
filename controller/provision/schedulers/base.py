"""What a scheduler offers. docs/architecture.md says how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, ClassVar

from provision.config.settings import Settings
from provision.core.errors import ProvisionError, UsageError
from provision.core.frozen import frozen
from provision.core.jobs import Allocation, JobSpec, JobStatus, NativeOptions, NodePool, Resources
from provision.core.layout import Layout
from provision.core.records import Record
from provision.core.ui import UI
from provision.schedulers import syntax
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.status import AttemptState, QueuedJob, status_in_queue
from provision.ssh.connector import Connector
from provision.ssh.remote import Remote
from provision.ssh.script import Output


@frozen
class Node:
    name: str
    state: str  # in the scheduler's words
    in_service: bool
    gpus: dict[str | None, int]  # by the scheduler's name for the type
    features: tuple[str, ...]
    cpus: int
    memory_mib: int


@frozen
class Partition:
    name: str
    is_default: bool
    is_up: bool
    time_limit: str
    nodes: list[Node]

    @property
    def gpus(self) -> dict[str | None, int]:
        total: dict[str | None, int] = {}
        for node in self.nodes:
            for gpu_type, count in node.gpus.items():
                total[gpu_type] = total.get(gpu_type, 0) + count
        return total


@frozen
class SchedulerContext:
    settings: Settings
    connector: Connector
    remote: Remote
    ui: UI
    layout: Layout
    user: str = ""
    home: str = ""
    excluded: Mapping[str, str] = field(default_factory=dict)  # the nodes to keep off, and why


@frozen
class Directives:
    """A job as its scheduler will be asked for it."""

    resources: Resources
    options: NativeOptions  # for the job's record
    # sh that starts run.sh. It prints a section: `accepted` with the id, `refused` or `unconfirmed`.
    command: str
    log: str  # in full, with the scheduler's placeholders still in it
    error_log: str
    header: Sequence[str] = ()  # the lines of job.sh that say so
    folders: Sequence[str] = ()  # to make first
    files: Mapping[str, str] = field(default_factory=dict)  # for the job's folder
    supervisor: Mapping[str, Any] = field(default_factory=dict)  # settings for its half on the node
    mail: str | None = None
    warnings: Sequence[str] = ()


@frozen
class WaitingJob:
    scheduler_id: str | None
    resources: Resources
    options: NativeOptions  # as recorded


def usual_log(spec: JobSpec) -> str:
    return f"{spec.folder}/output{'-%a' if spec.array else ''}.log"


class Scheduler(ABC):
    name: ClassVar[str]  # in records and playbooks
    title: ClassVar[str]  # in messages
    has_queue: ClassVar[bool] = True  # then the login node has no GPU, and a job has an id of the scheduler's
    queue_word: ClassVar[str] = "partition"  # in messages and playbooks
    directive: ClassVar[str] = "#SBATCH"  # what its lines in a batch script start with
    node_script: ClassVar[str] = ""  # sh for a set-up job, which sets what jobs/setup.py lists
    job_id_variables: ClassVar[tuple[str, ...]] = ()  # in a job, the first that is set

    partition: str | None = None  # where GPU jobs go

    def __init__(self, context: SchedulerContext) -> None:
        self.context = context
        self.all_partitions: dict[str, Partition] = {}

    @classmethod
    def facts_query(cls, settings: Settings) -> str:
        """sh, read with the site's other facts."""
        return ""

    @classmethod
    def detect(cls, context: SchedulerContext, facts: Output) -> "Scheduler | None":
        """From what `facts_query` printed. Raises if it is there, and does not answer."""
        return cls(context)

    def in_partition(self, partition: str) -> "Scheduler":
        return self

    def in_pools(self, pools: Sequence[NodePool]) -> "Scheduler":
        """A view whose `pools` cover just these, for an environment to fit."""
        return self

    # Submitting.

    def read_script(self, data: bytes, name: str) -> BatchScript:
        return syntax.read_batch_script(data, name)

    def read_allocation(self, options: NativeOptions) -> Allocation:
        """What these options ask for, unchecked."""
        return syntax.read_allocation(options)

    @abstractmethod
    def allocate(
        self, asked: Resources, defaults: Resources, batch: BatchScript | None, trial_s: int = 0
    ) -> Allocation:
        """What is asked outranks a script's directives. A trial is small, short, and where the wait is short."""

    def allocate_among(
        self,
        pools: Sequence[NodePool],
        asked: Resources,
        defaults: Resources,
        batch: BatchScript | None,
        trial_s: int = 0,
        dry_run: bool = False,
    ) -> Allocation:
        """As `allocate`, for one job that can start in any of these from `all_pools`, and on no other GPU.

        The allocation's `pools` are those that the user may use, and its `choices` say when each would start it.
        """
        raise UsageError(f"--gpu-memory does not work under {self.title}", "choose with --gpu-type")

    @abstractmethod
    def allocate_setup(self, asked: Resources, pool: NodePool | None, stated: Resources) -> Allocation:
        """For a set-up job, with one GPU of the pool. `stated` is the part that the user gave."""

    @abstractmethod
    def directives(self, spec: JobSpec) -> Directives: ...

    @abstractmethod
    def refusal(self, said: str) -> ProvisionError: ...

    def remote_for(self, spec: JobSpec) -> Remote:
        """Where its command has to run."""
        return self.context.remote

    def validate(self, spec: JobSpec) -> str | None:
        """Raises what submitting it would, changes nothing there, and returns when it would start."""
        return None

    def start_time(self, spec: JobSpec) -> int | None:
        """When it would start if it were submitted now, by the cluster's clock. None if that is not known."""
        return None

    def alternatives(self, jobs: Sequence[WaitingJob]) -> list[list[Resources]]:
        """For each, the changes with which it could start now: a time, CPUs, or a type with its partition and node."""
        return [[] for _ in jobs]

    def learn(self, spec: JobSpec, said: str) -> bool:
        """After a refusal: whether the job would now be asked for in another way."""
        return False

    def learned_rules(self) -> list[str]:
        return []

    def forget_rules(self) -> None:
        return None

    # Tracking, which needs none of the site's facts.

    @staticmethod
    def read_queue(output: Output) -> dict[str, QueuedJob] | None:
        """What its queue script printed, by the name of each job's folder. None if it was not answered."""
        return None

    @staticmethod
    def read_accounting(remote: Remote, ids: list[str]) -> dict[str, JobStatus] | None:
        """Of jobs that the queue has forgotten."""
        return {}

    @staticmethod
    def array_variables(array: str) -> dict[str, int]:
        """What a task is told of the whole array, and may find its share of the work by."""
        return syntax.array_variables(array)

    @classmethod
    def task_indexes(cls, tasks: Sequence[int]) -> Sequence[int]:
        """What the scheduler calls each of an array's tasks."""
        return tasks

    @staticmethod
    def status(job: AttemptState) -> JobStatus:
        return status_in_queue(job)

    @staticmethod
    def waits_for_room(reason_code: str) -> bool:
        """Whether a pending job's size is what holds it back, so that `alternatives` may have some."""
        return reason_code == "Resources"

    @staticmethod
    def is_held(reason_code: str) -> bool:
        """Whether a pending job waits for a person, a time or another job, as it would anywhere."""
        return reason_code.startswith(("JobHeld", "BeginTime", "Dependency"))

    @staticmethod
    def lingers(status: JobStatus) -> bool:
        """Whether a job that has ended stays in the queue until it is cancelled."""
        return False

    @staticmethod
    def log_path(pattern: str, name: str, scheduler_id: str | None, task: int | None, is_array: bool) -> str:
        return pattern if task is None else pattern.replace("%a", str(task))

    @staticmethod
    def cancel_script(scheduler_id: str, folder: str) -> str:
        return "true"

    @staticmethod
    def hold_script(scheduler_id: str) -> str:
        """sh that keeps a pending job from starting. It may have started all the same, so look afterwards."""
        return "true"

    @staticmethod
    def release_script(scheduler_id: str) -> str:
        return "true"

    @staticmethod
    def defer_script(scheduler_id: str, seconds: int) -> str | None:
        """sh for a hold that the scheduler itself ends after so long, if it has one. 0 ends it now."""
        return None

    @staticmethod
    def enter_script(notes: Mapping[str, str], options: NativeOptions) -> str | None:
        """sh that becomes a shell inside a running job. With none, its node is reached by SSH."""
        return None

    # The cluster.

    @abstractmethod
    def free_gpus(self, node: str | None = None) -> list[Record]:
        """By partition where there is a queue, and otherwise by node."""

    @abstractmethod
    def capacity(self) -> list[Record]:
        """As `free_gpus`, but cheap enough to ask on a schedule."""

    @abstractmethod
    def everyones_jobs(self) -> list[Record]: ...

    @abstractmethod
    def node_problems(self) -> dict[str, str | None]:
        """The nodes that the user's jobs could go to, each with why it is out of service."""

    def pools(self) -> list[NodePool]:
        return []

    def all_pools(self) -> list[NodePool]:
        """Of every partition. Nodes share a pool only if nothing that the scheduler knows tells them apart."""
        return self.pools()

    def live_ids(self) -> set[str]:
        """Of all this user's jobs, whoever submitted them."""
        return set()

    def maintenance(self) -> list[tuple[int, int, str]] | None:
        """Each one's start, end and nodes. None if the scheduler does not say."""
        return None

    def accounts(self) -> tuple[list[str], list[str]]:
        """The user's, and the qualities of service that they allow."""
        return [], []

    def restarted_at(self, probe_id: str) -> int:
        """When the node that ran this probe last started. Its driver cannot change in between."""
        return 0
