"""`provision status` and `provision daemon`."""

import click

from provision.cli.options import Shared, common, connecting, option, output_options
from provision.cli.output import table


def _show_overview(shared: Shared) -> None:
    from provision.daemon.status import overview

    found = overview(shared.ui)
    process, clusters = found["daemon"], found["clusters"]
    servers = [
        ("daemon", f"running, process {process['pid']}" if process["running"] else "not running"),
        ("Prometheus", found["prometheus_url"] or "not running"),
        ("Grafana", found["grafana_url"] or "not running"),
    ]
    rows, details = [("CLUSTER", "STATE", "WATCHED", "TORCH", "PROOF", "ENV")], []
    for each in clusters:
        name, state, proof = each["name"], each["state"], (each["proof"] or "").partition(":")[0]
        rows.append((name, state, "yes" if each["watched"] else "no", each["torch"], proof, each["env"]))
        if proof == "unproven":
            details.append(f"{name}: {each['env']} is {each['proof']}; run `provision` in its project")
        if each["detail"]:
            details.append(f"{name}{' needs `provision login`' * (state == 'needs login')}: {each['detail']}")
    lines = table(servers) + (["", *table(rows), *details] if clusters else [])
    shared.result(found, [*lines, *found["problems"]])


@click.command()
@connecting
def status(shared: Shared) -> None:
    """Show the daemon, Prometheus, and the state of each cluster."""
    _show_overview(shared)


@click.group(no_args_is_help=False)
@output_options
def daemon() -> None:
    """Control the process that holds logins and runs Prometheus."""


@daemon.command()
@option("--no-monitor", "Do not start Prometheus.")
@common
def start(shared: Shared, no_monitor: bool) -> None:
    """Start the daemon now. Commands also start it when they need it. It watches what is unfinished."""
    from provision.config.configuration import read_configuration
    from provision.ssh import daemon_client

    daemon_client.start_with_prometheus(shared.ui, not no_monitor and read_configuration().prometheus)
    _show_overview(shared)


@daemon.command()
@common
def stop(shared: Shared) -> None:
    """Stop everything that provision started on this machine."""
    from provision.daemon.stopping import stop_everything

    stopped = stop_everything()
    shared.result({"stopped": stopped}, ["Stopped." if stopped else "Nothing was running."])


@daemon.command()
@common
def install(shared: Shared) -> None:
    """Start the daemon whenever you log in to this machine."""
    from provision.daemon import service

    path = service.install()
    shared.result({"path": str(path)}, [f"Installed {path}."])


@daemon.command()
@common
def uninstall(shared: Shared) -> None:
    """Undo `install`."""
    from provision.daemon import service

    path = service.uninstall()
    shared.result({"path": str(path)}, [f"Removed {path}."])
