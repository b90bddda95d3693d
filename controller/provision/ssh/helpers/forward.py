"""The far end of a tunnel: each message asks for one connection, to a Unix socket or a host's port."""

import socket
from typing import Any

from provision.ssh.helpers.lanes import Lane, Lanes
from provision.ssh.helpers.wire import Frame, in_thread, standard_wire

CONNECT_TIMEOUT_S = 10


def connect(address: Any) -> socket.socket:
    if isinstance(address, str):
        connection = socket.socket(getattr(socket, "AF_UNIX"))  # noqa: B009
        connection.settimeout(CONNECT_TIMEOUT_S)
        connection.connect(address)
    else:
        connection = socket.create_connection((address[0], address[1]), CONNECT_TIMEOUT_S)
    connection.settimeout(None)
    return connection


def main() -> None:
    lanes = Lanes(standard_wire())

    def carry(lane: Lane, address: Any) -> None:
        try:
            connection = connect(address)
        except OSError as error:
            lanes.wire.say(error.strerror or str(error), lane.number)
            lanes.open.pop(lane.number).reset()
        else:
            lanes.wire.say(None, lane.number)
            lanes.join(lane, connection)

    def on_message(frame: Frame) -> None:
        in_thread(carry, lanes.add(frame.number), frame.json())

    in_thread(lanes.wire.keep_beating)
    lanes.serve(on_message)
