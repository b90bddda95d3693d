"""The files in a user's job's folder: job.sh, which is meant to be read, and what its supervisor is told. Pure."""

import re
import shlex
from pathlib import PurePosixPath

from provision.core import records, units
from provision.core.records import Record
from provision.environments import job_env
from provision.jobs import sweep
from provision.jobs.job import GIT_FILE
from provision.metrics.agent import node_settings
from provision.schedulers.base import Directives
from provision.ssh.script import LIBRARY, quote, script
from provision.submit.plan import Plan
from provision.submit.recipe import recipe_files
from provision.transfer.history import pulled_results
from provision_agent.supervisor import settings

_ABOUT = "# run.sh, beside this file, starts it with the monitoring agent and records how it ends."
_FOR_TORCHRUN = (
    "# What torchrun reads in place of its flags. MASTER_PORT is one that was free as the job began.",
    "export PET_NNODES=$NNODES PET_NODE_RANK=$NODE_RANK PET_NPROC_PER_NODE=$NPROC_PER_NODE",
    "export PET_MASTER_ADDR=$MASTER_ADDR PET_MASTER_PORT=$MASTER_PORT",
)
_TORCHRUN = (
    "# Through a variable, because torchrun would rewrite any $ in an argument.",
    """export PROVISION_COMMAND=$(printf '%q ' "$@")""",
    """exec python -m torch.distributed.run --no_python bash -c 'eval "exec $PROVISION_COMMAND"'""",
)
_RENDEZVOUS = ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK", "NPROC_PER_NODE", "WORLD_SIZE")


def program_files(plan: Plan, directives: Directives) -> dict[str, str]:
    batch = plan.program.batch
    head = [*directives.header, _ABOUT, "", *_preamble(plan)]
    # A script that sets up its own way out would only be misled by a look taken before it has.
    finds_own_way = batch and re.search("(?i)proxy|HF_ENDPOINT", batch.commands)
    files = plan.program.files | {
        job_env.FILE: job_env.job_env_script(
            plan.cluster,
            plan.env,
            not finds_own_way,
            plan.project_name if plan.snapshot or plan.request.role else None,
            plan.secrets,
            bool(plan.snapshot),
        )
    }
    if GIT_FILE in plan.provenance.files:
        files[job_env.FILE] += f'export PATH={quote(f"{plan.folder}/bin")}:"$PATH"\n'
    # A scheduler would describe only the tasks that are repeated, and a bare node none.
    if plan.array and (plan.only_tasks or not plan.cluster.scheduler.has_queue):
        whole = plan.cluster.scheduler.array_variables(plan.allocation.array or f"0-{len(plan.points) - 1}")
        files[job_env.FILE] += "".join(f"export {name}={value}\n" for name, value in whole.items())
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
    """What filling the job's folder needs to know of the snapshot, and all that says where the job came from."""
    if not (snapshot := plan.snapshot):
        return recipe_files(plan)
    digests = (
        {name: content[1:] for name, content in snapshot.manifest.items()} if plan.request.start_from else {}
    )
    about = {"empty_folders": snapshot.files.empty_folders, "pulled": pulled_results(digests)}
    about["edited_data"] = snapshot.files.edited_data
    return {"code.json": records.encode(about)} | recipe_files(plan) | plan.provenance.files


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
    if (batch := plan.program.batch) and batch.is_shell and _runs_in_image(plan):
        # Not as a login shell: the home's profile is the host's.
        shell = [
            PurePosixPath(word).name for word in batch.shebang[2:].split() if word not in ("-l", "--login")
        ]
        lines = [
            'if [ -z "${PROVISION_IN_IMAGE-}" ]; then',
            *lines,
            f'exec "$PROVISION_ENTER" {shlex.join(shell)} "$0" "$@"',
            "fi",
        ]
    elif batch and batch.expects_conda:
        lines.append(script(__file__, "users_conda.sh").partition("\n")[2].rstrip())
    if plan.points and not plan.program.folder and not chdir:
        lines.append(f'cd "$PROVISION_WORK"/{quote(plan.subfolder)} || exit')
    return [*lines, 'export PYTHONUNBUFFERED="${PYTHONUNBUFFERED-1}"']


