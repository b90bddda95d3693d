"""`provision daemon stop`."""

from provision.metrics.servers import grafana, prometheus
from provision.ssh import daemon_client


def stop_everything() -> bool:
    """Returns whether anything was running. The daemon goes first, or it would start Prometheus again."""
    stopped = [daemon_client.stop(), grafana.stop(), prometheus.stop()]
    return any(stopped)
