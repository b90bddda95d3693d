"""What a cluster's GPUs say about a job: how a pending one could start sooner, and which size is the next up."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from provision.cluster import gpu_sizes
from provision.cluster.cluster import Cluster
from provision.cluster.gpu_sizes import SizedPool
from provision.core.errors import UsageError
from provision.core.formatting import clock, memory_text, some
from provision.core.gpu_memory import is_slice, possible_sizes_mib
from provision.core.hardware import names_type
from provision.core.jobs import Resources
from provision.core.safe_text import command_to_paste
from provision.jobs.job import JobInfo
from provision.schedulers.base import WaitingJob
from provision.submit.placement import Placement

MAX_SUGGESTED = 3


def sooner(cluster: Cluster, jobs: Sequence[JobInfo]) -> dict[str, str]:
    """By id, for those that could start now."""
    waiting = [WaitingJob(job.scheduler_id, job.resources, job.record["options"]) for job in jobs]
    found = cluster.scheduler.alternatives(waiting)
    sized = gpu_sizes.sized_pools(cluster) if any(found) else []
    hints = {}
    for job, changes in zip(jobs, found, strict=True):
        ways = [*dict.fromkeys(filter(None, (_as_flags(change, job, sized) for change in changes)))]
        if ways:
            hints[job.id] = f"there is room for it now with {', or with '.join(ways[:MAX_SUGGESTED])}"
    return hints


def _as_flags(change: Resources, job: JobInfo, sized: list[SizedPool]) -> str | None:
    if change.time_s:
        return f"--time {clock(change.time_s)}"
    if change.cpus:
        return f"--cpus {change.cpus}"
    node = change.node or job.resources.node
    there = next((e for e in sized if e.pool.gpu_type == change.gpu_type and node in e.pool.nodes), None)
    if not there or (job.resources.gpu_memory_mib and not there.fits(job.resources.gpu_memory_mib)):
        return None
    if is_slice(change.gpu_type) and job.record["gpus"] > 1:
        return None
    flags = {"--gpu-type": change.gpu_type, "--partition": change.partition}
    flags["--node"] = None if change.partition else change.node
    words = command_to_paste(word for name, value in flags.items() if value for word in (name, value))
    return words + (
        f" ({gpu_sizes.size_text(there.least_mib, len(there.sizes_mib) == 1)})" if there.least_mib else ""
    )


def next_size(cluster: Cluster, job: JobInfo) -> str | None:
    """For a job that ran out of GPU memory. None if what it had is not known."""
    sized = gpu_sizes.sized_pools(cluster)
    if not (had := _memory_it_had(job, sized)):
        return None
    was, before = job.resources, f"It had {memory_text(had)}"
    asked = Resources(job.record["gpus"], None, nodes=was.nodes, time_s=job.asked_for.time_s or was.time_s)
    asked = replace(asked, account=job.asked_for.account, qos=job.asked_for.qos)
    for size in sorted({each.least_mib for each in sized if each.least_mib and each.least_mib > had}):
        with suppress(UsageError):
            given = Placement(cluster, replace(asked, gpu_memory_mib=size), dry_run=True).allocate()
            usable = [each for each in given.choices if each.memory_mib == size and not each.refusal]
            if not usable:
                continue
            words = ["provision", "rerun", job.id, "--gpu-memory", memory_text(size)]
            if job.record["request"]["script"] and given.resources.partition:  # which may name another
                words += ["--partition", given.resources.partition]
            types = some(sorted({each.type for each in usable}))
            return f"{before}, and the next size here is {memory_text(size)} ({types}): `{command_to_paste(words)}`."
    if any(each.may_fit(had + 1) for each in sized):
        return f"{before}; `--gpu-memory {memory_text(had + 1024)}` probes the GPUs that may have more."
    return f"{before}, and no GPU that it could use on {cluster.settings.name} has more."


def _memory_it_had(job: JobInfo, sized: list[SizedPool]) -> int | None:
    node, seen = job.notes.get("node") or job.record["node"], job.notes.get("gpu", "")
    there = [each for each in sized if node in each.pool.nodes]
    wanted, least = job.resources.gpu_type, job.resources.gpu_memory_mib or 0
    typed = [each for each in there if each.pool.gpu_type in (wanted, seen)] or [
        each for each in there if wanted and names_type(wanted, each.pool.label)
    ]
    pools = ((wanted or seen) and typed) or there
    sizes = {size for each in pools for size in each.sizes_mib or {0} if not size or size >= least}
    # The agent names a MIG slice after its card.
    if (len(sizes) != 1 or 0 in sizes) and not any(is_slice(each.pool.gpu_type) for each in pools):
        sizes = possible_sizes_mib(seen, ()) if "," not in seen else set()
    return min(sizes) if len(sizes) == 1 else None
