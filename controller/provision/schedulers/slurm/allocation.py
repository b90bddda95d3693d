"""What a job asks Slurm for: its own options, checked against the partition, and defaults for the rest."""

from collections.abc import Collection
from dataclasses import replace

from provision.config import schema
from provision.core.errors import UsageError, suggest
from provision.core.formatting import clock
from provision.core.hardware import names_type
from provision.core.jobs import Allocation, NodePool, Resources
from provision.core.units import node_list
from provision.schedulers import sizes
from provision.schedulers.base import Node
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.sizes import DEFAULT_TIME_S, TRIAL_START_S
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.gpu_pools import GpuRequest
from provision.schedulers.slurm.options import Options
from provision.schedulers.slurm.partitions import Partitions
from provision.schedulers.slurm.site_rules import GPUS

KEPT_IN_TRIAL = ("account", "array", "chdir", "export")
_FOR_TRIALS = ("debug", "devel", "dev", "test", "testing")


def allocate(
    partitions: Partitions,
    site: schema.SlurmSection,
    asked: Resources,
    defaults: Resources,
    batch: BatchScript | None,
    trial_s: int,
    excluded: Collection[str],
) -> Allocation:
    options = sbatch.requested(asked, defaults, batch.options if batch else None)
    gpus = sbatch.wanted_gpus(asked, defaults, options, bool(batch))
    options = options | ({"nodelist": asked.node} if asked.node else {})
    stated = site_options(site) | options
    has_own_gpus = gpus is None and not asked.gpu_type and bool(sbatch.gpu_request(stated))
    options = _sized(partitions, site, options, gpus, asked.gpu_type, bool(batch))
    count = (sbatch.gpu_request(options) or (0, None))[0]
    # The environment follows the GPUs; a trial has to use the one that the real job will.
    env_partition = options["partition"] if count else None
    if trial_s:
        options, count = for_trial(partitions, site, options, count, trial_s)
        stated, has_own_gpus = dict.fromkeys((*KEPT_IN_TRIAL, "qos")), False
    options, warnings = avoiding(
        partitions.nodes(str(options["partition"])), options, excluded if count else ()
    )
    chosen = {*options} - {*stated, *sbatch.GPU_OPTIONS} | (set() if has_own_gpus else {GPUS})
    allocation = sbatch.read_allocation(options)
    return replace(allocation, chosen=frozenset(chosen), env_partition=env_partition, warnings=warnings)


