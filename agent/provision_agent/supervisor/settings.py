"""All that the supervisor is told. The laptop writes it into the job's folder."""

from typing import Any, Dict, List, NamedTuple, Optional

FILE = "supervisor.json"


class Settings(NamedTuple):
    root: str
    folder: str
    agent_folder: str
    agent: Dict[str, Any]
    under_slurm: bool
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
    warning_is_for: Optional[str]  # `script` or `steps`, where the job's own --signal says
    rendezvous: List[str]  # the variables of that kind to set

    # For Slurm.
    on_each_node: bool  # otherwise the program runs on the first, and starts the rest itself
    makes_steps: bool
    step_options: List[str]  # so that a step of one task has all the node's GPUs
    tasks_per_node: int
    exports_all: bool
    own_logs: List[str]  # output and error, where Slurm could not make their folder

    # For a node with no scheduler.
    limit_s: int
    parallel: int
    after_ok: List[str]
    after_any: List[str]
    fitting_gpus: List[int]
