"""What Grafana is told: its settings, its command line and its environment."""

import os
import tempfile
from pathlib import Path

from provision.core import records
from provision.core.home import shipped_folder
from provision.core.platform import system
from provision.metrics.servers.grafana_binary import Installation
from provision.metrics.servers.server_process import Backend, kept_secret

HAS_UNIX_SOCKETS = not system.WINDOWS


def variables(prometheus_url: str) -> dict[str, str]:
    """Those that the provisioning files name. When one changes, Grafana must start again."""
    dashboards = shipped_folder("grafana") / "dashboards"
    return {
        "PROVISION_PROMETHEUS_URL": prometheus_url,
        "PROVISION_PROMETHEUS_PASSWORD": "",  # it runs as this user, so it needs none
        "PROVISION_DASHBOARDS": str(dashboards),
    }


def backend(spare_port: int, password_file: Path) -> Backend:
    if HAS_UNIX_SOCKETS:
        folder = tempfile.mkdtemp(prefix="provision-", dir=system.socket_parent())
        return Backend(system.socket_address(folder))
    return Backend.on_port(spare_port, "admin", kept_secret(password_file))


def environment(own: dict[str, str]) -> dict[str, str]:
    # A GF_ variable meant for another Grafana would outrank our settings, where it listens among them.
    return {name: value for name, value in os.environ.items() if not name.startswith("GF_")} | own


def prepare(
    installation: Installation, folder: Path, port: int, backend: Backend, password_file: Path
) -> list[str]:
    """Writes the settings, and returns the command. The port is the one that the browser sees."""
    shipped = shipped_folder("grafana")
    bundled = installation.bundled_plugins()
    address = backend.address
    listening: dict[str, object] = {"protocol": "socket", "socket": address}
    if not isinstance(address, str):
        listening = {"http_addr": address[0], "http_port": address[1]}
    sections: dict[str, dict[str, object]] = {
        "paths": {
            "data": folder / "data",
            "logs": folder / "data" / "log",
            "plugins": folder / "data" / "plugins",
            "provisioning": shipped / "provisioning",
            **({"bundled_plugins": bundled} if bundled else {}),
        },
        # With the domain enforced, a web page cannot reach it by pointing a name of its own at 127.0.0.1.
        "server": {
            **listening,
            "root_url": f"http://127.0.0.1:{port}/",
            "domain": "127.0.0.1",
            "enforce_domain": "true",
        },
        "security": {
            "admin_password": kept_secret(password_file),
            "secret_key": kept_secret(folder / "secret-key"),
            "disable_gravatar": "true",
        },
        # Only this user can reach the socket.
        "auth.anonymous": {"enabled": str(isinstance(address, str)).lower(), "org_role": "Viewer"},
        "analytics": dict.fromkeys(
            ("reporting_enabled", "check_for_updates", "check_for_plugin_updates", "feedback_links_enabled"),
            "false",
        ),
        "news": {"news_feed_enabled": "false"},
        "snapshots": {"external_enabled": "false"},
        # From 13.2 the Prometheus source is a plugin. Only a Grafana that lacks it may download plugins.
        "plugins": {
            "preinstall_disabled": str(installation.has_prometheus_source()).lower(),
            "preinstall_auto_update": "false",
        },
        "dashboards": {"default_home_dashboard_path": shipped / "dashboards" / "clusters.json"},
        "log": {"mode": "console"},
    }
    lines = []
    for section, settings in sections.items():
        # Unquoted, a # or ; in a path would begin a comment.
        lines += [f"[{section}]", *(f'{name} = """{value}"""' for name, value in settings.items())]
    config = folder / "grafana.ini"
    records.replace_file(config, "\n".join(lines) + "\n")
    return [str(installation.program), "server", f"--homepath={installation.home}", f"--config={config}"]