def _runs_in_image(plan: Plan) -> bool:
    """What holds an allocation stays outside, and each session enters by itself."""
    is_outside = plan.program.calls_scheduler or plan.request.role in ("run", "shell")
    return bool(plan.env and plan.env.is_container) and not is_outside


def _start(plan: Plan, first: list[str]) -> list[str]:
    words = [
        *first,
        *(f"{plan.folder}/{word}" if word in plan.program.files else word for word in plan.program.words),
    ]
    is_torchrun = PurePosixPath(words[0]).name == "torchrun"
    wraps = plan.request.launcher == "torchrun" and not is_torchrun
    lines = (
        [*_FOR_TORCHRUN] if wraps or (is_torchrun and not any("standalone" in word for word in words)) else []
    )
    start = 'exec "$PROVISION_ENTER"' if _runs_in_image(plan) else "exec"
    if wraps or plan.points:
        return [*lines, *_arguments(plan, words), *(_TORCHRUN if wraps else [f'{start} "$@"'])]
    return [*lines, f"{start} {shlex.join(words)}"]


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


def supervisor_files(plan: Plan, directives: Directives, agent_folder: str) -> dict[str, str]:
    return {
        settings.FILE: records.encode({"settings": _settings(plan, directives, agent_folder)._asdict()}),
        "run.sh": _run_script(plan, agent_folder),
    }


def _run_script(plan: Plan, agent_folder: str) -> str:
    root = quote(plan.cluster.layout.root)
    own = (
        [f"{quote(plan.env.python)} -ISc '' 2>/dev/null && echo {quote(plan.env.python)}"] if plan.env else []
    )
    tries = " || ".join([*own, f"find_python {root} 7", f"find_python {root} 6"])
    lines = [
        "#!/bin/bash",
        script(__file__, "run.sh"),
        f"provision_find_python() (\n{LIBRARY}\n{tries}\n)",
        f'provision_supervise {shlex.join([agent_folder, plan.folder])} "$@"\n',
    ]
    return "\n".join(lines)


def _settings(plan: Plan, directives: Directives, agent_folder: str) -> settings.SupervisorSettings:
    resources, request, batch = directives.resources, plan.request, plan.program.batch
    env, (signal, lead_s) = plan.cluster.settings.playbook.env, plan.warning
    return settings.SupervisorSettings(
        root=plan.cluster.layout.root,
        folder=plan.folder,
        agent_folder=agent_folder,
        agent=_agent_settings(plan, resources.time_s),
        scheduler=plan.cluster.scheduler.name,
        gpus=plan.allocation.gpus,
        gpu_type=plan.allocation.resources.gpu_type,
        tasks=plan.tasks,
        is_script=bool(batch),
        is_sweep=bool(plan.points),
        staged={name: plan.datasets[name] for name in plan.staged},
        local_scratch=env.tmpdir,
        smoke_s=request.smoke_s,
        requeues=request.requeue,
        warning=signal,
        lead_s=lead_s,
        script_traps_warning=bool(batch and batch.traps(signal)),
        rendezvous=[name for name in _RENDEZVOUS if not batch or batch.counts_on(name)],
        on_each_node=plan.runs_on_each_node,
        makes_steps=plan.program.makes_steps,
        exports_all=bool(plan.env or plan.secrets or env.vars or not batch),
        limit_s=resources.time_s or 0,
        parallel=plan.parallel,
        after_ok=[*plan.dependencies.ok],
        after_any=[*plan.dependencies.any],
        **directives.supervisor,
    )


def _agent_settings(plan: Plan, time_s: int | None) -> Record:
    playbook, request = plan.cluster.settings.playbook, plan.request
    idle = playbook.job.stop_if_idle
    return node_settings(playbook.metrics) | {
        "gpus": plan.allocation.gpus,
        "name": plan.name,
        "project": plan.snapshot.project.folder.name if plan.snapshot else "",
        "time_limit_s": time_s,
        "patterns": playbook.metrics.patterns,
        "tensorboard": playbook.metrics.tensorboard,
        "shares_folder": bool(plan.program.folder or (plan.array and not plan.points)),
        "stages": bool(plan.staged),
        "preflight": bool(plan.allocation.gpus and playbook.job.preflight),
        "stop_if_idle_s": units.seconds(idle, "m") if idle and not request.role else None,
        "stop_if_diverged": playbook.job.stop_if_diverged and not request.role,
    }
