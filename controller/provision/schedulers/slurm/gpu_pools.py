"""A cluster's kinds of GPU node, and the one request that reaches some of them and no other. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from provision.core.fingerprint import fingerprint
from provision.core.jobs import NodePool
from provision.schedulers.base import Node, Partition

_MEMORY_STEP_MIB = 16 * 1024  # like nodes differ a little in what they report


def site_pools(partitions: Iterable[Partition]) -> list[NodePool]:
    """One type may cover cards of two sizes, so nodes that differ in anything else are kept apart."""
    nodes: dict[str, Node] = {}
    reached_by: dict[str, list[str]] = {}
    for partition in partitions:
        for node in (node for node in partition.nodes if node.gpus):
            nodes[node.name] = node
            reached_by.setdefault(node.name, []).append(partition.name)
    kinds: dict[str, list[Node]] = {}
    for name, node in nodes.items():
        shape = [[*node.gpus.items()], node.features, node.cpus, round(node.memory_mib / _MEMORY_STEP_MIB)]
        kinds.setdefault(fingerprint([shape, sorted(reached_by[name])]), []).append(node)
    return [
        NodePool(
            f"{gpu_type or 'gpu'}:{kind[:8]}",
            tuple(node.name for node in members),
            gpu_type,
            (*filter(None, [gpu_type]), *_features_of(members[0])),
            partitions=tuple(reached_by[members[0].name]),
            gpus=count,
        )
        for kind, members in kinds.items()
        for gpu_type, count in members[0].gpus.items()
    ]


def _features_of(node: Node) -> tuple[str, ...]:
    """On a node with several types, they do not say which they describe."""
    return node.features if len(node.gpus) == 1 else ()


def merged_by_type(pools: Sequence[NodePool]) -> list[NodePool]:
    """A type has one architecture, so an environment needs one probe and one proof of it."""
    groups: dict[str, list[NodePool]] = {}
    for pool in pools:
        groups.setdefault(pool.gpu_type or pool.name, []).append(pool)
    return [
        NodePool(
            first.name,
            tuple(node for pool in (first, *rest) for node in pool.nodes),
            first.gpu_type,
            first.hints,
            partitions=partitions_of([first, *rest]),
        )
        for first, *rest in groups.values()
    ]


def partitions_of(pools: Iterable[NodePool]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for pool in pools for name in pool.partitions))


@dataclass(frozen=True)
class GpuRequest:
    gpu_type: str | None
    pools: tuple[NodePool, ...]

    @property
    def nodes(self) -> set[str]:
        return {node for pool in self.pools for node in pool.nodes}

    def others_among(self, nodes: Iterable[Node]) -> set[str]:
        """The nodes that have to be excluded, since the same request could land on them."""
        return {
            node.name for node in nodes if (self.gpu_type in node.gpus if self.gpu_type else node.gpus)
        } - self.nodes


def gpu_requests(pools: Sequence[NodePool], nodes: Iterable[Node]) -> list[GpuRequest]:
    """A request names one type or none. With none, it may get any GPU of a node, so all of those must fit.

    Those that reach the most GPUs come first, and of two that reach the same, the one that names its type.
    """
    by_name = {node.name: node for node in nodes}
    fitting = {(node, pool.gpu_type) for pool in pools for node in pool.nodes}
    whole = [
        pool
        for pool in pools
        if all((pool.nodes[0], each) in fitting for each in by_name[pool.nodes[0]].gpus)
    ]
    types = dict.fromkeys(pool.gpu_type for pool in pools if pool.gpu_type)
    found = [GpuRequest(each, tuple(pool for pool in pools if pool.gpu_type == each)) for each in types]
    found += [GpuRequest(None, tuple(whole))] if whole else []

    def reach(request: GpuRequest) -> int:
        return sum(
            pool.gpus or 0 for pool in request.pools for node in pool.nodes if by_name[node].in_service
        )

    return sorted(found, key=lambda request: -reach(request))
