"""Frames over a byte stream: a kind, a number, and some bytes."""

import json
import os
import struct
import threading
import time
from typing import Any, Callable, NamedTuple

MAX_FRAME = 64 << 20
BEAT_S = 10
MESSAGE, DATA, END, CREDIT, RESET, BEAT = range(6)
_HEAD = struct.Struct("!BII")
_BATCH = 1 << 18


class Frame(NamedTuple):
    kind: int
    number: int
    data: bytes

    def json(self) -> Any:
        return json.loads(self.data.decode())


class Wire:
    def __init__(self, read: Callable[[], bytes], write: Callable[[bytes], None]) -> None:
        self._read, self._write = read, write
        self._received, self._unsent = bytearray(), bytearray()
        self._sending = threading.Lock()
        self._sent_at = time.monotonic()

    def send(self, kind: int, number: int = 0, data: bytes = b"", can_wait: bool = False) -> None:
        """What can wait goes with later frames, so that many small files make few packets."""
        with self._sending:
            self._unsent += _HEAD.pack(kind, number, len(data))
            self._unsent += data
            if not can_wait or len(self._unsent) >= _BATCH:
                batch, self._unsent, self._sent_at = bytes(self._unsent), bytearray(), time.monotonic()
                self._write(batch)

    def say(self, message: Any, number: int = 0, can_wait: bool = False) -> None:
        self.send(MESSAGE, number, json.dumps(message).encode(), can_wait)

    def beat(self) -> None:
        """Shows the other side that long work is going on."""
        if time.monotonic() - self._sent_at >= BEAT_S:
            self.send(BEAT)

    def keep_beating(self) -> None:
        while True:
            time.sleep(BEAT_S)
            self.beat()

    def receive(self) -> Frame:
        while True:
            kind, number, size = _HEAD.unpack(self._take(_HEAD.size))
            if kind > BEAT or size > MAX_FRAME:
                raise EOFError("the stream is garbled")
            data = self._take(size)
            if kind != BEAT:
                return Frame(kind, number, data)

    def _take(self, size: int) -> bytes:
        while len(self._received) < size:
            data = self._read()
            if not data:
                raise EOFError
            self._received += data
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken


def standard_wire() -> Wire:
    return Wire(lambda: os.read(0, _BATCH), lambda data: write_all(1, data))


def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def as_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def in_thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
