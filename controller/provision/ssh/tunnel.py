"""A port on this machine that leads this user alone to a socket on a cluster. It needs no forwarding from sshd."""

import itertools
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from provision.core.errors import ProvisionError, UsageError
from provision.core.frozen import frozen
from provision.core.platform import socket_owner
from provision.core.records import Record
from provision.core.threads import in_background, wait_for
from provision.ssh.helper import Helper
from provision.ssh.helpers.lanes import Lanes
from provision.ssh.helpers.wire import Frame
from provision.ssh.nested import NestedRemote
from provision.ssh.remote import Remote

IDLE_S = 120  # then nothing of it is left running on the cluster, until the next connection
ANSWER_TIMEOUT_S = 30


@frozen
class FarEnd:
    node: str
    hop: str | None  # how to get there from the login
    root: str
    address: str | list[str | int]  # a Unix socket, or a host and a port, as that node sees them


class Tunnel:
    def __init__(self, far_end: FarEnd, login: Callable[[], Remote], port: int, insists: bool) -> None:
        self._far_end, self._login = far_end, login
        self._listener = _listen(port, insists)
        self.port: int = self._listener.getsockname()[1]
        self.problem: str | None = None  # with the latest connection
        self._helper: Helper | None = None
        self._lanes: Lanes | None = None
        self._connecting, self._numbers, self._used_at = threading.Lock(), itertools.count(1), time.time()
        self._answers: dict[int, Future[str | None]] = {}
        self._is_closed = False
        in_background(self._accept)

    def listing(self, about: Record) -> Record:
        address = self._far_end.address
        return {name: value for name, value in about.items() if name != "path"} | {
            "to": address if isinstance(address, str) else f"{address[0]}:{address[1]}",
            "port": self.port,
            "url": f"http://127.0.0.1:{self.port}{about['path']}",
            "problem": self.problem,
        }

    def close(self) -> None:
        self._is_closed = True
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._hang_up()

    def check(self) -> str | None:
        """Makes one connection, and returns what is wrong."""
        near, far = socket.socketpair()
        near.close()
        self._carry(far, is_trial=True)
        return self.problem

    def _accept(self) -> None:
        self._listener.settimeout(5)
        while not self._is_closed:
            try:
                connection = self._listener.accept()[0]
            except OSError:
                if self._lanes and not self._lanes.open and time.time() - self._used_at > IDLE_S:
                    self._hang_up()
                continue
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_background(partial(self._admit, connection))

    def _admit(self, connection: socket.socket) -> None:
        with connection:
            if socket_owner.is_own(connection):
                self._carry(connection)

    def _carry(self, connection: socket.socket, is_trial: bool = False) -> None:
        with connection:
            for _ in range(2):  # after a sleep, only using the old link shows that it is dead
                self._used_at, number = time.time(), next(self._numbers)
                try:
                    lanes = self._connected()
                except ProvisionError as error:
                    self.problem = error.cause
                    return
                lane, answer = lanes.add(number), self._answers.setdefault(number, Future())
                with suppress(EOFError):
                    lanes.wire.say(self._far_end.address, number)
                    wait_for(answer, ANSWER_TIMEOUT_S)
                del self._answers[number]
                if answer.done() and not answer.cancelled():
                    self.problem = answer.result()
                    lane.reset() if is_trial else lanes.join(lane, connection)
                    lanes.open.pop(number, None)
                    return
                self.problem = "the link was cut"
                self._hang_up(lanes)

    def _connected(self) -> Lanes:
        with self._connecting:
            if not self._lanes:
                end, login = self._far_end, self._login()
                remote = NestedRemote(login, end.hop, end.node) if end.hop else login
                self._helper = Helper(remote, "forward", end.root)
                self._lanes = Lanes(self._helper)
                in_background(partial(self._serve, self._lanes))
            return self._lanes

    def _serve(self, lanes: Lanes) -> None:
        def on_message(frame: Frame) -> None:
            if (answer := self._answers.get(frame.number)) and not answer.done():
                answer.set_result(frame.json() and str(frame.json()))

        lanes.serve(on_message)
        self._hang_up(lanes)
        for number in [*lanes.open]:
            if answer := self._answers.get(number):
                answer.cancel()

    def _hang_up(self, only: Lanes | None = None) -> None:
        if (helper := self._helper) and only in (None, self._lanes):
            self._helper = self._lanes = None
            helper.close()


def _listen(port: int, insists: bool) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=64)
    except OSError as error:
        if insists or not port:
            cause = f"cannot listen on port {port} here: {error.strerror}"
            raise UsageError(cause, "give another --port") from error
        return _listen(0, insists)
