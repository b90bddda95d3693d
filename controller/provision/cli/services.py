"""`provision open` and `provision tunnel`."""

import re
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from provision.cli import suggestions
from provision.cli.options import Shared, cluster_options, connecting, option, stacked
from provision.cli.output import table_or
from provision.cli.sizes import request_for, size_options
from provision.core.errors import UsageError

if TYPE_CHECKING:
    from provision.sessions.tunnels import OpenTunnel

_PORT = click.IntRange(1, 65535)


_service_options = stacked(
    option("--wait DURATION", "How long to queue; by default, until Ctrl-C."),
    option("--no-browser", "Only print the address."),
    option("--port N", "The port on this machine; by default, a free one.", type=_PORT),
)
_viewer_options = stacked(connecting, size_options(is_viewer=True), _service_options)


@click.group("open", invoke_without_command=True)
@cluster_options
@click.pass_context
def open_(context: click.Context) -> None:
    """Start an editor, Jupyter, TensorBoard or Visdom on the cluster, and open it here."""
    if not context.invoked_subcommand:
        context.invoke(list_)


@open_.command()
@_service_options
@option("--editor code|cursor|browser", "By default, the first of these that this machine has.")
@size_options()
@connecting
def code(shared: Shared, /, **flags: Any) -> None:
    """Open VS Code, Cursor or code-server in a job, in the project's folder and environment.

    What you save there comes back to this machine.
    """
    from provision.api.requests import env_choice
    from provision.sessions.editor import open_editor

    request, env = request_for(shared, "shell", [], flags), env_choice(flags["env"], flags["container"])
    opened = open_editor(shared.client, request, env, flags["editor"], flags["port"], flags["wait"])
    listing = opened.listing
    if opened.tunnel:
        if not flags["no_browser"]:
            shared.browse(listing["url"])
        _present(shared, replace(opened.tunnel, listing=listing))
    elif opened.desktop:
        if not flags["no_browser"]:
            opened.desktop.open(listing["job"], listing["folder"])
        where = f"{opened.desktop.title} reaches {listing['node']} as the SSH host {listing['job']}"
        shared.result(listing, [f"{where}, in {listing['folder']}", "`provision open stop code` ends it."])


@open_.command()
@_service_options
@size_options()
@connecting
def jupyter(shared: Shared, /, **flags: Any) -> None:
    """Open JupyterLab in a job, in the project's folder and environment."""
    _open(shared, flags, "jupyter", [])


@open_.command()
@option("--logdir PATH", "A full path on the cluster; by default, all that jobs have written.")
@_viewer_options
def tensorboard(shared: Shared, /, **flags: Any) -> None:
    """Open TensorBoard, which outlives the jobs that it shows."""
    from provision.config.project_dir import as_typed

    logdir = flags["logdir"] and as_typed(flags["logdir"])
    if logdir and not logdir.startswith(("/", "~")):
        hint = "leave it out to see every job, and the project's folder"
        raise UsageError("--logdir takes a full path", hint)
    _open(shared, flags, "tensorboard", [logdir] if logdir else [])


@open_.command()
@option("--no-token", "For code that gives Visdom only a server and a port.")
@_viewer_options
def visdom(shared: Shared, /, **flags: Any) -> None:
    """Open Visdom. Jobs find it in VISDOM_SERVER, VISDOM_PORT and VISDOM_BASE_URL."""
    _open(shared, flags, "visdom", ["--no-token"] if flags["no_token"] else [])


@open_.command("list")
@connecting
def list_(shared: Shared) -> None:
    """Show what is open on the cluster, and its address here."""
    from provision.sessions.services import service_name, services
    from provision.sessions.tunnels import held_tunnels

    urls = {each["job"]: each["url"] for each in held_tunnels() if each["name"] != "tunnel"}
    found, rows = [], []
    with shared.client.tracker() as tracker:
        for job in services(tracker):
            name = service_name(job)
            about = {"name": name, "job": job.id, "state": job.state, "node": job.notes.get("host")}
            found.append(about | {"url": urls.get(job.id)})
            rows.append((*about.values(), urls.get(job.id) or f"`provision open {name}` connects"))
    lines = table_or("Nothing is open.", ("NAME", "JOB", "STATE", "NODE", "ADDRESS"), rows)
    shared.result({"cluster": tracker.name, "services": found}, lines)


