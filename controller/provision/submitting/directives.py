"""The options that Slurm is given for a job: its place and size, and what makes the rest of its plan happen."""

import posixpath
import re
from dataclasses import dataclass, replace

from provision.jobs.user_job import log_path
from provision.schedulers.sbatch_options import Options
from provision.schedulers.site_rules import SbatchRequest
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
    request: SbatchRequest
    options: Options  # as the site's rules have them
    log: str  # in full, with Slurm's % patterns still in it
    error_log: str
    warnings: list[str]

    @property
    def has_own_logs(self) -> bool:
        """Slurm makes no folder for a log, and fails the job without a word. The supervisor can, as it starts."""
        return _has_pattern_in_folder(self.log, self.error_log)

    @property
    def folders(self) -> list[str]:
        return [] if self.has_own_logs else sorted({*map(posixpath.dirname, (self.log, self.error_log))})


def directives_of(plan: Plan) -> Directives:
    options, warnings = _with_paths_expanded(plan)
    usual_log = f"{plan.folder}/output{'-%a' if plan.array else ''}.log"
    if plan.request.requeue or not options.get("output"):
        options["open-mode"] = "append"
    options |= {"output": options.get("output") or usual_log, "job-name": _slurms_name(plan)}
    shape = {name: value for name, value in _shape(plan, options).items() if name not in options}
    options = shape | options | _conduct(plan, options)
    if plan.request.requeue:
        options.pop("no-requeue", None)
    start_in = posixpath.join(plan.start_in, options.get("chdir") or "")
    known = {"x": options["job-name"], "u": plan.placement.cluster.site.user}
    log, error_log = (
        posixpath.normpath(
            posixpath.join(start_in, log_path(str(options.get(name) or options["output"]), known))
        )
        for name in ("output", "error")
    )
    request = plan.placement.request or SbatchRequest({})
    if _has_pattern_in_folder(log, error_log):
        options.pop("error", None)
        options |= {"output": usual_log, "open-mode": "append"}
    if _needs_no_partition(plan, request):
        del options["partition"]
    request = replace(request, options=options, chosen=request.chosen | {*shape})
    return Directives(request, plan.placement.in_sites_form(request), log, error_log, warnings)


def _has_pattern_in_folder(*logs: str) -> bool:
    return any("%" in posixpath.dirname(log) for log in logs)


def _slurms_name(plan: Plan) -> str:
    """sbatch names a job after its script, ending and all."""
    batch, is_named = plan.program.batch, "job-name" in plan.placement.options or plan.request.smoke_s
    return posixpath.basename(batch.name) if batch and not is_named else name_of(plan.request, plan.program)


def _needs_no_partition(plan: Plan, request: SbatchRequest) -> bool:
    """A script is left to the site's default, or to its routing, unless an environment has to fit its GPUs."""
    partition = plan.placement.cluster.site.partitions.get(request.options.get("partition") or "")
    is_default = bool(partition and partition.is_default and "partition" in request.chosen)
    has_our_env = plan.request.use_env and not plan.program.brings_environment(request.options)
    return is_default and bool(plan.program.batch) and not (plan.placement.gpus and has_our_env)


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
    if "container-image" in options:  # Pyxis starts the batch script itself in the container
        root = plan.placement.cluster.layout.root
        added["container-mounts"] = ",".join(
            filter(None, [options.get("container-mounts"), f"{root}:{root}"])
        )
    if plan.request.requeue:
        # To the supervisor alone, which passes on the signal that the program listens for.
        added |= {"requeue": None, "signal": f"B:USR1@{plan.warning[1]}"}
    return added
