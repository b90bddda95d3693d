"""`provision top`, `report` and `dashboard`."""

import os
import shutil
import sys
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from provision.cli import suggestions
from provision.cli.options import Shared, connecting, option
from provision.core.safe_text import slug
from provision.core.ui import UI

if TYPE_CHECKING:
    from provision.cli.top_screen import Glyphs
    from provision.health.top import ClusterMonitor


def _glyphs() -> "Glyphs":
    from provision.cli.top_screen import ASCII, BLOCKS

    return BLOCKS if (sys.stdout.encoding or "").lower().startswith("utf") else ASCII


@click.command()
@option("--once", "Print it once, as it does without a terminal.")
@option("--interval DURATION", "Time between updates (default: 5s).", default="5s")
@connecting
def top(shared: Shared, once: bool, interval: int) -> None:
    """Watch your jobs and their GPUs, on every cluster at once."""
    from provision.cli.top_screen import screen
    from provision.config.configuration import read_configuration
    from provision.core.platform import console
    from provision.core.threads import in_background
    from provision.health.top import ClusterMonitor

    first, configuration = shared.client.listed()[0], read_configuration()
    followers = [ClusterMonitor(each, configuration) for each in shared.client.with_others(first)]
    is_live = console.is_present() and not once and not shared.json
    every_s = max(2, interval) if is_live else None
    others = [in_background(partial(each.follow, every_s, UI())) for each in followers[1:]]
    error = followers[0].follow(None, shared.ui)  # only this one may prompt
    if error and not followers[1:]:
        raise error
    if is_live:
        if not error or error.exit_status == 75:
            in_background(partial(followers[0].follow, every_s, UI()))

        def add_new_clusters() -> None:
            """A job may move to one that had none."""
            while True:
                time.sleep(max(2, interval))
                shown = {each.latest["cluster"] for each in followers}
                for settings in client.with_others(first):
                    if settings.name not in shown:
                        followers.append(ClusterMonitor(settings, configuration))
                        in_background(partial(followers[-1].follow, every_s, UI()))

        client = shared.client
        in_background(add_new_clusters)
        return _show_live(followers)
    for other in others:
        other.result()
    clusters = [each.latest for each in followers]
    lines = [line.plain for line in screen(clusters, _glyphs(), time.time())]
    return shared.result({"clusters": clusters}, lines)


def _show_live(followers: list["ClusterMonitor"]) -> None:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    from provision.cli.top_screen import screen, title
    from provision.core.platform import console
    from provision.core.threads import in_background, wait_for

    terminal, glyphs = Console(highlight=False), _glyphs()

    def frame() -> Group:
        now = time.time()
        lines = [title(terminal.width, now), *screen([each.latest for each in followers], glyphs, now)][:-1]
        if (over := len(lines) - terminal.height) > 0:
            more = f"... {over + 1} more lines; `provision top --once` prints them all"
            lines[-over - 1 :] = [Text(more, "dim")]
        for line in lines:
            line.truncate(terminal.width, overflow="ellipsis" if glyphs.full != "#" else "crop")
        return Group(*lines)

    def until_quit() -> None:
        while os.read(0, 1) not in (b"q", b"Q", b"\x03", b""):
            pass

    with console.raw(keeps_output=True), Live(console=terminal, screen=True, auto_refresh=False) as live:
        quitting = in_background(until_quit)
        while True:
            live.update(frame(), refresh=True)
            if wait_for(quitting, 0.5):
                break


@click.command()
@click.argument("words", metavar="[JOB]...", nargs=-1, shell_complete=suggestions.jobs)
@click.option(
    "--html",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    shell_complete=suggestions.files,
    help="Also write a page with plots (default: JOB.html).",
)
@connecting
def report(shared: Shared, words: tuple[str, ...], html: str | None) -> None:
    """Say what jobs used of what they asked for, and what to change."""
    from provision.cli.report_output import report_lines
    from provision.metrics.reports.report import table_of
    from provision.metrics.reports.sweeps import SweepReport, by_sweep

    if html and not Path(html).suffix and "/" not in html:  # as in `report --html JOB`
        words, html = (html, *words), ""
    if html == "":
        html = f"{slug(shared.connection.job(*words).id) if len(words) <= 1 else 'report'}.html"
    path = Path(html).absolute() if html else None
    reports = shared.connection.report(*words, html=path)
    documents = [each.as_json() for each in reports]
    sweeps = [each.as_json() for each in by_sweep(reports) if isinstance(each, SweepReport)]
    together = {"jobs": documents, "runs": table_of(reports).as_json()["runs"], "sweeps": sweeps}
    lines = report_lines(reports, _glyphs(), shutil.get_terminal_size((120, 24)).columns)
    lines += ["", f"Wrote {path}."] if path else []
    shared.result({**documents[0], **together, "html": path and str(path)}, lines)


@click.command()
@click.argument("job", required=False, shell_complete=suggestions.jobs)
@option("--no-browser", "Only print the address.")
@connecting
def dashboard(shared: Shared, job: str | None, no_browser: bool) -> None:
    """Open Grafana, on a job or on all your clusters."""
    from provision.core import cluster_state
    from provision.metrics.reports.dashboard import show_clusters, show_job

    if job or cluster_state.with_jobs():
        shown = show_job(*shared.client.find_job(job or "last"), whole_cluster=not job)
    else:
        settings = shared.client.settings() if shared.cluster or cluster_state.last_used() else None
        shown = show_clusters(settings, shared.ui)
    if not no_browser:
        shared.browse(shown.url)
    shared.result(asdict(shown), [shown.url])
