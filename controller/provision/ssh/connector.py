"""Getting a Remote for a cluster: this machine, a login lent by the daemon, or one of the command's own."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from provision.config.playbook_folders import playbook_names
from provision.config.schema import Playbook
from provision.config.settings import Settings
from provision.core import cluster_state
from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError, nearest
from provision.core.platform import system
from provision.core.threads import Result, in_background
from provision.core.ui import UI, ForwardingUI, Question
from provision.core.units import expand_nodes
from provision.ssh import daemon_client, early_shell, first_use
from provision.ssh.remote import LocalRemote, Remote
from provision.ssh.route import KnownBastions, Route, ends_here, route_to
from provision.ssh.ssh_remote import SshRemote

if TYPE_CHECKING:
    from provision.ssh.link import Link
    from provision.ssh.login import Links


MAX_LOGINS_AT_ONCE = 16


class _CountingQuestions(ForwardingUI):
    asked = 0

    def ask(self, kind: Question, text: str) -> str | None:
        self.asked += 1
        return super().ask(kind, text)


class OwnLogins:
    """Those that no daemon holds. Threads and connectors can share them."""

    def __init__(self) -> None:
        self._links: Links | None = None
        self._remotes: dict[Link, Remote] = {}  # one for each login, since it counts the channels
        self._lock = threading.Lock()

    @property
    def prompted(self) -> set[str]:
        """Those that took a secret."""
        return self._links.prompted if self._links else set()

    def log_in(self, route: Route, ui: UI) -> Remote:
        from provision.ssh.login import Links  # paramiko takes half a second to import

        with self._lock:
            links = self._links = self._links or Links()
        link = links.log_in(route, ui)
        return self._remotes.setdefault(link, SshRemote(link))

    def close(self) -> None:
        if self._links:
            self._links.close()
        self._remotes = {}


class Connector:
    def __init__(self, settings: Settings, ui: UI, read_only: bool, logins: OwnLogins | None = None) -> None:
        """It leaves `logins` open, if it is given any."""
        self.settings, self._ui, self.read_only = settings, _CountingQuestions(ui), read_only
        self.routes: dict[str | None, Route] = {}  # by node; the host's is None's
        self.logins, self._owns_logins = logins or OwnLogins(), not logins
        self._bastions: KnownBastions = {}
        self._nodes: dict[str, Remote] = {}

    @property
    def route_keys(self) -> dict[str | None, str]:
        return {node: route.key for node, route in [*self.routes.items()]}

    def __enter__(self) -> "Connector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._owns_logins:
            self.logins.close()
        self._nodes, self._bastions = {}, {}

    def to_login_node(self, starts_shell: bool = False) -> Remote:
        """With `starts_shell`, one gets ready for the first script while this thread goes on."""
        self.settings = settings = first_use.completed(self.settings, self._ui, not self.read_only)
        if settings.is_local and system.WINDOWS:
            cause = "this machine runs Windows, which cannot be provisioned"
            raise UsageError(cause, "run provision inside WSL")
        try:
            remote = LocalRemote() if settings.is_local else self._connect(settings.playbook, None)
        except TemporaryError as error:
            similar = nearest(settings.name, playbook_names())
            if error.stage == "lookup" and similar and not settings.playbook_path:
                error.hint = f"did you mean the playbook '{similar}'?"
            raise
        if starts_shell:
            remote.start_shell()
        if not self.read_only:
            ssh_config = settings.ssh_config and str(settings.ssh_config)
            route = self.route_keys.get(None)
            cluster_state.remember(settings.reference, name=settings.name, ssh_config=ssh_config, route=route)
        remote.setup = settings.setup_lines
        return remote

    def knows(self, node: str) -> bool:
        """Only the playbook says where to log in: a name from a cluster could reach a ProxyCommand's shell."""
        playbook = self.settings.playbook
        return node == playbook.transfer_host or node in expand_nodes(playbook.nodes)

    def to_node(self, node: str) -> Remote:
        if not self.knows(node):
            raise UsageError(f"there is no node '{node}' in {self.settings.name}", "list it under `nodes`")
        if node not in self._nodes:
            self._nodes[node] = self._connect(self.playbook_for(node), node)
        return self._nodes[node]

    def on_nodes(self, nodes: list[str], work: Callable[[Remote], Result]) -> dict[str, Future[Result]]:
        """Logins go one at a time until one has needed no answer, so no prompts cross and a wrong key is met once."""
        results, is_unasked, has_logged_in = {}, False, False
        turns = threading.Semaphore(MAX_LOGINS_AT_ONCE)

        def log_in(node: str) -> Remote:
            with turns:
                return self.to_node(node)

        def then_work(login: Future[Remote]) -> Result:
            return work(login.result())

        for node in nodes:
            asked, login = self._ui.asked, in_background(partial(log_in, node))
            results[node] = in_background(partial(then_work, login))
            if not is_unasked:
                wait([login])
                if isinstance(refusal := login.exception(), LoginError) and not has_logged_in:
                    raise refusal
                has_logged_in |= not refusal
                is_unasked = not refusal and self._ui.asked == asked
        return results

    def to_transfer_host(self) -> Remote | None:
        """The way that the login node is reached, or else through the login node."""
        playbook = self.settings.playbook
        if not (host := playbook.transfer_host):
            return None
        if host not in self._nodes:
            with suppress(TemporaryError):
                self._nodes[host] = self._connect(playbook.changed(host=[host]), host)
        return self.to_node(host)

    def playbook_for(self, node: str | None) -> Playbook:
        """A node is reached through the playbook's host if it has one, and otherwise as a host itself."""
        playbook = self.settings.playbook
        via = {"via": [*playbook.via, playbook.host[0]], "try_direct": False} if playbook.host else {}
        return playbook.changed(host=[node], **via) if node else playbook

    def _connect(self, playbook: Playbook, node: str | None) -> Remote:
        route = route_to(playbook, self.settings.ssh_config, not self.read_only, self._bastions)
        if ends_here(route):
            self._ui.tell("note", f"This machine is {route.name}: no SSH is needed.")
            return LocalRemote()
        self.routes[node] = route
        if remote := early_shell.log_in(route, self._ui):
            return remote
        daemon = daemon_client.running() if self.read_only else daemon_client.on_demand(self._ui)
        if daemon:
            try:
                return daemon.log_in(route, self._ui)
            except (ProvisionError, KeyboardInterrupt):
                daemon.stop_if_unused()
                raise
        return self.logins.log_in(route, self._ui)


@contextmanager
def site_hints(settings: Settings) -> Iterator[None]:
    """Add what the playbook knows about a failure at this stage, such as whom the site says to ask."""
    try:
        yield
    except ProvisionError as error:
        hints = settings.playbook.hints.items()
        if advice := next((text for stage, text in hints if stage == error.stage), ""):
            error.hint = f"{error.hint}. {settings.name}: {advice}"
        raise
