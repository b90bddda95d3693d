"""The ways to a cluster, as plain data that a command can hand to the daemon."""

import os
import socket
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from provision.config.schema import Playbook
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.threads import in_background, wait_for
from provision.core.units import expand_nodes
from provision.ssh.ssh_config import Hop, bastions, chain_to, local_user, resolve

KnownBastions = dict[tuple[str, ...], list[Hop]]
# The daemon outlives the shell that started it, so each login brings the ones in force now.
_LOGIN_VARIABLES = ("SSH_AUTH_SOCK", "KRB5CCNAME", "KRB5_CONFIG", "PATH")


@frozen
class Route:
    chains: list[list[Hop]]  # alternatives, in the order to try them
    config: str | None
    transport: str
    via_mode: str
    environment: dict[str, str]
    keep_host_keys: bool = True

    @property
    def key(self) -> str:
        chains = [[*map(asdict, chain)] for chain in self.chains]
        return fingerprint([chains, self.transport, self.via_mode])

    @property
    def name(self) -> str:
        return self.chains[0][-1].alias

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Route":
        return replace(cls(**data), chains=[[Hop(**hop) for hop in chain] for chain in data["chains"]])


def route_to(
    playbook: Playbook, config: Path | None, keep_host_keys: bool = True, known: KnownBastions | None = None
) -> Route:
    """`known` spares `ssh -G` the same questions for each of many nodes."""
    nodes = expand_nodes(playbook.nodes)  # even with a host: a mistake in them should not cost a login
    hosts = playbook.host or nodes
    if not hosts:
        raise UsageError("the playbook names no host", "add `host: login.example.edu`")
    user, via, known = playbook.user, tuple(playbook.via), {} if known is None else known
    chains = [chain_to(host, user, config) for host in hosts if not via or playbook.try_direct]
    if via:
        known[via] = known.get(via) or bastions(via, user, config)
        chains += [[*known[via], resolve(host, user, config)] for host in hosts]
    environment = {name: os.environ[name] for name in _LOGIN_VARIABLES if name in os.environ}
    config_name = str(config) if config else None
    return Route(chains, config_name, playbook.transport, playbook.via_mode, environment, keep_host_keys)


def ends_here(route: Route) -> bool:
    """Whether the cluster's login node is this very machine, and this its user."""
    targets = [chain[-1] for chain in route.chains if chain[-1].port == 22 and chain[-1].user == local_user()]
    if not targets or route.transport != "auto":
        return False
    if socket.gethostname().lower() in (hop.hostname.lower() for hop in targets):
        return True
    # Behind a bastion, an address means another network's machine, however like ours it looks.
    firsts = (chain[0] for chain in route.chains)
    direct = [hop for hop in firsts if hop in targets and not hop.option("proxycommand")]
    if not direct:
        return False
    import psutil

    own = {entry.address for entries in psutil.net_if_addrs().values() for entry in entries}
    lookups = [in_background(partial(socket.getaddrinfo, hop.hostname, 22)) for hop in direct]
    found = [lookup.result() for lookup in lookups if wait_for(lookup, 2) and not lookup.exception()]
    return any(entry[4][0] in own - {"127.0.0.1", "::1"} for entries in found for entry in entries)
