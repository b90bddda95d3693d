"""Starting one of provision.ssh.helpers on a remote, and talking to it under a deadline."""

import json
import secrets
import threading
import time
from pathlib import Path

from provision.core.errors import ProvisionError, last_line
from provision.core.threads import in_background, wait_for
from provision.ssh.channel import BufferedChannel, Channel, read_past
from provision.ssh.helpers.wire import Wire
from provision.ssh.remote import DEFAULT_TIMEOUT_S, Remote
from provision.ssh.script import LIBRARY, quote, script

SILENCE_S = 300  # a helper that is at work says so every few seconds
_SOURCES = {
    path.stem: path.read_text(encoding="utf-8") for path in (Path(__file__).parent / "helpers").glob("*.py")
}
_NEEDS = {"files": ["tree"], "forward": ["lanes"], "session": ["lanes"]}


def hand_over(remote: Remote, body: str, doing: str) -> Channel:
    """A channel to the program that this script turns into. It must print $READY before it is sent anything."""
    ready = f"\nprovision-{secrets.token_hex(8)}\n"

    def start(channel: Channel) -> Channel:
        values = f"READY={quote(ready)} SITE_SETUP={quote(remote.setup)}"
        channel.send(f"{{\n{values}\n{LIBRARY}\n{body}\nexit\n}}\n".encode())
        if (first := read_past(channel, ready.encode(), bytearray())) is not None:
            return BufferedChannel(channel, first)
        if not (said := channel.complaint().strip()):
            raise remote.cut_off()
        hint = "put that right, and try again"
        if "no Python" in said:
            hint = "run `provision` first, which installs one"
        raise ProvisionError(f"could not {doing}: {last_line(said)}", hint)

    return remote.converse(start, DEFAULT_TIMEOUT_S)[0]


class Helper(Wire):
    def __init__(
        self, remote: Remote, name: str, root: str, needs_login_shell: bool = False, read_only: bool = False
    ) -> None:
        modules = [
            (f"provision.ssh.helpers.{each}", _SOURCES[each]) for each in ("wire", *_NEEDS[name], name)
        ]
        body = script(
            __file__,
            "helper.sh",
            ROOT=root,
            READ_ONLY=read_only,
            MODULES=json.dumps(modules),
            NEEDS_LOGIN_SHELL=needs_login_shell or root.startswith("$"),
        )
        self._remote, self._channel = remote, hand_over(remote, body, f"start on {remote.name}")
        self._waiting_since: dict[str, float] = {}
        self._closed = threading.Event()
        super().__init__(self._read_in_time, self._write_in_time)
        in_background(self._watch)

    def __enter__(self) -> "Helper":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._closed.set()
        wait_for(in_background(self._channel.close), 10)

    def failure(self) -> ProvisionError:
        """Why the wire ended before it should have."""
        if "Traceback" in (said := self._channel.complaint()):
            cause = f"provision failed on {self._remote.name}: {last_line(said)}"
            return ProvisionError(cause, "please report it")
        return self._remote.cut_off()

    def _read_in_time(self) -> bytes:
        self._waiting_since["read"] = time.monotonic()
        try:
            return self._channel.receive()
        except OSError as error:
            raise EOFError from error
        finally:
            del self._waiting_since["read"]

    def _write_in_time(self, data: bytes) -> None:
        self._waiting_since["write"] = time.monotonic()
        try:
            self._channel.send(data)
        except (OSError, ValueError) as error:  # not to be taken for trouble with a local file
            raise EOFError from error
        finally:
            del self._waiting_since["write"]

    def _watch(self) -> None:
        while not self._closed.wait(5):
            if any(time.monotonic() - since > SILENCE_S for since in [*self._waiting_since.values()]):
                self.close()
