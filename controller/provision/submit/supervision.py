"""The files that start a job's supervisor, and tell it what to do. Pure."""

import shlex

from provision.core import records, units
from provision.core.records import Record
from provision.metrics.agent import node_settings
from provision.schedulers.base import Directives
from provision.ssh.script import LIBRARY, quote, script
from provision.submit.plan import Plan
from provision_agent.supervisor import settings

_RENDEZVOUS = ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK", "NPROC_PER_NODE", "WORLD_SIZE")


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
