"""What a submit, or its dry run, gives back."""

from dataclasses import dataclass
from typing import Any

from provision.jobs.user_job import log_path
from provision.submitting.directives import Directives
from provision.submitting.job_script import program_files
from provision.submitting.plan import Plan


@dataclass(frozen=True)
class Submission:
    plan: Plan
    directives: Directives
    warnings: list[str]
    dry_run: bool = False
    slurm_id: str | None = None
    sent: int = 0  # files
    estimate: str | None = None
    refusal: str | None = None
    found_as: str | None = None  # the state of an earlier try's job, which this one has taken up

    def as_json(self) -> dict[str, Any]:
        plan, options = self.plan, self.directives.options
        known = {"j": self.slurm_id if not plan.array else None, "A": self.slurm_id}
        return {
            "job": None if self.dry_run else plan.id,
            "cluster": plan.placement.cluster.settings.name,
            "dry_run": self.dry_run,
            "slurm_id": self.slurm_id,
            "script": program_files(plan, options)["job.sh"],
            "gpus": plan.placement.gpus,
            "nodes": plan.nodes,
            "time_s": plan.time_s,
            "partition": plan.placement.in_sites_form().get("partition"),
            "node": plan.placement.node,
            "tasks": len(plan.tasks),
            "env": plan.env and plan.env.name,
            "folder": plan.other_folder or plan.start_in,
            "log": log_path(self.directives.log, known),
            "files_sent": self.sent,
            "estimate": self.estimate,
            "refusal": self.refusal,
            "already_submitted": self.found_as is not None,
            "warnings": self.warnings,
        }
