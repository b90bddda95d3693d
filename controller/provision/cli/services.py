"""`provision open` and `provision tunnel`."""

import re
import time
from typing import TYPE_CHECKING, Any

import click

from provision.cli import suggestions
from provision.cli.options import Function, Shared, connecting, duration, pass_shared
from provision.cli.output import table
from provision.cli.sizes import job_flags, size_options
from provision.core.errors import UsageError

if TYPE_CHECKING:
    from provision.sessions.tunnels import OpenTunnel

_PORT = click.IntRange(1, 65535)


def _service_options(function: Function, is_viewer: bool = False) -> Function:
    function = size_options(connecting(pass_shared(function)), is_viewer)  # type: ignore[assignment]
    for option in (
        click.option(
            "--wait", type=duration, metavar="DURATION", help="How long to queue; by default, until Ctrl-C."
        ),
        click.option("--no-browser", is_flag=True, help="Only print the address."),
        click.option(
            "--port", type=_PORT, metavar="N", help="The port on this machine; by default, a free one."
        ),
    ):
        function = option(function)
    return function


def _viewer_options(function: Function) -> Function:
    return _service_options(function, is_viewer=True)


@click.group("open", invoke_without_command=True)
@connecting
@click.pass_context
def open_(context: click.Context) -> None:
    """Start Jupyter, TensorBoard or Visdom on the cluster, and open it here."""
    if not context.invoked_subcommand:
        context.invoke(list_)


@open_.command()
@_service_options
def jupyter(shared: Shared, /, **flags: Any) -> None:
    """Open JupyterLab in a job, in the project's folder and environment."""
    _open(shared, flags, "jupyter", [])


@open_.command()
@click.option(
    "--logdir", metavar="PATH", help="A full path on the cluster; by default, all that jobs have written."
)
@_viewer_options
def tensorboard(shared: Shared, /, **flags: Any) -> None:
    """Open TensorBoard, which outlives the jobs that it shows."""
    from provision.config.project_dir import as_typed

    if flags["logdir"] and not as_typed(flags["logdir"]).startswith(("/", "~")):
        raise UsageError(
            "--logdir takes a full path", "leave it out to see every job, and the project's folder"
        )
    _open(shared, flags, "tensorboard", [as_typed(flags["logdir"])] if flags["logdir"] else [])


@open_.command()
@click.option("--no-token", is_flag=True, help="For code that gives Visdom only a server and a port.")
@_viewer_options
def visdom(shared: Shared, /, **flags: Any) -> None:
    """Open Visdom. Jobs find it in VISDOM_SERVER, VISDOM_PORT and VISDOM_BASE_URL."""
    _open(shared, flags, "visdom", ["--no-token"] if flags["no_token"] else [])


@open_.command("list")
@connecting
@pass_shared
def list_(shared: Shared) -> None:
    """Show what is open on the cluster, and its address here."""
    from provision.sessions.services import services
    from provision.sessions.tunnels import held_tunnels

    urls = {each["job"]: each["url"] for each in held_tunnels() if each["name"] != "tunnel"}
    with shared.client.tracker() as tracker:
        found = [
            {
                "name": job.role,
                "job": job.id,
                "state": job.state,
                "node": job.notes.get("host"),
                "url": urls.get(job.id),
            }
            for job in services(tracker)
        ]
    rows = [
        (*[*each.values()][:4], each["url"] or f"`provision open {each['name']}` connects") for each in found
    ]
    lines = table([("NAME", "JOB", "STATE", "NODE", "ADDRESS"), *rows]) if rows else ["Nothing is open."]
    shared.result({"cluster": tracker.name, "services": found}, lines)


@open_.command()
@click.argument("word", metavar="(NAME | JOB | all)", shell_complete=suggestions.services)
@connecting
@pass_shared
def stop(shared: Shared, word: str) -> None:
    """End Jupyter, TensorBoard or Visdom on the cluster, and close its tunnel."""
    from provision.sessions.services import stop_services

    with shared.client.tracker() as tracker:
        stopped = [job.id for job in stop_services(tracker, word)]
    lines = [f"Stopped {job}." for job in stopped] or ["Nothing was open."]
    shared.result({"cluster": tracker.name, "stopped": stopped}, lines)


@click.command()
@click.argument("target", metavar="[[HOST:]PORT]", required=False)
@click.option(
    "--job",
    metavar="JOB",
    shell_complete=suggestions.jobs,
    help="Reach the port from this job's node, not from the login node.",
)
@click.option(
    "--port", type=_PORT, metavar="N", help="The port on this machine; by default the same, if it is free."
)
@click.option("--list", "lists", is_flag=True, help="Show the tunnels that are open.")
@click.option("--stop", type=_PORT, metavar="N", help="Close the tunnel on this port.")
@connecting
@pass_shared
def tunnel(
    shared: Shared, target: str | None, job: str | None, port: int | None, lists: bool, stop: int | None
) -> None:
    """Forward a port on the cluster to this machine."""
    from provision.sessions import tunnels

    if stop:
        if not (closed := tunnels.close_tunnels(lambda each: each["port"] == stop)):
            raise UsageError(
                f"there is no tunnel on port {stop}", "`provision tunnel --list` shows those there are"
            )
        return shared.result({"stopped": closed}, [f"Closed the tunnel on port {stop}."])
    if lists or not target:
        held = tunnels.held_tunnels()
        rows = [
            (each["url"], each["cluster"], each["node"], each["to"], each["job"], each["problem"])
            for each in held
        ]
        lines = (
            table([("ADDRESS", "CLUSTER", "NODE", "TO", "JOB", ""), *rows])
            if held
            else ["No tunnel is open."]
        )
        return shared.result({"tunnels": held}, lines)
    found = re.fullmatch(r"(?:([A-Za-z][\w.-]*|\d+(?:\.\d+){3}):)?(\d{1,5})", target, re.ASCII)
    if not found or not 0 < int(found[2]) < 65536:
        raise UsageError(
            f"'{target}' is not a port, or HOST:PORT", "give the port on this machine with --port"
        )
    address = found[1] or "localhost", int(found[2])
    if job:
        return _present(shared, tunnels.forward_port(*shared.client.find_job(job), None, *address, port))
    with shared.client.tracker() as tracker:
        return _present(shared, tunnels.forward_port(tracker, None, shared.node, *address, port))


def _open(shared: Shared, flags: dict[str, Any], name: str, arguments: list[str]) -> None:
    from provision.sessions.services import open_service

    opened = open_service(
        shared.client, name, arguments, job_flags(shared, flags), flags["port"], flags["wait"]
    )
    if not flags["no_browser"]:
        shared.browse(opened.listing["url"])
    _present(shared, opened)


def _present(shared: Shared, opened: "OpenTunnel") -> None:
    listing = opened.listing
    is_service = listing["name"] != "tunnel"
    ending = f"open stop {listing['name']}" if is_service else f"tunnel --stop {listing['port']}"
    what = listing["name"] if is_service else listing["to"]
    shared.result(
        listing, [f"{what} on {listing['node']} is at {listing['url']}", f"`provision {ending}` ends it."]
    )
    if opened.own:
        shared.ui.tell("note", "With no daemon, the tunnel lasts until Ctrl-C.")
        while True:
            time.sleep(3600)