@open_.command()
@click.argument("word", metavar="(NAME | JOB | all)", shell_complete=suggestions.services)
@connecting
def stop(shared: Shared, word: str) -> None:
    """End an editor, Jupyter, TensorBoard or Visdom on the cluster, and close its tunnel."""
    from provision.sessions.services import stop_services

    with shared.client.tracker() as tracker:
        stopped = [job.id for job in stop_services(tracker, word)]
    lines = [f"Stopped {job}." for job in stopped] or ["Nothing was open."]
    shared.result({"cluster": tracker.name, "stopped": stopped}, lines)


@click.command()
@click.argument("target", metavar="[[HOST:]PORT]", required=False)
@option("--job JOB", "Reach the port from this job's node, not from the login node.")
@option("--port N", "The port on this machine; by default the same, if it is free.", type=_PORT)
@option("--list", "Show the tunnels that are open.", dest="lists")
@option("--stop N", "Close the tunnel on this port.", type=_PORT)
@connecting
def tunnel(
    shared: Shared, target: str | None, job: str | None, port: int | None, lists: bool, stop: int | None
) -> None:
    """Forward a port on the cluster to this machine."""
    from provision.sessions import tunnels

    if stop:
        if not (closed := tunnels.close_tunnels(lambda each: each["port"] == stop)):
            hint = "`provision tunnel --list` shows those there are"
            raise UsageError(f"there is no tunnel on port {stop}", hint)
        return shared.result({"stopped": closed}, [f"Closed the tunnel on port {stop}."])
    if lists or not target:
        held = tunnels.held_tunnels()
        rows = [[each[key] for key in ("url", "cluster", "node", "to", "job", "problem")] for each in held]
        lines = table_or("No tunnel is open.", ("ADDRESS", "CLUSTER", "NODE", "TO", "JOB", ""), rows)
        return shared.result({"tunnels": held}, lines)
    found = re.fullmatch(r"(?:([A-Za-z][\w.-]*|\d+(?:\.\d+){3}):)?(\d{1,5})", target, re.ASCII)
    if not found or not 0 < int(found[2]) < 65536:
        hint = "give the port on this machine with --port"
        raise UsageError(f"'{target}' is not a port, or HOST:PORT", hint)
    address = found[1] or "localhost", int(found[2])
    if job:
        return _present(shared, tunnels.forward_port(*shared.client.find_job(job), None, *address, port))
    with shared.client.tracker() as tracker:
        return _present(shared, tunnels.forward_port(tracker, None, shared.node, *address, port))


def _open(shared: Shared, flags: dict[str, Any], name: str, arguments: list[str]) -> None:
    from provision.api.requests import env_choice
    from provision.sessions.services import open_service

    request = request_for(shared, name, arguments, flags)
    opened = open_service(
        shared.client, request, env_choice(flags["env"], flags.get("container")), flags["port"], flags["wait"]
    )
    if not flags["no_browser"]:
        shared.browse(opened.listing["url"])
    _present(shared, opened)


def _present(shared: Shared, opened: "OpenTunnel") -> None:
    listing = opened.listing
    is_service = listing["name"] != "tunnel"
    ending = f"open stop {listing['name']}" if is_service else f"tunnel --stop {listing['port']}"
    what = listing["name"] if is_service else listing["to"]
    lines = [f"{what} on {listing['node']} is at {listing['url']}", f"`provision {ending}` ends it."]
    shared.result(listing, lines)
    if opened.own:
        shared.ui.tell("note", "With no daemon, the tunnel lasts until Ctrl-C.")
        while True:
            time.sleep(3600)
