"""One job for several kinds of GPU: a list of partitions, less the nodes that have other GPUs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from provision.config import schema
from provision.core.errors import ProvisionError, UsageError
from provision.core.formatting import clock, counted, memory_text, some
from provision.core.gpu_memory import is_slice
from provision.core.jobs import Allocation, GpuChoice, NodePool, Resources
from provision.core.units import expand_nodes, node_list, split_node_list
from provision.schedulers.base import Node
from provision.schedulers.batch_script import BatchScript
from provision.schedulers.pools import partitions_of
from provision.schedulers.sizes import DEFAULT_TIME_S
from provision.schedulers.slurm import allocation
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.availability import MAX_NODES_OF_JOB
from provision.schedulers.slurm.gpu_pools import GpuRequest, gpu_requests
from provision.schedulers.slurm.options import Options
from provision.schedulers.slurm.partitions import Partitions
from provision.schedulers.slurm.refusals import sites_words
from provision.schedulers.slurm.site_policy import Verdict
from provision.schedulers.slurm.site_rules import GPUS, Rule

MAX_TESTS = 40
_NO_EXCLUDE = Rule("omit", "exclude")


@dataclass
class AnyGpu:
    partitions: Partitions
    site: schema.SlurmSection
    rules: Sequence[Rule]
    excluded: Collection[str]
    test: Callable[[Sequence[Allocation]], list[Verdict]]
    refusal: Callable[[str], ProvisionError]
    asked: Resources
    defaults: Resources
    batch: BatchScript | None

    def __post_init__(self) -> None:
        own = sbatch.requested(self.asked, self.defaults, self.batch.options if self.batch else None)
        own |= {"nodelist": self.asked.node} if self.asked.node else {}
        self._stated = sbatch.overridden(allocation.site_options(self.site), own)
        gpus = sbatch.wanted_gpus(self.asked, self.defaults, own, bool(self.batch))
        self._count = gpus or (sbatch.gpu_request(self._stated) or (1, None))[0] or 1
        named = self._stated.get("partition")
        self._open = [each.name for each in self.partitions.named(named)] if named else None
        self._nodes = {node.name: node for node in self.partitions.nodes(",".join(self.partitions.by_name))}

    def allocate(self, pools: Sequence[NodePool], trial_s: int, by_type: bool) -> Allocation:
        """With `by_type`, each type of a partition has its own estimate."""
        rest = able = self._able(pools)
        refused: list[str] = []
        # An ordinary job excludes nothing, so it cannot have shown that the site forbids that.
        plain = replace(self, rules=[*self.rules, _NO_EXCLUDE])
        while requests := self._requests(rest):
            tries = [(self, requests[0])]
            if requests[0].others_among(self._nodes.values()) and _NO_EXCLUDE not in self.rules:
                tries += [(plain, each) for each in plain._requests(requests[0].pools)[:1]]
            for form, whole in tries:
                request, choices = form._accepted(whole, by_type)
                if request.pools:
                    return form._finished(request, able, choices, trial_s)
                refused += [each.refusal or "" for each in choices]
            rest = [pool for pool in rest if pool.name not in {each.name for each in requests[0].pools}]
        if refused:
            raise self.refusal(refused[0])
        cause = f"this site's rules leave no way to keep off the GPUs with less than {self._wanted}"
        raise UsageError(cause, "choose with --gpu-type or --partition")

    @property
    def _wanted(self) -> str:
        return memory_text(self.asked.gpu_memory_mib or 0)

    def _able(self, pools: Sequence[NodePool]) -> list[NodePool]:
        """Those that have room for the job, each with only the partitions that do."""
        some_of = f"GPU with {self._wanted}"
        if self._open:
            cause = f"{','.join(self._open)} has no {some_of}"
            pools = _some(_within(pools, self._open), cause, "leave out --partition, to use any that has")
        else:
            up = [name for name, each in self.partitions.by_name.items() if each.is_up]
            pools = _some(
                _within(pools, up), f"each partition that has a {some_of} is down", "see `provision gpus`"
            )
        if listed := self._stated.get("nodelist"):
            named = {*expand_nodes(split_node_list(listed), MAX_NODES_OF_JOB)}
            lacking = sorted(named - {node for pool in pools for node in pool.nodes})
            if lacking:
                raise UsageError(f"{some(lacking)} has no {some_of}", "name another node, or none")
            if len(named) >= sbatch.node_count(self._stated):
                pools = [pool for pool in pools if named & {*pool.nodes}]
        # A process can use one MIG slice, and NCCL none.
        is_single = self._count * sbatch.node_count(self._stated) == 1
        pools = [
            each
            for each in pools
            if (each.gpus or 0) >= self._count and (is_single or not is_slice(each.gpu_type))
        ]
        cause = f"no node has {counted(self._count, 'whole GPU')} with {self._wanted}"
        pools = _some(pools, cause, "use --nodes for more; `provision gpus` lists them")
        time_s, limits = (
            self._time_s(pools),
            {name: self.partitions.longest_s(name) for name in partitions_of(pools)},
        )
        long_enough = [name for name, limit in limits.items() if not limit or limit >= time_s]
        if not long_enough and "qos" in self._stated:  # which may lift the limit
            return [*pools]
        longest = clock(max(filter(None, limits.values()), default=0))
        cause = f"the time {clock(time_s)} is over the limit of {longest} for a {some_of}"
        return _some(_within(pools, long_enough), cause, "ask for less, and go on past it with --requeue")

    def _time_s(self, pools: Sequence[NodePool]) -> int:
        """A job that states none is kept out of the partitions for short tests."""
        longest = self.partitions.longest_s(",".join(partitions_of(pools)))
        if "time" in self._stated:
            return sbatch.time_limit_s(self._stated) or longest or 10**9
        return min(DEFAULT_TIME_S, longest or DEFAULT_TIME_S)

    def _requests(self, pools: Sequence[NodePool]) -> list[GpuRequest]:
        """In the forms that the site takes."""
        requests, typed = gpu_requests(pools, self._nodes.values()), dict(self.rules).get("typed_gpus")
        if typed == "yes" or (typed is None and Rule("omit", "partition") in self.rules):
            requests = [each for each in requests if each.gpu_type] or requests
        elif typed == "no":
            requests = [each for each in requests if not each.gpu_type]
        if _NO_EXCLUDE not in self.rules:
            return requests
        narrowed = []
        for each in requests:
            clean = [
                name for name in partitions_of(each.pools) if not each.others_among(self._reachable([name]))
            ]
            narrowed += [replace(each, pools=tuple(_within(each.pools, clean)))] if clean else []
        return narrowed

    def _reachable(self, names: Sequence[str]) -> list[Node]:
        """A site may send a job to another partition than it named, so all nodes count, if they can be excluded."""
        stays = _NO_EXCLUDE in self.rules and Rule("omit", "partition") not in self.rules
        return self.partitions.nodes(",".join(names)) if stays else [*self._nodes.values()]

    def _accepted(self, request: GpuRequest, by_type: bool) -> tuple[GpuRequest, list[GpuChoice]]:
        """Only Slurm knows all that bars a partition: groups, accounts, QoS, and the site's own rules."""
        groups: dict[tuple[str, object], list[NodePool]] = {}
        can_split = by_type and _NO_EXCLUDE not in self.rules
        for pool in request.pools:
            for name in pool.partitions:
                key = (name, can_split and (pool.label, pool.memory_mib))
                groups.setdefault(key, []).append(replace(pool, partitions=(name,)))
        if len(groups) > MAX_TESTS and can_split:
            return self._accepted(request, False)
        parts = [replace(request, pools=tuple(pools)) for pools in groups.values()][:MAX_TESTS]
        size = self._size(request)
        verdicts = self.test([self._allocation(part, size) for part in parts])
        choices = [
            GpuChoice(pool.partitions[0], None, pool.label, pool.memory_mib, each.start, each.refusal)
            for part, each in zip(parts, verdicts, strict=True)
            for pool in part.pools
        ]
        choices = sorted(dict.fromkeys(choices), key=lambda each: (bool(each.refusal), each.start or 0))
        taken = [*dict.fromkeys(str(each.partition) for each in choices if not each.refusal)]
        request = replace(request, pools=tuple(_within(request.pools, taken)))
        # Slurm takes no list from a user whose associations name partitions.
        if taken[1:] and (refusal := self.test([self._allocation(request, size)])[0].refusal):
            request = replace(request, pools=tuple(_within(request.pools, taken[:1])))
            choices = [
                each
                if each.partition == taken[0]
                else replace(each, start=None, refusal=each.refusal or refusal)
                for each in choices
            ]
        return request, choices

    def _size(self, request: GpuRequest) -> Options:
        if self.batch:
            return {}
        nodes, tasks = [self._nodes[name] for name in request.nodes], sbatch.tasks_per_node(self._stated)
        longest = self.partitions.longest_s(",".join(partitions_of(request.pools)))
        return allocation.default_size(nodes, self._count, longest, tasks)

    def _allocation(self, request: GpuRequest, size: Options) -> Allocation:
        names = sorted(partitions_of(request.pools))
        options = sbatch.overridden(size, self._stated) | {"partition": ",".join(names)}
        options = self._confined(sbatch.with_gpus(options, self._count, request.gpu_type), request)
        return self._read(options, {*self._stated})

    def _confined(self, options: Options, request: GpuRequest) -> Options:
        others = request.others_among(self._reachable(partitions_of(request.pools)))
        listed = ",".join(filter(None, [options.get("exclude"), node_list(others)]))
        return options | ({"exclude": listed} if listed else {})

    def _read(self, options: Options, stated: set[str]) -> Allocation:
        """The exclusions are what keeps it off smaller GPUs, so no rule may drop them."""
        chosen = {*options} - {*stated, *sbatch.GPU_OPTIONS, "exclude"} | {GPUS}
        read = sbatch.read_allocation(options)
        resources = replace(read.resources, gpu_memory_mib=self.asked.gpu_memory_mib if read.gpus else None)
        return replace(read, resources=resources, chosen=frozenset(chosen))

    def _finished(
        self, request: GpuRequest, able: list[NodePool], choices: list[GpuChoice], trial_s: int
    ) -> Allocation:
        whole = self._allocation(request, self._size(request))
        if trial_s:
            whole = self._trial(whole.options, request, trial_s)
        avoided = self.excluded if _NO_EXCLUDE not in self.rules and whole.gpus else ()
        options, warnings = allocation.avoiding(
            [self._nodes[name] for name in request.nodes], whole.options, avoided
        )
        tried = {each.type for each in choices}
        if left := sorted({pool.label for pool in able} - tried):
            warnings.append(
                f"{some(left)} is left out, since one job cannot ask for both; --gpu-type chooses it"
            )
        choices = [replace(each, refusal=each.refusal and sites_words(each.refusal)) for each in choices]
        return replace(whole, options=options, warnings=warnings, pools=request.pools, choices=choices)

    def _trial(self, options: Options, request: GpuRequest, seconds: int) -> Allocation:
        """On a smaller GPU it could run out of memory where the real job would not, so it would rather have none."""
        name, _ = allocation.smoke_partition(self.partitions, self.site)
        there = replace(request, pools=tuple(replace(pool, partitions=(name,)) for pool in request.pools))
        fits = any(node.name in request.nodes for node in self.partitions.nodes(name))
        if _NO_EXCLUDE in self.rules and there.others_among(self._reachable([name])):
            fits = False
        options, count = allocation.for_trial(self.partitions, self.site, options, int(fits), seconds)
        options = (
            self._confined(sbatch.with_gpus(options, count, request.gpu_type), there) if count else options
        )
        return self._read(options, {*allocation.KEPT_IN_TRIAL, "qos"})


def _within(pools: Sequence[NodePool], names: Collection[str]) -> list[NodePool]:
    cut = (
        replace(pool, partitions=tuple(each for each in pool.partitions if each in names)) for pool in pools
    )
    return [pool for pool in cut if pool.partitions]


def _some(pools: list[NodePool], cause: str, hint: str) -> list[NodePool]:
    if not pools:
        raise UsageError(cause, hint)
    return pools
