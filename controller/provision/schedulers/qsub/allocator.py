"""The half of a QsubScheduler that turns a size into a queue, nodes and options."""

import copy
import time
from abc import abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from provision.config.schema import QueueSection
from provision.core.errors import UsageError, suggest
from provision.core.jobs import Allocation, GpuChoice, NativeOptions, NodePool, Resources
from provision.schedulers import sizes, syntax
from provision.schedulers.base import Node, Partition, Scheduler, SchedulerContext
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.pools import gpu_pools, merged_by_type, site_pools, usual_partition
from provision.schedulers.qsub.options import Dialect, seconds_in
from provision.schedulers.qsub.site import QueueSite, check_fits, fits, nodes_for, only_on

_SIZE = ("gpus", "gpu_type", "cpus", "memory_mib", "time_s", "partition", "account", "gpu_memory_mib")
_OMITTED = {"cpus": "cpus", "memory": "memory_mib", "time": "time_s", "gpus": "gpus", "queue": "partition"}
Place = tuple[Partition, list[Node]]


class Allocator(Scheduler):
    dialect: ClassVar[Dialect]

    def __init__(self, context: SchedulerContext, section: QueueSection, site: QueueSite) -> None:
        super().__init__(context)
        self.section, self.site, self.all_partitions = section, site, site.queues
        self._site_options = self.dialect.parse_texts(section.options, f"{self.name}.options")
        self._named = section.queue or self.read_allocation(self._site_options).resources.partition
        self.partition = self.site.queue(self._named).name if self._named else usual_partition(site.queues)
        self._read_at = time.monotonic()
        self._pools: list[NodePool] | None = None

    @abstractmethod
    def _with_size(self, options: NativeOptions, size: Resources, queue: Partition) -> NativeOptions:
        """With each part of the size that is not None."""

    @abstractmethod
    def _on_nodes(
        self, options: NativeOptions, nodes: Sequence[Node], queue: Partition
    ) -> NativeOptions | None:
        """So that it starts on these alone. None if the scheduler has no way to say that."""

    @abstractmethod
    def _usual_size(self, size: Resources, queue: Partition) -> Resources:
        """Of provision's defaults, what the site has a way to ask for."""

    @abstractmethod
    def _needs_queue(self, size: Resources, queue: Partition) -> bool:
        """Whether the job could land elsewhere if it named none."""

    def _hosts_in(self, options: NativeOptions) -> Collection[str]:
        """Those that the options keep a job to. None if they name none, or in a way that is not understood."""
        return ()

    def _places(self, queues: list[Partition], nodes: set[str]) -> list[Place]:
        """The ways to reach some of these nodes with one job."""
        return [(queue, [node for node in queue.nodes if node.name in nodes]) for queue in queues]

    def in_partition(self, partition: str) -> "Allocator":
        view = copy.copy(self)
        view.partition = partition
        return view

    def in_pools(self, pools: Sequence[NodePool]) -> "Allocator":
        view = copy.copy(self)
        view._pools = merged_by_type(pools)
        return view

    def pools(self) -> list[NodePool]:
        queue = self.site.queue(str(self.partition))
        return self._pools or gpu_pools(queue.name, [node for node in queue.nodes if node.gpus])

    def all_pools(self) -> list[NodePool]:
        return site_pools(self.site.queues.values())

    def allocate(
        self, asked: Resources, defaults: Resources, batch: BatchScript | None, trial_s: int = 0
    ) -> Allocation:
        size = self._size(asked, defaults, batch)
        hosts = [asked.node] if asked.node else self._hosts_in(self._typed_options(asked, batch)[0])
        queue = self._queue_for(size, hosts)
        check_fits(size, part if (part := only_on(hosts, queue)).nodes else queue)
        return self._allocate_in((queue, nodes_for(size, queue)), size, asked, batch, trial_s)

    def allocate_among(
        self,
        pools: Sequence[NodePool],
        asked: Resources,
        defaults: Resources,
        batch: BatchScript | None,
        trial_s: int = 0,
        dry_run: bool = False,
    ) -> Allocation:
        """By the request that reaches the most free GPUs, and then the most in all."""
        size = self._size(asked, defaults, batch)
        size, named = replace(size, gpus=size.gpus or 1), size.partition or self._named
        queues = (
            [self.site.queue(named)] if named else [each for each in self.site.queues.values() if each.is_up]
        )
        queues = [each for each in queues if fits(size, each)]
        able = {
            node.name for each in queues for node in nodes_for(size, each) if asked.node in (None, node.name)
        }
        places = [
            (queue, nodes)
            for some in (pools, *([pool] for pool in pools))
            for queue, nodes in self._places(queues, able & {node for pool in some for node in pool.nodes})
            if nodes and self._confined({}, nodes, queue) is not None
        ]
        if not places:
            cause = (
                "no queue can be asked for just the GPUs that are large enough, for that many and that long"
            )
            raise UsageError(cause, "`provision gpus` lists them; choose with --partition or --gpu-type")
        queue, nodes = max(places, key=lambda place: self.site.reach(place[1]))
        reached = [pool for pool in pools if {*pool.nodes} & {node.name for node in nodes}]
        choices = [
            GpuChoice(
                ",".join(pool.partitions),
                None,
                pool.label,
                pool.memory_mib,
                refusal=None if pool in reached else "one job cannot ask for it beside the others",
            )
            for pool in pools
        ]
        allocation = self._allocate_in((queue, nodes), size, asked, batch, trial_s)
        return replace(allocation, pools=reached, choices=[*dict.fromkeys(choices)])

    def _typed_options(self, asked: Resources, batch: BatchScript | None) -> tuple[NativeOptions, str | None]:
        """--qsub over a script's directives over the playbook. And the array, if a flag asks for one."""
        texts, others = syntax.qsub_words(asked.extra)
        if unknown := min({*others, *["qos"] * bool(asked.qos)} - {"array", "job-name"}, default=None):
            hint = "give qsub's own options as --qsub '-l name=value'"
            raise UsageError(f"--{unknown} is Slurm's, and this cluster has {self.title}", hint)
        if (asked.nodes or 1) > 1:
            hint = f"submit a script that asks for its nodes in {self.dialect.prefix} lines"
            raise UsageError(f"--nodes does not work under {self.title}", hint)
        options = self._site_options | (batch.options if batch else {})
        return self.dialect.parse_texts(texts, "--qsub", options), others.get("array")

    def _size(self, asked: Resources, defaults: Resources, batch: BatchScript | None) -> Resources:
        stated = self.read_allocation(self._typed_options(asked, batch)[0]).resources
        size = _over(asked, stated, Resources() if batch else replace(defaults, gpu_memory_mib=None))
        if size.gpus is None and (asked.gpu_type or not batch):
            return replace(size, gpus=int(bool(self.site.queue(size.partition or str(self.partition)).gpus)))
        return size

    def _queue_for(self, size: Resources, hosts: Collection[str] = ()) -> Partition:
        """Unless one is named, the usual one, or else the first that the job fits."""
        usual = self.site.queue(size.partition or str(self.partition))
        up = (
            []
            if size.partition or self._named
            else [each for each in self.site.queues.values() if each.is_up]
        )
        without_gpus = [each for each in up if not (each.gpus or size.gpus)]
        return next((each for each in (*without_gpus, usual, *up) if fits(size, only_on(hosts, each))), usual)

    def _allocate_in(
        self, place: Place, size: Resources, asked: Resources, batch: BatchScript | None, trial_s: int
    ) -> Allocation:
        (queue, nodes), (options, array) = place, self._typed_options(asked, batch)
        array, env_partition = array or self.read_allocation(options).array, queue.name if size.gpus else None
        if asked.node and asked.node not in (names := [node.name for node in nodes]):
            raise UsageError(
                f"no node that fits the job is called '{asked.node}'", suggest(asked.node, names)
            )
        if trial_s:
            options = self._site_options | {name: options[name] for name in options.keys() & {"-P", "-A"}}
            queue, asked, batch = self._queue_for(Resources(0)), Resources(account=asked.account), None
            limits = (trial_s + sizes.TRIAL_START_S, seconds_in(queue.time_limit))
            size = Resources(0, time_s=min(filter(None, limits)), account=asked.account)
        options = self._sized(options, size, asked, queue, adds_defaults=not batch)
        warnings: list[str] = []
        if asked.node:
            options = (
                self._on_nodes(options, [each for each in nodes if each.name == asked.node], queue) or options
            )
        elif size.gpus:
            options, warnings = self._off_excluded(options, nodes, queue, size.gpus)
        found = self.read_allocation(options)
        resources = replace(
            found.resources,
            gpus=size.gpus or 0,
            gpu_type=size.gpu_type,
            partition=queue.name or None,
            gpu_memory_mib=size.gpu_memory_mib,
        )
        return replace(
            found, resources=resources, env_partition=env_partition or None, warnings=warnings, array=array
        )

    def _sized(
        self, options: NativeOptions, size: Resources, asked: Resources, queue: Partition, adds_defaults: bool
    ) -> NativeOptions:
        """What the options say stays as it is written, unless a flag says otherwise."""
        stated, longest_s = self.read_allocation(options).resources, seconds_in(queue.time_limit)
        usual = self._usual_size(sizes.default_size(queue.nodes, size.gpus or 0, longest_s), queue)
        names_queue = "-q" not in options and (self._named or self._needs_queue(size, queue))
        ours = Resources(partition=queue.name if names_queue else None, account=self.section.account)
        full = _over(size, usual if adds_defaults else Resources(), ours)
        omitted = {_OMITTED[name] for name in self.section.omit}
        changes: dict[str, Any] = {
            name: getattr(full, name)
            for name in _SIZE
            if getattr(asked, name) is not None or (getattr(stated, name) is None and name not in omitted)
        }
        changes |= {"time_s": longest_s} if size.time_s == 0 else {}
        project: NativeOptions = {"-P": self.section.project} if self.section.project else {}
        return self._with_size(project | options, Resources(**changes), queue)

    def _confined(
        self, options: NativeOptions, nodes: Sequence[Node], queue: Partition, gpus: int = 1
    ) -> NativeOptions | None:
        is_all = all(node in nodes for node in nodes_for(Resources(gpus), queue))
        return options if is_all else self._on_nodes(options, nodes, queue)

    def _off_excluded(
        self, options: NativeOptions, nodes: Sequence[Node], queue: Partition, gpus: int
    ) -> tuple[NativeOptions, list[str]]:
        """On those nodes, without the excluded ones where it can be. And warnings."""
        sound = [node for node in nodes if node.name not in self.context.excluded]
        if sound and (placed := self._confined(options, sound, queue, gpus)) is not None:
            return placed, []
        if (placed := self._confined(options, nodes, queue, gpus)) is None:
            raise UsageError(
                f"{self.title} has no resource here for just those GPUs", "choose with --partition"
            )
        excluded = ", ".join(node.name for node in nodes if node not in sound)
        return placed, [f"{excluded} is excluded, but the job cannot be kept off it"]

    def allocate_setup(self, asked: Resources, pool: NodePool | None, stated: Resources) -> Allocation:
        name = pool and [*pool.partitions, pool.name.rpartition(":")[0]][0]
        queue = self._queue_for(Resources(int(bool(pool)), partition=name or None))
        size = self._usual_size(replace(asked, gpus=int(bool(pool))), queue)
        size = replace(size, time_s=min(filter(None, [size.time_s, seconds_in(queue.time_limit)])))
        options = self._sized(self._site_options, size, stated, queue, adds_defaults=False)
        if nodes := [node for node in queue.nodes if pool and node.name in pool.nodes]:
            placed = self._confined(options, nodes, queue)
            options = self._on_nodes(options, nodes[:1], queue) or options if placed is None else placed
        found = self.read_allocation(options)
        resources = replace(found.resources, gpus=size.gpus, gpu_type=pool.gpu_type if pool else None)
        return replace(found, resources=resources)


def _over(*layers: Resources) -> Resources:
    """For each part of a size, the first that gives it."""
    said = {name: [value for each in layers if (value := getattr(each, name)) is not None] for name in _SIZE}
    first: dict[str, Any] = {name: values[0] for name, values in said.items() if values}
    return Resources(**first)
