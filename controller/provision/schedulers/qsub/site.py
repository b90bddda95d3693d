"""A site's queues and nodes, and what a job's size comes to there. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field, replace

from provision.core.errors import UsageError, suggest
from provision.core.formatting import clock, counted
from provision.core.frozen import frozen
from provision.core.hardware import names_type
from provision.core.jobs import Resources
from provision.core.records import Record
from provision.schedulers.base import Node, Partition
from provision.schedulers.qsub.options import seconds_in

Selector = tuple[str, str]  # a resource, and the value that asks for it


@frozen
class QueueSite:
    queues: dict[str, Partition]
    gpu_resource: str | None
    selectors: Mapping[str, Selector] = field(default_factory=dict)  # for each GPU type and feature
    free: Mapping[str, int] = field(default_factory=dict)  # GPUs, by node
    waiting: Mapping[str, int] = field(default_factory=dict)  # jobs, by queue

    @property
    def nodes(self) -> list[Node]:
        return [*{node.name: node for queue in self.queues.values() for node in queue.nodes}.values()]

    def queue(self, name: str) -> Partition:
        if name not in self.queues:
            hint = suggest(name, self.queues)
            listing = "" if hint.startswith("choose") else f" There are: {', '.join(self.queues)}"
            raise UsageError(f"there is no queue '{name}' that you can use", hint + listing, "scheduler")
        return self.queues[name]

    def most_gpus(self, queue: str) -> int:
        """On one node of that queue, or of any."""
        nodes = self.queues[queue].nodes if queue in self.queues else self.nodes
        return max((sum(node.gpus.values()) for node in nodes), default=0)

    def selector_for(self, nodes: Sequence[Node], queue: Partition) -> dict[str, str]:
        """A resource that these have, and none of the queue's other GPU nodes."""
        others = [node for node in queue.nodes if node.gpus and node.in_service and node not in nodes]
        for word, (resource, value) in self.selectors.items():
            if all(word in _words_of(node) for node in nodes) and not any(
                word in _words_of(n) for n in others
            ):
                return {resource: value}
        return {}

    def type_in(self, resources: Mapping[str, str | None]) -> str | None:
        """The GPU type or feature that these ask for."""
        asked = {name: (value or "true").lower() for name, value in resources.items()}
        with_gpus = {word for node in self.nodes if node.gpus for word in _words_of(node)}
        named = (word for word, (name, value) in self.selectors.items() if asked.get(name) == value.lower())
        return next((word for word in named if word in with_gpus), None)

    def reach(self, nodes: Sequence[Node]) -> tuple[int, int]:
        """How many GPUs these have free, and in all."""
        working = [node for node in nodes if node.in_service]
        return sum(self.free.get(node.name, 0) for node in working), sum(
            sum(n.gpus.values()) for n in working
        )

    def rows(self) -> list[Record]:
        def free_on(queue: Partition, gpu_type: str | None) -> list[int]:
            nodes = (
                node for node in queue.nodes if queue.is_up and node.in_service and gpu_type in node.gpus
            )
            return [self.free.get(node.name, 0) for node in nodes]

        return [
            {
                "partition": queue.name,
                "type": gpu_type,
                "total": total,
                "free": sum(free_on(queue, gpu_type)),
                "most_on_one_node": max(free_on(queue, gpu_type), default=0),
                "jobs_waiting": self.waiting.get(queue.name, 0),
                "time_limit": queue.time_limit,
            }
            for queue in self.queues.values()
            for gpu_type, total in queue.gpus.items()
        ]


def _words_of(node: Node) -> list[str]:
    return [*filter(None, node.gpus), *node.features]


def _of_type(size: Resources, queue: Partition) -> list[Node]:
    if not (size.gpus and (wanted := size.gpu_type)):
        return queue.nodes
    words = {word for node in queue.nodes if node.gpus for word in _words_of(node)}
    matching = {each for each in words if each.lower() == wanted.lower()}
    matching = matching or {each for each in words if names_type(wanted, each)}
    return [node for node in queue.nodes if node.gpus and matching & {*_words_of(node)}]


def only_on(hosts: Collection[str], queue: Partition) -> Partition:
    return replace(queue, nodes=[node for node in queue.nodes if node.name in hosts]) if hosts else queue


def nodes_for(size: Resources, queue: Partition) -> list[Node]:
    return [node for node in _of_type(size, queue) if sum(node.gpus.values()) >= (size.gpus or 0)]


def fits(size: Resources, queue: Partition) -> bool:
    longest = seconds_in(queue.time_limit)
    return bool(nodes_for(size, queue)) and not (longest and (size.time_s or 0) > longest)


def check_fits(size: Resources, queue: Partition) -> None:
    """Both schedulers would take such a job, and keep it waiting for good."""
    if not (nodes := _of_type(size, queue)):
        types = sorted(filter(None, queue.gpus))
        hint = suggest(str(size.gpu_type), types) if types else "it names no types: choose with --partition"
        raise UsageError(f"{queue.name} has no GPU of the type '{size.gpu_type}'", hint)
    if not nodes_for(size, queue):
        most = max(sum(node.gpus.values()) for node in nodes)
        cause = f"no node of {queue.name} has {counted(size.gpus or 0, 'GPU')}: the most is {most}"
        raise UsageError(cause, "name another queue with --partition; `provision gpus` lists them")
    if not fits(size, queue):
        longest = clock(seconds_in(queue.time_limit) or 0)
        cause = f"the time {clock(size.time_s or 0)} is over {queue.name}'s limit of {longest}"
        raise UsageError(cause, "ask for less, and go on past it with --requeue")
