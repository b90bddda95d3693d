"""Putting on the cluster what a planned job needs: its environment, its code and the agent."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from provision.cluster.cluster import Cluster
from provision.core.frozen import frozen
from provision.core.threads import in_background
from provision.environments.job_env import JobEnv
from provision.environments.readiness import ensure_env, env_misfit
from provision.environments.requirements.spec import EnvSpec
from provision.jobs.launch import FolderContents
from provision.metrics.agent import ensure_agent
from provision.schedulers.base import Directives
from provision.schedulers.script_paths import other_copy
from provision.ssh.script import script
from provision.submit.job_files import code_files, program_files, supervisor_files, work_files
from provision.submit.plan import Plan, fitting_env
from provision.submit.program import Program
from provision.transfer.editors import unpulled_edits

# For a job that runs a program of ours, which can be made only once its node and its environment are known.
OwnProgram = Callable[[Cluster, JobEnv | None], Program]


@frozen
class Staged:
    plan: Plan
    warnings: list[str]
    code: str | None  # the snapshot's folder there
    files_sent: int
    agent_folder: str

    @property
    def contents(self) -> FolderContents:
        plan, layout = self.plan, self.plan.cluster.layout

        def files(directives: Directives) -> dict[str, str]:
            supervisor = supervisor_files(plan, directives, self.agent_folder)
            return program_files(plan, directives) | supervisor | work_files(plan) | code_files(plan)

        project = plan.snapshot and plan.snapshot.project_name
        query = project and script(
            __file__, "shared.sh", FOLDER=layout.project(project), LIST=layout.project_note(project, "shared")
        )
        return FolderContents(plan.as_record(), files, self.code, query=query or "")


def stage(plan: Plan, env_spec: EnvSpec, program_on: OwnProgram | None) -> Staged:
    plan, warnings = with_env(plan, env_spec, dry_run=False)
    if program_on:
        plan = replace(plan, program=program_on(plan.cluster, plan.env))
    return send_all(plan, warnings)


def send_all(plan: Plan, warnings: list[str]) -> Staged:
    for warning in warnings:
        plan.cluster.ui.tell("warning", warning)
    agent = in_background(partial(ensure_agent, plan.cluster, dry_run=False))
    return Staged(plan, warnings, *send_code(plan), agent.result()[0])


def with_env(plan: Plan, env_spec: EnvSpec | None, dry_run: bool) -> tuple[Plan, list[str]]:
    """And all its warnings."""
    # Whatever is wrong with it should show before an install, not after.
    warnings = [*cautions(plan), *plan.cluster.scheduler.directives(plan.spec).warnings]
    if not (env_spec and plan.needs_env):
        return plan, warnings
    if plan.allocation.pools:
        plan = fitting_env(plan, env_misfit(plan.cluster, env_spec), False, dry_run)
    env = ensure_env(
        replace(plan.cluster, secrets=plan.secrets), bool(plan.allocation.gpus), env_spec, dry_run
    )
    if plan.allocation.pools:
        plan = fitting_env(plan, env_misfit(plan.cluster, env_spec), True, dry_run)
        warnings += [each for each in plan.allocation.warnings if each not in warnings]
    if env.is_container and plan.program.calls_scheduler:
        plan.cluster.ui.tell(
            "note",
            "It calls the scheduler or `module`, so only its Python programs run in the container.",
        )
    return replace(plan, env=env), warnings + env.warnings


def send_code(plan: Plan) -> tuple[str | None, int]:
    """Returns the folder that holds it there, and how many files had to be sent."""
    if not plan.snapshot:
        return None, 0
    with plan.cluster.ui.step("Sending the code"):
        return plan.snapshot.send(plan.cluster.remote, plan.cluster.layout, plan.cluster.ui)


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
    elif not plan.provenance.files and re.search(
        r"\bgit (rev-parse|describe|log|diff|status|show|branch)\b", commands
    ):
        found.append(
            f"{name} calls git, which fails in the job's folder: .git is not sent, and the project has no commit"
        )
    is_rerun = "rerun_of" in plan.provenance.about
    return [
        *plan.snapshot.warnings(),
        *([] if is_rerun else unpulled_edits(plan.cluster, plan.snapshot.project_name)),
        *found,
        *(batch.cautions if batch else []),
    ]
