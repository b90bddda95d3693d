"""Tunnels as commands see them: held by the daemon, or where there is none, by the command itself."""

from collections.abc import Callable
from dataclasses import asdict

from provision.core.errors import TemporaryError, UsageError
from provision.core.frozen import frozen
from provision.core.records import Record
from provision.core.ui import UI
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.sessions.location import JobLocation
from provision.ssh import daemon_client
from provision.ssh.remote import LocalRemote
from provision.ssh.tunnel import FarEnd, Tunnel


@frozen
class OpenTunnel:
    listing: Record
    own: Tunnel | None  # one that ends with this process


def open_tunnel(
    tracker: Tracker, node: str | None, far_end: FarEnd, about: Record, port: int | None, usual: int
) -> OpenTunnel:
    login, about = tracker.remote_at(node), about | {"cluster": tracker.name, "node": far_end.node}
    if daemon := daemon_client.on_demand(tracker.ui):
        wish = {
            "route_key": tracker.connector.route_keys.get(node),
            "setup": login.setup,
            "far_end": asdict(far_end),
        }
        opened = OpenTunnel(
            daemon.open_tunnel(wish | {"about": about}, port or usual, insists=bool(port)), None
        )
    else:
        tunnel = Tunnel(far_end, lambda: login, port or usual, insists=bool(port))
        tunnel.check()
        opened = OpenTunnel(tunnel.listing(about), tunnel)
    if (problem := opened.listing["problem"]) and about["name"] != "tunnel":
        raise TemporaryError(f"cannot reach {about['name']} on {far_end.node}: {problem}", "run this again")
    return opened


def forward_port(
    tracker: Tracker, job: JobInfo | None, node: str | None, host: str, far_port: int, port: int | None
) -> OpenTunnel:
    place = (
        JobLocation.of(tracker, job) if job else JobLocation(node or tracker.remote_at(None).name, node, None)
    )
    far_end = FarEnd(place.node, place.hop, tracker.connector.settings.root, [host, far_port])
    about = {"name": "tunnel", "job": job and job.id, "path": "/"}
    is_here = isinstance(tracker.remote_at(place.login), LocalRemote)
    if is_here and port == far_port and not job and host in ("localhost", "127.0.0.1"):
        raise UsageError(f"port {port} would lead to itself", "give another --port")
    opened = open_tunnel(
        tracker, place.login, far_end, about, port, 0 if is_here or far_port < 1024 else far_port
    )
    if problem := opened.listing["problem"]:
        tracker.ui.tell("warning", f"nothing answers on {host}:{far_port} at {place.node} yet: {problem}")
    return opened


def held_tunnels() -> list[Record]:
    daemon = daemon_client.upgraded(UI())
    return daemon.status()["tunnels"] if daemon else []


def close_tunnels(is_doomed: Callable[[Record], bool]) -> list[Record]:
    doomed, daemon = [*filter(is_doomed, held_tunnels())], daemon_client.running()
    if daemon and doomed:
        daemon.close_tunnels([tunnel["port"] for tunnel in doomed])
    return doomed
