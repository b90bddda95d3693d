"""`provision jobs`, `logs`, `wait`, `cancel` and `explain`."""

from pathlib import Path
from typing import Any

import click

from provision.cli import job_output, suggestions
from provision.cli.gpus import everyones_jobs
from provision.cli.options import Shared, connecting, duration, pass_shared
from provision.cli.output import show, show_json, show_text
from provision.core.errors import TemporaryError, UsageError

SHOWN_ENDED = 15
MAX_JSON_LOG = 16 << 20
_JOB = click.argument("job", default="last", shell_complete=suggestions.jobs)


@click.command()
@click.argument("job", required=False, shell_complete=suggestions.jobs)
@click.option("--all", "everyone", is_flag=True, help="Show everyone's jobs in the cluster's queue.")
@click.option(
    "--limit", type=click.IntRange(0), metavar="N", help=f"How many ended jobs to show ({SHOWN_ENDED})."
)
@connecting
@pass_shared
def jobs(shared: Shared, job: str | None, everyone: bool, limit: int | None) -> None:
    """List your jobs on every cluster, or show one, with a sweep's results."""
    if job:
        document = job_output.described(shared.connection.job(job))
        shared.result({"jobs": [document]}, job_output.details(document))
        return
    unreachable: dict[str, str] = {}
    listed = shared.connection.jobs(unreachable)
    for name, why in unreachable.items():
        shared.ui.tell("warning", f"the jobs on {name} are not shown: {why}")
    ended = [each.id for each in listed if each.is_over]
    limit = limit if limit is not None else len(ended) if shared.json else SHOWN_ENDED
    hidden = set(ended[: max(0, len(ended) - limit)])
    shown = [each.as_json() for each in listed if each.id not in hidden]
    lines = job_output.job_table(shown) if listed else ["There is no job yet: `provision submit` starts one."]
    lines += [f"{len(hidden):,} earlier jobs are not shown; --limit shows more."] if hidden else []
    result: dict[str, Any] = {"jobs": shown, "unreachable": unreachable}
    if everyone:
        result["queue"], queue_lines = everyones_jobs(shared)
        lines += ["", *queue_lines]
    shared.result(result, lines)


@click.command()
@_JOB
@click.option("--follow", "-f", is_flag=True, help="Go on until the job ends.")
@click.option(
    "--lines", "--tail", "-n", type=click.IntRange(1), metavar="N", help="Start N lines from the end."
)
@connecting
@pass_shared
def logs(shared: Shared, job: str, follow: bool, lines: int | None) -> None:
    """Print a job's output."""
    found, kept = shared.connection.job(job), ""
    shared.ui.tell("note", f"The log of {found.id} is {found.log} on {found.cluster}.")
    if follow and not shared.json:
        job_output.stream(found, lines, to_stderr=False)
    else:
        for text in found.iter_logs(lines, follow):
            kept = (kept + text)[-MAX_JSON_LOG:] if shared.json else ""
            show_text("" if shared.json else text)
    if shared.json:
        show_json(found.as_json() | {"text": kept})
    elif follow or found.state == "PENDING":
        show([f"{found.id} is {found.state}{f': {found.reason}' if found.reason else ''}."], to_stderr=True)


@click.command()
@_JOB
@click.option("--timeout", type=duration, metavar="DURATION", help="Give up after this long, with status 75.")
@connecting
@pass_shared
def wait(shared: Shared, job: str, timeout: int | None) -> int:
    """Wait for a job to end. The exit status is 0 only if it succeeded."""
    found = shared.connection.job(job)
    try:
        found.wait(timeout)
    except TemporaryError as error:
        if error.stage:  # it is the cluster that cannot be reached
            raise
        return job_output.conclude(shared, found, {}, error)
    return job_output.conclude(shared, found, {})


@click.command()
@click.argument("words", metavar="JOB...", nargs=-1, required=True, shell_complete=suggestions.jobs)
@connecting
@pass_shared
def cancel(shared: Shared, words: tuple[str, ...]) -> None:
    """End jobs, with every process that they started. What they wrote stays."""
    found = [*map(shared.connection.job, words)]  # first, since one mistyped name must not leave it half done
    lines = [
        f"{job.id} {'had already ended as' if job.is_over else 'is'} {job.cancel().state}." for job in found
    ]
    shared.result({**found[0].as_json(), "jobs": [job.as_json() for job in found]}, lines)


@click.command()
@click.argument("subject", metavar="[JOB|LOGFILE]", default="last", shell_complete=suggestions.jobs_or_files)
@connecting
@pass_shared
def explain(shared: Shared, subject: str) -> None:
    """Say why a job failed, and what to change."""
    from provision.config.project_dir import as_typed
    from provision.jobs.diagnosis import explain

    path, about, lines = Path(subject), {"job": None, "log": subject}, []
    is_path = "/" in subject or path.suffix in (".log", ".out", ".err", ".txt")
    if path.exists() and (is_path or not path.is_dir()):
        found = explain.explain_file(path)
    elif is_path and not shared.cluster:
        raise UsageError(f"there is no file {subject}", "for one that is on a cluster, add --cluster")
    elif is_path:
        with shared.client.tracker() as tracker:
            found = explain.explain_cluster_file(tracker, as_typed(subject))
    else:
        job = shared.connection.job(subject)
        found = job.explain()
        about = next((task for task in job.tasks if task.id == found.job), job).as_json()
        lines = [job_output.headline(about)]
    shared.result(about | found.as_json(), lines + job_output.diagnosis_lines(found))
