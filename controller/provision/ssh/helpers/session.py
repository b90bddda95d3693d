"""Runs one command for the laptop, on pipes or a terminal. When the laptop goes, so does the command."""

import os
import select
import signal
import struct
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Any, Dict, List

from provision.ssh.helpers.lanes import CHUNK, Lane, Lanes
from provision.ssh.helpers.wire import BEAT_S, Frame, as_bytes, in_thread, standard_wire, write_all

assert sys.platform != "win32"

import fcntl  # noqa: E402
import termios  # noqa: E402

GRACE_S = 5
LATE_READS = 40  # more than a full pipe or terminal takes


class Command:
    def __init__(self, request: Dict[str, Any]) -> None:
        words = [as_bytes(word) for word in request["words"]]
        variables = dict(os.environb)
        variables.update({as_bytes(name): as_bytes(text) for name, text in request["variables"].items()})
        start = partial(subprocess.Popen, words, env=variables, start_new_session=True)
        self._late_reads = 0
        self.has_terminal = bool(request["size"])
        if self.has_terminal:
            self.input, far = os.openpty()
            self.resize(request["size"])
            self.process = start(stdin=far, stdout=far, stderr=far, preexec_fn=_take_terminal)
            self.outputs, far_ends = [self.input], [far]
        else:
            (stdin, self.input), (out, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
            self.process = start(stdin=stdin, stdout=stdout, stderr=stderr, preexec_fn=_heed_signals)
            self.outputs, far_ends = [out, errors], [stdin, stdout, stderr]
        for descriptor in far_ends:
            os.close(descriptor)

    def resize(self, size: List[int]) -> None:
        fcntl.ioctl(self.input, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))

    def read(self, descriptor: int) -> bytes:
        """Ends with the command, though what it left running may still hold the pipe."""
        while True:
            is_over = self.process.returncode is not None
            if is_over:
                self._late_reads += 1
                if self._late_reads > LATE_READS:
                    return b""
            if select.select([descriptor], [], [], 0.1)[0]:
                try:
                    return os.read(descriptor, CHUNK)
                except OSError:  # how a terminal ends
                    return b""
            if is_over:
                return b""

    def feed(self, lane: Lane) -> None:
        lane.receive_into(partial(write_all, self.input))
        if not self.has_terminal:
            os.close(self.input)

    def send(self, number: int) -> None:
        with suppress(OSError):
            os.killpg(self.process.pid, number)

    def obey(self, frame: Frame) -> None:
        order = frame.json()
        if "size" in order:
            self.resize(order["size"])
        else:
            self.send(getattr(signal, order["signal"]))

    def hang_up(self) -> None:
        if self.process.returncode is None:
            self.send(signal.SIGHUP)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(GRACE_S)
            self.send(signal.SIGKILL)


def _heed_signals() -> None:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def _take_terminal() -> None:
    _heed_signals()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def _renew(lease: bytes) -> None:
    while True:
        with suppress(OSError):
            open(lease, "w").close()
        time.sleep(BEAT_S)


def main() -> None:
    lanes = Lanes(standard_wire())
    request = lanes.wire.receive().json()
    command, standard, errors = Command(request), lanes.add(1), lanes.add(2)

    def report() -> None:
        senders = [
            in_thread(lane.send_from, partial(command.read, descriptor))
            for lane, descriptor in zip((standard, errors), command.outputs)
        ]
        status = command.process.wait()
        for sender in senders:
            sender.join()
        with suppress(OSError):
            lanes.wire.say({"status": status if status >= 0 else 128 - status})

    in_thread(report)
    in_thread(command.feed, standard)
    in_thread(lanes.wire.keep_beating)
    if request["lease"]:
        in_thread(_renew, as_bytes(request["lease"]))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    try:
        lanes.serve(command.obey)
    finally:
        command.hang_up()
