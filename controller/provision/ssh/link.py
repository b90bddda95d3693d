"""A login on one hop, and the errors that every way of logging in shares."""

import re
from abc import ABC, abstractmethod

from provision.core.errors import LoginError, ProvisionError, TemporaryError, last_line
from provision.ssh.channel import Channel
from provision.ssh.ssh_config import Hop

CONNECT_TIMEOUT_S = 15
# A link is dead once it has been silent for the interval and then the grace: well inside 30 seconds.
KEEPALIVE_INTERVAL_S = 5
KEEPALIVE_GRACE_S = 15


class Link(ABC):
    hop: Hop

    @abstractmethod
    def open_shell(self) -> Channel:
        """A channel to a new `sh -s`."""

    @abstractmethod
    def open_tunnel(self, host: str, port: int) -> Channel:
        """Raises ForwardingOff, or OSError where this hop cannot reach the host."""

    @abstractmethod
    def is_alive(self) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...


class ForwardingOff(Exception):
    pass


class NeedsSystemSsh(Exception):
    """paramiko cannot do this login; the message says why."""


def unreachable(hop: Hop, reason: str, through: Hop | None = None) -> TemporaryError:
    place = f" from {through}" if through else ""
    signs = ("not known", "nodename nor", "name resolution", "getaddrinfo", "could not resolve", "no address")
    if any(sign in reason.lower() for sign in signs):
        hint = "check its spelling; if it is right, connect to the site's VPN or name a bastion with `via`"
        return TemporaryError(f"cannot find the host {hop.hostname}{place}", hint, "lookup")
    hint = "check the host and the port, and whether the site needs its VPN or a bastion (`via`)"
    return TemporaryError(f"cannot reach {hop.hostname} on port {hop.port}{place}: {reason}", hint, "tcp")


def refused(hop: Hop, detail: str, hint: str | None = None) -> LoginError:
    hint = hint or f"check the user name, and that `ssh {hop.user}@{hop}` gets in with the same key"
    return LoginError(f"{hop} refused the login of {hop.user}: {detail}", hint, "login")


def nobody_to_ask(hop: Hop, question: str) -> LoginError:
    cause = f"logging in to {hop} takes an answer ({question.strip(' :')}), and there is no terminal"
    return LoginError(cause, "run `provision login` in a terminal", "login")


def changed_host_key(hop: Hop, file: object) -> ProvisionError:
    return ProvisionError(
        f"the host key of {hop} has changed: it is not the one in {file}",
        f"someone may be intercepting; if the site confirms a new key, run: ssh-keygen -R '{hop.known_as}' -f '{file}'",
        "host_key",
    )


def revoked_host_key(hop: Hop) -> ProvisionError:
    return ProvisionError(f"the host key of {hop} is marked as revoked", "tell the site", "host_key")


def unknown_host_key(hop: Hop, fingerprint: str) -> LoginError:
    return LoginError(
        f"the host key of {hop} is not known: {fingerprint}",
        f"compare it with the site's, then accept it in a terminal, with --yes, or by running `ssh {hop}` once",
        "host_key",
    )


def explain_ssh(hop: Hop, said: str) -> ProvisionError:
    """What the system's ssh said as it failed, as one of the errors above."""
    if "REVOKED HOST KEY" in said or "revoked" in said:
        return revoked_host_key(hop)
    if "IDENTIFICATION HAS CHANGED" in said:
        file = re.search(r"Offending .*key in (.+):\d+", said)
        return changed_host_key(hop, file[1] if file else "known_hosts")
    if "Host key verification failed" in said:
        return unknown_host_key(hop, last_line(said))
    if "Permission denied" in said or "authentication failures" in said:
        hint = "get a ticket with `kinit`" if re.search(r"denied \((gssapi[\w-]+,?)+\)", said) else None
        return refused(hop, last_line(said), hint)
    return unreachable(hop, last_line(said))
