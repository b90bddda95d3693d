"""The files that start a job's supervisor, and tell it what to do. Pure."""

import shlex

from provision import records
from provision.gpus.bare_nodes import GPU_FUNCTIONS
from provision.job_folder.spec import STATE_FUNCTIONS
from provision.remote.script import LIBRARY, quote, script
from provision.schedulers import sbatch_options as sbatch
from provision.submitting import agent_settings
from provision.submitting.directives import Directives
from provision.submitting.plan import Plan
from provision_agent.supervisor import settings

_RENDEZVOUS = ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK", "NPROC_PER_NODE", "WORLD_SIZE")


def supervisor_files(plan: Plan, directives: Directives, agent_folder: str) -> dict[str, str]:
    root = plan.placement.cluster.layout.root
    files = {
        settings.FILE: records.encode({"settings": _settings(plan, directives, agent_folder)._asdict()}),
        "run.sh": _run_script(plan, agent_folder),
    }
    if not plan.placement.under_slurm:
        files["gpus.sh"] = "\n".join(
            [f"ROOT={quote(root)}", LIBRARY, STATE_FUNCTIONS, GPU_FUNCTIONS, '"$1"\n']
        )
    return files


def _run_script(plan: Plan, agent_folder: str) -> str:
    root = quote(plan.placement.cluster.layout.root)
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


def _settings(plan: Plan, directives: Directives, agent_folder: str) -> settings.Settings:
    placement, request, batch = plan.placement, plan.request, plan.program.batch
    env, (signal, lead_s) = placement.cluster.settings.playbook.env, plan.warning
    return settings.Settings(
        root=placement.cluster.layout.root,
        folder=plan.folder,
        agent_folder=agent_folder,
        agent=agent_settings.job_settings(plan),
        under_slurm=placement.under_slurm,
        gpus=placement.gpus,
        gpu_type=(sbatch.gpu_request(placement.options) or (0, None))[1],
        tasks=plan.tasks,
        is_sweep=bool(plan.points),
        staged={name: plan.datasets[name] for name in plan.staged},
        local_scratch=env.tmpdir,
        smoke_s=request.smoke_s,
        requeues=request.requeue,
        warning=signal,
        lead_s=lead_s,
        script_traps_warning=bool(batch and batch.traps(signal)),
        warning_is_for=_audience(plan),
        rendezvous=[name for name in _RENDEZVOUS if not batch or batch.counts_on(name)],
        on_each_node=plan.runs_on_each_node,
        makes_steps=plan.program.makes_steps,
        step_options=sbatch.whole_node_step(placement.options),
        tasks_per_node=sbatch.tasks_per_node(placement.options),
        exports_all=bool(plan.env or plan.secrets or env.vars or not batch),
        own_logs=[directives.log, directives.error_log] if directives.has_own_logs else [],
        limit_s=plan.time_s or 0,
        parallel=plan.parallel,
        after_ok=[*plan.earlier.ok],
        after_any=[*plan.earlier.any],
        fitting_gpus=placement.fitting,
    )


def _audience(plan: Plan) -> str | None:
    """Whom a script's own --signal is for, if that is the signal to warn with."""
    own = plan.placement.options.get("signal")
    if not (own and plan.program.batch and sbatch.signal_request(own)[0] == plan.warning[0]):
        return None
    return "script" if "B" in own.upper().rpartition(":")[0] else "steps"
