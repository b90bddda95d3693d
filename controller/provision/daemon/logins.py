"""The logins that the daemon holds, what it does when one is lost, and when it lets one go."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from provision.core import daemon_files, records
from provision.core.errors import LoginError, ProvisionError, TemporaryError
from provision.core.platform import system
from provision.core.ui import UI
from provision.metrics.watchlist import KEEP_S
from provision.ssh.login import Links
from provision.ssh.remote import LocalRemote, Remote
from provision.ssh.route import Route
from provision.ssh.ssh_remote import SshRemote

FIRST_RETRY_S, SLOWEST_RETRY_S = 5, 300
SAVE_USE_EVERY_S = 3600

log = logging.getLogger(__name__)


@dataclass
class Login:
    route: Route
    remote: SshRemote | None = None
    needs_login: str | None = None  # why; set, it stops all unattended attempts
    used_at: float = 0  # by a command
    retry_at: float = 0
    retry_after_s: float = FIRST_RETRY_S
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def state(self) -> str:
        if self.remote and self.remote.is_alive():
            return "connected"
        return "needs login" if self.needs_login else "reconnecting"


class Logins:
    """Routes are saved, and never a secret, so that after a crash what needs no prompt comes back by itself.

    Which logins take a prompt, and which were refused, is remembered even through `daemon stop`.
    """

    def __init__(self, was_stopped: bool) -> None:
        saved = records.load(daemon_files.logins_file())
        self.links = Links(prompted=set(saved.get("prompted", [])))
        self.by_key: dict[str, Login] = {}
        for key, each in saved.get("logins", {}).items():
            used_at = 0 if was_stopped else each.get("used_at", time.time())
            route = Route.from_json(each["route"])
            self.by_key[key] = Login(route, needs_login=each["needs_login"], used_at=used_at)
        self.needed: set[str] = set()  # by watches, tunnels and editors
        self._in_use: list[Route] = []  # by commands, at this moment
        self._saving = threading.Lock()

    def save(self) -> None:
        with self._saving:
            logins = {
                key: {"route": asdict(each.route), "needs_login": each.needs_login, "used_at": each.used_at}
                for key, each in [*self.by_key.items()]
            }
            prompted = sorted(self.links.prompted)
            records.save(daemon_files.logins_file(), {"logins": logins, "prompted": prompted})

    def note_prompted(self, chains: Iterable[str]) -> None:
        self.links.prompted.update(chains)
        self.save()

    def is_wanted(self, key: str, login: Login) -> bool:
        is_in_use = any(route.key == key for route in [*self._in_use])
        return key in self.needed or is_in_use or time.time() - login.used_at < KEEP_S

    def of(self, route: Route) -> Login:
        return self.by_key.setdefault(route.key, Login(route))

    @contextmanager
    def using(self, route: Route) -> Iterator[None]:
        """For a user's command. No login along the route is closed meanwhile."""
        self._in_use.append(route)
        try:
            yield
            if login := self.by_key.get(route.key):
                last, login.used_at = login.used_at, time.time()
                if login.used_at // SAVE_USE_EVERY_S != last // SAVE_USE_EVERY_S:
                    with suppress(OSError):  # a full disk must not fail the command
                        self.save()
        finally:
            self._in_use.remove(route)

    def log_in(self, route: Route, ui: UI) -> SshRemote:
        """For a user's command, which may always try, once."""
        with self.using(route):
            login = self.by_key.get(route.key) or Login(route)
            with login.lock:
                login.route = route
                return self._connect(login, ui, unattended=False)

    def remote(self, key: str) -> SshRemote:
        """With nobody to ask: the live login, or a new one if that takes no prompt and none was refused."""
        login = self.by_key[key]
        with login.lock:
            if login.needs_login:
                cause = f"{login.route.name} needs a login: {login.needs_login}"
                raise LoginError(cause, "run `provision login`", "login")
            login.route = _with_live_credentials(login.route)
            return self._connect(login, UI(), unattended=True)

    def reach(self, key: str | None, setup: str) -> Remote:
        """As `remote`, for the daemon's own work. No key is this machine."""
        remote = self.remote(key) if key else LocalRemote()
        remote.setup = setup
        return remote

    def tend(self, key: str, login: Login) -> None:
        """Logs in again if it is wanted, and otherwise out."""
        if not self.is_wanted(key, login):
            self._release(key, login)
        elif login.state == "reconnecting" and time.time() >= login.retry_at and not login.lock.locked():
            try:
                self.remote(key)
            except ProvisionError as error:
                log.info("%s: %s", login.route.name, error.cause)

    def _release(self, key: str, login: Login) -> None:
        """One that cost the user a second factor stays for as long as it lasts."""
        if login.needs_login or login.lock.locked():
            return
        with login.lock:
            is_costly = self.links.took_prompt(login.route) and login.state == "connected"
            if not is_costly and not self.is_wanted(key, login) and self.by_key.get(key) is login:
                del self.by_key[key]
                held = [each.route for each in [*self.by_key.values()] if not each.needs_login]
                login.remote = None
                self.links.close_route(login.route, but_not=[*held, *self._in_use])
                self.save()

    def _connect(self, login: Login, ui: UI, unattended: bool) -> SshRemote:
        if login.remote and login.remote.is_alive():
            ui.tell("passed", f"login {login.remote.name}")
            return login.remote
        try:
            login.remote = SshRemote(self.links.log_in(login.route, ui, unattended))
        except TemporaryError:
            login.retry_at = time.time() + login.retry_after_s
            login.retry_after_s = min(login.retry_after_s * 2, SLOWEST_RETRY_S)
            raise
        except ProvisionError as error:
            login.needs_login = error.cause
            self.save()
            if unattended:
                system.notify(f"{login.route.name} needs a login: run `provision login`")
            raise
        login.needs_login, login.retry_at, login.retry_after_s = None, 0, FIRST_RETRY_S
        self.by_key[login.route.key] = login
        self.save()
        return login.remote


def _with_live_credentials(route: Route) -> Route:
    """A reboot moves the ssh agent's socket and the Kerberos cache. Without them the login would be refused."""
    moved = {}
    for name in ("SSH_AUTH_SOCK", "KRB5CCNAME"):
        path = route.environment.get(name, "").removeprefix("FILE:")
        if name in os.environ and path.startswith("/") and not Path(path).exists():
            moved[name] = os.environ[name]
    return replace(route, environment=route.environment | moved)
