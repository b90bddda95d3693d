"""Opening an address in the browser, whose command line every user of the machine can read.

An address may hold a token, so the browser is given another, which redirects this user alone, once. A redirect
in a private file would be simpler, but a browser that is installed as a snap may not read it.
"""

import os
import socket
import time
import webbrowser
from contextlib import suppress

from provision.core.platform import listener, socket_owner, system

REDIRECT_LIFETIME_S = 120
REQUEST_TIMEOUT_S = 2


def open_in_browser(url: str) -> bool:
    """Not where there is no desktop: a text browser would take over the terminal."""
    has_desktop = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (system.WINDOWS or system.MACOS or has_desktop):
        return False
    if not url.startswith("file:"):
        url = f"http://127.0.0.1:{listener.spawn(__name__, 0, url=url)[1]}/"
    return webbrowser.open(url)


def _redirect_once() -> None:
    server, settings = listener.listen()
    server.settimeout(1)
    answer = f"HTTP/1.0 302 Found\r\nLocation: {settings['url']}\r\nCache-Control: no-store\r\n\r\n"
    deadline = time.monotonic() + REDIRECT_LIFETIME_S
    while time.monotonic() < deadline:
        with suppress(OSError), server.accept()[0] as connection:
            if socket_owner.is_own(connection) and _has_request(connection):
                connection.sendall(answer.encode())
                return


def _has_request(connection: socket.socket) -> bool:
    """A browser also opens spare connections, and sends nothing on them."""
    connection.settimeout(REQUEST_TIMEOUT_S)
    with connection.makefile("rb") as lines:
        return any(not line.strip() for line in lines)


if __name__ == "__main__":
    _redirect_once()
