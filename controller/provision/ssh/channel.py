"""Two-way byte streams: all that a transport has to provide."""

import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

from provision.core.platform import system
from provision.core.threads import in_background, wait_for

CHUNK = 1 << 16
MAX_CHATTER_BYTES = 16 << 20


class Channel(Protocol):
    def send(self, data: bytes) -> None: ...

    def close_input(self) -> None: ...

    def receive(self) -> bytes:
        """Some bytes, or none once the other side has finished."""

    def complaint(self) -> str:
        """What the other side wrote to its standard error."""

    def close(self) -> None: ...


class ProcessChannel:
    def __init__(self, command: Sequence[str] | str, environment: Mapping[str, str] | None = None) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command,
            shell=isinstance(command, str),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            env=environment,
            **system.without_terminal(),
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._input, self._output = self._process.stdin, self._process.stdout
        self._errors = in_background(partial(last_of, self._process.stderr.read))

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[self._input.write(rest[:CHUNK]) :]

    def close_input(self) -> None:
        self._input.close()

    def receive(self) -> bytes:
        return bytes(self._output.read(CHUNK))

    def complaint(self) -> str:
        return (wait_for(self._errors, 1) and self._errors.result().decode(errors="replace")) or ""

    def close(self) -> None:
        with suppress(OSError):
            self._input.close()
        if self.is_running:
            system.end_process_tree(self._process.pid)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)


class BufferedChannel:
    """A channel whose first bytes have been read already, and are given back first."""

    def __init__(self, channel: Channel, first: bytes) -> None:
        self._channel, self._first = channel, first
        self.send, self.close_input = channel.send, channel.close_input
        self.complaint, self.close = channel.complaint, channel.close

    def receive(self) -> bytes:
        first, self._first = self._first, b""
        return first or self._channel.receive()


def read_past(channel: Channel, marker: bytes, seen: bytearray) -> bytes | None:
    """Read into `seen` up to a marker. Returns what followed it, or None if it never came."""
    searched = 0
    while seen.find(marker, searched) < 0:
        searched = max(0, len(seen) - len(marker))
        if len(seen) > MAX_CHATTER_BYTES or not (data := channel.receive()):
            return None
        seen += data
    return bytes(seen.partition(marker)[2])


def last_of(read: Callable[[int], bytes]) -> bytes:
    """Reads a stream to its end, and keeps only how it ended."""
    kept = b""
    while data := read(CHUNK):
        kept = (kept + data)[-CHUNK:]
    return kept


def pump(receive: Callable[[], bytes], send: Callable[[bytes], object], finish: Callable[[], object]) -> None:
    """Copy until either side ends, however it ends."""
    with suppress(OSError, EOFError, ValueError):
        while data := receive():
            send(data)
    with suppress(OSError, EOFError, ValueError):
        finish()


def as_socket(channel: Channel) -> socket.socket:
    """paramiko wants a socket, with timeouts, which pipes do not have on Windows."""
    near, far = socket.socketpair()
    in_background(lambda: pump(channel.receive, far.sendall, lambda: far.shutdown(socket.SHUT_WR)))
    in_background(lambda: pump(lambda: far.recv(CHUNK), channel.send, channel.close))
    return near
