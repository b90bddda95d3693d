"""`provision jobs`, `logs`, `wait`, `cancel`, `explain` and `gpus`."""

from pathlib import Path
from typing import Any

import click

from provision.cli import job_output, suggestions
from provision.cli.options import Shared, connecting, option
from provision.cli.output import show, show_json, show_text, table, table_or
from provision.core.errors import TemporaryError, UsageError

SHOWN_ENDED = 15
MAX_JSON_LOG = 16 << 20
_JOB = click.argument("job", default="last", shell_complete=suggestions.jobs)


@click.command()
@click.argument("job", required=False, shell_complete=suggestions.jobs)
@option("--all", "Show everyone's jobs in the cluster's queue.", dest="everyone")
@option("--limit N", f"How many ended jobs to show ({SHOWN_ENDED}).", type=click.IntRange(0))
@connecting
def jobs(shared: Shared, job: str | None, everyone: bool, limit: int | None) -> None:
    """List your jobs on every cluster, or show one, with a sweep's results."""
    shared.start_shell()
    if not job:
        return _list_jobs(shared, everyone, SHOWN_ENDED if limit is None and not shared.json else limit)
    from provision.api.advice import with_sooner

    document = job_output.described(with_sooner([shared.connection.job(job)])[0])
    return shared.result({"jobs": [document]}, job_output.details(document))


def _list_jobs(shared: Shared, everyone: bool, limit: int | None) -> None:
    from provision.jobs.old_jobs import NEVER_OLD

    found = shared.client.list_jobs(recent=limit is not None and limit <= NEVER_OLD)
    from provision.api.advice import with_sooner  # only now, so that the login comes first
    from provision.api.job import Job

    listed, unreachable = with_sooner([Job(shared.client, *each) for each in found.jobs]), found.unreachable
    for name, why in unreachable.items():
        shared.ui.tell("warning", f"the jobs on {name} are not shown: {why}")
    ended = [each.id for each in listed if each.is_over]
    hidden = set(ended[: max(0, len(ended) - limit)] if limit is not None else [])
    shown = [each.as_json() for each in listed if each.id not in hidden]
    earlier = len(hidden) + found.old_count
    lines = (
        job_output.job_table(shown)
        if shown or earlier
        else ["There is no job yet: `provision submit` starts one."]
    )
    lines += [f"{earlier:,} earlier jobs are not shown; --limit shows more."] if earlier else []
    result: dict[str, Any] = {"jobs": shown, "unreachable": unreachable}
    if everyone:
        result["queue"], queue_lines = everyones_jobs(shared)
        lines += ["", *queue_lines]
    shared.result(result, lines)


@click.command()
@_JOB
@option("--follow -f", "Go on until the job ends.")
@option("--lines --tail -n N", "Start N lines from the end.")
@connecting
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
@option("--timeout DURATION", "Give up after this long, with status 75.")
@connecting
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
@click.argument("words", metavar="JOB...", nargs=-1, shell_complete=suggestions.jobs)
@option("--installs", "End the installs that an interrupted command left going, instead of jobs.")
@connecting
def cancel(shared: Shared, words: tuple[str, ...], installs: bool) -> None:
    """End jobs, with every process that they started. What they wrote stays."""
    if installs == bool(words):
        raise UsageError("cancel takes either jobs or --installs", "`provision jobs` lists your jobs")
    if installs:
        with shared.client.open() as cluster:
            states = {job.id: job.state for job in cluster.setup_jobs.cancel_installs()}
        lines = [f"{name} is {state}." for name, state in states.items()]
        return shared.result({"installs": states}, lines or ["No install is under way."])
    found = [*map(shared.connection.job, words)]  # first, since one mistyped name must not leave it half done
    lines = [
        f"{job.id} {'had already ended as' if job.is_over else 'is'} {job.cancel().state}." for job in found
    ]
    return shared.result({**found[0].as_json(), "jobs": [job.as_json() for job in found]}, lines)


@click.command()
@click.argument("subject", metavar="[JOB|LOGFILE]", default="last", shell_complete=suggestions.jobs_or_files)
@connecting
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


@click.command()
@connecting
def gpus(shared: Shared) -> None:
    """Show which GPUs are free: by partition, or node by node."""
    from provision.cluster.gpu_sizes import with_memory

    with shared.client.open() as cluster:
        rows, has_queue = cluster.scheduler.free_gpus(shared.node), cluster.scheduler.has_queue
        rows = with_memory(cluster, rows) if has_queue else rows
    partitions, nodes = (rows, []) if has_queue else ([], rows)
    found = {"cluster": cluster.settings.name, "partitions": partitions, "nodes": nodes}
    shared.result(found, _partition_lines(rows) if has_queue else _node_lines(rows))


def everyones_jobs(shared: Shared) -> tuple[list[dict[str, Any]], list[str]]:
    with shared.client.open() as cluster:
        queue = cluster.scheduler.everyones_jobs()
    known = ("slurm_id", "user", "name", "state", "partition", "gpus", "time", "nodes", "reason")
    columns = [name for name in known if any(row.get(name) for row in queue)]
    head = [name.upper().replace("_", " ") for name in columns]
    rows = [[row.get(name) for name in columns] for row in queue]
    return queue, table_or(f"Nobody is using a GPU on {cluster.settings.name}.", head, rows)


def _partition_lines(rows: list[dict[str, Any]]) -> list[str]:
    from provision.cluster.gpu_sizes import size_text

    rows = [row | {"memory": size_text(row["memory_mib"], row["memory_is_exact"])} for row in rows]
    keys = ("partition", "type", "memory", "free", "total", "most_on_one_node", "jobs_waiting", "time_limit")
    head = ("PARTITION", "TYPE", "MEMORY", "FREE", "OF", "ON ONE NODE", "JOBS WAITING", "TIME LIMIT")
    return table_or("No partition has GPUs.", head, [[row[key] for key in keys] for row in rows])


def _node_lines(nodes: list[dict[str, Any]]) -> list[str]:
    rows: list[tuple[object, ...]] = [("NODE", "GPU", "NAME", "MEMORY", "BUSY", "")]
    for node in nodes:
        if not node["gpus"]:
            rows.append((node["node"], "", "", "", "", node["reserved"] or node["unreachable"] or "no GPU"))
        for card in node["gpus"]:
            status = f"in use by {card['holder']}" if card["holder"] else node["reserved"] or "free"
            memory = f"{card['used_mib'] / 1024:.1f} of {card['total_mib'] / 1024:.0f} GiB"
            rows.append((node["node"], card["index"], card["name"], memory, f"{card['percent']}%", status))
    return table(rows)
