"""Where metrics go: this machine's Prometheus, and the servers that the configuration names."""

import base64
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from provision.config.configuration import Configuration, RemoteWrite
from provision.config.text_file import read_text
from provision.core import units
from provision.core.fingerprint import fingerprint
from provision.core.home import state_folder
from provision.metrics.remote_write import Destination
from provision.metrics.rewinding import log_segments
from provision.metrics.servers import prometheus


def own_prometheus(url: str) -> Destination:
    return Destination(
        "Prometheus",
        f"{url}/api/v1/write",
        prometheus.cursors_folder(),
        prometheus.WINDOW_S,
        prometheus.headers().copy,
        log_segments=partial(log_segments, prometheus.data_folder()),
    )


def destinations(configuration: Configuration) -> list[Destination]:
    own = prometheus.url()
    return [*([own_prometheus(own)] if own else []), *map(_configured, configuration.remote_write)]


def _configured(server: RemoteWrite) -> Destination:
    return Destination(
        urlsplit(server.url).netloc.rpartition("@")[2],
        server.url,
        state_folder() / "sent" / fingerprint([server.url, server.headers.get("X-Scope-OrgID")]),
        units.seconds(server.out_of_order_window),
        partial(_headers, server),
        str(Path(server.ca_file).expanduser()) if server.ca_file else True,
    )


def _headers(server: RemoteWrite) -> dict[str, str]:
    """Files are read for each request, since tokens are renewed."""

    def secret(text: str | None, file: str | None) -> str:
        return read_text(Path(file).expanduser()).strip() if file else text or ""

    headers = dict(server.headers)
    if token := secret(server.bearer_token, server.bearer_token_file):
        headers["Authorization"] = f"Bearer {token}"
    elif server.username:
        pair = f"{server.username}:{secret(server.password, server.password_file)}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    return headers
