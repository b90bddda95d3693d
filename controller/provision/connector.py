"""Getting a Remote for a cluster: this machine, a login lent by the daemon, or one of the command's own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from provision import daemon_client, first_use
from provision.config.node_lists import expand_nodes
from provision.config.playbook_folders import playbook_names
from provision.config.schema import Playbook
from provision.config.settings import Settings
from provision.dialogue import Dialogue, Question, Relaying
from provision.errors import BadInput, NeedsLogin, NotYet, ProvisionError, nearest
from provision.laptop import clusters, system
from provision.remote.base import LocalRemote, Remote
from provision.remote.channel import Result, in_background
from provision.remote.route import KnownBastions, Route, ends_here, route_to
from provision.remote.ssh_remote import SshRemote

if TYPE_CHECKING:
    from provision.remote.login import Links


MAX_LOGINS_AT_ONCE = 16


class _CountingQuestions(Relaying):
    asked = 0

    def ask(self, kind: Question, text: str) -> str | None:
        self.asked += 1
        return super().ask(kind, text)


class Connector:
    def __init__(self, settings: Settings, dialogue: Dialogue, read_only: bool) -> None:
        self.settings, self._dialogue, self.read_only = settings, _CountingQuestions(dialogue), read_only
        self.routes: dict[str | None, Route] = {}  # by node; the host's is None's
        self._links: Links | None = None
        self._bastions: KnownBastions = {}
        self._making_links = threading.Lock()
        self._nodes: dict[str, Remote] = {}

    @property
    def route_keys(self) -> dict[str | None, str]:
        return {node: route.key for node, route in [*self.routes.items()]}

    @property
    def prompted(self) -> set[str]:
        """Those of this command's own logins that took a secret."""
        return self._links.prompted if self._links else set()

    def __enter__(self) -> "Connector":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._links:
            self._links.close()
        self._links, self._nodes, self._bastions = None, {}, {}

    def to_login_node(self) -> Remote:
        self.settings = settings = first_use.completed(self.settings, self._dialogue, not self.read_only)
        if settings.is_local and system.WINDOWS:
            raise BadInput(
                "this machine runs Windows, which cannot be provisioned", "run provision inside WSL"
            )
        try:
            remote = LocalRemote() if settings.is_local else self._connect(settings.playbook, None)
        except NotYet as error:
            similar = nearest(settings.name, playbook_names())
            if error.stage == "lookup" and similar and not settings.playbook_path:
                error.hint = f"did you mean the playbook '{similar}'?"
            raise
        if not self.read_only:
            ssh_config = settings.ssh_config and str(settings.ssh_config)
            clusters.remember(
                settings.reference, name=settings.name, ssh_config=ssh_config, route=self.route_keys.get(None)
            )
        return remote

    def knows(self, node: str) -> bool:
        """Only the playbook says where to log in: a name from a cluster could reach a ProxyCommand's shell."""
        playbook = self.settings.playbook
        return node == playbook.transfer_host or node in expand_nodes(playbook.nodes)

    def to_node(self, node: str) -> Remote:
        if not self.knows(node):
            raise BadInput(f"there is no node '{node}' in {self.settings.name}", "list it under `nodes`")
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
            asked, login = self._dialogue.asked, in_background(partial(log_in, node))
            results[node] = in_background(partial(then_work, login))
            if not is_unasked:
                wait([login])
                if isinstance(refusal := login.exception(), NeedsLogin) and not has_logged_in:
                    raise refusal
                has_logged_in |= not refusal
                is_unasked = not refusal and self._dialogue.asked == asked
        return results

    def to_transfer_host(self) -> Remote | None:
        """The way that the login node is reached, or else through the login node."""
        playbook = self.settings.playbook
        if not (host := playbook.transfer_host):
            return None
        if host not in self._nodes:
            with suppress(NotYet):
                self._nodes[host] = self._connect(playbook.model_copy(update={"host": [host]}), host)
        return self.to_node(host)

    def playbook_for(self, node: str | None) -> Playbook:
        """A node is reached through the playbook's host if it has one, and otherwise as a host itself."""
        playbook = self.settings.playbook
        via = {"via": [*playbook.via, playbook.host[0]], "try_direct": False} if playbook.host else {}
        return playbook.model_copy(update={"host": [node], **via}) if node else playbook

    def _connect(self, playbook: Playbook, node: str | None) -> Remote:
        route = route_to(playbook, self.settings.ssh_config, not self.read_only, self._bastions)
        if ends_here(route):
            self._dialogue.tell("note", f"This machine is {route.name}: no SSH is needed.")
            return LocalRemote()
        self.routes[node] = route
        daemon = daemon_client.running() if self.read_only else daemon_client.on_demand(self._dialogue)
        if daemon:
            try:
                return daemon.log_in(route, self._dialogue)
            except (ProvisionError, KeyboardInterrupt):
                daemon.stop_if_unused()
                raise
        from provision.remote.login import Links  # paramiko takes half a second to import

        with self._making_links:
            self._links = self._links or Links()
        return SshRemote(self._links.log_in(route, self._dialogue))
