"""What a user's job asks Slurm for: its own wishes, checked against the partition, and defaults for the rest."""

import re

from provision.config import schema
from provision.errors import BadInput, suggest
from provision.schedulers import sbatch_options as sbatch
from provision.schedulers.sbatch_options import Options
from provision.schedulers.slurm import Slurm, site_options
from provision.schedulers.slurm_output import Node

CPUS_PER_GPU = 4
MIB_PER_GPU = 16 * 1024
DEFAULT_TIME_S = 4 * 3600
TRIAL_START_S = 240  # for the login shell, and for copying the code
_FOR_TRIALS = ("debug", "devel", "dev", "test", "testing")


def names_type(wanted: str, name: str) -> bool:
    """`a100` names `NVIDIA A100-SXM4` and `a100_80gb`, and `a10` names neither."""
    letters = re.findall(r"[a-z0-9]", wanted.lower())
    return bool(letters) and bool(
        re.search(rf"(?<![a-z0-9]){'[^a-z0-9]?'.join(letters)}(?!\d)", name.lower())
    )


def allocate(
    slurm: Slurm,
    site: schema.Slurm,
    options: Options,
    gpus: int | None,
    gpu_type: str | None,
    is_script: bool,
) -> Options:
    """`gpus` is the flag's, or None. A script gets no size that it did not ask for."""
    stated = sbatch.gpu_request(options)
    if gpus is None and stated is None and (gpu_type or not is_script):
        gpus = int(any(node.gpus for node in _nodes(slurm, options.get("partition") or slurm.partition)))
    count = gpus if gpus is not None else stated[0] if stated else 0
    partition = options.get("partition") or _partition_for(
        slurm, site, count, gpu_type or (stated and stated[1])
    )
    options = sbatch.overridden(site_options(site), options | {"partition": partition})
    nodes = _nodes(slurm, partition)
    if gpu_type and count:
        options, nodes = _with_type(options, count, gpu_type, nodes)
    elif gpus is not None:
        options = sbatch.with_gpus(options, gpus, stated[1] if stated else None)
    most = max(sum(node.gpus.values()) for node in nodes)
    if count > most and "gpus" not in options:
        hint = "use --nodes for more, or another --partition; `provision gpus` lists them"
        raise BadInput(f"no node of {partition} has {count} GPU{'s' * (count > 1)}: the most is {most}", hint)
    longest = slurm.longest_s(partition)
    # A QoS may lift the limit. Without one, Slurm may take the job and never start it.
    if longest and (sbatch.time_limit_s(options) or 0) > longest and "qos" not in options:
        hint = "ask for less, and go on past it with --requeue"
        raise BadInput(
            f"the time {options['time']} is over {partition}'s limit of {sbatch.clock(longest)}", hint
        )
    size = _default_size(nodes, count, longest, sbatch.tasks_per_node(options))
    return options if is_script else sbatch.overridden(size, options)


def avoiding(slurm: Slurm, options: Options, excluded: list[str]) -> tuple[Options, list[str]]:
    """With those nodes left out, unless the job names its own, or would then never start. And warnings."""
    count, gpu_type = sbatch.gpu_request(options) or (0, None)
    nodes = _nodes(slurm, str(options["partition"]))
    able = {
        node.name
        for node in nodes
        if (node.gpus.get(gpu_type, 0) if gpu_type else sum(node.gpus.values())) >= count
    }
    if not (avoided := sorted(able & {*excluded})) or "nodelist" in options:
        return options, []
    if len(able) - len(avoided) < sbatch.node_count(options):
        return options, [
            f"{', '.join(avoided)} is excluded, but no other node fits; see `provision health exclude`"
        ]
    return options | {"exclude": ",".join(filter(None, [options.get("exclude"), *avoided]))}, []


