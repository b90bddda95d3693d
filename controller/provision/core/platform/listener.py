"""A small server of ours on loopback, in a detached process. Its settings go by a pipe, which `ps` does not show."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from provision.core.errors import ProvisionError, last_line
from provision.core.platform import system

START_TIMEOUT_S = 60


def spawn(module: str, port: int, **settings: object) -> tuple[int, int]:
    """Returns its process id and its port, once it listens. The module calls `listen`."""
    process = subprocess.Popen(
        system.own_program(module),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=Path(sys.executable).anchor,  # it outlives the folder that the user was in
        text=True,
        **system.without_terminal(),
    )
    assert process.stdin and process.stdout
    deadline = threading.Timer(START_TIMEOUT_S, process.kill)
    deadline.start()
    try:
        with suppress(OSError), process.stdin:
            json.dump(settings | {"port": port}, process.stdin)
        with process.stdout:
            said = process.stdout.readline().strip()
    finally:
        deadline.cancel()
    if not said.isdigit():
        raise ProvisionError(f"cannot listen on 127.0.0.1:{port}: {last_line(said)}", "run this again")
    return process.pid, int(said)


def listen() -> tuple[socket.socket, dict[str, Any]]:
    """In the spawned process: its socket, and its settings."""
    settings = json.load(sys.stdin)
    try:
        listener = socket.create_server(("127.0.0.1", settings["port"]), backlog=128)
    except OSError as error:
        print(error.strerror, flush=True)
        raise
    print(listener.getsockname()[1], flush=True)
    return listener, settings
