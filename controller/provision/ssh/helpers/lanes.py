"""Many byte streams on one wire, since sshd allows few channels. A slow one holds up no other."""

import queue
import socket
import threading
from contextlib import suppress
from typing import Callable, Dict

from provision.ssh.helpers.wire import CREDIT, DATA, END, MESSAGE, RESET, Frame, Wire, in_thread

CHUNK = 1 << 16
WINDOW = 32  # chunks that may be on their way


class Lane:
    def __init__(self, wire: Wire, number: int) -> None:
        self._wire, self.number = wire, number
        self._inbox: "queue.Queue[bytes]" = queue.Queue()  # noqa: UP037
        self._credit = threading.Semaphore(WINDOW)
        self.is_dropped = False

    def send_from(self, read: Callable[[], bytes]) -> None:
        try:
            for data in iter(read, b""):
                self._credit.acquire()
                if self.is_dropped:
                    return
                self._wire.send(DATA, self.number, data)
            self._wire.send(END, self.number)
        except (OSError, EOFError, ValueError):
            self.reset()

    def receive_into(self, write: Callable[[bytes], object]) -> bool:
        """Returns whether all that came could be written."""
        try:
            for data in iter(self._inbox.get, b""):
                write(data)
                with suppress(OSError, EOFError, ValueError):  # the other side may have sent all, and left
                    self._wire.send(CREDIT, self.number)
        except OSError:
            return False
        return True

    def reset(self) -> None:
        self.drop()
        with suppress(OSError, EOFError, ValueError):
            self._wire.send(RESET, self.number)

    def drop(self) -> None:
        self.is_dropped = True
        self._inbox.put(b"")
        self._credit.release()

    def deliver(self, frame: Frame) -> None:
        if frame.kind == CREDIT:
            self._credit.release()
        elif self.is_dropped:
            return
        elif frame.kind == RESET or self._inbox.qsize() > WINDOW or len(frame.data) > CHUNK:
            self.drop()
        else:
            self._inbox.put(frame.data)


class Lanes:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.open: Dict[int, Lane] = {}

    def add(self, number: int) -> Lane:
        lane = self.open[number] = Lane(self.wire, number)
        return lane

    def serve(self, on_message: Callable[[Frame], None]) -> None:
        """Until the wire ends."""
        try:
            with suppress(OSError, EOFError, ValueError):
                while True:
                    frame = self.wire.receive()
                    lane = self.open.get(frame.number)
                    if frame.kind == MESSAGE:
                        on_message(frame)
                    elif lane:
                        lane.deliver(frame)
        finally:
            for lane in list(self.open.values()):
                lane.drop()

    def join(self, lane: Lane, connection: socket.socket) -> None:
        """Until both directions have ended."""
        with connection:
            sending = in_thread(lane.send_from, lambda: connection.recv(CHUNK))
            if not lane.receive_into(connection.sendall):
                lane.reset()
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            while sending.is_alive() and not lane.is_dropped:
                sending.join(0.5)
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.open.pop(lane.number, None)
