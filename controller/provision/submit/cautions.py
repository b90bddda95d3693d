"""What a user should hear about a planned job before it runs. Pure."""

import re

from provision.schedulers.script_paths import other_copy
from provision.submit.plan import Plan


def cautions(plan: Plan) -> list[str]:
    batch, request, found = plan.program.batch, plan.request, []
    if batch and not plan.allocation.gpus and request.resources.gpus is None and not request.smoke_s:
        found.append(f"{batch.name} asks for no GPU, so it runs without one; --gpus 1 adds one")
    return [
        *(batch.warnings if batch else []),
        *plan.warnings,
        *plan.allocation.warnings,
        *found,
        *_about_the_code(plan),
    ]


def _about_the_code(plan: Plan) -> list[str]:
    if not plan.snapshot:
        return []
    batch, name = plan.program.batch, plan.program.batch.name if plan.program.batch else "the command"
    commands, found = batch.commands if batch else plan.program.typed, []
    if folder := plan.other_folder:
        found.append(
            f"{name} works in {folder}, so the code there is what runs, and not the code that is sent from here;"
            " to run this, take out its cd or --chdir"
        )
    elif path := other_copy(commands, plan.snapshot.files.names):
        found.append(
            f"{name} runs {path}, and not the code that is sent from here; to run this, use a relative path"
        )
    elif re.search(r"\bgit (rev-parse|describe|log|diff|status|show|branch)\b", commands):
        found.append(f"{name} calls git, which fails in the job's folder: .git is not sent")
    return [*plan.snapshot.warnings(), *found, *(batch.cautions if batch else [])]
