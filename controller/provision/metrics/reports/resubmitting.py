"""The line that submits a job again, with the advice taken. Pure."""

from provision.core.formatting import clock, memory_text
from provision.core.safe_text import command_to_paste
from provision.jobs.job import JobInfo
from provision.metrics.reports.advice import Advice

_KEPT = {name: name.replace("_", "-") for name in ("name", "launcher", "requeue", "parallel", "warn_signal")}
_KEPT |= {"warn_before_s": "warn-before", "start_from": "from"}
# A job's record is the cluster's word, and these could have this machine obey a file that was pulled from it.
_NEVER_RECORDED = ("--cluster", "--ssh-config", "--via", "--user", "--yes")


def submit_line(job: JobInfo, cluster: str, advice: list[Advice]) -> str | None:
    if not (changes := {name: value for each in advice for name, value in each.changes.items()}):
        return None
    request, asked = job.record["request"], job.asked_for
    flags: dict[str, object] = {**job.record.get("settings", {}), "gpus": job.record["gpus"]}
    flags.pop("cluster", None)
    for name in ("gpu_type", "cpus", "nodes", "partition", "node", "account", "qos"):
        flags[name.replace("_", "-")] = getattr(asked, name)
    flags["mem"] = None if asked.memory_mib is None else memory_text(asked.memory_mib)
    flags["gpu-memory"] = asked.gpu_memory_mib and memory_text(asked.gpu_memory_mib)
    flags["time"] = asked.time_s and clock(asked.time_s)
    flags |= {flag: request.get(name) or None for name, flag in _KEPT.items()}
    flags |= changes | ({"gpu-type": None, "gpu-memory": None} if changes.get("gpus") == "0" else {})
    pairs = [*flags.items(), *(("no-env", "") for _ in range(not request["use_env"]))]
    for name in ("sweep", "stage", "secrets", "env_files"):
        pairs += [(name.removesuffix("s").replace("_", "-"), each) for each in request.get(name, [])]
    words: list[str] = []
    for name, value in pairs:
        if value is not None:
            words += filter(None, (f"--{name}", str(value)))
    words += asked.extra
    program = [request["script"]] if request["script"] else []
    if request["command"]:
        program += ["--", *request["command"]]
    if any(word.partition("=")[0] in _NEVER_RECORDED for word in (*words, request["script"] or "")):
        return None
    return command_to_paste(["provision", "submit", "--cluster", cluster, *words, *program])
