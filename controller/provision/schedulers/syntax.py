"""What users type in a scheduler's own syntax. It is read before any cluster is looked at, so it imports little."""

import re
from collections.abc import Sequence

from provision.core.jobs import Allocation, NativeOptions, Resources, array_tasks
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.slurm import batch_script
from provision.schedulers.slurm import options as sbatch

is_option, takes_next_word = sbatch.is_known, sbatch.takes_next_word
limit_in_seconds, short_time_caution = sbatch.limit_in_seconds, sbatch.short_time_caution
resources_of, read_allocation = sbatch.resources_of, sbatch.read_allocation
read_batch_script = batch_script.read_batch_script
TASK_LAUNCHERS = ("srun", "mpirun", "mpiexec")  # they start a job's processes on its nodes
HOST_COMMANDS = (*TASK_LAUNCHERS, "sbatch", "scontrol", "squeue", "scancel", "sacct", "module")
_OF_SOME_NODES = ("nodelist", "constraint", "prefer")
_OF_ONE_SITE = (*_OF_SOME_NODES, "partition", "account", "qos", "reservation", "exclude", "licenses", "wckey")


def job_name(words: Sequence[str]) -> str | None:
    """Raises if these are not options."""
    return sbatch.parse_options(words, sbatch.COMMAND_LINE).get("job-name")


def names_container(words: Sequence[str], batch: BatchScript | None) -> bool:
    named = {*sbatch.parse_options(words, sbatch.COMMAND_LINE), *(batch.options if batch else ())}
    return bool(named & batch_script.CONTAINER_OPTIONS)


def array_variables(array: str) -> dict[str, int]:
    """What a task is told of the whole array, and may find its share of the work by."""
    tasks, step = array_tasks(array), re.search(r":(\d+)", array)
    found = {"COUNT": len(tasks), "MIN": min(tasks), "MAX": max(tasks), "STEP": int(step[1]) if step else 1}
    return {f"SLURM_ARRAY_TASK_{name}": value for name, value in found.items()}


def for_elsewhere(options: NativeOptions, is_other_site: bool) -> tuple[NativeOptions, list[str]]:
    """Without what chose its hardware, or names anything of its site. And the words that no longer hold."""
    dropped = _OF_ONE_SITE if is_other_site else _OF_SOME_NODES
    kept = {name: value for name, value in options.items() if name not in dropped}
    for name in kept.keys() & sbatch.GPU_OPTIONS:
        typed = r"(?<![^,])(gpu:)(?!\d+(?:,|$))[^:,]+:?(\d*)" if name == "gres" else r"^()[^:]+:(\d+)"
        kept[name] = re.sub(typed, lambda found: found[1] + (found[2] or "1"), kept[name] or "")
    return kept, sbatch.as_words(
        {name: options[name] for name in options if kept.get(name, "") != options[name]}
    )


def words_for_elsewhere(words: Sequence[str], is_other_site: bool) -> tuple[list[str], list[str]]:
    kept, lost = for_elsewhere(sbatch.parse_options(words, sbatch.COMMAND_LINE), is_other_site)
    return sbatch.as_words(kept), lost


def allocation_as_asked(asked: Resources, batch: BatchScript) -> Allocation:
    """Unchecked, to show a job that the cluster has no place for."""
    return read_allocation(sbatch.requested(asked, Resources(), batch.options))
