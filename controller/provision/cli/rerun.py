"""`provision rerun` and `compare`."""

from typing import TYPE_CHECKING, Any

import click

from provision.cli import suggestions
from provision.cli.job_output import conclude, stream
from provision.cli.options import Shared, connecting, option
from provision.cli.output import indented, show
from provision.cli.sizes import gpu_memory_option
from provision.cli.submit import submitted_lines

if TYPE_CHECKING:
    from provision.api.job import Job

MAX_ROWS = 40


@click.command()
@click.argument("job", default="last", shell_complete=suggestions.jobs)
@option("--failed", "Of a sweep or an array, only the tasks that failed.")
@option("--gpus N", "GPUs on each node.", type=click.IntRange(0))
@option("--gpu-type TYPE", "Such as a100; `provision gpus` lists them.")
@gpu_memory_option
@option("--cpus --cpus-per-task -c N", "CPUs.")
@option("--mem --memory SIZE", "Memory.")
@option("--time -t DURATION", "The time limit.", type=str)
@option("--nodes -N N", "How many nodes.")
@option("--account -A NAME", "The account to charge.")
@option("--qos -q NAME", "The quality of service.")
@option("--parallel N", "How many tasks run at once.")
@option("--name --job-name -J NAME", "The new job's name.")
@option("--secret NAME...", "Pass on this environment variable, as submit does.")
@option("--env-file FILE...", "Pass on a dotenv file's variables.")
@option("--no-monitor", "Start no Prometheus, timed health checks or messages.")
@option("--follow -f", "Stream its log, and exit as it does.")
@connecting
def rerun(shared: Shared, /, job: str, follow: bool, **flags: Any) -> int:
    """Run a job again, with the code, environment and command that it had."""
    from provision.api.job import Job

    def tell(new: "Job") -> None:
        assert new.submission
        if follow:
            show([*submitted_lines(shared, new, new.submission), ""], to_stderr=True)
        else:
            shared.result(new.submission.as_json(), submitted_lines(shared, new, new.submission))

    original = Job(shared.client, *shared.client.find_job_anywhere(job))
    flags |= {"partition": shared.partition, "node": shared.node}
    new = original.rerun(shared.cluster, on_submitted=tell, **flags)
    if not follow:
        return 0
    stream(new, None, to_stderr=shared.json)
    return conclude(shared, new, new.submission.as_json() if new.submission else {}, to_stderr=True)


@click.command()
@click.argument("first", metavar="JOB", shell_complete=suggestions.jobs)
@click.argument("second", metavar="[JOB]", default="last", shell_complete=suggestions.jobs)
@connecting
def compare(shared: Shared, first: str, second: str) -> None:
    """Show what differs between two runs: code, packages, parameters and hardware."""
    found = shared.connection.job(first).compare(shared.connection.job(second))
    lines = [f"From {found.jobs[0]} to {found.jobs[1]}:"]
    for part in ("code", "files", "packages", "parameters", "hardware"):
        rows = [
            [name, change]
            if part == "files"
            else [name, _shown(name, change[0]), "->", _shown(name, change[1])]
            for name, change in getattr(found, part).items()
        ]
        if part == "code" and found.files and not rows and part not in found.unknown:
            continue  # the same commit, with other changes
        remark = " not recorded for both" if part in found.unknown else "" if rows else " the same"
        lines += [f"{part.capitalize()}:{remark}", *indented(rows[:MAX_ROWS])]
        lines += [f"  and {len(rows) - MAX_ROWS:,} more; --json has them all"] if rows[MAX_ROWS:] else []
    shared.result(found.as_json(), lines)


def _shown(name: str, value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (
        "none" if value is None else str(value)[: 12 if name.startswith(("commit", "submodule ")) else None]
    )
