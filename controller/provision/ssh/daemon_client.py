"""Starting, ending and talking to the daemon."""

import os
import shutil
import sys
import threading
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from provision import __version__
from provision.core import daemon_files, errors, home, records
from provision.core.errors import ProvisionError, TemporaryError, UsageError
from provision.core.platform import system
from provision.core.sources import PROMETHEUS_FOLDER
from provision.core.threads import poll
from provision.core.ui import UI
from provision.ssh.channel import Channel
from provision.ssh.idle_shells import IdleShells
from provision.ssh.private_socket import Message, Peer
from provision.ssh.remote import Remote

if TYPE_CHECKING:
    from provision.ssh.route import Route

START_TIMEOUT_S = 30
ANSWER_TIMEOUT_S = 900  # between messages; a download or a login keeps sending some
_starting = threading.Lock()
_unshared: set[str] = set()  # the address of the one that this process started, until it is asked for again


class Daemon:
    def __init__(self, record: records.Record) -> None:
        self.record = record

    def status(self, timeout: float = 20) -> Message:
        return self._call("status", UI(), timeout)

    def log_in(self, route: "Route", ui: UI) -> Remote:
        answer = self._call("log_in", ui, route=asdict(route), can_ask=ui.can_ask())
        return DaemonRemote(self, route.key, answer["name"])

    def read_watchlist(self) -> None:
        """Now, and not at its next tick."""
        self._call("read_watchlist", UI())

    def keep_secrets(self, job: str, values: dict[str, str]) -> bool:
        """In its memory, in case that job moves. A daemon of an earlier release cannot."""
        with suppress(ProvisionError):
            return bool(self._call("keep_secrets", UI(), job=job, values=values))
        return False

    def repair_servers(self) -> None:
        """Returns once neither Prometheus nor Grafana runs without its proxy."""
        self._call("repair_servers", UI())

    def open_tunnel(self, spec: records.Record, port: int, insists: bool) -> Message:
        return self._call("open_tunnel", UI(), wish=spec, port=port, insists=insists)

    def close_tunnels(self, ports: list[int]) -> None:
        self._call("close_tunnels", UI(), ports=ports)

    def start_prometheus(self, release_folder: str, ui: UI) -> None:
        """Its failure is only a warning: logins do not depend on it, and metrics are kept until it runs."""
        search_path = os.environ.get("PATH")
        try:
            self._call("start_prometheus", ui, release_folder=release_folder, search_path=search_path)
        except ProvisionError as error:
            ui.tell("warning", f"{error.cause}; {error.hint}")

    def stop_if_unused(self) -> None:
        """After a failed first login, nothing should be left running, unless another is about to begin."""
        with _starting, suppress(ProvisionError):
            if self.record["address"] in _unshared and self.status()["is_idle"]:
                stop()

    def request(self, operation: str, timeout: float = ANSWER_TIMEOUT_S, **arguments: object) -> Peer:
        peer = Peer.connect(self.record["address"], self.record["key"], timeout)
        peer.say(operation=operation, arguments=arguments)
        return peer

    def _call(
        self, operation: str, ui: UI, timeout: float = ANSWER_TIMEOUT_S, **arguments: object
    ) -> Message:
        try:
            with closing(self.request(operation, timeout, **arguments)) as peer:
                return _converse(peer, ui, timeout)
        except (OSError, EOFError) as error:
            hint = f"run this again; its log is {daemon_files.log_file()}"
            raise TemporaryError("the daemon stopped answering", hint) from error


def _converse(peer: Peer, ui: UI, timeout: float) -> Message:
    while "result" not in (message := peer.hear(timeout)):
        if "error" in message:
            raise errors.from_json(message)
        if "ask" in message:
            peer.say(answer=ui.ask(message["ask"], message["text"]))
        else:
            ui.tell(message["tell"], message["text"])
    result: Message = message["result"]
    return result


class DaemonRemote(Remote):
    """A login that the daemon holds."""

    def __init__(self, daemon: Daemon, route_key: str, name: str) -> None:
        self._daemon, self._route_key, self.name = daemon, route_key, name
        self.idle_shells = IdleShells()

    def stream(self) -> Channel:
        peer = self._daemon.request("stream", route_key=self._route_key)
        try:
            _converse(peer, UI(), ANSWER_TIMEOUT_S)
        except BaseException:
            peer.close()
            raise
        return peer


