"""`provision init`, `login` and `doctor`."""

from dataclasses import replace
from pathlib import Path

import click

from provision.cli import suggestions
from provision.cli.options import Shared, connecting, option
from provision.cli.output import exit_status_after, table
from provision.core.errors import ProvisionError


@click.command()
@click.argument("host", required=False, shell_complete=suggestions.hosts)
@option("--name NAME", "The new playbook's name; by default, from the host's.")
@option("--output FILE", "Write it here instead.", type=click.Path(dir_okay=False, path_type=Path))
@option("--project", "Write a starter provision.yaml in this folder instead.")
@connecting
def init(shared: Shared, host: str | None, name: str | None, output: Path | None, project: bool) -> None:
    """Look at a cluster and write a playbook for it, or start a project file."""
    from provision.cluster import discovery
    from provision.config.starter import write_starter

    if project:
        path, text = write_starter(host or shared.cluster, output, shared.ui)
        return shared.result({"path": str(path), "project": text}, [f"Wrote {path}:", "", *text.splitlines()])
    if not (host or shared.cluster):
        host = shared.ui.ask("text", "The login node, as you would give it to ssh: ")
    found = discovery.init(shared.client.settings(host), name, output, shared.ui)
    document = {"path": str(found.path), "playbook": found.text, **found.facts}
    return shared.result(document, [f"Wrote {found.path}:", "", *found.text.splitlines()])


@click.command()
@click.argument("name", required=False, shell_complete=suggestions.clusters)
@connecting
def login(shared: Shared, name: str | None) -> int:
    """Log in once; the daemon keeps the login for later commands. NAME is as for --cluster."""
    from provision.metrics.watching import resume_watch

    held, errors = {}, []
    listed = (replace(shared.client, cluster=name) if name else shared.client).listed()
    for settings in listed:
        try:
            held[settings.name] = shared.client.log_in(settings)
            resume_watch(settings, shared.ui)
        except ProvisionError as error:  # one that is down must not keep the user out of the rest
            errors.append(error)
            if listed[1:]:
                shared.ui.tell("warning", f"{settings.name}: {error.cause}")
    if not held:
        raise errors[0]
    each = [{"cluster": cluster, "held": is_held} for cluster, is_held in held.items()]
    lines = [
        f"Logged in to {cluster}: {'the daemon holds the login' if is_held else 'no daemon holds it'}."
        for cluster, is_held in held.items()
    ]
    shared.result(each[0] | ({"clusters": each} if listed[1:] else {}), lines)
    return exit_status_after(next(iter(errors), None))


@click.command()
@click.argument("name", required=False, shell_complete=suggestions.clusters)
@connecting
def doctor(shared: Shared, name: str | None) -> int:
    """Walk the path to a cluster, and name where it breaks. NAME is as for --cluster."""
    from provision.health.doctor import diagnose

    diagnosis = diagnose(shared.client.settings(name), shared.ui)
    rows = [(each.status, each.host, each.name.replace("_", " "), each.detail) for each in diagnosis.checks]
    shared.result(diagnosis.as_json(), table(rows))
    return exit_status_after(diagnosis.error)