def allocate_setup(
    partitions: Partitions,
    site: schema.SlurmSection,
    asked: Resources,
    pool: NodePool | None,
    stated: Resources,
) -> Allocation:
    partition = (",".join(pool.partitions) or partitions.for_gpus) if pool else partitions.for_cpus
    limits = (sbatch.limit_in_seconds(each.time_limit) for each in partitions.named(partition))
    minutes = max(1, min(filter(None, [asked.time_s, *limits])) // 60)
    ours = sbatch.options_of(replace(asked, partition=partition, nodes=1))
    ours |= {"ntasks": "1", "time": str(minutes), "output": "output.log", "open-mode": "append"}
    if pool:
        ours = sbatch.with_gpus(ours, 1, pool.gpu_type)
        ours |= {"exclude": ",".join(pool.avoid)} if pool.avoid else {}
        others = GpuRequest(pool.gpu_type, (pool,)).others_among(partitions.nodes(partition))
        ours |= {"exclude": node_list(others)} if pool.partitions and others else {}
    sites = site_options(site)
    chosen = {*ours} - {*sites, *sbatch.options_of(stated), "gres"}
    if pool and not sbatch.gpu_request(sites):
        chosen.add(GPUS)
    return replace(sbatch.read_allocation(sbatch.overridden(ours, sites)), chosen=frozenset(chosen))


def site_options(site: schema.SlurmSection) -> Options:
    words = [word for option in site.options for word in option.split(maxsplit=1 if "=" not in option else 0)]
    named: Options = {name: value for name in ("account", "qos") if (value := getattr(site, name))}
    return named | sbatch.parse_options(words, "slurm.options")


def _sized(
    partitions: Partitions,
    site: schema.SlurmSection,
    options: Options,
    gpus: int | None,
    gpu_type: str | None,
    is_script: bool,
) -> Options:
    """`gpus` is the flag's, or None. A script gets no size that it did not ask for."""
    stated = sbatch.gpu_request(options)
    if gpus is None and stated is None and (gpu_type or not is_script):
        usual = partitions.nodes(options.get("partition") or partitions.for_gpus)
        gpus = int(any(node.gpus for node in usual))
    count = gpus if gpus is not None else stated[0] if stated else 0
    wanted_type = gpu_type or (stated and stated[1])
    partition = options.get("partition") or _partition_for(partitions, site, count, wanted_type)
    options = sbatch.overridden(site_options(site), options | {"partition": partition})
    nodes = partitions.nodes(partition)
    if gpu_type and count:
        options, nodes = _with_type(options, count, gpu_type, nodes)
    elif gpus is not None:
        options = sbatch.with_gpus(options, gpus, stated[1] if stated else None)
    most = max(sum(node.gpus.values()) for node in nodes)
    if count > most and "gpus" not in options:
        hint = "use --nodes for more, or another --partition; `provision gpus` lists them"
        cause = f"no node of {partition} has {count} GPU{'s' * (count > 1)}: the most is {most}"
        raise UsageError(cause, hint)
    longest = partitions.longest_s(partition)
    # A QoS may lift the limit. Without one, Slurm may take the job and never start it.
    if longest and (sbatch.time_limit_s(options) or 0) > longest and "qos" not in options:
        hint = "ask for less, and go on past it with --requeue"
        raise UsageError(f"the time {options['time']} is over {partition}'s limit of {clock(longest)}", hint)
    size = default_size(nodes, count, longest, sbatch.tasks_per_node(options))
    return options if is_script else sbatch.overridden(size, options)


def avoiding(nodes: list[Node], options: Options, excluded: Collection[str]) -> tuple[Options, list[str]]:
    """With those nodes left out, unless the job names its own, or would then never start. And warnings."""
    count, gpu_type = sbatch.gpu_request(options) or (0, None)
    able = {
        node.name
        for node in nodes
        if (node.gpus.get(gpu_type, 0) if gpu_type else sum(node.gpus.values())) >= count
    }
    if not (avoided := sorted(able & {*excluded})) or "nodelist" in options:
        return options, []
    if len(able) - len(avoided) < sbatch.node_count(options):
        warning = f"{', '.join(avoided)} is excluded, but no other node fits; see `provision health exclude`"
        return options, [warning]
    return options | {"exclude": ",".join(filter(None, [options.get("exclude"), *avoided]))}, []


def for_trial(
    partitions: Partitions, site: schema.SlurmSection, options: Options, gpus: int, seconds: int
) -> tuple[Options, int]:
    """A small, short job in place of this one, and how many GPUs that has."""
    partition, has_gpus = smoke_partition(partitions, site)
    gpus = min(gpus, int(has_gpus))
    named = partitions.named(partition)
    limits = [sbatch.limit_in_seconds(each.time_limit) or DEFAULT_TIME_S for each in named]
    size = default_size(partitions.nodes(partition), gpus, min(seconds + TRIAL_START_S, *limits))
    keeps = (*KEPT_IN_TRIAL, *(["qos"] if partition == options["partition"] else []))
    kept = {name: value for name, value in options.items() if name in keeps}
    return sbatch.with_gpus(kept | size | {"partition": partition}, gpus, None), gpus


def smoke_partition(partitions: Partitions, site: schema.SlurmSection) -> tuple[str, bool]:
    """Where a short trial starts soonest, and whether to take a GPU there."""
    up = (each.name for each in partitions.by_name.values() if each.is_up)
    name = site.smoke_partition or next((each for each in up if each.lower() in _FOR_TRIALS), None)
    return (name, any(node.gpus for node in partitions.nodes(name))) if name else (partitions.for_cpus, False)


def _has_type(node: Node, gpu_type: str) -> bool:
    return any(names_type(gpu_type, word) for word in (*filter(None, node.gpus), *node.features))


def _partition_for(partitions: Partitions, site: schema.SlurmSection, gpus: int, gpu_type: str | None) -> str:
    if not gpus:
        return partitions.for_cpus
    if not gpu_type or site.partition:
        return partitions.for_gpus

    def share(partition: str) -> float:
        nodes = partitions.nodes(partition)
        return sum(_has_type(node, gpu_type) for node in nodes) / len(nodes)

    usual, others = partitions.for_gpus, [each.name for each in partitions.by_name.values() if each.is_up]
    return usual if share(usual) else max([usual, *others], key=share)


def _with_type(options: Options, count: int, wanted: str, nodes: list[Node]) -> tuple[Options, list[Node]]:
    """Sites name the type either in the GPU's own entry or among the node's features."""
    types = sorted({gpu_type for node in nodes for gpu_type in node.gpus if gpu_type})
    matching = [each for each in types if each.lower() == wanted.lower()]
    matching = matching or [each for each in types if names_type(wanted, each)]
    if len(matching) > 1:
        raise UsageError(f"the GPU type '{wanted}' could be {' or '.join(matching)}", "give one of those")
    if matching:
        fitting = [node for node in nodes if matching[0] in node.gpus]
        return sbatch.with_gpus(options, count, matching[0]), fitting
    words = {word for node in nodes if node.gpus for word in node.features}
    features = sorted(word for word in words if names_type(wanted, word))
    if not features:
        hint = suggest(wanted, types) if types else "Slurm names no types there: choose by --partition"
        raise UsageError(f"{options['partition']} has no GPU of the type '{wanted}'", hint)
    earlier = options.get("constraint")
    constraint = f"{earlier}&{features[0]}" if earlier else "|".join(features)
    fitting = [node for node in nodes if _has_type(node, wanted)]
    return sbatch.with_gpus(options, count, None) | {"constraint": constraint}, fitting


def default_size(nodes: list[Node], gpus: int, longest_s: int | None, tasks: int = 1) -> Options:
    size = sizes.default_size(nodes, gpus, longest_s)
    return sbatch.options_of(replace(size, cpus=max((size.cpus or 1) // tasks, 1)))
