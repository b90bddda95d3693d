"""The Grafana process, and addresses within it. `provision status` imports this, so the rest is imported late."""

import math
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from provision.core.errors import ProvisionError
from provision.core.records import make_private_folder
from provision.core.ui import UI
from provision.metrics.servers.server_process import ServerProcess

if TYPE_CHECKING:
    from provision.metrics.servers.grafana_binary import Installation

CLUSTERS_UID, JOB_UID = "provision-clusters", "provision-job"
SHORTEST_SPAN_S = 60  # a job of a few seconds would fall between two points
SERVER = ServerProcess("Grafana", "/api/health")
url, stop = SERVER.url, SERVER.stop


def password_file() -> Path:
    """Of the user `admin`. This user needs no login to look."""
    return SERVER.folder / "admin-password"


def ensure(prometheus_url: str, mirror: str | None, ui: UI) -> str:
    """Returns the address of a Grafana that has just answered a query from that Prometheus."""
    from filelock import FileLock

    from provision.metrics.servers import grafana_binary, grafana_check, grafana_settings

    variables = grafana_settings.variables(prometheus_url)
    make_private_folder(SERVER.folder)
    with FileLock(SERVER.folder / "lock"):
        running = url() if SERVER.record().get("variables") == variables else None
        patience_s = 0.0
        if not running:
            stop()
            installation = grafana_binary.obtain(mirror, ui)
            ui.tell("activity", "starting Grafana")
            running, patience_s = _start(installation, variables), grafana_check.PATIENCE_S
        if problem := grafana_check.problem(running, JOB_UID, patience_s):
            stop()
            raise ProvisionError(f"Grafana started, but {problem}", f"see {SERVER.log}")
        return running


def repair(prometheus_url: str | None) -> None:
    """Replaces one that runs without its proxy. With no Prometheus to show, it is only stopped."""
    from filelock import FileLock

    from provision.metrics.servers import grafana_binary, grafana_settings

    with FileLock(SERVER.folder / "lock"):
        if SERVER.is_broken():
            was_running = SERVER.is_running()
            stop()
            installation = was_running and grafana_binary.installation_of(Path(SERVER.record()["program"]))
            if installation and prometheus_url:
                _start(installation, grafana_settings.variables(prometheus_url))


def _start(installation: "Installation", variables: dict[str, str]) -> str:
    from provision.metrics.servers import grafana_settings

    port, spare_port = SERVER.free_ports()
    backend = grafana_settings.backend(spare_port, password_file())
    command = grafana_settings.prepare(installation, SERVER.folder, port, backend, password_file())
    return SERVER.start(command, port, backend, grafana_settings.environment(variables), variables=variables)


def link(
    url: str,
    cluster: str | None = None,
    job: str | None = None,
    start_s: float | None = None,
    end_s: float | None = None,
) -> str:
    """The job's dashboard, or that of all clusters. With no end it follows the present."""
    query: dict[str, object] = {"var-cluster": cluster, "var-job": job}
    if end_s is not None:
        start_s = end_s - 3600 if start_s is None else start_s
        end_s = max(end_s, start_s + SHORTEST_SPAN_S)
        query |= {"from": math.floor(start_s * 1000), "to": math.ceil(end_s * 1000)}
    elif start_s is not None:
        query |= {"from": math.floor(start_s * 1000), "to": "now"}
    if end_s is None:
        query["refresh"] = "10s"
    given = {name: value for name, value in query.items() if value is not None}
    return f"{url}/d/{JOB_UID if job else CLUSTERS_UID}?{urlencode(given)}"
