"""Which partition GPU jobs go to, and the kinds of GPU node in it or in all. Pure."""

from collections.abc import Iterable, Mapping, Sequence

from provision.core.fingerprint import fingerprint
from provision.core.jobs import NodePool
from provision.schedulers.base import Node, Partition

MAX_POOLS = 8
_MEMORY_STEP_MIB = 16 * 1024  # like nodes differ a little in what they report


def usual_partition(partitions: Mapping[str, Partition]) -> str:
    return max(partitions.values(), key=_merit).name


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


def _merit(partition: Partition) -> tuple[bool, bool, bool, int]:
    return bool(partition.gpus), partition.is_up, partition.is_default, sum(partition.gpus.values())
