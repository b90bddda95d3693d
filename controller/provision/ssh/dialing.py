"""Getting a byte stream to a hop's SSH server: by TCP, or through the hop before."""

import socket
from contextlib import suppress

from provision.core.errors import ProvisionError
from provision.core.platform import system
from provision.core.threads import in_background, wait_for
from provision.core.ui import UI
from provision.ssh import bastion, link
from provision.ssh.channel import Channel
from provision.ssh.link import Link
from provision.ssh.route import Route
from provision.ssh.ssh_config import Hop

HURRIED_TIMEOUT_S = 5  # where there is another way to try


def directly(hop: Hop, hurried: bool, ui: UI) -> socket.socket:
    usual = HURRIED_TIMEOUT_S if hurried else link.CONNECT_TIMEOUT_S
    timeout = int(hop.option("connecttimeout") or 0) or usual
    lookup = in_background(lambda: socket.getaddrinfo(hop.hostname, hop.port, type=socket.SOCK_STREAM))
    if not wait_for(lookup, timeout) or isinstance(lookup.exception(), UnicodeError):
        raise OSError("could not resolve it")
    addresses = [str(entry[4][0]) for entry in lookup.result()]
    ui.tell("passed", f"lookup {hop}")
    # A round-robin name is as good as its best login node.
    for address in addresses[:-1]:
        with suppress(OSError):
            return _open_socket(address, hop.port, min(timeout, HURRIED_TIMEOUT_S))
    return _open_socket(addresses[-1], hop.port, timeout)


def _open_socket(address: str, port: int, timeout: float) -> socket.socket:
    wire = socket.create_connection((address, port), timeout)
    wire.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # halves the time of a command
    return system.acknowledging_at_once(wire)


def through(before: Link, hop: Hop, route: Route, ui: UI) -> Channel:
    try:
        try:
            return before.open_tunnel(hop.hostname, hop.port)
        except link.ForwardingOff:
            if route.via_mode == "tunnel":
                hint = "if the site allows a relay command on it, remove `via_mode: tunnel`"
                cause = f"{before.hop} does not forward connections to {hop}"
                raise ProvisionError(cause, hint, "tcp") from None
            relayed = bastion.relay(before, hop.hostname, hop.port)
            ui.tell("note", f"{before.hop} does not forward connections: relaying through a command on it.")
            return relayed
    except OSError as error:
        raise link.unreachable(hop, str(error), before.hop) from error
