"""`provision health`."""

import time
from typing import TYPE_CHECKING

import click

from provision.cli.job_output import moment
from provision.cli.options import Shared, cluster_options, connecting, option
from provision.cli.output import table, table_or
from provision.core.formatting import counted, span

if TYPE_CHECKING:
    from provision.health.check import Check


@click.group(invoke_without_command=True)
@option("--deep", "Run the proof job too, on each kind of GPU.")
@option("--wait DURATION", "How long --deep may wait in a queue (default: 10m).", default="10m")
@cluster_options
@click.pass_context
def health(context: click.Context, deep: bool, wait: int) -> int:
    """Check the cluster, its GPUs, the environment and your jobs."""
    if context.invoked_subcommand:
        return 0
    from provision.health.runner import check_now

    shared = context.ensure_object(Shared)
    settings = shared.client.settings()
    checks = check_now(settings, shared.ui, deep, wait)
    shared.result({"cluster": settings.name, "checks": [check.as_json() for check in checks]}, _lines(checks))
    return int(any(check.status == "critical" for check in checks))


def _lines(checks: list["Check"]) -> list[str]:
    """A node's or a job's sound checks share a line."""
    rows: list[tuple[str, str, str]] = []
    sound: dict[str, list[str]] = {}
    for check in checks:
        if check.status == "ok" and check.subject:
            subject, aspect = check.key.partition(" ")[2], check.name.partition("_")[2]
            sound.setdefault(subject, []).append(aspect.replace("_", " "))
        elif check.status == "ok":
            rows.append(("ok", check.name, check.detail))
    rows += [("ok", subject, ", ".join(names)) for subject, names in sound.items()]
    for check in (check for check in checks if check.status != "ok"):
        rows += [(check.status.upper(), check.key, check.detail), ("", "", f"-> {check.advice}")]
    return table(rows)


@health.command()
@option("--limit N", "How many to show (default: 50).", default=50)
@connecting
def history(shared: Shared, limit: int) -> None:
    """List the changes of health, on every cluster. It connects to none."""
    from provision.health.journal import Journal

    journals = [Journal(shared.client.settings().name)] if shared.cluster else Journal.every()
    found = [{"cluster": each.cluster, **change} for each in journals for change in each.read()["history"]]
    found, rows = sorted(found, key=lambda each: each["time"])[-limit:], []
    for each in found:
        when, subject = moment(each["time"]), each["job"] or each["node"]
        rows.append((when, each["cluster"], each["name"], subject, each["status"], each["detail"]))
    head = ("WHEN", "CLUSTER", "CHECK", "OF", "BECAME", "")
    shared.result({"history": found}, table_or("Nothing has gone wrong yet.", head, rows))


@health.command()
@click.argument("name", metavar="[NODE]", required=False)
@option("--for DURATION", "For how long (default: 1d).", default="1d", dest="seconds")
@option("--reason TEXT", "Why, to show in the list.", default="excluded by hand")
@option("--remove", "Let jobs go there again.")
@connecting
def exclude(shared: Shared, name: str | None, seconds: int, reason: str, remove: bool) -> None:
    """Keep your GPU jobs off a node, or list those that they keep off."""
    from provision.health import exclusions

    node, shared.node = name or shared.node, None
    if remove and not node:
        raise click.UsageError("--remove needs a node")
    settings = shared.client.settings()
    if node:
        with shared.open(settings=settings) as cluster:
            if remove:
                exclusions.readmit(cluster, node)
            else:
                exclusions.exclude(cluster, node, seconds, reason)
    with shared.open(settings=settings) as cluster:
        found = exclusions.listed(cluster)
    rows = [(each["node"], span(max(0, each["until"] - time.time())), each["reason"]) for each in found]
    shared.result({"excluded": found}, table_or("No node is excluded.", ("NODE", "FOR", "WHY"), rows))


@health.command()
@click.argument("name", metavar="[NODE]", required=False)
@connecting
def ticket(shared: Shared, name: str | None) -> None:
    """Draft a message to the administrators about a faulty GPU."""
    from provision.health.ticket import draft
    from provision.metrics.snapshot import ClusterSnapshot

    name, shared.node = name or shared.node, None
    with shared.open() as cluster:
        text = draft(cluster, ClusterSnapshot.read(cluster.tracker), name)
    shared.result({"ticket": text}, text.splitlines())


@health.command()
@connecting
def notify(shared: Shared) -> int:
    """Send a trial message to each address in the configuration."""
    from provision.config.configuration import read_configuration
    from provision.health import notify

    notify.check_addresses(addresses := read_configuration().notify)
    message = {"kind": "info", "title": "provision", "body": "Messages will arrive here."}
    results = [{"address": notify.shown(each), "sent": notify.send(each, message)} for each in addresses]
    failed = [str(each["address"]) for each in results if not each["sent"]]
    sent = f"Sent {counted(len(results) - len(failed), 'message')}."
    shared.result({"addresses": results}, [sent, *(f"Could not send to {each}" for each in failed)])
    return int(bool(failed))
