"""Which of a Slurm cluster's GPUs are free, and who has the rest."""

import re
from collections import Counter
from collections.abc import Iterable

from provision.core.errors import TemporaryError
from provision.core.records import Record
from provision.core.units import expand_nodes, split_node_list
from provision.schedulers.base import Node, Partition
from provision.schedulers.slurm.commands import ask_queue
from provision.schedulers.slurm.sinfo import parse_gres
from provision.schedulers.slurm.squeue import QueueEntry, parse_gpus_by_job_or_task, parse_squeue
from provision.ssh.remote import Remote
from provision.ssh.script import Output

MAX_NODES_OF_JOB = 10_000
# The usual columns have only the GPUs that are asked for by node. These need Slurm 19.05, as the options do.
_OTHER_GPUS = (
    "section other-gpus; limited 30 squeue -h -a"
    " -O JobArrayID:200,NumNodes:20,NumTasks:20,tres-per-job:200,tres-per-task:200 2>/dev/null"
)
_GPUS_IN_USE = "section used; limited 40 sinfo -h -N -O NodeList:200,GresUsed:400 2>/dev/null"
GpusInUse = dict[str, dict[str | None, int]]  # by node and type


def free_gpus(remote: Remote, partitions: Iterable[Partition], with_queue: bool) -> list[Record]:
    output = ask_queue(remote, "read_queue --all\n" * with_queue + _GPUS_IN_USE)
    queue = live_entries(output) if with_queue else []
    usage = gpus_in_use(output.section("used"), queue)
    return [row for each in partitions for row in partition_rows(each, usage, queue) if usage or with_queue]


def everyones_jobs(remote: Remote) -> list[Record]:
    output = ask_queue(remote, f"read_queue --all\n{_OTHER_GPUS}")
    others = parse_gpus_by_job_or_task(output.section("other-gpus"))
    return [
        {
            "slurm_id": entry.id,
            **{name: getattr(entry, name) for name in ("user", "name", "state", "partition", "nodes")},
            "gpus": entry.gpus_per_node or others.get(entry.id, 0),
            "time": entry.elapsed,
            "reason": entry.status.reason,
        }
        for entry in live_entries(output)
    ]


def live_entries(output: Output) -> list[QueueEntry]:
    queue = parse_squeue(output.section("squeue"))
    if queue is None:
        raise TemporaryError("Slurm does not answer", "run this again later", "scheduler")
    return [entry for entry in queue if entry.is_live]


def gpus_in_use(gres_used: str, queue: list[QueueEntry]) -> GpusInUse:
    """sinfo can say from 19.05 on. Before that, what the running jobs asked for is added up."""
    if rows := re.findall(r"(?m)^(\S+) +(\S*gpu\S*)", gres_used):
        return {node: parse_gres(gres) for node, gres in rows}
    counts: Counter[str] = Counter()
    for entry in queue:
        if entry.is_live and entry.gpus_per_node:
            patterns = split_node_list(entry.nodes)
            counts.update(dict.fromkeys(expand_nodes(patterns, MAX_NODES_OF_JOB), entry.gpus_per_node))
    return {node: {None: count} for node, count in counts.items()}


def partition_rows(partition: Partition, usage: GpusInUse, queue: list[QueueEntry]) -> list[Record]:
    def free_on(node: Node, gpu_type: str | None) -> int:
        if not (partition.is_up and node.in_service) or node.state.startswith(("alloc", "resv", "reserved")):
            return 0
        used = usage.get(node.name, {})
        return max(0, node.gpus.get(gpu_type, 0) - used.get(gpu_type, used.get(None, 0)))

    pending = [each.partition.split(",") for each in queue if each.state == "PENDING"]
    return [
        {
            "partition": partition.name,
            "type": gpu_type,
            "total": total,
            "free": sum(free_on(node, gpu_type) for node in partition.nodes),
            "most_on_one_node": max(free_on(node, gpu_type) for node in partition.nodes),
            "jobs_waiting": sum(partition.name in names for names in pending),
            "time_limit": partition.time_limit,
        }
        for gpu_type, total in partition.gpus.items()
    ]
