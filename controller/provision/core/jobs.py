"""A job as data, in terms that hold under any scheduler."""

import re
from collections.abc import Sequence
from dataclasses import field
from enum import Enum
from itertools import groupby

from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.gpu_memory import model_among

MAX_TASKS = 10_000
# Secrets all travel in this one variable, so that none can change what a script of ours, or a scheduler, does.
SECRETS_VARIABLE = "PROVISION_SECRETS"

NativeOptions = dict[str, str | None]  # a scheduler's own, which only it can read


class JobState(str, Enum):
    """The words are Slurm's, whatever the scheduler."""

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    TIMEOUT = "TIMEOUT"
    OUT_OF_MEMORY = "OUT_OF_MEMORY"
    PREEMPTED = "PREEMPTED"
    NODE_FAIL = "NODE_FAIL"
    BOOT_FAIL = "BOOT_FAIL"
    DEADLINE = "DEADLINE"

    @classmethod
    def _missing_(cls, value: object) -> "JobState":
        """A scheduler's passing states, such as COMPLETING, keep their names."""
        state = str.__new__(cls, value)
        state._name_ = state._value_ = str(value)
        return state

    def __str__(self) -> str:
        return self._value_

    @property
    def is_final(self) -> bool:
        return self in JobState.__members__ and self not in (JobState.PENDING, JobState.RUNNING)


@frozen
class JobStatus:
    state: JobState
    exit_code: int | None = None
    reason: str | None = None
    reason_code: str | None = None  # the scheduler's word for why it waits

    def __str__(self) -> str:
        code = f" ({self.reason_code})" if self.reason_code else ""
        return self.state + code + (f": {self.reason}" if self.reason else "")


@frozen
class Resources:
    """None leaves it to a default. GPUs and memory are for each node."""

    gpus: int | None = None
    gpu_type: str | None = None
    cpus: int | None = None
    memory_mib: int | None = None
    time_s: int | None = None  # 0 is no limit
    nodes: int | None = None
    partition: str | None = None
    node: str | None = None
    account: str | None = None
    qos: str | None = None
    extra: Sequence[str] = ()  # options in the scheduler's own syntax, as typed
    gpu_memory_mib: int | None = None  # the least that each GPU must have


@frozen
class NodePool:
    """Nodes that are taken to have the same GPUs."""

    name: str
    nodes: tuple[str, ...]
    gpu_type: str | None = None  # the scheduler's word for it
    hints: tuple[str, ...] = ()  # other words that may name the GPU
    avoid: tuple[str, ...] = ()  # nodes that the same request could also land on
    partitions: tuple[str, ...] = ()  # that lead to it, if not the usual one
    gpus: int | None = None  # on each node
    memory_mib: int | None = None  # of each GPU, where that is known

    @property
    def label(self) -> str:
        return self.gpu_type or model_among(self.hints) or f"the GPU of {self.nodes[0]}"


@frozen
class GpuChoice:
    """One place where a job that asks for GPU memory may start."""

    partition: str | None
    node: str | None
    type: str
    memory_mib: int | None
    start: int | None = None  # by the cluster's clock
    refusal: str | None = None  # why the job is not sent there


@frozen
class Allocation:
    """What a scheduler has made of the resources that were asked for: checked, and with defaults filled in."""

    resources: Resources
    options: NativeOptions = field(default_factory=dict)
    chosen: frozenset[str] = frozenset()  # the options that provision chose, which a site's rules may change
    env_partition: str | None = None  # whose GPUs the environment has to fit, if not the usual one's
    fitting_gpus: Sequence[int] = ()  # those that it may take, where nothing else hands them out
    warnings: Sequence[str] = ()
    pools: Sequence[NodePool] = ()  # all that it may land on, if it was given a list of them
    choices: Sequence[GpuChoice] = ()
    # What the user's own options say.
    array: str | None = None
    chdir: str | None = None
    signal: tuple[str | None, int | None] = (None, None)  # its name, and how long before the time limit

    @property
    def gpus(self) -> int:
        return self.resources.gpus or 0

    @property
    def nodes(self) -> int:
        return self.resources.nodes or 1


@frozen
class JobSpec:
    """All that a scheduler is told of a job."""

    id: str
    name: str
    folder: str
    start_in: str
    allocation: Allocation
    is_script: bool = False  # a user's batch script, which gets nothing that it did not ask for
    needs_partition: bool = True  # otherwise the site may route it
    array: str | None = None
    after_ok: Sequence[str] = ()  # by the scheduler's ids
    after_any: Sequence[str] = ()
    after_jobs: Sequence[str] = ()  # both kinds by provision's ids, and whole arrays in place of tasks
    mail: str | None = None
    mail_is_explicit: bool = False  # then it outranks a script's own
    requeues: int = 0
    warning: tuple[str, int] = ("USR1", 0)  # the signal before a requeue, and how long before the limit
    secrets: dict[str, str] = field(default_factory=dict, repr=False)


def array_tasks(array: str) -> list[int]:
    """`0-3,8-12:2%4`, without the limit on how many run at once."""
    tasks: list[int] = []
    for part in re.sub(r"%[0-9]{1,9}\Z", "", array).split(","):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?", part, re.ASCII)
        if not span or int(span[2] or span[1]) < int(span[1]):
            hint = "write it as 0-9 or 1,3,5, with %4 to run four at once"
            raise UsageError(f"'{array}' is not a job array", hint)
        tasks += range(int(span[1]), int(span[2] or span[1]) + 1, int(span[3] or 1))[: MAX_TASKS + 1]
        if len(tasks) > MAX_TASKS:
            raise UsageError(f"the array has more than the limit of {MAX_TASKS:,} tasks", "split it")
    return [*dict.fromkeys(tasks)]


def array_of(tasks: Sequence[int]) -> str:
    """The reverse, as short as it can be: `0-3,7`."""
    spans = [
        [task for _, task in span]
        for _, span in groupby(enumerate(sorted(tasks)), lambda pair: pair[1] - pair[0])
    ]
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
