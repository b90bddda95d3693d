"""What is idle now, and how a pending job would have to change to fit into it. Pure."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.jobs import Resources
from provision.core.units import expand_nodes, split_node_list, whole_number
from provision.schedulers.base import Node, Partition, WaitingJob
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.availability import MAX_NODES_OF_JOB
from provision.schedulers.slurm.options import Options
from provision.schedulers.slurm.sinfo import parse_gres
from provision.ssh.script import Output

STEP_S = 300  # a time is suggested in these, with one to spare
MAX_TYPES = 3
# With these, a node that has room is not enough, or the job's own options do not say what it needs.
_NOT_JUDGED = {"exclusive", "reservation", "licenses", "cpus-per-gpu", "mem-per-cpu", "mem-per-gpu"}


@frozen
class IdleNode:
    cpus: int
    used_mib: int
    used_gpus: dict[str | None, int]


@frozen
class IdleReport:
    nodes: dict[str, IdleNode]
    claims: list[
        tuple[str, int, set[str]]
    ]  # by a job or a reservation: its id, the seconds until then, its nodes

    def window_s(self, node: str, own_id: str | None) -> int | None:
        return min(
            (wait for owner, wait, nodes in self.claims if owner != own_id and node in nodes), default=None
        )


def parse_idle(output: Output) -> IdleReport:
    now, planned = whole_number(output.section("now")), output.section("planned")
    if now is None or not planned.endswith("answered"):
        return IdleReport({}, [])
    rows = re.findall(r"(?am)^(\S+) +\d+/(\d{1,9})/\d+/\d+ +(\d{1,12}) +(\S+)", output.section("idle"))
    nodes = {name: IdleNode(int(cpus), int(used), parse_gres(gres)) for name, cpus, used, gres in rows}
    claims = re.findall(r"(?am)^(\d+)\|(\d{1,11})\|(\S+)", planned)
    for line in output.section("reservations").splitlines():
        fields = dict(re.findall(r"\b(\w+)=(\S*)", line))
        if whole_number(fields.get("StartTime", "")) and (whole_number(fields.get("EndTime", "")) or 0) > now:
            claims.append(("reservation", fields["StartTime"], fields.get("Nodes", "")))
    return IdleReport(
        nodes, [(owner, int(at) - now, nodes_in(listed) or {*nodes}) for owner, at, listed in claims]
    )


def nodes_in(listed: str | None) -> set[str]:
    """Empty for all of them, and for a list that cannot be read."""
    with suppress(UsageError):
        return set() if listed == "ALL" else {*expand_nodes(split_node_list(listed or ""), MAX_NODES_OF_JOB)}
    return set()


def is_judged(job: WaitingJob) -> bool:
    options = job.options
    is_simple = sbatch.node_count(options) == sbatch.tasks_per_node(options) == 1 and not _NOT_JUDGED & {
        *options
    }
    return is_simple and bool(options.get("partition"))


def changes_to_start(
    job: WaitingJob, partitions: Iterable[Partition], idle: IdleReport
) -> list[tuple[Resources, Options]]:
    """Each is one change, with the options that ask Slurm whether it would take the job so, on that node."""
    best: dict[str, tuple[Resources, Options]] = {}
    for partition in (each for each in partitions if each.is_up):
        for node in partition.nodes:
            for kind, change, options in _on_node(job, partition, node, idle):
                if kind not in best or _amount(change) > _amount(best[kind][0]):
                    best[kind] = change, options | {"partition": partition.name, "nodelist": node.name}
    sizes = [best.pop(kind) for kind in ("time", "cpus") if kind in best]
    return [*sizes, *[*best.values()][:MAX_TYPES]]


def _amount(change: Resources) -> int:
    return change.time_s or change.cpus or 0


def _on_node(
    job: WaitingJob, partition: Partition, node: Node, idle: IdleReport
) -> Iterator[tuple[str, Resources, Options]]:
    options, has, asked = job.options, idle.nodes.get(node.name), job.resources
    count, gpu_type = sbatch.gpu_request(options) or (0, None)
    is_ruled_out = (
        node.name in nodes_in(options.get("exclude")) or options.get("nodelist", node.name) != node.name
    )
    if not has or is_ruled_out or not node.in_service or node.state.startswith(("resv", "reserved", "comp")):
        return
    if node.memory_mib - has.used_mib < (asked.memory_mib or 0) or not has.cpus:
        return
    untyped = has.used_gpus.get(None, 0)
    free = {name: total - has.used_gpus.get(name, untyped) for name, total in node.gpus.items()}
    own_limit = sbatch.limit_in_seconds(partition.time_limit)
    window, time_s = idle.window_s(node.name, job.scheduler_id), asked.time_s or own_limit or 10**9
    has_time, has_cpus = window is None or window > time_s, has.cpus >= (asked.cpus or 1)
    is_own = partition.name in str(options["partition"]).split(",")
    if is_own and (free.get(gpu_type, 0) if gpu_type else sum(free.values())) >= count:
        if has_time and not has_cpus:
            yield "cpus", Resources(cpus=has.cpus), options | {"cpus-per-task": str(has.cpus)}
        elif has_cpus and not has_time and (shorter := ((window or 0) // STEP_S - 1) * STEP_S) > 0:
            yield "time", Resources(time_s=shorter), options | {"time": str(shorter // 60)}
    elif count and has_time and has_cpus and time_s <= (own_limit or time_s):
        for name in (name for name, spare in free.items() if spare >= count and (name or not is_own)):
            change = Resources(gpu_type=name, partition=partition.name, node=node.name)
            yield f"type {name or partition.name}", change, sbatch.with_gpus(options, count, name)
