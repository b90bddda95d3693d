"""`provision metrics` and `provision agent`."""

import io
import sys
from pathlib import Path
from typing import Any

import click

from provision.cli import suggestions
from provision.cli.options import Shared, cluster_options, connecting, option
from provision.cli.output import show_json, table, table_or
from provision.core.formatting import span


@click.group(no_args_is_help=False)
@cluster_options
def metrics() -> None:
    """Export what a job recorded, or see what would be read from a log."""


@metrics.command()
@click.argument("job", default="last", shell_complete=suggestions.jobs)
@option("--format csv|json", "CSV, unless --json is given or FILE ends in .json.", dest="form")
@option("--resources", "Export the GPU, CPU and memory readings instead.")
@option("--output -o FILE", "Write to this file.", type=click.Path(dir_okay=False, path_type=Path))
@connecting
def export(shared: Shared, job: str, form: str | None, resources: bool, output: Path | None) -> None:
    """Print every step that a job recorded."""
    import json

    from provision.metrics import exporting

    found = shared.connection.job(job)
    about, text = {"job": found.id, "cluster": found.cluster}, io.StringIO()
    as_json = form == "json" or (not form and (output.suffix == ".json" if output else shared.json))
    if as_json or (shared.json and not output):
        document = about | exporting.as_json(found.curves(resources))
        if not output:
            return show_json(document)
        json.dump(document, text)
    else:
        found.write_csv(text if output else sys.stdout, resources)
    if output:
        output.write_text(text.getvalue(), encoding="utf-8", newline="")
        shared.result(about | {"path": str(output.absolute())}, [f"Wrote {output}."])
    return None


@metrics.command()
@click.argument("logfile", type=click.Path(path_type=Path))
@option("--pattern REGEX...", "A pattern of your own, with a (?P<name>...) for each value.")
@connecting
def parse(shared: Shared, logfile: Path, pattern: tuple[str, ...]) -> None:
    """Show the series that the agent would read from a log."""
    from provision.config import schema
    from provision.config.project_dir import find_project
    from provision.config.validation import checked, read_checked
    from provision.metrics.log_series import parse_log

    project = find_project(Path.cwd())
    own = read_checked(project, schema.Project).get("metrics", {}) if project and not pattern else {}
    series = parse_log(logfile, checked(own or {"patterns": [*pattern]}, schema.Metrics).patterns, shared.ui)
    rows = [(name, f"{len(values):,}", values[0], values[-1]) for name, values in series.items()]
    nothing = "No series was found. --pattern tries your own, and `metrics.patterns` keeps it."
    shared.result({"series": series}, table_or(nothing, ("NAME", "VALUES", "FIRST", "LAST"), rows))


@metrics.command()
@connecting
def rebuild(shared: Shared) -> None:
    """Fill a new Prometheus database from this machine's copy of the metrics."""
    from provision.metrics import delivering

    clusters = delivering.rebuild(shared.ui)
    names = ", ".join(clusters) or "no cluster"
    shared.result({"clusters": clusters}, [f"Rebuilt from the metrics of {names}."])


@click.command()
@click.argument("action", type=click.Choice(["start", "stop", "status"]), default="status")
@option("--serve [ADDRESS:]PORT", "Serve /metrics too; on loopback, unless ADDRESS is given.")
@option("--dcgm", "Serve them under dcgm-exporter's names as well.", default=None)
@option("--interval DURATION", "Time between readings (default: 5s).", type=str)
@option("--no-monitor", "Leave Prometheus out.")
@connecting
def agent(shared: Shared, /, action: str, no_monitor: bool, **settings: Any) -> int:
    """Watch the GPUs of nodes with no scheduler, whether or not a job is running."""
    from provision.metrics.standing_agent import control

    with shared.client.open(shared.client.settings(metrics=settings)) as cluster:
        nodes = control(cluster, action, shared.node, not no_monitor)
    states = {True: "running", False: "stopped", None: "unreachable"}
    rows: list[tuple[object, ...]] = [("NODE", "AGENT", "LAST READING", "SERVING", "")]
    for each in nodes:
        age = None if each["age_s"] is None else f"{span(each['age_s'])} ago"
        rows.append((each["node"], states[each["running"]], age, each["serving"], each["problem"]))
    shared.result({"nodes": nodes}, table(rows))
    if any(each["running"] is None for each in nodes):
        return 75
    return int(action == "start" and not all(each["running"] for each in nodes))
