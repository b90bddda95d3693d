"""A site's partitions: which one a job goes to, and the kinds of GPU in it."""

from provision.config import schema
from provision.core.errors import UsageError, suggest
from provision.core.jobs import NodePool
from provision.schedulers.base import Node, Partition
from provision.schedulers.slurm.commands import slurm_script
from provision.schedulers.slurm.options import limit_in_seconds
from provision.schedulers.slurm.sinfo import parse_sinfo
from provision.ssh.remote import Remote

MAX_POOLS = 8


class Partitions:
    def __init__(self, remote: Remote, site: schema.SlurmSection, by_name: dict[str, Partition]) -> None:
        self._remote, self.by_name = remote, by_name
        usual = self.named(site.partition) if site.partition else [max(by_name.values(), key=_merit)]
        self.for_gpus = ",".join(each.name for each in usual)
        default = next((each for each in by_name.values() if each.is_default and each.is_up), None)
        if site.cpu_partition:
            self.named(site.cpu_partition)
        self._for_cpus = site.cpu_partition or (default.name if default and not default.gpus else None)

    @property
    def for_cpus(self) -> str:
        return self._for_cpus or self.for_gpus

    def named(self, names: str) -> list[Partition]:
        """sinfo lists a hidden partition only when it is asked for."""
        partitions = self.by_name
        for name in names.split(","):
            if name not in partitions and name:
                hidden = self._remote.run(slurm_script("sinfo.sh", HIDDEN=name))
                partitions.update(parse_sinfo(hidden.section("sinfo")))
            if name not in partitions:
                hint = suggest(name, partitions)
                listing = "" if hint.startswith("choose") else f" There are: {', '.join(partitions)}"
                cause = f"there is no partition '{name}' that you can use"
                raise UsageError(cause, hint + listing, "scheduler")
        return [partitions[name] for name in names.split(",")]

    def longest_s(self, partition: str) -> int | None:
        limits = [limit_in_seconds(each.time_limit) for each in self.named(partition)]
        return None if None in limits else max(filter(None, limits))

    def nodes(self, partition: str) -> list[Node]:
        return [node for each in self.named(partition) for node in each.nodes]


def gpu_pools(partition: str, nodes: list[Node]) -> list[NodePool]:
    """One pool for each GPU type. Nodes with untyped GPUs are told apart by their features and GPU count."""
    nodes = [node for node in nodes if node.in_service] or nodes
    groups: dict[tuple[str | None, object], list[Node]] = {}
    for node in nodes:
        for gpu_type, count in node.gpus.items():
            groups.setdefault((gpu_type, None if gpu_type else (node.features, count)), []).append(node)
    if len(groups) > MAX_POOLS:  # features that name racks, not hardware
        untyped = [node for node in nodes if None in node.gpus]
        groups = {key: members for key, members in groups.items() if key[0]}
        groups |= {(None, None): untyped} if untyped else {}
    pools = []
    for (gpu_type, _), members in groups.items():
        names = tuple(node.name for node in members)
        others = () if gpu_type else tuple(node.name for node in nodes if node.name not in names)
        label = gpu_type or (
            "-".join([*members[0].features, f"x{members[0].gpus[None]}"]) if others else "gpu"
        )
        hints = (gpu_type,) if gpu_type else members[0].features
        pools.append(NodePool(f"{partition}:{label}", names, gpu_type, hints, others))
    return pools


def _merit(partition: Partition) -> tuple[bool, bool, bool, int]:
    return bool(partition.gpus), partition.is_up, partition.is_default, sum(partition.gpus.values())
