"""What users type in a scheduler's own syntax. It is read before any cluster is looked at, so it imports little."""

import re
from collections.abc import Sequence

from provision.core.errors import UsageError
from provision.core.jobs import Allocation, NativeOptions, Resources, array_tasks
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.slurm import batch_script
from provision.schedulers.slurm import options as sbatch

limit_in_seconds, short_time_caution = sbatch.limit_in_seconds, sbatch.short_time_caution
resources_of, read_allocation = sbatch.resources_of, sbatch.read_allocation
read_batch_script = batch_script.read_batch_script
QSUB = "--qsub"  # its value is options for Grid Engine or PBS, whose letters mean other things to sbatch
TASK_LAUNCHERS = ("srun", "mpirun", "mpiexec")  # they start a job's processes on its nodes
HOST_COMMANDS = (
    *TASK_LAUNCHERS,
    "module",
    "qsub",
    "qstat",
    "sbatch",
    "scontrol",
    "squeue",
    "scancel",
    "sacct",
)
# The options that tie a job to one queue's jobs or clock.
TIED_TO_QUEUE = {"dependency", "hold", "begin", "reservation", "-hold_jid", "-W depend", "-h", "-a", "-ar"}
_OF_SOME_NODES = ("nodelist", "constraint", "prefer", "-l hostname", "-l h", "-l host")
_OF_ONE_SITE: tuple[str, ...] = (
    *_OF_SOME_NODES,
    "partition",
    "account",
    "qos",
    "reservation",
    "exclude",
    "licenses",
    "wckey",
)
_OF_ONE_SITE += ("-q", "-P", "-A")


def is_option(word: str) -> bool:
    return word == QSUB or sbatch.is_known(word)


def takes_next_word(word: str, following: str | None) -> bool:
    return word == QSUB or sbatch.takes_next_word(word, following)


def qsub_words(words: Sequence[str]) -> tuple[list[str], NativeOptions]:
    """The values of --qsub, and the rest as sbatch would read it."""
    values, others, rest = [], [], iter(words)
    for word in rest:
        if word.partition("=")[0] == QSUB:
            values.append(word.partition("=")[2] or next(rest, ""))
        elif word == "-l":
            raise UsageError("-l is qsub's", f"write it as {QSUB} '-l {next(rest, 'name=value')}'")
        else:
            others.append(word)
    return values, sbatch.parse_options(others, sbatch.COMMAND_LINE)


def directive_in(text: bytes) -> str | None:
    """What the first line that is for a scheduler starts with."""
    found = re.search(rb"(?m)^(#SBATCH|#PBS|#\$)[ \t]+-", text)
    return found[1].decode() if found else None


def job_name(words: Sequence[str]) -> str | None:
    """Raises if these are not options."""
    return qsub_words(words)[1].get("job-name")


def names_container(words: Sequence[str], batch: BatchScript | None) -> bool:
    named = {*qsub_words(words)[1], *(batch.options if batch else ())}
    return bool(named & batch_script.CONTAINER_OPTIONS)


def array_variables(array: str) -> dict[str, int]:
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
    lost = {name: options[name] for name in options if kept.get(name, "") != options[name]}
    return kept, [
        word.removeprefix("--") if word.startswith("---") else word for word in sbatch.as_words(lost)
    ]


def words_for_elsewhere(words: Sequence[str], is_other_site: bool) -> tuple[list[str], list[str]]:
    values, options = qsub_words(words)
    (kept, lost), own = for_elsewhere(options, is_other_site), [f"{QSUB}={each}" for each in values]
    return (sbatch.as_words(kept), lost + own) if is_other_site else (sbatch.as_words(kept) + own, lost)


def allocation_as_asked(asked: Resources, batch: BatchScript) -> Allocation:
    """Unchecked, to show a job that the cluster has no place for."""
    return read_allocation(sbatch.requested(asked, Resources(), batch.options))
