"""What users type in a scheduler's own syntax. It is read before any cluster is looked at, so it imports little."""

from collections.abc import Sequence

from provision.core.jobs import Allocation, Resources
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.batch_script import CONTAINER_OPTIONS, read_batch_script
from provision.schedulers.slurm.options import is_known as is_option
from provision.schedulers.slurm.options import (
    limit_in_seconds,
    read_allocation,
    resources_of,
    short_time_caution,
    takes_next_word,
)

__all__ = [
    "allocation_as_asked",
    "is_option",
    "job_name",
    "limit_in_seconds",
    "names_container",
    "read_allocation",
    "read_batch_script",
    "resources_of",
    "short_time_caution",
    "takes_next_word",
]

TASK_LAUNCHERS = ("srun", "mpirun", "mpiexec")  # they start a job's processes on its nodes


def job_name(words: Sequence[str]) -> str | None:
    """Raises if these are not options."""
    return sbatch.parse_options(words, sbatch.COMMAND_LINE).get("job-name")


def names_container(words: Sequence[str], batch: BatchScript | None) -> bool:
    return bool(
        CONTAINER_OPTIONS
        & {*sbatch.parse_options(words, sbatch.COMMAND_LINE), *(batch.options if batch else ())}
    )


def allocation_as_asked(asked: Resources, batch: BatchScript) -> Allocation:
    """Unchecked, to show a job that the cluster has no place for."""
    return read_allocation(sbatch.requested(asked, Resources(), batch.options))
