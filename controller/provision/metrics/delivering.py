"""Bringing metrics into Prometheus now, without waiting for the daemon."""

import shutil

from provision.cluster.cluster import Cluster
from provision.config.configuration import read_configuration
from provision.core.errors import ProvisionError
from provision.core.ui import UI
from provision.metrics.cache import SpoolCache
from provision.metrics.destinations import destinations, own_prometheus
from provision.metrics.fetching import fetch
from provision.metrics.sending import send
from provision.metrics.servers import prometheus
from provision.metrics.watching import watch_cluster
from provision.ssh import daemon_client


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