def for_trial(
    slurm: Slurm, site: schema.Slurm, options: Options, gpus: int, seconds: int
) -> tuple[Options, int]:
    """A small, short job in place of this one, and how many GPUs that has."""
    partition, has_gpus = _smoke_partition(slurm, site)
    gpus = min(gpus, int(has_gpus))
    limits = [sbatch.limit_in_seconds(each.time_limit) or DEFAULT_TIME_S for each in slurm.named(partition)]
    size = _default_size(_nodes(slurm, partition), gpus, min(seconds + TRIAL_START_S, *limits))
    keeps = ("account", "array", "chdir", "export", *(["qos"] if partition == options["partition"] else []))
    kept = {name: value for name, value in options.items() if name in keeps}
    return sbatch.with_gpus(kept | size | {"partition": partition}, gpus, None), gpus


def _smoke_partition(slurm: Slurm, site: schema.Slurm) -> tuple[str, bool]:
    """Where a short trial starts soonest, and whether to take a GPU there."""
    trials = (
        each.name for each in slurm.all_partitions.values() if each.is_up and each.name.lower() in _FOR_TRIALS
    )
    name = site.smoke_partition or next(trials, None)
    return (name, any(node.gpus for node in _nodes(slurm, name))) if name else (slurm.cpu_partition, False)


def _nodes(slurm: Slurm, partition: str) -> list[Node]:
    return [node for each in slurm.named(partition) for node in each.nodes]


def _has_type(node: Node, gpu_type: str) -> bool:
    return any(names_type(gpu_type, word) for word in (*filter(None, node.gpus), *node.features))


def _partition_for(slurm: Slurm, site: schema.Slurm, gpus: int, gpu_type: str | None) -> str:
    if not gpus:
        return slurm.cpu_partition
    if not gpu_type or site.partition:
        return slurm.partition

    def share(partition: str) -> float:
        nodes = _nodes(slurm, partition)
        return sum(_has_type(node, gpu_type) for node in nodes) / len(nodes)

    others = [each.name for each in slurm.all_partitions.values() if each.is_up]
    return slurm.partition if share(slurm.partition) else max([slurm.partition, *others], key=share)


def _with_type(options: Options, count: int, wanted: str, nodes: list[Node]) -> tuple[Options, list[Node]]:
    """Sites name the type either in the GPU's own entry or among the node's features."""
    types = sorted({gpu_type for node in nodes for gpu_type in node.gpus if gpu_type})
    matching = [each for each in types if each.lower() == wanted.lower()] or [
        t for t in types if names_type(wanted, t)
    ]
    if len(matching) > 1:
        raise BadInput(f"the GPU type '{wanted}' could be {' or '.join(matching)}", "give one of those")
    if matching:
        return sbatch.with_gpus(options, count, matching[0]), [
            node for node in nodes if matching[0] in node.gpus
        ]
    features = sorted(
        {word for node in nodes if node.gpus for word in node.features if names_type(wanted, word)}
    )
    if not features:
        hint = suggest(wanted, types) if types else "Slurm names no types there: choose by --partition"
        raise BadInput(f"{options['partition']} has no GPU of the type '{wanted}'", hint)
    earlier = options.get("constraint")
    constraint = f"{earlier}&{features[0]}" if earlier else "|".join(features)
    fitting = [node for node in nodes if _has_type(node, wanted)]
    return sbatch.with_gpus(options, count, None) | {"constraint": constraint}, fitting


def _default_size(nodes: list[Node], gpus: int, longest_s: int | None, tasks: int = 1) -> Options:
    """No more than the job's share of the smallest node that could take it, so that any of them can."""
    fitting = [node for node in nodes if sum(node.gpus.values()) >= gpus] or nodes
    units = max(gpus, 1)
    shares = [(node, min(1, units / (sum(node.gpus.values()) or 1))) for node in fitting]
    cpus = min(CPUS_PER_GPU * units, *(int(node.cpus * share) for node, share in shares))
    memory = min(MIB_PER_GPU * units, *(int(node.memory_mib * share * 0.9) for node, share in shares))
    size: Options = {
        "cpus-per-task": str(max(cpus // tasks, 1)),
        "time": sbatch.clock(min(DEFAULT_TIME_S, longest_s or DEFAULT_TIME_S)),
    }
    if memory > 1:  # a site that does not count memory says that each node has 1 MiB
        size["mem"] = f"{memory // 1024}G" if memory >= 1024 else f"{memory}M"
    return size
