"""The Prometheus process."""

import json
import secrets
from pathlib import Path

from provision.core import records
from provision.metrics.servers.server_process import Backend, ServerProcess, kept_secret

WINDOW_S = 90 * 86400  # how long a sample is kept, and so how late it may arrive, or be sent again
_CONFIG = f"storage:\n  tsdb:\n    out_of_order_time_window: {WINDOW_S}s\n"
SERVER = ServerProcess("Prometheus", "/-/ready")
url, stop = SERVER.url, SERVER.stop


def data_folder() -> Path:
    return SERVER.folder / "data"


def cursors_folder() -> Path:
    """Among its data, so that if that is deleted everything is sent again."""
    return data_folder() / "provision-cursors"


def password_file() -> Path:
    """Of the user `provision`, for programs that run under another account. This user needs none."""
    return SERVER.folder / "password"


def headers() -> dict[str, str]:
    """They spare the proxy finding out who connects, and hold until Prometheus next starts."""
    backend = SERVER.record().get("backend")
    return Backend(**backend).headers if backend else {}


def start(program: Path) -> str:
    from provision.metrics.rewinding import log_segments, rewind

    stop()
    rewind(cursors_folder(), log_segments(data_folder()))
    program = program.absolute()
    config, web_config = SERVER.folder / "prometheus.yml", SERVER.folder / "web.yml"
    # The proxy's password is new at each start, since another user could have taken the port that it is sent to.
    (port, own_port), password = SERVER.free_ports(), secrets.token_hex(16)
    records.replace_file(config, _CONFIG)
    records.replace_file(web_config, _web_config(proxy=password, provision=kept_secret(password_file())))
    command = [
        str(program),
        f"--config.file={config}",
        f"--storage.tsdb.path={data_folder()}",
        f"--storage.tsdb.retention.time={WINDOW_S}s",
        f"--web.listen-address=127.0.0.1:{own_port}",
        f"--web.config.file={web_config}",
        "--web.enable-remote-write-receiver",
        "--web.cors.origin=nowhere",  # by default any web page may read it
    ]
    if (assets := program.parent.parent / "share/prometheus/web").is_dir():  # Debian's build
        command.append(f"--web.local-assets={assets}")
    return SERVER.start(command, port, Backend.on_port(own_port, "proxy", password))


def _web_config(**passwords: str) -> str:
    import bcrypt

    # The lowest cost will do for random passwords.
    users = {
        user: bcrypt.hashpw(text.encode(), bcrypt.gensalt(4)).decode() for user, text in passwords.items()
    }
    return json.dumps({"basic_auth_users": users}) + "\n"
