"""The one request that reaches some kinds of GPU node and no other. Pure."""

from collections.abc import Iterable, Sequence

from provision.core.frozen import frozen
from provision.core.jobs import NodePool
from provision.schedulers.base import Node


@frozen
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
