"""What a running job asks of Slurm, and what Slurm's answers mean."""

import os
import re
from typing import Dict, List, Mapping, Optional, Set

from ..processes import output_of
from .log_patterns import fill_pattern

# A step would take these from the job, and give its one task a task's share of the node.
_PER_TASK = re.compile(r"SLURM_(GPUS_PER_TASK|TRES_PER_TASK|NTASKS_PER_GPU|GPU_BIND|TRES_BIND|GPUS)")


_BY_MESSAGE = {
    "TIME LIMIT": "TIMEOUT",
    "PREEMPTION": "PREEMPTED",
    "NODE FAILURE": "NODE_FAIL",
    "REQUEUE": "REQUEUED",
}
_ALIVE = ("RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "CONFIGURING")


def job_reference(environment: Mapping[str, str]) -> str:
    """The last task of an array has the whole array's SLURM_JOB_ID."""
    array, task = environment.get("SLURM_ARRAY_JOB_ID"), environment.get("SLURM_ARRAY_TASK_ID")
    return f"{array}_{task}" if array and task else environment["SLURM_JOB_ID"]


def log_path(pattern: str, environment: Mapping[str, str]) -> str:
    """As Slurm fills in the % letters of a batch script's log."""
    number = environment["SLURM_JOB_ID"]
    values = {
        "%": "%",
        "A": environment.get("SLURM_ARRAY_JOB_ID", number),
        "a": environment.get("SLURM_ARRAY_TASK_ID", "4294967294"),
        "j": number,
        "J": number,
        "s": "batch",
        "n": "0",
        "t": "0",
        "N": environment.get("SLURMD_NODENAME", ""),
        "u": environment.get("SLURM_JOB_USER", ""),
        "x": environment.get("SLURM_JOB_NAME", ""),
    }

    return fill_pattern(pattern, values)


def step_environment(environment: Mapping[str, str]) -> Dict[str, str]:
    return {name: value for name, value in environment.items() if not _PER_TASK.fullmatch(name)}


def version() -> List[int]:
    return [*map(int, re.findall(r"\d+", output_of("srun", "--version") or "")[:2])]


class SlurmClient:
    def __init__(self) -> None:
        self._job = job_reference(os.environ)

    def fields(self) -> Dict[str, str]:
        """Empty if Slurm does not answer. The job's name, which comes first, and its comment can hold anything."""
        said = output_of("scontrol", "-o", "show", "job", self._job) or ""
        pairs = re.findall(r"(?:^| )(\w+)=(\S*)", said.rpartition(" UserId=")[2])
        return {name: value for name, value in reversed(pairs) if value != "(null)"}

    def signal_steps(self, name: str) -> bool:
        return output_of("scancel", f"--signal={name}", self._job) is not None

    def requeue(self) -> bool:
        return output_of("scontrol", "requeue", self._job, timeout_s=60) is not None

    def update(self, setting: str) -> None:
        output_of("scontrol", "update", f"JobId={self._job}", setting)

    def nodes_in(self, node_list: Optional[str]) -> Set[str]:
        names = node_list and output_of("scontrol", "show", "hostnames", node_list)
        return {*(names or "").split()}

    def working_nodes(self, gpu_type: Optional[str]) -> Set[str]:
        """Those of the job's partition that have such GPUs."""
        said = output_of("sinfo", "-h", "-N", "-p", os.environ["SLURM_JOB_PARTITION"], "-o", "%N %T %G") or ""
        rows = (row for row in map(str.split, said.splitlines()) if len(row) == 3)
        wanted, out_of_service = f"gpu:{gpu_type}" if gpu_type else "gpu", r"down|drain|fail|\*"
        return {node for node, state, gres in rows if wanted in gres and not re.search(out_of_service, state)}


def is_preempted(job: Dict[str, str]) -> bool:
    return job.get("PreemptTime", "")[:1].isdigit()


def slurms_ending(job: Dict[str, str], message: str, restarts: int) -> Optional[str]:
    """From `scontrol show job`, and Slurm's line in the log. It writes that line for a mere signal too."""
    is_requeued = job.get("Restarts", str(restarts)) != str(restarts)
    if job.get("JobState") in _ALIVE and not is_requeued:
        return None
    stated = next((state for words, state in _BY_MESSAGE.items() if words in message), None)
    if stated or not job:
        return stated
    if job.get("Reason") == "TimeLimit" or job.get("JobState") == "TIMEOUT":
        return "TIMEOUT"
    return "PREEMPTED" if is_preempted(job) else "REQUEUED" if is_requeued else "CANCELLED"
