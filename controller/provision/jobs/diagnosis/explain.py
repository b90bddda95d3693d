"""`provision explain`: gathering the evidence on a job or a log file."""

from dataclasses import replace
from pathlib import Path

from provision.core.errors import UsageError
from provision.core.jobs import JobState
from provision.core.text import decode
from provision.jobs.diagnosis.diagnose import Diagnosis, diagnose
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.ssh.script import Output, script

START_BYTES, END_BYTES = 64 << 10, 256 << 10  # the warnings come first, and the failure last
KILLED = 137  # the status of a job that got KILL


def explain_file(path: Path) -> Diagnosis:
    try:
        with path.open("rb") as file:
            start = file.read(START_BYTES)
            if file.seekable():
                file.seek(max(len(start), (path.stat().st_size - END_BYTES) // 4 * 4))
            data = start + file.read(END_BYTES + 4)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the file's name") from error
    # A log on a network file system can have runs of NULs in it.
    return diagnose("".join(decode([data.lstrip(b"\0")])).replace("\0", ""))


def explain_cluster_file(tracker: Tracker, path: str) -> Diagnosis:
    output = _evidence(tracker, None, [path], None)
    if not output.section("found"):
        raise UsageError(f"there is no file {path}, here or on {tracker.name}", "check its name")
    return diagnose(output.section("log"))


def explain_job(tracker: Tracker, job: JobInfo) -> Diagnosis:
    """Of an array, the task that its state comes from."""
    job = next((task for task in job.tasks if task.state == job.state), job)
    return replace(_explain(tracker, job), job=job.id)


def _explain(tracker: Tracker, job: JobInfo) -> Diagnosis:
    if job.state == JobState.PENDING:
        summary = f"It has not started: {job.status.reason or 'the scheduler does not say why'}."
        advice = "`provision gpus` shows what is free; a smaller job starts sooner."
        return Diagnosis("pending", summary, advice)
    if job.state == JobState.CANCELLED and not job.began:
        after = ", ".join(job.record["request"]["after"])
        why = f", as it is if {after} does not succeed" if after else ""
        summary = f"It was cancelled before it started{why}."
        return Diagnosis("cancelled", summary, "Submit it again when it is ready to run.")
    if reason := job.notes.get("stopped"):
        advice = "Look at `provision report`; `job.stop_if_idle` and `job.stop_if_diverged` are the rules."
        return Diagnosis("stopped_by_rule", f"Your rule stopped it: {reason}.", advice)
    logs = [*dict.fromkeys([job.log(), job.log("error_log")])]
    output = _evidence(tracker, job.home, logs, job.attempt)
    wanted_gpu = job.asked_for.gpus != 0 and not job.record["request"]["smoke_s"]
    found = diagnose(output.section("log"), job.state, wanted_gpu, job.record["command"], _packages_from(job))
    found = _with_supervisors_notes(found, job.notes)
    if found.cause == "unknown" and not job.has_exited and job.status.exit_code == KILLED:
        summary = "The whole job was killed at once, so it could not record why."
        advice = "If you did not delete it yourself, see in `provision report` whether it ran out of memory."
        return Diagnosis("killed", summary, advice)
    if found.cause == "unknown" and job.has_exited and job.began and not found.evidence:
        return replace(found, advice="It printed nothing. Look for where it exits with that status.")
    if found.cause == "none" and job.is_over and not job.role and set(output.section("gpu_used")) == {"0"}:
        return Diagnosis.named("ran_on_cpu", "its GPU was never busy, and its memory never changed")
    return found


def _packages_from(job: JobInfo) -> str | None:
    """An earlier release recorded only whether the job had an image or an environment."""
    if "packages_from" in job.record:
        return str(job.record["packages_from"])
    if job.record.get("settings", {}).get("container"):
        return "container"
    return None if job.record["env"] else "own"


def _with_supervisors_notes(found: Diagnosis, notes: dict[str, str]) -> Diagnosis:
    """They know what a log does not show, or was too full to."""
    if notes.get("disk_full") and found.cause in ("unknown", "python_exception"):
        return Diagnosis.named("disk_full", "nothing could be written in its folder as it ended")
    if found.cause != "time_limit":
        return found
    if notes.get("warning_missed") and not notes.get("warning_caught"):
        summary = f"{found.summary} No process caught the warning, SIG{notes['warning_missed']}."
        advice = (
            "Save a checkpoint on that signal, or name the program's own with --warn-signal."
            " Hugging Face's Trainer needs enable_jit_checkpoint=True and --warn-signal TERM."
        )
        return replace(found, summary=summary, advice=advice)
    if notes.get("exited_after_warning"):
        summary = "It caught the warning of its time limit and then exited, so it is taken to be unfinished."
        advice = "A program that has finished after the warning creates the file $PROVISION_DONE."
        return replace(found, summary=summary, advice=f"{found.advice} {advice}")
    return found


def _evidence(tracker: Tracker, home: str | None, logs: list[str], attempt: str | None) -> Output:
    body = script(
        __file__, "evidence.sh", LOGS=logs, ATTEMPT=attempt, START_BYTES=START_BYTES, END_BYTES=END_BYTES
    )
    return tracker.remote_at(home).run(body)
