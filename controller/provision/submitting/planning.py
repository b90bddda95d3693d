"""Working a request out into a plan, with the environment ready for it."""

import re
from dataclasses import replace

from provision.cluster import Cluster
from provision.errors import BadInput
from provision.jobs.tracker import Tracker
from provision.laptop import clusters
from provision.requirements.wanted import Wanted
from provision.submitting import placement
from provision.submitting.datasets import locate_datasets, names_to_stage
from provision.submitting.dependencies import find_earlier
from provision.submitting.directives import Directives, directives_of
from provision.submitting.elsewhere import other_copy
from provision.submitting.plan import Plan
from provision.submitting.program import Program
from provision.submitting.readiness import ensure_env
from provision.submitting.request import Request
from provision.transfer.credentials import with_earlier_env_files
from provision.transfer.history import History
from provision.transfer.ownership import is_under
from provision.transfer.project_files import read_project
from provision.transfer.snapshot import Snapshot


def snapshot_for(cluster: Cluster, request: Request, program: Program, project_name: str) -> Snapshot | None:
    if program.folder:
        return None
    return take_snapshot(cluster, request, project_name, [request.script or "", *program.words])


def take_snapshot(cluster: Cluster, request: Request, project_name: str, words: list[str]) -> Snapshot:
    settings = cluster.settings
    datasets, env_files = (*settings.project.datasets,), request.all_env_files(settings)
    files = read_project(
        settings.checkout, words, datasets, with_earlier_env_files(settings.checkout, env_files)
    )
    # One that git ignores was pushed as data, and a program must not run that older copy.
    edited = History(settings).edited_scripts(cluster.layout.project(project_name))
    files = replace(
        files, names=sorted({*files.names, *(name for name in edited if not is_under(name, datasets))})
    )
    for note in files.notes(env_files):
        cluster.dialogue.tell("note", note)
    return Snapshot(files, project_name, datasets)


def plan_job(
    host: Cluster,
    request: Request,
    program: Program,
    wanted: Wanted,
    job_id: str,
    dry_run: bool,
    unchecked: bool = False,
) -> tuple[Plan, Directives, list[str]]:
    if request.start_from and program.folder:
        raise BadInput(
            "--from is for code that is sent from here", "a script on the cluster runs where it is"
        )
    earlier, secrets = find_earlier(Tracker.of(host), request, job_id), request.secret_values(host.settings)
    place = placement.as_asked if unchecked else placement.place
    placed = place(host, replace(request, node=request.node or earlier.node), program)
    # A script on the cluster, submitted from no project, makes none of the folder that the user stands in.
    is_in_project = (
        not program.folder
        or request.role in ("run", "shell", "jupyter")
        or host.settings.project_name
        or placed.cluster.projects.is_claimed
    )
    project = (
        placed.cluster.claim_project() if is_in_project and not dry_run else placed.cluster.projects.name
    )
    snapshot = snapshot_for(host, request, program, project)
    warnings = [
        *(program.batch.warnings if program.batch else []),
        *(snapshot.warnings() if snapshot else []),
    ]
    mail = (
        request.mail or host.settings.playbook.job.mail or clusters.remembered_mail(host.settings.reference)
    )
    mail = None if mail == "none" or request.smoke_s or request.role else mail
    plan = Plan(job_id, request, program, placed, earlier, snapshot, None, mail, secrets=secrets)
    plan = replace(plan, project_name=project if is_in_project else None)
    if snapshot:
        datasets, remarks = locate_datasets(placed.cluster, project, must_exist=True)
        plan = replace(plan, datasets=datasets, staged=names_to_stage(host, request.stage, datasets))
        warnings += remarks
    _check_staging(plan)
    directives = directives_of(plan)  # whatever is wrong with it should show before an install, not after
    warnings += [*placed.warnings, *_cautions(plan)]
    if request.use_env and not program.brings_environment(request.options) and not unchecked:
        env = ensure_env(placed, wanted, dry_run)
        return replace(plan, env=env), directives, warnings + env.warnings
    return plan, directives, warnings


def _check_staging(plan: Plan) -> None:
    shares_folder = plan.program.folder or (plan.array and not plan.points)
    if (plan.staged or plan.request.stage) and (
        shares_folder or (plan.nodes > 1 and not plan.runs_on_each_node)
    ):
        cause = "data can be staged only for a job that has a folder of its own, and that provision starts on each node"
        raise BadInput(cause, "submit a command, use --sweep for an array, or copy the data in the script")


def _cautions(plan: Plan) -> list[str]:
    request, batch, cautions = plan.request, plan.program.batch, []
    if batch and not plan.placement.gpus and request.gpus is None and not request.smoke_s:
        cautions.append(f"{batch.name} asks for no GPU, so it runs without one; --gpus 1 adds one")
    if batch and not plan.placement.under_slurm and "srun " in batch.commands:
        cautions.append(f"{batch.name} uses srun, and there is no Slurm here")
    if request.requeue and not plan.time_s and not plan.placement.under_slurm:
        cautions.append("with no --time and no scheduler, there is nothing to requeue it for")
    return cautions + _about_the_code(plan)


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
    if re.search(r"scontrol .*Command=", commands):
        found.append(
            f"{name} looks itself up by Slurm's Command=, which is not its path here; use $SLURM_SUBMIT_DIR"
        )
    if batch and re.search(r"(?<![\w./-])sbatch ", commands):
        found.append(
            f"{name} calls sbatch: the jobs that it submits are not listed, waited for or cancelled with it"
        )
    return found
