"""The options that Slurm is given for a job: its place and size, and what makes the rest of its plan happen."""

import posixpath
import re
from dataclasses import dataclass

from provision.schedulers.sbatch_options import Options
from provision.submitting.plan import Plan, name_of
from provision.submitting.secret_values import CARRIER

_PATHS = ("chdir", "output", "error", "input")
_SLURMS_OWN = {
    "SLURM_JOB_ID": "%j",
    "SLURM_JOBID": "%j",
    "SLURM_JOB_NAME": "%x",
    "SLURM_ARRAY_JOB_ID": "%A",
    "SLURM_ARRAY_TASK_ID": "%a",
}


@dataclass(frozen=True)
class Directives:
    options: Options
    log: str  # in full, with Slurm's % patterns still in it
    error_log: str
    warnings: list[str]

    @property
    def folders(self) -> list[str]:
        """Slurm makes no folder for a log, and fails the job without a word."""
        return sorted(
            {folder for log in (self.log, self.error_log) if "%" not in (folder := posixpath.dirname(log))}
        )


def directives_of(plan: Plan) -> Directives:
    options, warnings = _with_paths_expanded(plan)
    if plan.request.requeue or not options.get("output"):
        options["open-mode"] = "append"
    options["output"] = options.get("output") or f"{plan.folder}/output{'-%a' if plan.array else ''}.log"
    options = {**options, "job-name": name_of(plan.request, plan.program)}
    options = _shape(plan, options) | options | _conduct(plan, options)
    if plan.request.requeue:
        options.pop("no-requeue", None)
    start_in = posixpath.join(plan.start_in, options.get("chdir") or "")
    log, error_log = (
        posixpath.normpath(posixpath.join(start_in, str(options.get(name) or options["output"])))
        for name in ("output", "error")
    )
    if "%" in posixpath.dirname(log) + posixpath.dirname(error_log):
        warnings.append("the log's folder has a % in it, and only Slurm 23.02 and later make such a folder")
    return Directives(options, log, error_log, warnings)


def _with_paths_expanded(plan: Plan) -> tuple[Options, list[str]]:
    site, options, warnings = plan.placement.cluster.site, dict(plan.placement.options), []
    known = {"HOME": site.home, "USER": site.user, **_SLURMS_OWN}
    for name in _PATHS:
        typed = options.get(name) or ""
        path = re.sub(r"^~(?=/|$)", "$HOME", typed)
        path = re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda used: known.get(used[1] or used[2], used[0]), path)
        if path != typed:
            options[name] = path
            warnings.append(f"Slurm would not expand --{name}={typed}: it was made {path}")
        if "$" in path:
            warnings.append(f"Slurm expands no variable in --{name}={path}: write the path out")
    return options, warnings


def _shape(plan: Plan, options: Options) -> Options:
    if plan.program.batch or {"ntasks", "ntasks-per-node", "ntasks-per-gpu"} & set(options):
        return {}
    if plan.nodes > 1:
        return {"ntasks-per-node": "1"}
    # Told of one task, Lightning refuses to start a process for each GPU.
    return {"nodes": "1", "ntasks": "1"} if plan.placement.gpus <= 1 else {"nodes": "1"}


def _conduct(plan: Plan, options: Options) -> Options:
    added: Options = {"array": plan.array} if plan.array else {}
    if address := (plan.request.mail and plan.mail) or options.get("mail-user") or plan.mail:
        added |= {"mail-user": address, "mail-type": options.get("mail-type") or "FAIL"}
    needs = [f"afterok:{number}" for number in plan.earlier.ok.values()]
    needs += [f"afterany:{number}" for number in plan.earlier.any.values()]
    if needs:
        added["dependency"] = ",".join(filter(None, [options.get("dependency"), *needs]))
        added["kill-on-invalid-dep"] = "yes"
    if plan.secrets and "ALL" not in (exported := options.get("export") or "ALL").split(","):
        added["export"] = ",".join([*([] if exported in ("NONE", "NIL") else [exported]), CARRIER])
    if plan.request.requeue:
        # To the wrapper alone, which passes on the signal that the program listens for.
        added |= {"requeue": None, "signal": f"B:USR1@{plan.warning[1]}"}
    return added
