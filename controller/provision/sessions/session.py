"""A command on the cluster, joined to this machine's input and output."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import field

from provision.core.frozen import frozen
from provision.core.platform import console
from provision.core.threads import in_background, wait_for
from provision.ssh.helper import Helper
from provision.ssh.helpers.lanes import CHUNK, Lane, Lanes
from provision.ssh.remote import Remote
from provision.ssh.script import script

_QUIET_LOGIN = (
    'PROVISION_INHERITED_PATH=$PATH exec bash -lc "$0" provision "$@" '
    "7<&0 8>&1 9>&2 </dev/null >/dev/null 2>&1"
)
Sink = Callable[[bytes], object]


@frozen
class SessionIO:
    """Where a session's output goes, and whether it has the terminal to itself."""

    output: Sink
    errors: Sink
    has_terminal: bool


@frozen
class Session:
    prepare: str  # bash
    command: list[str]  # none for an interactive shell
    secrets: dict[str, str] = field(default_factory=dict)
    lease: str | None = None  # a file to touch for as long as it lasts

    @property
    def words(self) -> list[str]:
        return ["sh", "-c", _QUIET_LOGIN, script(__file__, "enter.sh"), self.prepare, *self.command]

    def run(self, remote: Remote, root: str, io: SessionIO) -> int:
        """Returns the command's exit status."""
        size = console.size() if io.has_terminal else None
        variables = self.secrets | ({"TERM": _known_terminal()} if size else {"PYTHONUNBUFFERED": "1"})
        ending: Future[int] = Future()
        with Helper(remote, "session", root) as helper, ExitStack() as held:
            lanes = Lanes(helper)
            standard, errors = lanes.add(1), lanes.add(2)
            held.enter_context(console.raw() if size else _passing_interrupts(helper))
            with suppress(EOFError):
                helper.say({"words": self.words, "variables": variables, "size": size, "lease": self.lease})
            serving = in_background(
                lambda: lanes.serve(lambda frame: ending.set_result(int(frame.json()["status"])))
            )
            in_background(lambda: standard.send_from(_read_input))
            writers = [_drain(standard, io.output, helper), _drain(errors, io.errors, helper)]
            while not wait_for(ending, 0.1) and not serving.done():
                if size and size != (size := console.size()):
                    with suppress(EOFError):
                        helper.say({"size": size})
            errors.drop()
            for writer in writers:
                writer.result()
            if not ending.done():
                raise helper.failure()
        return ending.result()


def _read_input() -> bytes:
    try:
        return os.read(sys.stdin.fileno(), CHUNK)
    except (OSError, AttributeError, ValueError):
        return b""


def _drain(lane: Lane, sink: Sink, helper: Helper) -> Future[None]:
    def drain() -> None:
        if not lane.receive_into(sink):  # as after `| head`
            helper.say({"signal": "SIGHUP"})
            lane.receive_into(lambda _: None)

    return in_background(drain)


@contextmanager
def _passing_interrupts(helper: Helper) -> Iterator[None]:
    """Ctrl-C goes to the command, twice. The third is for us."""
    count = 0

    def interrupt(*_: object) -> None:
        nonlocal count
        count += 1
        if count > 2:
            raise KeyboardInterrupt
        in_background(lambda: helper.say({"signal": "SIGINT"}))

    is_main = threading.current_thread() is threading.main_thread()
    earlier = signal.signal(signal.SIGINT, interrupt) if is_main else None
    try:
        yield
    finally:
        if is_main:
            signal.signal(signal.SIGINT, earlier)


def _known_terminal() -> str:
    """A cluster has no description of this year's terminals, all of which can pass for xterm."""
    name = os.environ.get("TERM", "")
    return (
        name if name in ("dumb", "linux", "vt100", "xterm", "screen", "screen-256color") else "xterm-256color"
    )
