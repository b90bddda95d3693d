"""`provision gpus`: what is free, by partition under Slurm, and card by card on bare nodes."""

import re
from collections import Counter
from dataclasses import asdict
from typing import Any

from provision.cluster import Cluster
from provision.config.node_lists import expand_nodes
from provision.errors import NotYet
from provision.gpus import bare_nodes
from provision.remote.script import Output
from provision.schedulers.slurm import QUEUE_FUNCTION, Slurm
from provision.schedulers.slurm_output import Node, Partition, parse_gres
from provision.schedulers.slurm_queue import QueueEntry, parse_gpus_by_job_or_task, parse_squeue
from provision.schedulers.slurm_reasons import in_plain_words

MAX_NODES_OF_JOB = 10_000
_WHOLE_QUEUE = f"{QUEUE_FUNCTION}\nread_queue --all"
# The usual columns have only the GPUs that are asked for by node. These need Slurm 19.05, as the options do.
_OTHER_GPUS = (
    "section other-gpus; limited 30 squeue -h -a"
    " -O JobArrayID:200,NumNodes:20,NumTasks:20,tres-per-job:200,tres-per-task:200 2>/dev/null"
)
_GPUS_IN_USE = "section used; limited 40 sinfo -h -N -O NodeList:200,GresUsed:400 2>/dev/null"
Usage = dict[str, dict[str | None, int]]  # by node and type


def free_gpus(cluster: Cluster, node: str | None = None) -> dict[str, Any]:
    document: dict[str, Any] = {"cluster": cluster.settings.name, "partitions": [], "nodes": []}
    if not isinstance(cluster.scheduler, Slurm):
        return document | {"nodes": [*map(_described, bare_nodes.survey(cluster, node))]}
    output = cluster.remote.run(f"{_WHOLE_QUEUE}\n{_GPUS_IN_USE}")
    queue = _live_entries(output)
    usage = gpus_in_use(output.section("used"), queue)
    rows = [row for each in cluster.site.partitions.values() for row in partition_rows(each, usage, queue)]
    return document | {"partitions": rows}


def capacity(cluster: Cluster) -> list[dict[str, Any]]:
    """As `free_gpus`, for a timetable: everyone's queue is too much to ask for that often."""
    if not isinstance(cluster.scheduler, Slurm):
        return [_described(node) for node in bare_nodes.survey(cluster) if not node.unreachable]
    usage = gpus_in_use(cluster.remote.run(f"use_slurm; {_GPUS_IN_USE}").section("used"), [])
    return [
        row for each in cluster.site.partitions.values() for row in partition_rows(each, usage, []) if usage
    ]


def whole_queue(cluster: Cluster) -> list[dict[str, Any]]:
    """Everyone's jobs. With no scheduler, all that shows of a job is the GPU that it holds."""
    if not isinstance(cluster.scheduler, Slurm):
        held = Counter(
            (node.name, card.holder)
            for node in bare_nodes.survey(cluster)
            for card in node.cards
            if card.holder
        )
        return [
            {"user": user, "state": "RUNNING", "gpus": count, "nodes": node}
            for (node, user), count in held.items()
        ]
    output = cluster.remote.run(f"{_WHOLE_QUEUE}\n{_OTHER_GPUS}")
    others = parse_gpus_by_job_or_task(output.section("other-gpus"))
    return [
        {
            "slurm_id": entry.id,
            **{name: getattr(entry, name) for name in ("user", "name", "state", "partition", "nodes")},
            "gpus": entry.gpus_per_node or others.get(entry.id, 0),
            "time": entry.elapsed,
            "reason": in_plain_words(entry.reason) if entry.state == "PENDING" else None,
        }
        for entry in _live_entries(output)
    ]


def _live_entries(output: Output) -> list[QueueEntry]:
    queue = parse_squeue(output.section("squeue"))
    if queue is None:
        raise NotYet("Slurm does not answer", "run this again later", "scheduler")
    return [entry for entry in queue if entry.is_live]


def gpus_in_use(gres_used: str, queue: list[QueueEntry]) -> Usage:
    """sinfo can say from 19.05 on. Before that, what the running jobs asked for is added up."""
    if rows := re.findall(r"(?m)^(\S+) +(\S*gpu\S*)", gres_used):
        return {node: parse_gres(gres) for node, gres in rows}
    counts: Counter[str] = Counter()
    for entry in queue:
        if entry.is_live and entry.gpus_per_node:
            patterns = re.findall(r"(?:[^,\[]|\[[^\]]*\])+", entry.nodes)
            counts.update(dict.fromkeys(expand_nodes(patterns, MAX_NODES_OF_JOB), entry.gpus_per_node))
    return {node: {None: count} for node, count in counts.items()}


def partition_rows(partition: Partition, usage: Usage, queue: list[QueueEntry]) -> list[dict[str, Any]]:
    def free_on(node: Node, gpu_type: str | None) -> int:
        if not (partition.is_up and node.in_service) or node.state.startswith(("alloc", "resv", "reserved")):
            return 0
        used = usage.get(node.name, {})
        return max(0, node.gpus.get(gpu_type, 0) - used.get(gpu_type, used.get(None, 0)))

    pending = [
        each for each in queue if each.state == "PENDING" and partition.name in each.partition.split(",")
    ]
    return [
        {
            "partition": partition.name,
            "type": gpu_type,
            "total": total,
            "free": sum(free_on(node, gpu_type) for node in partition.nodes),
            "most_on_one_node": max(free_on(node, gpu_type) for node in partition.nodes),
            "jobs_waiting": len(pending),
            "time_limit": partition.time_limit,
        }
        for gpu_type, total in partition.gpus.items()
    ]


def _described(node: bare_nodes.BareNode) -> dict[str, Any]:
    cards = [asdict(card) | {"holder": card.holder or None} for card in node.cards]
    return {
        "node": node.name,
        "free": 0 if node.reserved else max(0, node.spare(None)),
        "total": len(cards),
        "reserved": node.reserved,
        "unreachable": node.unreachable,
        "gpus": cards,
    }
