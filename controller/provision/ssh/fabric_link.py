"""A hop carried by Fabric, with the host key check, the login and the watchdog that it lacks."""

import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, cast

import fabric
import paramiko
import tenacity
from paramiko.common import OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED, cMSG_CHANNEL_CLOSE
from paramiko.ssh_exception import IncompatiblePeer

from provision.core.threads import in_background, wait_for
from provision.core.ui import UI
from provision.ssh import host_keys, link
from provision.ssh.authentication import Authentication
from provision.ssh.channel import CHUNK, Channel, last_of
from provision.ssh.remote import SHELL
from provision.ssh.ssh_config import Hop

ANSWER_TIMEOUT_S = 300  # a person has to find their phone
SESSION_WAIT_S = 60
_ONLY_SSH_KNOWS = (
    "pkcs11provider",
    "knownhostscommand",
    "revokedhostkeys",
    "verifyhostkeydns",
    "proxyusefdpass",
)


def check_supported(hop: Hop, entries: list[host_keys.KnownHost]) -> None:
    if any(entry.marker == "@cert-authority" for entry in entries):
        raise link.NeedsSystemSsh("its host key is certified by an authority")
    for option in _ONLY_SSH_KNOWS:
        if hop.enabled(option):
            raise link.NeedsSystemSsh(f"its configuration uses {option}")


class FabricLink(link.Link):
    def __init__(
        self, hop: Hop, wire: socket.socket, verifier: "Verifier", authentication: Authentication
    ) -> None:
        self.hop, self._wire = hop, wire
        self._closed = threading.Event()
        self._opening = threading.Lock()  # paramiko keeps one error for all channels being opened
        self._spares: list[Future[paramiko.Channel]] = []
        self._connection = fabric.Connection(
            host=hop.hostname,
            user=hop.user,
            port=hop.port,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),  # `ssh -G` has read it already
            connect_timeout=link.CONNECT_TIMEOUT_S,
            connect_kwargs={
                "sock": wire,
                "auth_strategy": authentication,
                "auth_timeout": ANSWER_TIMEOUT_S,
                "transport_factory": lambda sock, **options: _transport(sock, verifier.entries, options),
            },
        )
        self._connection.client.set_missing_host_key_policy(verifier)
        try:
            self._connection.open()
        except BaseException as error:
            self.close()
            if isinstance(error, IncompatiblePeer):
                raise link.NeedsSystemSsh("the server speaks only algorithms that paramiko lacks") from error
            raise
        self._transport: paramiko.Transport = self._connection.transport
        in_background(self._watch)

    def open_shell(self) -> Channel:
        try:
            (session := self._open_session()).exec_command(SHELL)
        except paramiko.SSHException as error:
            raise OSError(str(error)) from error
        return _SessionChannel(session, then=self._open_spare)

    def _open_spare(self) -> None:
        """A session that is open saves the next shell a round trip, and runs no process until then."""
        if not self._spares:
            self._spares.append(in_background(self._try_session))

    def _take_spare(self) -> paramiko.Channel | None:
        with suppress(IndexError):
            spare = self._spares.pop()
            return None if spare.exception() or spare.result().closed else spare.result()
        return None

    def _try_session(self) -> paramiko.Channel:
        with self._opening:
            return _in_order(self._transport.open_session(timeout=link.CONNECT_TIMEOUT_S * 2))

    def _open_session(self) -> paramiko.Channel:
        # A refused channel means that sshd's MaxSessions are all in use.
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(paramiko.ChannelException),
            stop=tenacity.stop_after_delay(SESSION_WAIT_S),
            wait=tenacity.wait_fixed(0.2),
            reraise=True,
        )(lambda: self._take_spare() or self._try_session())

    def open_tunnel(self, host: str, port: int) -> Channel:
        try:
            with self._opening:
                tunnel = self._transport.open_channel(
                    "direct-tcpip", (host, port), ("127.0.0.1", 0), timeout=link.CONNECT_TIMEOUT_S
                )
        except paramiko.ChannelException as error:
            if error.code == OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
                raise link.ForwardingOff from error
            raise OSError("no such host, or nothing listens there") from error
        except paramiko.SSHException as error:
            raise OSError("timed out") from error
        return _SessionChannel(_in_order(tunnel))

    def is_alive(self) -> bool:
        return not self._closed.is_set() and self._transport.is_active()

    def close(self) -> None:
        self._closed.set()
        # The socket goes first: on a dead link a polite goodbye would block.
        with suppress(OSError):
            self._wire.shutdown(socket.SHUT_RDWR)
        self._connection.client.close()
        self._wire.close()

    def _watch(self) -> None:
        """paramiko's own keepalives never ask for an answer, so they cannot notice silence."""
        while not self._closed.wait(link.KEEPALIVE_INTERVAL_S) and self._transport.is_active():
            answer = in_background(lambda: self._transport.global_request("keepalive@openssh.com", wait=True))
            heard = self._packets_heard()
            while not wait_for(answer, link.KEEPALIVE_GRACE_S):
                # Behind a large upload the answer is late, but other packets still arrive.
                before, heard = heard, self._packets_heard()
                if heard == before:
                    self.close()
                    return
        self.close()

    def _packets_heard(self) -> int:
        return int(getattr(self._transport.packetizer, "_Packetizer__sequence_number_in", 0))


