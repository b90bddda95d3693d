"""What to change about a job, from how it ran. Pure."""

import math
from collections.abc import Iterator
from dataclasses import field

from provision.cluster.facts.disk import GIB
from provision.core.formatting import amount, span
from provision.core.frozen import frozen
from provision.core.jobs import JobState
from provision.jobs.job import JobInfo
from provision.metrics.curves import Curve
from provision.metrics.reports.usage import Usage
from provision_agent.collectors.gpu import BUSY_RATIO
from provision_agent.training.progress import DIVERGED_AFTER_STEPS, main_loss

ENOUGH_S, ENOUGH_WHILE_RUNNING_S = 20, 300  # a job that is still running may only be starting up
STARVED_BELOW, CPUS_FULL_ABOVE = 0.5, 0.7
SPARE_MEMORY_BELOW, HEADROOM = 0.4, 1.3


@frozen
class Advice:
    verdict: str
    finding: str
    remedy: str
    changes: dict[str, str] = field(default_factory=dict)  # to submit's flags


def has_enough(job: JobInfo, usage: Usage) -> bool:
    return usage.observed_s >= (ENOUGH_S if job.is_over else ENOUGH_WHILE_RUNNING_S)


def advise(job: JobInfo, usage: Usage, training: dict[str, Curve], remaining_s: float | None) -> list[Advice]:
    found = [*_divergence(job, training), *_time(job, remaining_s)]
    if has_enough(job, usage) and not job.role:
        found += [*_gpus(job, usage), *_memory(job, usage)]
    return found


def _divergence(job: JobInfo, training: dict[str, Curve]) -> Iterator[Advice]:
    if not (name := main_loss(training)):
        return
    loss, gradients = (
        training[name],
        training.get("grad_norm", training.get("train/grad_norm", Curve())).values,
    )
    is_hidden = bool(gradients) and not math.isfinite(gradients[-1])  # Hugging Face prints a NaN loss as 0
    values, sound = loss.values, len(loss.values)
    while sound and (not math.isfinite(values[sound - 1]) or (is_hidden and values[sound - 1] == 0)):
        sound -= 1
    if len(values) - sound >= (1 if job.is_over else DIVERGED_AFTER_STEPS):
        finding = f"Its loss stopped being a number at step {loss.steps[sound]:,.0f}."
        remedy = "Lower the learning rate, clip the gradients, or use bf16 for fp16."
        yield Advice("diverged", finding, remedy, {"stop-if-diverged": ""})


def _time(job: JobInfo, remaining_s: float | None) -> Iterator[Advice]:
    limit, elapsed = job.resources.time_s, job.attempt_s or 0
    if not limit or job.role:
        return
    allowed = limit * (1 + max(0, job.record["request"]["requeue"] - job.restarts))
    remedy = "Ask for more time, or save checkpoints and go on with --requeue."
    will_overrun = job.state == JobState.RUNNING and remaining_s and elapsed + remaining_s > allowed
    is_short = ENOUGH_WHILE_RUNNING_S <= elapsed < limit / 4 and limit > 3600
    if job.state == JobState.TIMEOUT or will_overrun:
        finding, changes = "It ran out of time.", {"time": _rounded_up(limit * 2)}
        if remaining_s and (needs := job.earlier_s + elapsed + remaining_s):
            finding = f"At its pace it needs {span(needs)}, and its limit is {span(limit)}."
            changes["time"] = _rounded_up(needs * 1.2)
        if job.state == JobState.TIMEOUT and job.record["snapshot"] and job.task is None:
            remedy, changes["from"] = f"--from goes on from what it saved. {remedy}", job.id
        yield Advice("will_not_finish", finding, remedy, changes)
    elif job.succeeded and not job.restarts and is_short:
        finding = f"It took {span(elapsed)} of the {span(limit)} that it asked for."
        changes = {"time": _rounded_up(elapsed * 1.5)}
        yield Advice("time_over_requested", finding, "A shorter job starts sooner.", changes)


def _gpus(job: JobInfo, usage: Usage) -> Iterator[Advice]:
    read = [gpu for gpu in usage.gpus if gpu.utilization is not None]
    busy = [gpu.working_utilization or 0 for gpu in read if (gpu.utilization or 0) >= BUSY_RATIO]
    mean, cpus, used = sum(busy) / len(busy) if busy else 0, usage.cpus, usage.cpus_used
    if not read:
        return
    if usage.was_gpu_used is False:
        remedy = (
            "Move the model and each batch to it with .to('cuda'). If the program needs none, ask for none."
        )
        yield Advice("gpu_never_used", "Its GPU was never used.", remedy, {"gpus": "0"})
    elif busy and len(busy) < len(read) and not job.restarts:
        finding = f"Only {len(busy)} of its {len(read)} GPUs did any work."
        remedy = "Ask for fewer, or use DistributedDataParallel with --launcher torchrun."
        nodes = len({gpu.node for gpu in read})
        yield Advice("idle_gpus", finding, remedy, {"gpus": str(math.ceil(len(busy) / nodes))})
    elif mean < STARVED_BELOW and cpus and used is not None:
        verdict = "starved_by_data_loading"
        finding = f"Its GPU was busy {mean:.0%} of the time, on {used:.1f} of {cpus:.0f} CPUs"
        if used >= CPUS_FULL_ABOVE * cpus:
            remedy = "Give it more CPUs, and raise the DataLoader's num_workers to match."
            changes = {"cpus": f"{cpus * 2:.0f}"}
            yield Advice(verdict, f"{finding}: it is starved by data loading.", remedy, changes)
        else:
            remedy = f"Set num_workers to {max(1, cpus - 1):.0f}, try --stage, or use a larger batch."
            yield Advice(verdict, f"{finding}: it is probably waiting for data.", remedy)


def _memory(job: JobInfo, usage: Usage) -> Iterator[Advice]:
    peak, limit = usage.peak_memory_bytes, usage.memory_limit_bytes
    if not peak or not limit:
        return
    finding = f"It used at most {amount(peak)} of the {amount(limit)} of memory that it asked for."
    if job.state == JobState.OUT_OF_MEMORY or peak > 0.95 * limit:
        yield Advice("memory_tight", finding, "Ask for more.", {"mem": f"{math.ceil(limit * 1.5 / GIB)}G"})
    elif peak < SPARE_MEMORY_BELOW * limit and limit - peak > 4 * GIB and job.state != JobState.FAILED:
        changes = {"mem": f"{max(2, math.ceil(peak * HEADROOM / GIB))}G"}
        yield Advice("memory_over_requested", finding, "A smaller job starts sooner.", changes)


def _rounded_up(seconds: float) -> str:
    quarters = math.ceil(seconds / 900)
    return f"{math.ceil(quarters / 4)}h" if quarters > 3 else f"{quarters * 15}m"
