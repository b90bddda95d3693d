"""The schedulers' halves on a node: what each tells a job in its variables, and a supervisor for each."""

import os
from typing import Dict, Mapping, Optional

VARIABLES = {
    "slurm": {
        "job_id": "SLURM_JOB_ID",
        "step_id": "SLURM_STEP_ID",
        "node": "SLURMD_NODENAME",
        "node_rank": "SLURM_NODEID",
        "rank": "SLURM_PROCID",
        "cpus": "SLURM_CPUS_ON_NODE",
        "memory_mib": "SLURM_MEM_PER_NODE",
        "memory_mib_per_cpu": "SLURM_MEM_PER_CPU",
        "scratch": "SLURM_TMPDIR",
    },
    # Names such as JOB_ID may be the user's own, unless `inside` is set too.
    "gridengine": {"inside": "SGE_JOB_SPOOL_DIR", "job_id": "JOB_ID", "cpus": "NSLOTS"},
    "pbs": {"inside": "PBS_JOBCOOKIE", "job_id": "PBS_JOBID", "cpus": "NCPUS", "scratch": "PBS_JOBFS"},
}
STEP_LAUNCHER = r"([^ ]*/)?srun( |$)"  # what it starts is no child of its own


def variable(meaning: str, environment: Mapping[str, str] = os.environ) -> Optional[str]:
    """Its name under the scheduler that runs this job."""
    possible = (
        names for names in VARIABLES.values() if "inside" not in names or names["inside"] in environment
    )
    return next((names[meaning] for names in possible if names.get(meaning, "") in environment), None)


def told(meaning: str) -> str:
    return os.environ.get(variable(meaning) or "", "")


def job_marks(environment: Mapping[str, str]) -> Dict[str, str]:
    """What all this job's processes have in their environment, and no other job's."""
    name = variable("job_id", environment)
    return {name: environment[name]} if name else {}


def node_name() -> str:
    return told("node") or os.uname().nodename.partition(".")[0]
