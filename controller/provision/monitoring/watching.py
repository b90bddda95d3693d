"""Bringing a cluster's metrics in now, and having the daemon go on doing so."""

from provision.cluster import Cluster
from provision.daemon import client
from provision.errors import ProvisionError
from provision.monitoring import prometheus
from provision.monitoring.relay import Relay


def deliver_metrics(cluster: Cluster) -> str | None:
    """Returns Prometheus's address. Trouble here is a warning: the environment is good, and the copy is kept."""
    dialogue, relay = cluster.dialogue, Relay(cluster.settings.name, cluster.layout.root)
    with dialogue.step("Sending the metrics to Prometheus"):
        try:
            if daemon := client.on_demand(dialogue):
                daemon.watch(
                    relay.cluster, relay.root, cluster.connector.route_keys.get(cluster.node), cluster.node
                )
                daemon.start_prometheus(cluster.sources.prometheus, dialogue)
            elif not prometheus.url():
                dialogue.tell(
                    "note", "With no daemon there is no Prometheus: the metrics are kept until there is."
                )
            relay.run(cluster.remote, prometheus.url())
        except ProvisionError as error:
            dialogue.tell("warning", f"the metrics did not arrive: {error.cause}")
    return prometheus.url()
