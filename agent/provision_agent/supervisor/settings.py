"""All that the supervisor is told. The laptop writes it into the job's folder."""

from typing import Any, Dict, List, NamedTuple, Optional, Sequence

FILE = "supervisor.json"


class SupervisorSettings(NamedTuple):
    root: str
    folder: str
    agent_folder: str
    agent: Dict[str, Any]
    scheduler: str
    gpus: int  # on each node
    gpu_type: Optional[str]
    tasks: List[int]
    is_sweep: bool
    staged: Dict[str, str]  # data sets' paths, by name
    local_scratch: Optional[str]
    smoke_s: int

    requeues: int
    warning: str  # a signal's name
    lead_s: int
    script_traps_warning: bool
    rendezvous: List[str]  # the variables of that kind to set

    on_each_node: bool  # otherwise the program runs on the first, and starts the rest itself
    makes_steps: bool
    exports_all: bool

    # Where the supervisor has to do a scheduler's work.
    limit_s: int
    parallel: int
    after_ok: List[str]
    after_any: List[str]

    # From the scheduler's directives.
    fitting_gpus: Sequence[int] = ()
    step_options: Sequence[str] = ()  # so that a step of one task has all the node's GPUs
    tasks_per_node: int = 1
    own_logs: Sequence[str] = ()  # output and error, where the scheduler could not make their folder
    warning_is_for: Optional[str] = None  # `script` or `steps`, where the job's own options say
    indexes: Sequence[int] = ()  # what the scheduler calls each task
    gpu_resource: Optional[str] = None  # and GPUs
    spread_gpus: int = 0  # in all, where the scheduler decides how many of them a node gets
    takes_notices: bool = False  # the job's own options ask for the scheduler's signals
    is_script: bool = False
