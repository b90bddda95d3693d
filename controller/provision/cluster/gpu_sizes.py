"""The memory of each kind of GPU on a cluster, and which kinds are large enough, under any scheduler."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.cluster.facts.node import parse_node
from provision.cluster.gpu_probe import probe_request, ran_in
from provision.core.errors import UsageError
from provision.core.formatting import memory_text, some
from provision.core.frozen import frozen
from provision.core.gpu_memory import is_slice, possible_sizes_mib, probed_sizes_mib
from provision.core.jobs import NodePool
from provision.core.records import Record
from provision.jobs.job import JobInfo

MAX_READING_AGE_S = 90 * 86400
RETRY_PROBE_S = 86400  # after one that read nothing
MAX_PROBES = 8


@frozen
class SizedPool:
    pool: NodePool
    sizes_mib: frozenset[int]  # each GPU has one of these; empty if nothing says

    @property
    def least_mib(self) -> int | None:
        return min(self.sizes_mib, default=None)

    def fits(self, wanted_mib: int) -> bool:
        return (self.least_mib or 0) >= wanted_mib

    def may_fit(self, wanted_mib: int) -> bool:
        """Only a probe can tell."""
        return not self.fits(wanted_mib) and max(self.sizes_mib, default=wanted_mib) >= wanted_mib

    def __str__(self) -> str:
        return f"{self.pool.label} ({size_text(self.least_mib, len(self.sizes_mib) == 1)})"


def size_text(least_mib: int | None, is_exact: bool) -> str:
    return memory_text(least_mib) + "+" * (not is_exact) if least_mib else "unknown"


def sized_pools(cluster: Cluster) -> list[SizedPool]:
    """From what is already known: no probe is submitted."""
    pools, now = cluster.scheduler.all_pools(), cluster.site.login.time
    probes = [
        job
        for job in cluster.setup_jobs.by_key.values()
        if job.record["kind"] == "probe" and job.node_facts and probed_sizes_mib(job.result)
        if now - parse_node(job.node_facts).time < MAX_READING_AGE_S
    ]
    return [SizedPool(pool, frozenset(_sizes(pool, pools, probes))) for pool in pools]


def _sizes(pool: NodePool, pools: list[NodePool], probes: list[JobInfo]) -> set[int]:
    if pool.memory_mib:
        return {pool.memory_mib}
    named = possible_sizes_mib(pool.gpu_type, pool.hints)
    if is_slice(pool.gpu_type) and named:
        return named
    looks = sorted((job for job in probes if ran_in(job, pool)), key=lambda j: parse_node(j.node_facts).time)
    by_node = {parse_node(job.node_facts).name: probed_sizes_mib(job.result) for job in looks}
    # Where nothing hides a node's other GPUs from a job, a probe cannot say which of several types is which.
    is_shared = any(other is not pool and other.nodes[:1] == pool.nodes[:1] for other in pools)
    seen = [min(sizes) for sizes in by_node.values() if not (is_shared and len(sizes) > 1)]
    return {min(seen)} if seen else named


def large_enough(sized: Iterable[SizedPool], wanted_mib: int) -> list[NodePool]:
    return [replace(each.pool, memory_mib=each.least_mib) for each in sized if each.fits(wanted_mib)]


def probe(cluster: Cluster, pools: Sequence[NodePool], wait_s: float, waits_for_earlier: bool) -> bool:
    """Returns whether any of these probes is still queued."""
    jobs, keys, awaited = cluster.setup_jobs, [], []

    def is_recent(job: JobInfo) -> bool:
        return bool(job.ended and cluster.site.login.time - job.ended < RETRY_PROBE_S)

    for pool in pools[:MAX_PROBES]:
        request = probe_request(pool)
        earlier = jobs.holders.get(request.key)
        try:
            jobs.ensure(request, cluster.scheduler, is_recent)
        except UsageError as error:
            cluster.ui.tell("warning", f"{pool.label} cannot be probed: {error.cause}")
            continue
        keys.append(request.key)
        awaited += [request.key] if waits_for_earlier or jobs.holders[request.key] != earlier else []
    if awaited:
        with cluster.ui.step(f"Probing {some(sorted({pool.label for pool in pools}))}"):
            jobs.wait(awaited, wait_s)
    return any(not jobs.by_key[key].is_over for key in keys)


def with_memory(cluster: Cluster, rows: list[Record]) -> list[Record]:
    """`free_gpus`'s rows by partition, each with the least memory that its GPUs have."""
    sized, found = sized_pools(cluster), []
    for row in rows:
        own = [
            each.sizes_mib or {0}
            for each in sized
            if each.pool.gpu_type == row["type"]
            and row["partition"] in (each.pool.partitions or [row["partition"]])
        ]
        sizes = {size for each in own for size in each}
        least = min(sizes, default=0) or None
        found.append(row | {"memory_mib": least, "memory_is_exact": bool(least and len(sizes) == 1)})
    return found
