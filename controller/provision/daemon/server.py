"""The daemon's process. Everything is imported up front, so that it runs on while the tool is upgraded."""

import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from logging.handlers import RotatingFileHandler

from apscheduler.schedulers.background import BackgroundScheduler
from filelock import FileLock, Timeout

from provision import __version__
from provision.config.configuration import Configuration, configuration_file, read_configuration
from provision.core import daemon_files, records
from provision.core.errors import ProvisionError
from provision.core.platform import system
from provision.core.threads import in_background, wait_for
from provision.core.ui import UI, Question, Remark
from provision.daemon import migration
from provision.daemon.editors import EditPuller
from provision.daemon.logins import Logins
from provision.daemon.moves import Moves
from provision.daemon.relay import Relay
from provision.daemon.schedule import HealthSchedule
from provision.daemon.servers import Servers
from provision.daemon.tunnels import Tunnels
from provision.daemon.watch_set import WatchSet, end_idle_watches
from provision.metrics.servers import prometheus, server_process
from provision.ssh.private_socket import Message, Peer, PrivateServer
from provision.ssh.route import Route
from provision.ssh.script import preload_scripts

TICK_S = 2  # short, and judged by the wall clock, because timers stand still while a laptop sleeps
MIGRATION_WAIT_S = 5

log = logging.getLogger(__name__)


class _PeerUI(UI):
    """Prompts appear at the terminal of the command that asked; the answers live only in memory."""

    def __init__(self, peer: Peer, can_ask: bool) -> None:
        self._peer, self._can_ask = peer, can_ask

    def ask(self, kind: Question, text: str) -> str | None:
        with suppress(OSError, EOFError):
            self._peer.say(ask=kind, text=text)
            answer: str | None = self._peer.hear(timeout=600)["answer"]
            return answer
        return None

    def can_ask(self) -> bool:
        return self._can_ask

    def tell(self, kind: Remark, text: str) -> None:
        with suppress(OSError):
            self._peer.say(tell=kind, text=text)


