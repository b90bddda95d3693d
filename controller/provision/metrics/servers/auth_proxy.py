"""The port of a Prometheus or a Grafana. It lets this user in with no password, so the address holds no secret.

Behind it the server is closed to everyone, by a password or by a Unix socket in a private folder. A password in
the address would show in curl's command line, and a browser refuses `fetch` on a page whose address has one.
"""

import hmac
import socket
import time
from contextlib import suppress
from functools import partial
from io import BufferedReader
from typing import Any
from urllib.parse import urlsplit

from provision.core.platform import listener, socket_owner, system
from provision.core.threads import in_background
from provision.ssh.channel import CHUNK, pump
from provision.ssh.helpers.forward import connect

HEAD_TIMEOUT_S, MAX_HEAD_BYTES = 30, 1 << 20
_FORBIDDEN = b"HTTP/1.0 403 Forbidden\r\nContent-Type: text/plain\r\n\r\nThis port belongs to another user.\n"


def main() -> None:
    """Until the server ends."""
    port, settings = listener.listen()
    in_background(partial(_accept, port, settings["backend"]))
    while system.stamped_process(settings["server"]):
        time.sleep(1)


def _accept(port: socket.socket, backend: dict[str, Any]) -> None:
    while True:
        try:
            in_background(partial(_serve, port.accept()[0], **backend))
        except (OSError, RuntimeError):  # out of descriptors or threads, for now
            time.sleep(0.1)


def _serve(client: socket.socket, address: str | list[str | int], authorization: str | None) -> None:
    with suppress(OSError, ValueError), client, client.makefile("rb") as stream:
        client.settimeout(HEAD_TIMEOUT_S)
        head = _read_head(stream)
        if authorization:  # the server judges a request that is left as it came
            is_authorized = hmac.compare_digest(_header(head, b"authorization"), authorization.encode())
            if not is_authorized and _is_same_origin(head) and socket_owner.is_own(client):
                head = _authorized(head, authorization)
        elif not socket_owner.is_own(client):
            client.sendall(_FORBIDDEN)
            return
        client.settimeout(None)
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connect(address) as server:
            if server.family == socket.AF_INET:
                server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.sendall(b"".join(head) + b"\r\n")
            finish = partial(server.shutdown, socket.SHUT_WR)
            in_background(partial(pump, partial(stream.read1, CHUNK), server.sendall, finish))
            pump(partial(server.recv, CHUNK), client.sendall, partial(client.shutdown, socket.SHUT_RDWR))


def _read_head(stream: BufferedReader) -> list[bytes]:
    """The request's line, and its headers."""
    lines, room = [], MAX_HEAD_BYTES
    while (line := stream.readline(room)) not in (b"\r\n", b"\n"):
        if not line.endswith(b"\n"):
            raise ValueError("the request's head is cut short, or too long")
        lines.append(line)
        room -= len(line)
    return lines


def _header(head: list[bytes], name: bytes) -> bytes:
    values = (line.partition(b":")[2].strip() for line in head[1:] if line.lower().startswith(name + b":"))
    return next(values, b"")


def _is_same_origin(head: list[bytes]) -> bool:
    """The user's browser also sends what other people's pages tell it to, under their names for 127.0.0.1 too."""
    origin = b"http://" + _header(head, b"host")
    is_loopback = urlsplit(origin).hostname in (b"127.0.0.1", b"localhost", b"::1")
    return is_loopback and _header(head, b"origin") in (b"", origin)


def _authorized(head: list[bytes], authorization: str) -> list[bytes]:
    """Only a connection's first request is read here, so it is made the last."""
    added = {b"authorization": authorization.encode()}
    if not _header(head, b"upgrade"):
        added[b"connection"] = b"close"
    kept = [line for line in head if line.partition(b":")[0].lower() not in added]
    return [*kept, *(b"%s: %s\r\n" % pair for pair in added.items())]


if __name__ == "__main__":
    main()
