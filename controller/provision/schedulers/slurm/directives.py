"""The options that sbatch is given for a job: its allocation, and what makes the rest of its spec happen. Pure."""

import posixpath
import re
import shlex
from typing import Any

from provision.core.jobs import SECRETS_VARIABLE, JobSpec
from provision.schedulers.base import SchedulerContext, usual_log
from provision.schedulers.slurm import options as sbatch
from provision.schedulers.slurm.options import Options
from provision_agent.supervisor.schedulers.log_patterns import fill_pattern

_PATHS = ("chdir", "output", "error", "input")
_SLURMS_OWN = {
    "SLURM_JOB_ID": "%j",
    "SLURM_JOBID": "%j",
    "SLURM_JOB_NAME": "%x",
    "SLURM_ARRAY_JOB_ID": "%A",
    "SLURM_ARRAY_TASK_ID": "%a",
}


def job_options(spec: JobSpec, context: SchedulerContext) -> tuple[Options, set[str], list[str]]:
    """Before a site's rules. With the names of those that only shape it, and warnings."""
    options, warnings = with_paths_expanded(spec.allocation.options, context)
    if spec.requeues or not options.get("output"):
        options["open-mode"] = "append"
    options |= {"output": options.get("output") or usual_log(spec), "job-name": spec.name}
    shape = {name: value for name, value in _shape(spec, options).items() if name not in options}
    options = shape | options | _conduct(spec, options, context.layout.root)
    if spec.requeues:
        options.pop("no-requeue", None)
    return options, {*shape}, warnings


def log_patterns(spec: JobSpec, options: Options, user: str) -> list[str]:
    """The output's and the errors', in full."""
    start_in, known = posixpath.join(spec.start_in, options.get("chdir") or ""), {"x": spec.name, "u": user}
    patterns = (str(options.get(name) or options["output"]) for name in ("output", "error"))
    return [posixpath.normpath(posixpath.join(start_in, fill_pattern(each, known))) for each in patterns]


def header_line(name: str, value: str | None) -> str:
    is_plain = value is None or not re.search(r"[\s#'\"\\]", value)
    return f"#SBATCH --{name}" + ("" if value is None else f"={value if is_plain else shlex.quote(value)}")


def supervisor_settings(spec: JobSpec) -> dict[str, Any]:
    options = spec.allocation.options
    target = "script" if "B" in (options.get("signal") or "").upper().rpartition(":")[0] else "steps"
    is_own = spec.is_script and spec.allocation.signal[0] == spec.warning[0]
    return {
        "step_options": sbatch.whole_node_step(options),
        "tasks_per_node": sbatch.tasks_per_node(options),
        "warning_is_for": target if is_own else None,
    }


def with_paths_expanded(options: Options, context: SchedulerContext) -> tuple[Options, list[str]]:
    options, warnings = dict(options), []
    known = {"HOME": context.home, "USER": context.user, **_SLURMS_OWN}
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


def _shape(spec: JobSpec, options: Options) -> Options:
    if spec.is_script or {"ntasks", "ntasks-per-node", "ntasks-per-gpu"} & set(options):
        return {}
    if spec.allocation.nodes > 1:
        return {"ntasks-per-node": "1"}
    # Told of one task, Lightning refuses to start a process for each GPU.
    return {"nodes": "1", "ntasks": "1"} if spec.allocation.gpus <= 1 else {"nodes": "1"}


def _conduct(spec: JobSpec, options: Options, root: str) -> Options:
    added: Options = {"array": spec.array} if spec.array else {}
    if address := (spec.mail if spec.mail_is_explicit else None) or options.get("mail-user") or spec.mail:
        added |= {"mail-user": address, "mail-type": options.get("mail-type") or "FAIL"}
    needs = [*(f"afterok:{each}" for each in spec.after_ok), *(f"afterany:{each}" for each in spec.after_any)]
    if needs:
        added["dependency"] = ",".join(filter(None, [options.get("dependency"), *needs]))
        added["kill-on-invalid-dep"] = "yes"
    if spec.secrets and "ALL" not in (exported := options.get("export") or "ALL").split(","):
        added["export"] = ",".join([*([] if exported in ("NONE", "NIL") else [exported]), SECRETS_VARIABLE])
    if "container-image" in options:  # Pyxis starts the batch script itself in the container
        mounts = [options.get("container-mounts"), f"{root}:{root}"]
        added["container-mounts"] = ",".join(filter(None, mounts))
    if spec.requeues:
        # To the supervisor alone, which passes on the signal that the program listens for.
        added |= {"requeue": None, "signal": f"B:USR1@{spec.warning[1]}"}
    return added
