"""job.sh, which is the user's program and is meant to be read, and what its folder is filled from."""

import re
import shlex
from pathlib import PurePosixPath

from provision.core import records
from provision.environments import job_env
from provision.jobs import sweep
from provision.schedulers.base import Directives
from provision.ssh.script import quote, script
from provision.submit.plan import Plan
from provision.transfer.history import pulled_results

_ABOUT = "# run.sh, beside this file, starts it with the monitoring agent and records how it ends."
_RENDEZVOUS = (
    "# What torchrun reads in place of its flags. MASTER_PORT is one that was free as the job began.",
    "export PET_NNODES=$NNODES PET_NODE_RANK=$NODE_RANK PET_NPROC_PER_NODE=$NPROC_PER_NODE",
    "export PET_MASTER_ADDR=$MASTER_ADDR PET_MASTER_PORT=$MASTER_PORT",
)
_TORCHRUN = (
    "# Through a variable, because torchrun would rewrite any $ in an argument.",
    """export PROVISION_COMMAND=$(printf '%q ' "$@")""",
    """exec python -m torch.distributed.run --no_python bash -c 'eval "exec $PROVISION_COMMAND"'""",
)


def program_files(plan: Plan, directives: Directives) -> dict[str, str]:
    batch = plan.program.batch
    head = [*directives.header, _ABOUT, "", *_preamble(plan)]
    # A script that sets up its own way out would only be misled by a look taken before it has.
    finds_own_way = batch and re.search("(?i)proxy|HF_ENDPOINT", batch.commands)
    files = plan.program.files | {
        job_env.FILE: job_env.job_env_script(plan.cluster, plan.env, may_be_offline=not finds_own_way)
    }
    if batch and batch.is_shell:
        arguments = _arguments(plan, plan.program.words) if plan.program.words or plan.points else []
        return files | {
            "job.sh": _text(batch.shebang, *batch.comments, *head, *arguments, "", batch.body.rstrip())
        }
    if batch:
        files["script"] = _text(batch.shebang, *batch.comments, batch.body.rstrip())
    start = _start(plan, [f"{plan.folder}/script"] if batch else [])
    return files | {"job.sh": _text("#!/bin/bash", *head, *start)}


def code_files(plan: Plan) -> dict[str, str]:
    """What filling the job's folder needs to know of the snapshot."""
    if not (snapshot := plan.snapshot):
        return {}
    digests = (
        {name: content[1:] for name, content in snapshot.manifest.items()} if plan.request.start_from else {}
    )
    about = {"empty_folders": snapshot.files.empty_folders, "pulled": pulled_results(digests)}
    return {"code.json": records.encode(about)}


def work_files(plan: Plan) -> dict[str, str]:
    """And of everything else."""
    if not plan.snapshot:
        return {}
    cluster, project = plan.cluster, plan.snapshot.project_name
    about = {
        "subfolder": plan.subfolder,
        "from": plan.dependencies.work,
        "project": cluster.layout.project(project),
        **{kind: cluster.layout.project_note(project, kind) for kind in ("record", "shared", "locks")},
        "outputs": cluster.settings.project.outputs,
        "datasets": plan.datasets,
    }
    return {"work.json": records.encode(about)}


def _preamble(plan: Plan) -> list[str]:
    chdir, about = plan.allocation.chdir, f"activates {plan.env.name}, and " if plan.env else ""
    lines = [f". {quote(f'{plan.folder}/{job_env.FILE}')}  # {about}sets the caches and the offline switches"]
    if plan.program.batch and plan.program.batch.expects_conda:
        lines.append(script(__file__, "users_conda.sh").partition("\n")[2].rstrip())
    if plan.points and not plan.program.folder and not chdir:
        lines.append(f'cd "$PROVISION_WORK"/{quote(plan.subfolder)} || exit')
    return [*lines, 'export PYTHONUNBUFFERED="${PYTHONUNBUFFERED-1}"']


def _start(plan: Plan, first: list[str]) -> list[str]:
    words = [
        *first,
        *(f"{plan.folder}/{word}" if word in plan.program.files else word for word in plan.program.words),
    ]
    is_torchrun = PurePosixPath(words[0]).name == "torchrun"
    wraps = plan.request.launcher == "torchrun" and not is_torchrun
    lines = (
        [*_RENDEZVOUS] if wraps or (is_torchrun and not any("standalone" in word for word in words)) else []
    )
    if wraps or plan.points:
        return [*lines, *_arguments(plan, words), *(_TORCHRUN if wraps else ['exec "$@"'])]
    return [*lines, f"exec {shlex.join(words)}"]


def _arguments(plan: Plan, words: list[str]) -> list[str]:
    if not plan.points:
        return [f"set -- {shlex.join(words)}"]
    lines = ["case $PROVISION_TASK in"]
    for task, point in enumerate(plan.points):
        values = " ".join(f"{sweep.variable(name)}={quote(value)}" for name, value in point.items())
        lines.append(f"{task}) export {values}; set -- {shlex.join(sweep.words_at(point, words))} ;;")
    return [*lines, "esac"]


def _text(*lines: str) -> str:
    return "\n".join([*lines, ""])
