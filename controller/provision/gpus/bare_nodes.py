"""Nodes with no scheduler: what is free on each, and which one a job should go to."""

import random
import re
from collections.abc import Container
from dataclasses import dataclass
from datetime import date
from functools import partial

from provision.cluster import Cluster
from provision.config.node_lists import expand_nodes
from provision.errors import BadInput, NeedsLogin, NotYet, suggest
from provision.gpus.reservations import reservation_of
from provision.job_folder.spec import STATE_FUNCTIONS
from provision.remote.base import Remote
from provision.remote.script import Output, script
from provision.schedulers.allocation import names_type

GPU_FUNCTIONS = script(__file__, "gpus.sh")


@dataclass(frozen=True)
class Card:
    index: int
    used_mib: int
    total_mib: int
    percent: int
    holder: str  # empty if it is free
    name: str


@dataclass(frozen=True)
class BareNode:
    name: str
    cards: tuple[Card, ...] = ()
    awaited: int = 0  # GPUs that our jobs there are waiting for
    reserved: str | None = None
    unreachable: str | None = None
    kills_at_logout: bool = False

    def fitting(self, gpu_type: str | None) -> list[Card]:
        return [card for card in self.cards if not gpu_type or names_type(gpu_type, card.name)]

    def spare(self, gpu_type: str | None) -> int:
        return sum(not card.holder for card in self.fitting(gpu_type)) - self.awaited


def survey(cluster: Cluster, only: str | None = None) -> list[BareNode]:
    """A node that the host's login message reserves is not even logged in to, unless it is the one asked for."""
    host, names = _look(cluster, cluster.remote), expand_nodes(cluster.settings.playbook.nodes)
    known = names or [host.section("name"), *cluster.settings.playbook.host]
    if only and only not in known:
        raise BadInput(f"there is no node '{only}' in {cluster.settings.name}", suggest(only, known))
    if not names:
        return [parse_bare_node(host.section("name"), host, host)]
    found = {
        name: BareNode(name, reserved=reserved)
        for name in names
        if not only and (reserved := _reservation(name, host))
    }
    open_to_us = [only] if only else [name for name in names if name not in found]
    for name, look in cluster.connector.on_nodes(open_to_us, partial(_look, cluster)).items():
        try:
            found[name] = parse_bare_node(name, look.result(), host)
        except (NotYet, NeedsLogin) as error:
            found[name] = BareNode(name, unreachable=error.cause)
    return [found[name] for name in names if name in found]


def choose_node(
    nodes: list[BareNode], gpus: int, gpu_type: str | None, is_named: bool, excluded: Container[str] = ()
) -> BareNode:
    """The one with the most GPUs to spare, which is also the shortest line if all are busy."""
    usable = [node for node in nodes if not node.unreachable and (is_named or not node.reserved)]
    if not usable:
        reasons = "; ".join(f"{node.name}: {node.reserved or node.unreachable}" for node in nodes[:3])
        hint = "if a reservation is yours, name its node with --node"
        is_reserved = any(node.reserved for node in nodes)
        raise NotYet(
            f"no node can be used: {reasons}", hint if is_reserved else "check `nodes` in the playbook"
        )
    if not (large_enough := [node for node in usable if len(node.fitting(gpu_type)) >= gpus]):
        cards = sorted({f"{len(node.cards)} x {node.cards[0].name}" for node in usable if node.cards})
        raise BadInput(
            f"no node has {gpus} {gpu_type or 'working'} GPU{'s' * (gpus > 1)}",
            f"there are nodes with {', '.join(cards)}" if cards else "--gpus 0 runs it on the CPU",
        )
    return max(
        large_enough, key=lambda node: (node.name not in excluded, node.spare(gpu_type), random.random())
    )


def _look(cluster: Cluster, remote: Remote) -> Output:
    return remote.run(
        f"{STATE_FUNCTIONS}\n{script(__file__, 'gpus.sh', 'bare_node.sh', ROOT=cluster.layout.root)}"
    )


def _reservation(name: str, look: Output) -> str | None:
    try:
        today = date.fromisoformat(look.section("today"))
    except ValueError:
        today = date.today()
    return reservation_of(name, look.section("message"), today)


def parse_bare_node(name: str, look: Output, host: Output) -> BareNode:
    rows = re.findall(r"(?am)^" + r"(\d{1,9})\|" * 4 + r"(.*?)\|(.*)$", look.section("gpus"))
    cards = tuple(Card(int(a), int(b), int(c), int(d), holder, model) for a, b, c, d, holder, model in rows)
    awaited = sum(map(int, re.findall(r"(?am)^\d+ (\d{1,9}) *$", look.section("turns"))))
    said = (_reservation(each, where) for each in (name, look.section("name")) for where in (look, host))
    return BareNode(name, cards, awaited, next(filter(None, said), None), None, bool(look.section("logout")))
