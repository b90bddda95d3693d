"""Logging in along a route, hop by hop, with whichever transport can do each hop."""

import os
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import paramiko

from provision.core.errors import ProvisionError, TemporaryError
from provision.core.fingerprint import fingerprint
from provision.core.ui import UI, ForwardingUI, Question
from provision.ssh import bastion, dialing, fabric_link, host_keys, link
from provision.ssh.authentication import Authentication
from provision.ssh.channel import Channel, ProcessChannel, as_socket
from provision.ssh.identities import UnlockedKeys
from provision.ssh.link import Link
from provision.ssh.route import Route
from provision.ssh.ssh_config import Hop
from provision.ssh.system_link import SharedLink, SystemLink, has_live_master


class Links:
    """Live logins by the chain that leads to them, so that routes through one bastion share its login."""

    def __init__(self, prompted: set[str] | None = None) -> None:
        self.prompted = prompted or set()  # the chains whose last login took a secret
        self._links: dict[str, Link] = {}
        self._locks: dict[str, threading.Lock] = {}

    def log_in(self, route: Route, ui: UI, unattended: bool = False) -> Link:
        attempt, failures = _Attempt(route, ui), []
        for chain in route.chains:
            try:
                return self._link_to(chain, attempt, unattended)
            except TemporaryError as error:
                # Only the unreachable moves on: a refusal is never tried elsewhere.
                failures.append(error)
        raise failures[-1]

    def holds_prompted(self) -> bool:
        return any(key in self.prompted and held.is_alive() for key, held in [*self._links.items()])

    def took_prompt(self, route: Route) -> bool:
        return bool(self.prompted & _keys(route))

    def close_route(self, route: Route, but_not: list[Route]) -> None:
        for key in _keys(route).difference(*map(_keys, but_not)):
            if held := self._links.pop(key, None):
                held.close()

    def close(self) -> None:
        while self._links:
            self._links.popitem()[1].close()

    def _link_to(self, chain: list[Hop], attempt: "_Attempt", unattended: bool) -> Link:
        route, hop = attempt.route, chain[-1]
        key = _key(chain, route)
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._links and not self._links[key].is_alive():
                self._links.pop(key).close()
            if key not in self._links and route.transport != "fabric" and has_live_master(hop, route):
                attempt.tell("note", f"Using your open ssh connection to {hop}.")
                self._links[key] = SharedLink(hop, route)
            if key not in self._links:
                # Even a start would count as a failure, or ring a phone.
                if unattended and key in self.prompted:
                    raise link.nobody_to_ask(hop, "a password or a second factor")
                before = self._link_to(chain[:-1], attempt, unattended) if chain[:-1] else None
                asked = attempt.secrets_asked
                self._links[key] = attempt.log_in_to(hop, before, hurried=chain in route.chains[:-1])
                (self.prompted.add if attempt.secrets_asked > asked else self.prompted.discard)(key)
            attempt.tell("passed", f"login {hop}")
            return self._links[key]


def _key(chain: list[Hop], route: Route) -> str:
    return fingerprint([*map(asdict, chain), route.transport, route.via_mode if chain[1:] else ""])


def _keys(route: Route) -> set[str]:
    return {_key(chain[: end + 1], route) for chain in route.chains for end in range(len(chain))}


class _Attempt(ForwardingUI):
    """One go at a route. A key that it unlocks serves all its hops, and is then forgotten."""

    def __init__(self, route: Route, ui: UI) -> None:
        super().__init__(ui)
        self.route = route
        self.secrets_asked = 0
        self._unlocked: UnlockedKeys = {}

    def ask(self, kind: Question, text: str) -> str | None:
        self.secrets_asked += kind == "secret"
        return super().ask(kind, text)

    def log_in_to(self, hop: Hop, before: Link | None, hurried: bool) -> Link:
        route = self.route
        self.tell("activity", f"logging in to {hop}")
        if before and route.via_mode == "ssh":
            return bastion.NestedLink(hop, before)
        dial = partial(dialing.through, before, hop, route, self) if before else None
        try:
            if route.transport != "ssh":
                return self._with_fabric(hop, dial, hurried)
        except link.NeedsSystemSsh as reason:
            if route.transport == "fabric":
                cause = f"Fabric cannot log in to {hop}: {reason}"
                raise ProvisionError(cause, "remove `transport` from the playbook", "login") from None
            self.tell("note", f"Using the system's ssh for {hop}: {reason}.")
        return SystemLink(hop, route, dial, self)

    def _with_fabric(self, hop: Hop, dial: Callable[[], Channel] | None, hurried: bool) -> Link:
        entries = host_keys.entries_for(hop)
        fabric_link.check_supported(hop, entries)
        proxy_command = hop.option("proxycommand")
        channel = dial() if dial else None
        if proxy_command and not dial:
            channel = ProcessChannel(hop.expand(proxy_command), os.environ | self.route.environment)
        try:
            wire = as_socket(channel) if channel else dialing.directly(hop, hurried, self)
            verifier = fabric_link.Verifier(hop, entries, self.route.keep_host_keys, self)
            authentication = Authentication(hop, self.route.environment, self, self._unlocked)
            return fabric_link.FabricLink(hop, wire, verifier, authentication)
        except (OSError, EOFError, paramiko.SSHException) as error:
            said = channel.complaint().strip() if channel else ""
            reason = getattr(error, "strerror", None) or str(error) or "it closed the connection"
            raise link.explain_ssh(hop, said) if said else link.unreachable(hop, reason) from error
