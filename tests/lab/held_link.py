"""A relay before the bastion that counts what passes, and can hold the link at any message."""

import socket
import threading
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tests.lab.topology import BASTION

PIECE_BYTES = 256 << 10  # a longer run in one direction counts as several messages


class Message(NamedTuple):
    """It is known by the bytes before it, since TCP joins and splits packets differently each time."""

    direction: str
    offset: int

    def __str__(self):
        return f"byte {self.offset} {self.direction}"


class HeldLink:
    def __init__(self):
        self._lock, self._is_open, self._sockets = threading.Lock(), threading.Event(), set()
        self._is_open.set()
        self.watch(lambda: False)

    def watch(self, counts, hold_at=None):
        """Starts a new list of `messages`, of those that pass while `counts()` is true."""
        with self._lock:
            self._counts, self._hold_at = counts, hold_at
            self.messages, self._bytes = [], {"up": 0, "down": 0}

    @property
    def is_holding(self):
        return not self._is_open.is_set()

    def let_go(self):
        with self._lock:
            self._hold_at = None
            self._is_open.set()

    def cut(self):
        """What is held never arrives."""
        for each in [*self._sockets]:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def serve(self, listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._connect, args=(listener.accept()[0],), daemon=True).start()

    def _connect(self, near):
        with near, socket.create_connection((BASTION, 22)) as far:
            self._sockets |= {near, far}
            down = threading.Thread(target=self._carry, args=(far, near, "down"), daemon=True)
            down.start()
            self._carry(near, far, "up")
            down.join()
            self._sockets -= {near, far}

    def _carry(self, source, target, direction):
        with suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(PIECE_BYTES):
                self._count(direction, len(data))
                self._is_open.wait()
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def _count(self, direction, size):
        with self._lock:
            if not self._counts():
                return
            this, last = Message(direction, self._bytes[direction]), (self.messages or [None])[-1]
            if not last or last.direction != direction or this.offset - last.offset >= PIECE_BYTES:
                self.messages.append(this)
            self._bytes[direction] += size
            wanted = self._hold_at
            if wanted and wanted.direction == direction and wanted.offset < self._bytes[direction]:
                self._is_open.clear()


@contextmanager
def before_bastion(user):
    link = HeldLink()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=link.serve, args=(listener,), daemon=True).start()
        port = listener.getsockname()[1]
        user.write_ssh_config(f"Host bastion\n  HostName 127.0.0.1\n  Port {port}\n  HostKeyAlias {BASTION}")
        try:
            yield link
        finally:
            user.write_ssh_config()
            listener.shutdown(socket.SHUT_RDWR)
            link.let_go()
            link.cut()
