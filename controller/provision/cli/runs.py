"""`provision runs`."""

import io
import sys
from typing import TYPE_CHECKING, Any

import click

from provision.cli import suggestions
from provision.cli.job_output import terminal_width
from provision.cli.options import Shared, connecting, option
from provision.cli.output import show, show_json, show_text

if TYPE_CHECKING:
    from provision.metrics.runs.table import RunTable


@click.command()
@click.argument("words", metavar="[JOB]...", nargs=-1, shell_complete=suggestions.jobs)
@option("--sort NAME", "Best first, by this value; or in order of this parameter.")
@option("--last", "Sort by each run's last value, not its best.")
@option("--maximize NAME...", "Higher is better for this value.")
@option("--minimize NAME...", "Lower is better for this value.")
@option("--where CONDITION...", "Such as lr=0.1, state=failed or 'loss<0.5'; may be repeated.")
@option("--limit N", "Only the newest N runs, or with --sort the best N.")
@option("--all", "Include other projects' runs.", dest="all_projects")
@option("--offline", "Use only the local copy, with no login.")
@option("--wide", "Show every column, whatever the terminal's width.")
@option("--csv", "Print CSV, with every parameter and value.", dest="as_csv")
@connecting
def runs(shared: Shared, /, words: tuple[str, ...], wide: bool, as_csv: bool, **query: Any) -> None:
    """List and rank this project's runs, with their parameters and results."""
    from provision.metrics.runs.reading import recent_runs
    from provision.metrics.runs.table import RunTable
    from provision.metrics.runs.text import table_lines

    width = sys.maxsize if wide else terminal_width()
    is_plain = not any([words, as_csv, shared.json, *(query | {"all_projects": None}).values()])
    if is_plain and (recent := recent_runs(shared.client, query["all_projects"])):
        more = f"{recent[1]:,} earlier jobs are not shown; --limit, --sort and --where take in all of them."
        show([*table_lines(RunTable([run.judged({}) for run in recent[0]]), width), more])
        return
    table = shared.connection.runs(*words, **query)
    for name, why in table.unreachable.items():
        shared.ui.tell("warning", f"the runs on {name} are as they were last seen: {why}")
    _explain_order(shared, table)
    if shared.json:
        show_json(table.as_json())
    elif as_csv:
        from provision.metrics.runs.spreadsheet import write_csv

        write_csv(table, text := io.StringIO())
        show_text(text.getvalue())
    elif table.runs:
        show(table_lines(table, width))
    elif query["where"]:
        show(["No run meets those conditions."])
    else:
        show(["This project has no run yet: `provision submit` starts one, and --all shows other projects'."])


def _explain_order(shared: Shared, table: "RunTable") -> None:
    name = table.sorted_by
    if name in table.value_names and table.higher_is_better(name) is None and not table.is_parameter(name):
        shared.ui.tell(
            "note", f"The lowest last {name} comes first; if higher is better, add --maximize {name}."
        )
