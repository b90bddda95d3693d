"""Running jobs. Every duration is the agent's own, so a lagging file system or a sleeping laptop adds nothing to it."""

from collections.abc import Iterator
from dataclasses import replace

from provision.config.configuration import Configuration
from provision.core import units
from provision.core.formatting import amount, span
from provision.health.check import Check, graded
from provision.jobs.job import JobInfo
from provision.metrics.notices import Notice, unwatched_rules
from provision.metrics.snapshot import ClusterSnapshot, NodeView, first_value

NEAR_MEMORY, AT_MEMORY = 0.9, 0.98
PAUSES = 3  # times its longest pause so far
BUSY_PATIENCE = 4  # times that again while its GPU works, as in evaluation
OVERRUN = 1.1  # an estimate is not exact


def check_jobs(snapshot: ClusterSnapshot, limits: Configuration) -> Iterator[Check]:
    idle_s, stalled_s, silent_s = (
        units.seconds(each, "m") for each in (limits.idle_after, limits.stalled_after, limits.silent_after)
    )
    for job in snapshot.running:
        views = snapshot.views_of_job(job)
        heard_at = min((view.heard_at for view in views), default=snapshot.began(job) or snapshot.fetched_at)
        if (silence := snapshot.fetched_at - heard_at) > silent_s:
            advice = (
                f"the job itself may be fine: see `provision logs {job.id}`, and agent.log in {job.attempt}"
            )
            found = [Check("job_agent", "warn", f"its agent has been silent for {span(silence)}", advice)]
        else:
            found = [Check("job_agent", "ok", "its agent reports" if views else "it is starting")]
            found += [*_idle(job, views, idle_s), *_stalled(job, views, stalled_s)]
            found += [*_loss(job, views), *_memory(views), *_time(job, views, snapshot.running_s(job))]
            found += _rules(job, views) if snapshot.running_s(job) >= stalled_s else []
        yield from (replace(check, job=job.id, node=job.notes.get("node")) for check in found)


def _idle(job: JobInfo, views: list[NodeView], patience_s: int) -> Iterator[Check]:
    if not (idle := [value for view in views for value in view.values("gpu_idle_seconds")]):
        return
    silence = first_value(views, "training_silence_seconds")
    if min(idle) < patience_s:
        yield Check("job_gpu_idle", "ok", "its GPU is in use, or has not been idle for long")
    elif not any(view.value("job_gpu_used") for view in views) and not job.role:
        advice = f"move the model and each batch to the GPU; `provision explain {job.id}` looks for a cause"
        yield Check("job_gpu_idle", "critical", f"its GPU has never been used in {span(min(idle))}", advice)
    else:
        is_stepping = silence is not None and silence < patience_s
        advice = f"see `provision logs {job.id}`, or free it with `provision cancel {job.id}`"
        detail = f"its GPU has been idle for {span(min(idle))}"
        yield Check("job_gpu_idle", "ok" if is_stepping else "warn", detail, advice)


def _stalled(job: JobInfo, views: list[NodeView], patience_s: int) -> Iterator[Check]:
    silence = first_value(views, "training_silence_seconds")
    longest = first_value(views, "training_longest_pause_seconds")
    has_pace = longest or first_value(views, "training_steps_per_second") is not None
    if silence is None or not has_pace or job.role:
        return
    idle = [value for view in views for value in view.values("gpu_idle_seconds")]
    usual_s = max(patience_s, PAUSES * (longest or 0))
    is_idle = bool(idle) and min(idle) >= patience_s
    is_finishing = first_value(views, "training_progress_ratio") == 1
    status = graded(silence > usual_s and is_idle and not is_finishing, silence > usual_s * BUSY_PATIENCE)
    advice = f"it may be deadlocked: look with `provision shell --job {job.id}`"
    yield Check("job_stalled", status, f"it last reported a step {span(silence)} ago", advice)


def _loss(job: JobInfo, views: list[NodeView]) -> Iterator[Check]:
    if (diverged := first_value(views, "training_diverged")) is not None:
        advice = f"end it with `provision cancel {job.id}`, and lower the learning rate or clip the gradients"
        detail = "its loss is not finite" if diverged else "its loss is finite"
        yield Check("job_loss", graded(diverged, False), detail, advice)


def rules_without_readings(job: JobInfo, views: list[NodeView]) -> list[Notice]:
    has_loss = first_value(views, "training_diverged") is not None
    return [*unwatched_rules(job, has_loss, first_value(views, "gpu_idle_seconds") is not None)]


def _rules(job: JobInfo, views: list[NodeView]) -> Iterator[Check]:
    if found := rules_without_readings(job, views):
        detail, advice = ("; ".join(text.rstrip(".") for text in texts) for texts in zip(*found, strict=True))
        yield Check("job_rules", "warn", detail, advice)
    elif rules_without_readings(job, []):  # it has some
        yield Check("job_rules", "ok", "its rules have readings to watch")


def _memory(views: list[NodeView]) -> Iterator[Check]:
    pairs = [(view.value("job_memory_used_bytes"), view.value("job_memory_limit_bytes")) for view in views]
    if shares := [(used / limit, used, limit) for used, limit in pairs if used and limit]:
        share, used, limit = max(shares)
        advice = "save a checkpoint, and submit it with more --mem or fewer data loader workers"
        status = graded(share >= AT_MEMORY, share >= NEAR_MEMORY)
        yield Check("job_memory", status, f"it uses {amount(used)} of {amount(limit)}", advice)


def _time(job: JobInfo, views: list[NodeView], running_s: float) -> Iterator[Check]:
    """How long it needs, against how long it has, counting the requeues that are left."""
    needs = first_value(views, "training_remaining_seconds")
    limit = first_value(views, "job_time_limit_seconds")
    if needs is None or not limit or not job.began:
        return
    requeues = max(0, job.record["request"]["requeue"] - job.restarts)
    left = max(0, limit * (1 + requeues) - running_s)
    detail = f"it needs {span(needs)} more, and has {span(left)}"
    advice = f"see that it saves checkpoints; `provision report {job.id}` gives a submit line that fits"
    yield Check("job_time", graded(False, needs > left * OVERRUN), detail, advice)
