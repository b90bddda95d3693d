"""What `provision submit` prints."""

from typing import TYPE_CHECKING

from provision.cli.output import table
from provision.schedulers import sbatch_options as sbatch

if TYPE_CHECKING:
    from provision.submitting.submission import Submission


def _size_rows(submission: "Submission") -> list[tuple[str, object]]:
    plan, options, document = submission.plan, submission.directives.options, submission.as_json()
    gpus, limit = plan.placement.gpus, plan.time_s
    size = [
        f"{gpus or 'no'} GPU{'s' * (gpus > 1)}",
        options.get("cpus-per-task") and f"{options['cpus-per-task']} CPUs",
        options.get("mem") and f"{options['mem']} of memory",
        plan.nodes > 1 and f"on each of {plan.nodes} nodes",
        limit and f"for {sbatch.clock(limit)}",
        "partition" in options and f"in the partition {options['partition']}",
        plan.placement.node and f"on {plan.placement.node}",
    ]
    rows: list[tuple[str, object]] = [
        ("asks for", ", ".join(map(str, filter(None, size)))),
        (
            "tasks",
            plan.tasks
            and f"{len(plan.tasks)}" + (f", {plan.parallel} at once" if "%" in str(plan.array) else ""),
        ),
        (
            "requeues",
            plan.request.requeue
            and "{} times, with SIG{} {} s ahead".format(plan.request.requeue, *plan.warning),
        ),
        ("environment", plan.env.name if plan.env else "its own"),
        ("data", ", ".join(name + " (staged)" * (name in plan.staged) for name in plan.datasets)),
        ("mail", plan.placement.under_slurm and options.get("mail-user")),
        ("runs in", document["folder"]),
        ("log", document["log"]),
    ]
    return [row for row in rows if row[1]]


def plan_lines(rehearsal: "Submission") -> list[str]:
    rows = [*_size_rows(rehearsal), *(("warning", warning) for warning in rehearsal.warnings)]
    rows += [("would start", rehearsal.estimate)] if rehearsal.estimate else []
    script = rehearsal.as_json()["script"].expandtabs().splitlines()
    return [*script, "", "Nothing was submitted.", *(f"  {line}" for line in table(rows))]


def submitted_lines(submission: "Submission") -> list[str]:
    plan, rows = submission.plan, _size_rows(submission)
    if plan.snapshot:
        rows.insert(-2, ("code", f"files sent: {submission.sent:,} of {len(plan.snapshot.manifest):,}"))
    number = f" as Slurm job {submission.slurm_id}" if submission.slurm_id else ""
    head = f"Submitted {plan.id} to {plan.placement.cluster.settings.name}{number}."
    if submission.found_as:
        head = (
            f"An earlier try got through{number}: {plan.id} is {submission.found_as}. No new job was started."
        )
    return [head, *(f"  {line}" for line in table([*rows, ("next", f"provision logs -f {plan.id}")]))]