class DaemonServer:
    def __init__(self, scheduler: BackgroundScheduler, starts_prometheus: bool) -> None:
        was_stopped = daemon_files.stopped_file().exists()
        migration.import_saved_watches()
        self.logins = Logins(was_stopped)
        if was_stopped:
            end_idle_watches()
            self.logins.save()
            daemon_files.stopped_file().unlink()
        self.schedule, self.tunnels = HealthSchedule(scheduler), Tunnels(self.logins)
        self.relay, self.servers = Relay(), Servers(starts_prometheus)
        self.watches, self.configuration = WatchSet(self.logins, self.relay), Configuration()
        self.edits, self.moves = EditPuller(self.logins), Moves(self.logins)
        self._configured_at: int | None = None
        self._configuration_problem: str | None = None
        self._logging_in = 0

    def handle(self, peer: Peer) -> None:
        request = peer.hear(timeout=30)
        arguments = request["arguments"]
        ui = _PeerUI(peer, arguments.pop("can_ask", False))
        operations: dict[str, Callable[..., Message]] = {
            "status": self._status,
            "read_watchlist": lambda: {"watches": len(self.watches.sync())},
            "repair_servers": self.servers.tend,
            # `wish` is the spec's name in the protocol, which a running daemon of an earlier release shares.
            "open_tunnel": lambda wish, **rest: self.tunnels.open(wish, **rest),
            "close_tunnels": self.tunnels.close,
            "keep_secrets": self.moves.keep_secrets,
            "log_in": partial(self._log_in, ui),
            "start_prometheus": partial(self.servers.start_prometheus, ui),
        }
        try:
            if request["operation"] == "stream":
                self._stream(peer, arguments["route_key"])
            else:
                peer.say(result=operations[request["operation"]](**arguments))
        except ProvisionError as error:
            peer.say(**error.as_json())
        except (OSError, EOFError):
            raise  # a cut link, to the client as to us
        except Exception as error:
            log.exception("could not serve %s", request["operation"])
            failure = ProvisionError(f"the daemon failed: {error!r}", f"see {daemon_files.log_file()}")
            peer.say(**failure.as_json())

    def tick(self) -> None:
        """Each piece of work has its own thread, so that one hung cluster delays no other."""
        self._read_configuration()
        watches = self.watches.sync()
        for_watches = {key for watch in watches for key in [*watch.login_keys.values()]}
        self.edits.tick()
        self.moves.tick(watches)
        for_work = self.edits.login_keys() | self.moves.login_keys()
        self.logins.needed = self.tunnels.login_keys() | for_work | for_watches
        for key, login in [*self.logins.by_key.items()]:
            in_background(partial(self.logins.tend, key, login))
        self.servers.tick(watches, self.configuration.prometheus)
        self.relay.tick(watches, self.configuration)
        self.schedule.tick([each for each in watches if each.is_confirmed], self.configuration)
        self.tunnels.close_those_of({job.id for watch in watches for job in watch.jobs if job.is_over})

    def _stream(self, peer: Peer, key: str) -> None:
        with self.logins.using(self.logins.by_key[key].route):
            channel = self.logins.remote(key).stream()
            with suppress(OSError):
                peer.say(result={})
            peer.serve(channel)

    def _read_configuration(self) -> None:
        """A mistake in it leaves the last good one in force."""
        path = configuration_file()
        stamp = path.stat().st_mtime_ns if path.exists() else None
        if stamp != self._configured_at:
            self._configured_at, self._configuration_problem = stamp, None
            try:
                self.configuration = read_configuration()
            except ProvisionError as error:
                self._configuration_problem = error.cause

    def _status(self) -> Message:
        watches = self.watches.sync()
        logins = {
            key: {"state": state, "detail": each.needs_login}
            for key, each in [*self.logins.by_key.items()]
            if (state := each.state) == "connected" or self.logins.is_wanted(key, each)
        }
        problems = [
            self._configuration_problem,
            self.servers.problem,
            *self.relay.problems.values(),
            *self.schedule.problems.values(),
            *self.edits.problems(),
            *self.moves.problems(),
        ]
        holds_prompted = self.logins.links.holds_prompted()
        return {
            "logins": logins,
            "watches": {each.name: each.status() for each in watches},
            "tunnels": self.tunnels.listings(),
            "checked_at": {each.name: each.fetched_at or None for each in watches},
            "problems": [*filter(None, problems)],
            "holds_prompted_login": holds_prompted,
            "is_idle": not (
                logins or watches or self.moves.jobs or self._logging_in or holds_prompted or prometheus.url()
            ),
        }

    def _log_in(self, ui: UI, route: Message) -> Message:
        self._logging_in += 1
        try:
            return {"name": self.logins.log_in(Route.from_json(route), ui).name}
        finally:
            self._logging_in -= 1


def main(starts_prometheus: bool) -> None:
    records.make_private_folder(daemon_files.folder())
    # An old daemon that was told to stop may take a moment over it.
    with suppress(Timeout), FileLock(daemon_files.folder() / "lock", timeout=1):
        _serve(starts_prometheus)


def _serve(starts_prometheus: bool) -> None:
    handler = RotatingFileHandler(daemon_files.log_file(), maxBytes=1 << 20, backupCount=1, encoding="utf-8")
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(name)s %(message)s", level=logging.WARNING)
    logging.getLogger("provision").setLevel(logging.INFO)
    preload_scripts()
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    scheduler = BackgroundScheduler(timezone="UTC")
    server = DaemonServer(scheduler, starts_prometheus)
    # It runs `ssh -G`, which a `Match exec` can hold up.
    wait_for(in_background(migration.import_submitted_jobs), MIGRATION_WAIT_S)
    listener = PrivateServer(server.handle)
    record = {
        "protocol": daemon_files.PROTOCOL,
        "version": __version__,
        "process": system.process_stamp(os.getpid()),
        "address": listener.address,
        "key": listener.key,
        "socket_folder": listener.folder,
    }
    records.save(daemon_files.address_file(), record)
    now = datetime.now(timezone.utc)
    scheduler.add_job(
        server.tick, "interval", seconds=TICK_S, next_run_time=now, misfire_grace_time=None, coalesce=True
    )
    scheduler.start()
    # With its address gone, as when PROVISION_HOME is deleted, nothing could reach or stop this process.
    while not stopping.wait(1) and daemon_files.address_file().exists():
        pass
    scheduler.shutdown(wait=False)
    server_process.spawning.acquire(timeout=2)  # for good
    server.logins.links.close()
    listener.close()
    if not stopping.is_set():
        system.end_process_tree(os.getpid())
