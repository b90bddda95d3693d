"""Messages between this user's own processes: a Unix socket in a private folder, or a named pipe, and a key."""

import json
import secrets
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError, connection
from typing import Any

from provision.core.platform import system
from provision.core.threads import in_background, wait_for
from provision.ssh.channel import Channel, pump

Message = dict[str, Any]
HANDSHAKE_TIMEOUT_S = 10
# The first byte of every frame of a stream.
_DATA, _END = b"d", b"e"


class Peer:
    """One conversation: JSON messages, after which it may turn into a Channel."""

    def __init__(self, wire: "connection._ConnectionBase[Any, Any]") -> None:
        self._wire = wire
        self._sending = threading.Lock()
        self._complaint = ""

    @classmethod
    def connect(cls, address: str, key: str, timeout: float = HANDSHAKE_TIMEOUT_S) -> "Peer":
        """Both ends prove that they hold the key, so neither another user nor an impostor gets anywhere."""
        connecting = in_background(lambda: connection.Client(address, authkey=key.encode()))
        if not wait_for(connecting, min(timeout, HANDSHAKE_TIMEOUT_S)):
            raise TimeoutError(f"{address} does not answer")
        try:
            return cls(connecting.result())
        except (AuthenticationError, EOFError) as error:
            raise PermissionError(f"{address} refused the key") from error

    def say(self, **message: object) -> None:
        self._send(json.dumps(message).encode())

    def hear(self, timeout: float | None = None) -> Message:
        if not self._wire.poll(timeout):
            raise TimeoutError("no answer")
        message: Message = json.loads(self._wire.recv_bytes())
        return message

    def send(self, data: bytes) -> None:
        if data:
            self._send(_DATA + data)

    def close_input(self, complaint: str = "") -> None:
        self._send(_END + complaint.encode())

    def receive(self) -> bytes:
        frame = self._wire.recv_bytes()
        if frame.startswith(_END):
            self._complaint = frame[1:].decode()
            return b""
        return frame[1:]

    def complaint(self) -> str:
        return self._complaint

    def close(self) -> None:
        with self._sending, suppress(OSError):
            system.hang_up(self._wire)

    def serve(self, channel: Channel) -> None:
        """Carry a channel to the peer, until the peer hangs up."""
        in_background(lambda: pump(channel.receive, self.send, lambda: self.close_input(channel.complaint())))
        try:
            pump(self.receive, channel.send, channel.close_input)
            with suppress(OSError, EOFError):
                while True:
                    self.receive()
        finally:
            channel.close()

    def _send(self, frame: bytes) -> None:
        with self._sending:
            self._wire.send_bytes(frame)


class PrivateServer:
    def __init__(self, handle: Callable[[Peer], None]) -> None:
        # Not under PROVISION_HOME: a socket's path holds about 100 bytes, and a home may be on NFS.
        self.folder = tempfile.mkdtemp(prefix="provision-", dir=system.socket_parent())
        self.address = system.socket_address(self.folder)
        self.key = secrets.token_hex(32)
        self._handle = handle
        self._listener = connection.Listener(self.address, backlog=64)
        in_background(self._accept)

    def close(self) -> None:
        with suppress(OSError):
            self._listener.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._greet, args=[self._listener.accept()], daemon=True).start()

    def _greet(self, wire: "connection.Connection[Any, Any]") -> None:
        # Done here, not by the listener, so that one silent client cannot hold up the rest.
        peer = Peer(wire)
        with suppress(AuthenticationError, OSError, EOFError):
            connection.deliver_challenge(wire, self.key.encode())
            connection.answer_challenge(wire, self.key.encode())
            self._handle(peer)
        peer.close()
