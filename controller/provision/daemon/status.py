"""`provision status`: what runs on this machine, and each cluster's state. It connects to none."""

from contextlib import suppress
from typing import Any

from provision.core import cluster_state
from provision.core.errors import ProvisionError
from provision.core.ui import UI
from provision.metrics import watchlist
from provision.metrics.servers import grafana, prometheus
from provision.ssh import daemon_client


def overview(ui: UI) -> dict[str, Any]:
    daemon, held = daemon_client.upgraded(ui), None
    with suppress(ProvisionError):
        if _exposed() and (daemon := daemon or daemon_client.on_demand(ui)):
            daemon.repair_servers()
        held = daemon.status() if daemon else None
    problems = [f"{name} is open to other users: `provision daemon start` closes it" for name in _exposed()]
    listed = []
    for cluster in cluster_state.known_clusters():
        login = held["logins"].get(cluster["route"], {}) if held else {}
        watch = held["watches"].get(cluster["name"], {}) if held else {}
        login = watch if watch and not watch["watched"] else login
        record = watchlist.read(cluster["name"])
        is_pending = watchlist.is_active(record) and record["has_work"]
        if is_pending and not held and not daemon_client.is_disabled():
            problems.append(f"{cluster['name']} is not being watched: run `provision daemon start`")
        listed.append(
            {
                "name": cluster["name"],
                "state": login.get("state") or ("not connected" if cluster["route"] else "local"),
                "detail": login.get("detail"),
                "watched": watch.get("watched", False),
                **{key: cluster.get(key) for key in ("env", "torch", "proof")},
                "last_check": held["checked_at"].get(cluster["name"]) if held else None,
            }
        )
    return {
        "daemon": {"running": held is not None, "pid": daemon.record["process"]["pid"] if daemon else None},
        "prometheus_url": prometheus.url(),
        "grafana_url": grafana.url(),
        "problems": [*problems, *(held["problems"] if held else [])],
        "clusters": listed,
    }


def _exposed() -> list[str]:
    return [server.name for server in (prometheus.SERVER, grafana.SERVER) if server.is_exposed()]
