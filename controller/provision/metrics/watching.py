"""Bringing a cluster's metrics in now, and having the daemon go on doing so."""

import shutil
import time
from dataclasses import asdict

from provision.cluster.cluster import Cluster
from provision.config.configuration import read_configuration
from provision.config.settings import Settings
from provision.core.errors import ProvisionError
from provision.core.ui import UI
from provision.jobs.tracker import open_tracker
from provision.metrics import watchlist
from provision.metrics.cache import SpoolCache
from provision.metrics.destinations import destinations, own_prometheus
from provision.metrics.fetching import fetch
from provision.metrics.sending import send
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


def deliver_metrics(cluster: Cluster) -> str | None:
    """Returns Prometheus's address."""
    watch_cluster(cluster, has_news=False)  # this pass is the daemon's too
    cache = SpoolCache(cluster.settings.name, cluster.layout.root)
    with cluster.ui.step("Sending the metrics to Prometheus"):
        try:
            fetch(cache, cluster.remote, ui=cluster.ui)
            for destination in destinations(read_configuration()):
                send(cache, destination)
        except ProvisionError as error:
            cluster.ui.tell("warning", f"the metrics did not arrive: {error.cause}")
    return prometheus.url()


def rebuild(ui: UI) -> list[str]:
    """Fills a new database from the spool caches, and returns their clusters. It connects to none."""
    prometheus.stop()
    if (data := prometheus.data_folder()).exists():  # it may hold what the caches no longer do
        shutil.rmtree(earlier := data.with_name("data-before-rebuild"), ignore_errors=True)
        data.replace(earlier)
        ui.tell("note", f"The old database is kept in {earlier}.")
    daemon_client.start_with_prometheus(ui, wants_prometheus=True)
    if not (url := prometheus.url()):
        raise ProvisionError("Prometheus did not start", "run this again when the warning above is put right")
    for cache in SpoolCache.every():
        with ui.step(f"Sending the metrics of {cache.cluster}"):
            send(cache, own_prometheus(url))
    return sorted({cache.cluster for cache in SpoolCache.every()})
