"""What users type in a scheduler's own syntax. It is read before any cluster is looked at, so it imports little."""

from collections.abc import Sequence

from provision.core.jobs import Allocation, Resources
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.slurm import batch_script
from provision.schedulers.slurm import options as sbatch

is_option, takes_next_word = sbatch.is_known, sbatch.takes_next_word
limit_in_seconds, short_time_caution = sbatch.limit_in_seconds, sbatch.short_time_caution
resources_of, read_allocation = sbatch.resources_of, sbatch.read_allocation
read_batch_script = batch_script.read_batch_script
TASK_LAUNCHERS = ("srun", "mpirun", "mpiexec")  # they start a job's processes on its nodes
HOST_COMMANDS = (*TASK_LAUNCHERS, "sbatch", "scontrol", "squeue", "scancel", "sacct", "module")


def job_name(words: Sequence[str]) -> str | None:
    """Raises if these are not options."""
    return sbatch.parse_options(words, sbatch.COMMAND_LINE).get("job-name")


def names_container(words: Sequence[str], batch: BatchScript | None) -> bool:
    named = {*sbatch.parse_options(words, sbatch.COMMAND_LINE), *(batch.options if batch else ())}
    return bool(named & batch_script.CONTAINER_OPTIONS)


def allocation_as_asked(asked: Resources, batch: BatchScript) -> Allocation:
    """Unchecked, to show a job that the cluster has no place for."""
    return read_allocation(sbatch.requested(asked, Resources(), batch.options))