def _transport(
    sock: socket.socket, entries: list[host_keys.KnownHost], options: dict[str, Any]
) -> paramiko.Transport:
    """Ask for a kind of host key that is on record, or a known host would look changed."""
    transport = paramiko.Transport(sock, **options)
    known = {entry.key_type for entry in entries if entry.marker != "@revoked"}
    security = transport.get_security_options()
    security.key_types = sorted(
        security.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known
    )
    return transport


class Verifier(paramiko.MissingHostKeyPolicy):
    """paramiko is given no keys, so it brings every key here."""

    def __init__(self, hop: Hop, entries: list[host_keys.KnownHost], keep: bool, ui: UI) -> None:
        self._hop, self.entries, self._keep, self._ui = hop, entries, keep, ui

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        hop = self._hop
        self._ui.tell("passed", f"tcp {hop}")
        offered = host_keys.KnownHost("", key.get_name(), key.get_base64(), host_keys.own_file())
        is_new = host_keys.verify(hop, self.entries, offered, key.fingerprint, self._ui)
        if is_new and self._keep:
            host_keys.remember(hop, offered)
        self._ui.tell("passed", f"host_key {hop}")


class _NothingAfterClose:
    """One channel's view of the transport.

    paramiko sends outside a channel's lock, so its CLOSE can overtake another thread's data or EOF. sshd then ends
    the whole login, or gives the late message to the next channel that has that number.
    """

    def __init__(self, transport: Any) -> None:
        self._transport, self._lock, self._is_closed = transport, threading.Lock(), False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _send_user_message(self, message: paramiko.Message) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = message.asbytes().startswith(cMSG_CHANNEL_CLOSE)
                self._transport._send_user_message(message)


def _in_order(channel: paramiko.Channel) -> paramiko.Channel:
    channel.transport = cast(paramiko.Transport, _NothingAfterClose(channel.transport))
    return channel


class _SessionChannel:
    def __init__(self, channel: paramiko.Channel, then: Callable[[], None] = lambda: None) -> None:
        self._channel, self._after_close = channel, then
        # Unread, it would stall the channel.
        self._errors = in_background(lambda: last_of(channel.recv_stderr))

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK):  # sendall copies all that remains for every packet
            self._channel.sendall(data[start : start + CHUNK])

    def close_input(self) -> None:
        self._channel.shutdown_write()

    def receive(self) -> bytes:
        return self._channel.recv(CHUNK)

    def complaint(self) -> str:
        return self._errors.result().decode(errors="replace") if wait_for(self._errors, 1) else ""

    def close(self) -> None:
        with suppress(OSError, EOFError):
            self._channel.close()
        self._after_close()
