"""Having the daemon watch a cluster."""

import time
from dataclasses import asdict

from provision.cluster.cluster import Cluster
from provision.config.configuration import read_configuration
from provision.config.settings import Settings
from provision.core.errors import ProvisionError
from provision.core.ui import UI
from provision.jobs.opening import open_tracker
from provision.metrics import watchlist
from provision.metrics.servers import prometheus
from provision.ssh import daemon_client
from provision.ssh.connector import Connector
from provision.ssh.route import Route


def watch_cluster(cluster: Cluster, has_news: bool = True) -> None:
    """Trouble here is a warning: the work itself is done, and its metrics wait on the cluster."""
    ui, daemon = cluster.ui, None
    try:
        try:
            daemon = daemon_client.on_demand(ui)
        finally:  # and before Prometheus is downloaded, so that Ctrl-C loses no watch
            if daemon or has_news:
                watchlist.add(cluster.connector, has_news, is_kept=bool(daemon), starts_prometheus=True)
        if daemon:
            if read_configuration().prometheus and not prometheus.url():
                with ui.step("Starting Prometheus"):
                    daemon.start_prometheus(cluster.sources.prometheus, ui)
            daemon.read_watchlist()
        elif not prometheus.url():
            ui.tell("note", "With no daemon there is no Prometheus: the metrics are kept until there is.")
    except (ProvisionError, OSError) as error:
        ui.tell("warning", f"{cluster.settings.name} is not being watched: {error}")


def watch_with_daemon(connector: Connector, ui: UI) -> bool:
    """Unlike `watch_cluster`, it starts no Prometheus, and needs a daemon. Returns whether there is one."""
    if daemon := daemon_client.on_demand(ui):
        watchlist.add(connector, has_news=True, is_kept=True, starts_prometheus=False)
        daemon.read_watchlist()
    return bool(daemon)


def resume_watch(settings: Settings, ui: UI) -> None:
    """After `provision login`: logs in to the nodes that keep jobs too, and gives the watch the routes in force now."""
    daemon = daemon_client.running()
    if not daemon or not watchlist.is_active(watchlist.read(settings.name)):
        return
    with open_tracker(settings, ui) as tracker:
        if settings.playbook.nodes:
            tracker.read(ask_queue=False)
        with watchlist.changing(settings.name) as record:
            record["routes"] = {node: route for node, route in record["routes"].items() if route}
            for node, route in tracker.connector.routes.items():
                was = record["routes"].get(node or "")
                # Another account on that cluster has other jobs.
                if not was or Route.from_json(was).chains[0][-1].user == route.chains[0][-1].user:
                    record["routes"][node or ""] = asdict(route)
            record["news_at"] = time.time()
    daemon.read_watchlist()
