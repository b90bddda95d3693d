"""What a submit, or its dry run, gives back."""

import time
from dataclasses import asdict, field
from typing import Any

from provision.core.formatting import clock, counted, memory_text
from provision.core.frozen import frozen
from provision.core.jobs import GpuChoice
from provision.jobs.job import JobInfo
from provision.schedulers.base import Directives
from provision.submit.job_files import program_files
from provision.submit.plan import Plan


@frozen
class Submission:
    job: str | None  # None in a dry run
    cluster: str
    dry_run: bool
    slurm_id: str | None
    script: str
    gpus: int
    nodes: int
    time_s: int | None
    partition: str | None
    node: str | None
    tasks: int
    env: str | None
    folder: str
    log: str
    warnings: list[str]
    details: dict[str, str] = field(repr=False)  # for people to read
    scheduler: str = field(repr=False)  # its name, for them too
    files_sent: int = 0
    estimate: str | None = None
    refusal: str | None = None
    already_submitted: bool = False
    choices: list[dict[str, Any]] = field(default_factory=list)  # with --gpu-memory

    @classmethod
    def of(
        cls,
        plan: Plan,
        directives: Directives,
        warnings: list[str],
        job: JobInfo | None = None,
        sent: int = 0,
    ) -> "Submission":
        spec, resources, scheduler_id = plan.spec, directives.resources, job.scheduler_id if job else None
        folder = plan.other_folder or plan.start_in
        log = plan.cluster.scheduler.log_path(directives.log, spec.name, scheduler_id, None, bool(plan.array))
        own_folder = folder.replace(plan.folder, f"{plan.folder}_N", 1) if plan.points else folder
        details = _details(plan, directives) | {"runs in": own_folder, "log": log}
        if not job:
            details |= {f"choice {n}": _described(each) for n, each in enumerate(plan.allocation.choices, 1)}
        if job and plan.snapshot:
            details["code"] = f"files sent: {sent:,} of {len(plan.snapshot.manifest):,}"
            details["code"] += "; the cluster has them already" * (not sent)
        return cls(
            job.id if job else None,
            plan.cluster.settings.name,
            not job,
            scheduler_id,
            program_files(plan, directives)["job.sh"],
            plan.allocation.gpus,
            plan.allocation.nodes,
            resources.time_s,
            resources.partition if spec.needs_partition else plan.allocation.resources.partition,
            resources.node,
            len(plan.tasks),
            plan.env.name if plan.env else None,
            folder,
            log,
            warnings,
            details,
            plan.cluster.scheduler.title,
            sent,
            choices=[*map(asdict, plan.allocation.choices)],
        )

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("details", "scheduler")}


def _described(choice: GpuChoice) -> str:
    place = f"in {choice.partition}" if choice.partition else f"on {choice.node}"
    when = choice.start and time.strftime("would start %Y-%m-%d %H:%M", time.localtime(choice.start))
    outcome = f"not used: {choice.refusal}" if choice.refusal else when or "its start is not known"
    return f"{choice.type} ({memory_text(choice.memory_mib or 0)}) {place}, {outcome}"


def _details(plan: Plan, directives: Directives) -> dict[str, str]:
    resources, gpus, nodes = directives.resources, plan.allocation.gpus, plan.allocation.nodes
    size = [
        counted(gpus, "GPU") if gpus else "no GPU",
        gpus and resources.gpu_memory_mib and f"with {memory_text(resources.gpu_memory_mib)} or more",
        resources.cpus and counted(resources.cpus, "CPU"),
        resources.memory_mib and f"{memory_text(resources.memory_mib)} of memory",
        nodes > 1 and f"on each of {nodes} nodes",
        resources.time_s and f"for {clock(resources.time_s)}",
        resources.partition and f"in the {plan.cluster.scheduler.queue_word} {resources.partition}",
        resources.node and f"on {resources.node}",
    ]
    is_throttled = "%" in str(plan.array) and plan.parallel < len(plan.tasks)
    rows = {
        "asks for": ", ".join(map(str, filter(None, size))),
        "tasks": plan.tasks and f"{len(plan.tasks)}" + f", {plan.parallel} at once" * is_throttled,
        "requeues": plan.request.requeue
        and "{} times, with SIG{} {} s ahead".format(plan.request.requeue, *plan.warning),
        "environment": plan.env.name if plan.env else "its own",
        "data": ", ".join(name + " (staged)" * (name in plan.staged) for name in plan.datasets),
        "mail": directives.mail,
    }
    return {name: str(text) for name, text in rows.items() if text}
