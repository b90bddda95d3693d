"""Where a job that asks for GPU memory may run: on any GPU that is large enough, and that its environment fits."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from provision.cluster import gpu_sizes
from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import read_hardware
from provision.cluster.gpu_sizes import SizedPool
from provision.core.errors import TemporaryError, UsageError
from provision.core.formatting import memory_text, some
from provision.core.frozen import frozen
from provision.core.hardware import Gpu, names_type
from provision.core.jobs import Allocation, NodePool, Resources
from provision.schedulers.batch_script import BatchScript

PROBE_WAIT_S, ONLY_PROBE_WAIT_S = 10, 60  # the longer where nothing else is known to fit

Misfit = Callable[[Gpu], str | None]  # why an environment cannot run on that GPU


@frozen
class Placement:
    cluster: Cluster
    asked: Resources
    batch: BatchScript | None = None
    trial_s: int = 0
    dry_run: bool = False

    def allocate(self) -> Allocation:
        scheduler, defaults = self.cluster.scheduler, self.cluster.settings.job_defaults
        # A script gets no default size.
        wanted = self.asked.gpu_memory_mib or (None if self.batch else defaults.gpu_memory_mib)
        if (
            defaults.gpus if self.asked.gpus is None and not self.asked.gpu_memory_mib else self.asked.gpus
        ) == 0:
            wanted = None
        asked = replace(self.asked, gpu_memory_mib=wanted)
        if wanted and defaults.gpus == 0 and not asked.gpus:
            asked = replace(asked, gpus=1)
        if wanted and scheduler.has_queue:
            return replace(self, asked=asked)._by_memory(wanted)
        return scheduler.allocate(asked, defaults, self.batch, self.trial_s)

    def among(self, pools: Sequence[NodePool]) -> Allocation:
        defaults = self.cluster.settings.job_defaults
        return self.cluster.scheduler.allocate_among(
            pools, self.asked, defaults, self.batch, self.trial_s, self.dry_run
        )

    def _by_memory(self, wanted: int) -> Allocation:
        sized, is_queued = self._candidates(), False
        unsure = self._permitted([each.pool for each in sized if each.may_fit(wanted)])
        if unsure and not self.dry_run:
            has_others = bool(self._permitted(gpu_sizes.large_enough(sized, wanted)))
            wait_s = PROBE_WAIT_S if has_others else ONLY_PROBE_WAIT_S
            is_queued = gpu_sizes.probe(self.cluster, unsure, wait_s, not has_others)
            sized = self._candidates()
        names = {pool.name for pool in unsure}
        unknown = some(
            sorted({str(each) for each in sized if each.may_fit(wanted) and each.pool.name in names})
        )
        try:
            if not (pools := gpu_sizes.large_enough(sized, wanted)):
                raise self._none_fits(sized, wanted, unknown)
            allocation = self.among(pools)
        except UsageError as error:
            if is_queued:
                cause = f"the probe of the memory of {unknown} is still queued, and no other GPU will do"
                raise TemporaryError(cause, "run this again later, or choose with --gpu-type") from error
            raise
        when = "would be probed first" if self.dry_run else "is left out until a probe has read its memory"
        return replace(allocation, warnings=[*allocation.warnings, *[f"{unknown} {when}"] * bool(unknown)])

    def _candidates(self) -> list[SizedPool]:
        wanted, sized = self.asked.gpu_type, gpu_sizes.sized_pools(self.cluster)
        if not wanted:
            return sized
        named = [each for each in sized if (each.pool.gpu_type or "").lower() == wanted.lower()] or [
            each for each in sized if any(names_type(wanted, hint) for hint in each.pool.hints)
        ]
        if not named:
            raise UsageError(f"there is no GPU of the type '{wanted}'", "`provision gpus` lists them")
        return named

    def _permitted(self, pools: list[NodePool]) -> list[NodePool]:
        """Nothing is probed where the job could not go."""
        with suppress(UsageError):
            return [*replace(self, trial_s=0).among(pools).pools] if pools else []
        return []

    def _none_fits(self, sized: list[SizedPool], wanted: int, unknown: str) -> UsageError:
        ranked = sorted(sized, key=lambda each: -(each.least_mib or 0))
        listed = some([*dict.fromkeys(map(str, ranked))])
        hint = (
            f"lower --gpu-memory or job.gpu_memory: there is {listed}"
            if sized
            else "--gpus 0 runs it on the CPU"
        )
        if unknown and self.dry_run:
            hint = f"without --dry-run, {unknown} is probed first"
        kind = self.asked.gpu_type or "GPU"
        return UsageError(
            f"no {kind} on {self.cluster.settings.name} is known to have {memory_text(wanted)}", hint
        )

    def fitting_env(self, allocation: Allocation, misfit: Misfit, is_final: bool) -> Allocation:
        """Without the GPUs that the environment cannot run on. Until that is final, it may yet be built for them."""
        there = self.cluster.in_pools(allocation.pools)
        if not (is_final or self.dry_run):  # a name tells neither the driver nor, for a slice, the card
            seen = read_hardware(there, wait_s=None).pools
            unseen = [pool for pool, gpus in seen if not all(gpu.driver for gpu in gpus)]
            gpu_sizes.probe(there, unseen, PROBE_WAIT_S, waits_for_earlier=False)
        gpus = _gpus_in(there, allocation.pools)
        reasons = {pool: next(filter(None, map(misfit, gpus[pool])), None) for pool in allocation.pools}
        sure = [pool for pool in allocation.pools if gpus[pool] and not reasons[pool]]
        possible = [pool for pool in allocation.pools if not reasons[pool]]
        kept = (sure or possible) if is_final else possible
        if not kept and is_final and not self.dry_run:
            cause = f"the environment runs on no GPU that is large enough: {next(iter(reasons.values()))}"
            raise UsageError(cause, "`provision resolve` says which torch fits")
        if len(kept) in (0, len(allocation.pools)):
            return allocation
        warnings = [
            f"{pool.label} is left out: {reasons[pool] or 'no probe has yet seen which GPU it is'}"
            for pool in allocation.pools
            if pool not in kept
        ]
        narrowed = self.among(kept)
        return replace(
            narrowed, warnings=[*dict.fromkeys([*allocation.warnings, *narrowed.warnings, *warnings])]
        )


def _gpus_in(cluster: Cluster, pools: Sequence[NodePool]) -> dict[NodePool, list[Gpu]]:
    """Those whose architecture is known."""
    seen = read_hardware(cluster, wait_s=None).pools
    return {
        pool: [
            gpu
            for group, gpus in seen
            if group.gpu_type == pool.gpu_type and pool.nodes[0] in group.nodes
            for gpu in gpus
            if gpu.capability
        ]
        for pool in pools
    }