def is_disabled() -> bool:
    return os.environ.get("PROVISION_NO_DAEMON", "") not in ("", "0")


def _recorded() -> Daemon | None:
    record = records.load(daemon_files.address_file())
    return Daemon(record) if record.get("protocol") == daemon_files.PROTOCOL and not is_disabled() else None


def running() -> Daemon | None:
    daemon = _recorded()
    return daemon if daemon and system.stamped_process(daemon.record["process"]) else None


def connected(route_key: str) -> Daemon | None:
    """The daemon, if it has that login open and is not about to be replaced."""
    with suppress(ProvisionError, OSError, KeyError):
        daemon = _recorded()
        # Once it has died, another user could take its address.
        if not (daemon and (system.is_own_address(daemon.record["address"]) or running())):
            return None
        status = daemon.status(timeout=1)  # no answer costs only a head start
        if status["logins"][route_key]["state"] == "connected" and _may_stay(daemon, status):
            return daemon
    return None


def upgraded(ui: UI) -> Daemon | None:
    """As `running`, having replaced one that this release cannot use."""
    record = records.load(daemon_files.address_file())
    if record.get("protocol") != daemon_files.PROTOCOL and system.stamped_process(record.get("process")):
        return on_demand(ui)
    return running()


def on_demand(ui: UI) -> Daemon | None:
    """The daemon, started if need be; None if it is turned off or will not start."""
    if is_disabled():
        return None
    try:
        return start(ui)
    except (ProvisionError, OSError) as error:
        ui.tell("warning", f"going on without the daemon: {error}")
        return None


def start(ui: UI, starts_prometheus: bool = True) -> Daemon:
    """A new one watches again whatever is unfinished, and starts Prometheus for that unless told not to."""
    with _starting:
        daemon = running()
        _unshared.clear()
        if daemon and _is_fit(daemon):
            return daemon
        replaced = _end_daemon()
        daemon = _spawn([] if starts_prometheus else [daemon_files.NO_PROMETHEUS])
        if not replaced:
            _unshared.add(daemon.record["address"])
        verb = "Restarted" if replaced else "Started"
        note = f"{verb} the daemon, which holds logins and runs Prometheus; `provision daemon stop` ends it."
        ui.tell("note", note)
        return daemon


def start_with_prometheus(ui: UI, wants_prometheus: bool, release_folder: str = PROMETHEUS_FOLDER) -> None:
    if is_disabled():
        raise UsageError("the daemon is turned off", "unset PROVISION_NO_DAEMON")
    daemon = start(ui, wants_prometheus)
    if wants_prometheus:
        with ui.step("Starting Prometheus"):
            daemon.start_prometheus(release_folder, ui)


def _is_fit(daemon: Daemon) -> bool:
    try:
        return _may_stay(daemon, daemon.status())
    except ProvisionError:
        return False


def _may_stay(daemon: Daemon, status: Message) -> bool:
    """After an upgrade the old daemon gives way, unless that would cost the user a second factor."""
    return bool(status["holds_prompted_login"]) or daemon.record["version"] == __version__


def _spawn(flags: list[str]) -> Daemon:
    records.make_private_folder(daemon_files.folder())
    command = [sys.executable, "-m", "provision.daemon", *flags, *map(str, filter(None, [home.override()]))]
    with daemon_files.log_file().open("ab") as log:
        process = system.detach(command, log, daemon_files.folder())
    # It exits with 0 if another got there first.
    if daemon := poll(running, lambda found: found or process.poll(), START_TIMEOUT_S, 0.05):
        return daemon
    raise ProvisionError("the daemon did not start", f"see {daemon_files.log_file()}")


def _end_daemon() -> bool:
    """By its process, not its socket: that works for any release, and for one that hangs."""
    record = records.load(daemon_files.address_file())
    if process := system.stamped_process(record.get("process")):
        system.end_process(process, patience_s=5)
    if record:
        shutil.rmtree(Path(record["socket_folder"]), ignore_errors=True)
        daemon_files.address_file().unlink(missing_ok=True)
    return process is not None


def stop() -> bool:
    """End the daemon, and let go of all but unfinished work. Returns whether it was running."""
    was_running = _end_daemon()
    with suppress(OSError):  # no daemon has ever run
        daemon_files.stopped_file().touch()
    daemon_files.tunnels_file().unlink(missing_ok=True)
    return was_running
