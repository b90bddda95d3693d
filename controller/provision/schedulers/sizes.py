"""How large a job is where nobody has said."""

from collections.abc import Sequence

from provision.core.jobs import Resources
from provision.schedulers.base import Node

CPUS_PER_GPU = 4
MIB_PER_GPU = 16 * 1024
DEFAULT_TIME_S = 4 * 3600
TRIAL_START_S = 240  # for the login shell, and for copying the code


def default_size(nodes: Sequence[Node], gpus: int, longest_s: int | None) -> Resources:
    """No more than the job's share of the smallest node that could take it, so that any of them can."""
    fitting = [node for node in nodes if sum(node.gpus.values()) >= gpus] or nodes
    units = max(gpus, 1)
    shares = [(node, min(1, units / (sum(node.gpus.values()) or 1))) for node in fitting]
    cpus = min(CPUS_PER_GPU * units, *(int(node.cpus * share) for node, share in shares))
    memory = min(MIB_PER_GPU * units, *(int(node.memory_mib * share * 0.9) for node, share in shares))
    return Resources(
        gpus,
        cpus=max(cpus, 1),
        # A site that does not count memory says that each node has 1 MiB.
        memory_mib=(memory // 1024 * 1024 or memory) if memory > 1 else None,
        time_s=min(DEFAULT_TIME_S, longest_s or DEFAULT_TIME_S),
    )
