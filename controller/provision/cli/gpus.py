"""`provision gpus`, and everyone's queue."""

from typing import Any

import click

from provision.cli.options import Shared, connecting, pass_shared
from provision.cli.output import table


@click.command()
@connecting
@pass_shared
def gpus(shared: Shared) -> None:
    """Show which GPUs are free: by partition, or node by node."""
    with shared.client.open() as cluster:
        rows, has_queue = cluster.scheduler.free_gpus(shared.node), cluster.scheduler.has_queue
    found = {
        "cluster": cluster.settings.name,
        "partitions": rows * has_queue,
        "nodes": rows * (not has_queue),
    }
    shared.result(found, _partition_lines(rows) if has_queue else _node_lines(rows))


def everyones_jobs(shared: Shared) -> tuple[list[dict[str, Any]], list[str]]:
    with shared.client.open() as cluster:
        queue = cluster.scheduler.everyones_jobs()
    known = ("slurm_id", "user", "name", "state", "partition", "gpus", "time", "nodes", "reason")
    columns = [name for name in known if any(row.get(name) for row in queue)]
    head = [name.upper().replace("_", " ") for name in columns]
    rows = [[row.get(name) for name in columns] for row in queue]
    return queue, table([head, *rows]) if queue else [f"Nobody is using a GPU on {cluster.settings.name}."]


def _partition_lines(rows: list[dict[str, Any]]) -> list[str]:
    keys = ("partition", "type", "free", "total", "most_on_one_node", "jobs_waiting", "time_limit")
    head = ("PARTITION", "TYPE", "FREE", "OF", "ON ONE NODE", "JOBS WAITING", "TIME LIMIT")
    return (
        table([head, *([row[key] for key in keys] for row in rows)]) if rows else ["No partition has GPUs."]
    )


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
