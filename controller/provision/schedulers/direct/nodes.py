"""Nodes with no scheduler: what is free on each, and which one a job should go to."""

import random
import re
from collections.abc import Container
from dataclasses import asdict
from datetime import date
from functools import partial

from provision.core.errors import LoginError, TemporaryError, UsageError, suggest
from provision.core.formatting import counted, memory_text, some
from provision.core.frozen import frozen
from provision.core.gpu_memory import nominal_mib, slice_sizes_mib
from provision.core.hardware import names_type
from provision.core.layout import Layout
from provision.core.records import Record
from provision.core.units import expand_nodes
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.schedulers.base import SchedulerContext
from provision.schedulers.direct.reservations import reservation_of
from provision.ssh.remote import Remote
from provision.ssh.script import LIBRARY, Output, script


@frozen
class GpuLoad:
    index: int
    used_mib: int
    total_mib: int
    percent: int
    holder: str  # empty if it is free
    name: str
    memory_mib: int | None = None  # as sold; under MIG, of its smallest slice


@frozen
class BareNode:
    name: str
    cards: tuple[GpuLoad, ...] = ()
    awaited: int = 0  # GPUs that our jobs there are waiting for
    reserved: str | None = None
    unreachable: str | None = None
    kills_at_logout: bool = False

    def fitting(self, gpu_type: str | None, memory_mib: int | None = None) -> list[GpuLoad]:
        named = [card for card in self.cards if not gpu_type or names_type(gpu_type, card.name)]
        return [card for card in named if (card.memory_mib or 0) >= (memory_mib or 0)]

    def spare(self, gpu_type: str | None, memory_mib: int | None = None) -> int:
        return sum(not card.holder for card in self.fitting(gpu_type, memory_mib)) - self.awaited

    def as_json(self) -> Record:
        return {
            "node": self.name,
            "free": 0 if self.reserved else max(0, self.spare(None)),
            "total": len(self.cards),
            "reserved": self.reserved,
            "unreachable": self.unreachable,
            "gpus": [asdict(card) | {"holder": card.holder or None} for card in self.cards],
        }


def survey(context: SchedulerContext, only: str | None = None) -> list[BareNode]:
    """A node that the host's login message reserves is not even logged in to, unless it is the one asked for."""
    settings = context.settings
    host, names = _look(context, context.remote), expand_nodes(settings.playbook.nodes)
    known = names or [host.section("name"), *settings.playbook.host]
    if only and only not in known:
        raise UsageError(f"there is no node '{only}' in {settings.name}", suggest(only, known))
    if not names:
        return [parse_bare_node(host.section("name"), host, host)]
    found: dict[str, BareNode] = {}
    for name in () if only else names:
        if reserved := _reservation(name, host):
            found[name] = BareNode(name, reserved=reserved)
    open_to_us = [only] if only else [name for name in names if name not in found]
    for name, look in context.connector.on_nodes(open_to_us, partial(_look, context)).items():
        try:
            found[name] = parse_bare_node(name, look.result(), host)
        except (TemporaryError, LoginError) as error:
            found[name] = BareNode(name, unreachable=error.cause)
    return [found[name] for name in names if name in found]


def choose_node(
    nodes: list[BareNode],
    gpus: int,
    gpu_type: str | None,
    is_named: bool,
    excluded: Container[str] = (),
    memory_mib: int | None = None,
) -> BareNode:
    """The one with the most GPUs to spare, which is also the shortest line if all are busy."""
    usable = [node for node in nodes if not node.unreachable and (is_named or not node.reserved)]
    if not usable:
        reasons = "; ".join(f"{node.name}: {node.reserved or node.unreachable}" for node in nodes[:3])
        hint = "check `nodes` in the playbook"
        if any(node.reserved for node in nodes):
            hint = "if a reservation is yours, name its node with --node"
        raise TemporaryError(f"no node can be used: {reasons}", hint)
    if not (large_enough := [node for node in usable if len(node.fitting(gpu_type, memory_mib)) >= gpus]):
        if memory_mib and (kinds := sorted({_described(card) for node in usable for card in node.cards})):
            cause = f"no node has {counted(gpus, gpu_type or 'GPU')} with {memory_text(memory_mib)}"
            raise UsageError(cause, f"lower --gpu-memory or job.gpu_memory: there is {some(kinds)}")
        cards = sorted({f"{len(node.cards)} x {node.cards[0].name}" for node in usable if node.cards})
        raise UsageError(
            f"no node has {gpus} {gpu_type or 'working'} GPU{'s' * (gpus > 1)}",
            f"there are nodes with {', '.join(cards)}" if cards else "--gpus 0 runs it on the CPU",
        )
    return max(
        large_enough,
        key=lambda node: (node.name not in excluded, node.spare(gpu_type, memory_mib), random.random()),
    )


def _described(card: GpuLoad) -> str:
    return f"{card.name} ({memory_text(card.memory_mib) if card.memory_mib else 'unknown'})"


def _look(context: SchedulerContext, remote: Remote) -> Output:
    return remote.run(f"{gpu_functions(context.layout)}\n{script(__file__, 'node.sh')}")


def gpu_functions(layout: Layout) -> str:
    return f"{ATTEMPT_FUNCTIONS}\n{script(__file__, 'gpus.sh', ROOT=layout.root)}"


def gpu_script(layout: Layout) -> str:
    """For a job's folder. Its argument is the function to call."""
    return f'{LIBRARY}\n{gpu_functions(layout)}\n"$1"\n'


def _reservation(name: str, look: Output) -> str | None:
    try:
        today = date.fromisoformat(look.section("today"))
    except ValueError:
        today = date.today()
    return reservation_of(name, look.section("message"), today)


def parse_bare_node(name: str, look: Output, host: Output) -> BareNode:
    rows = re.findall(r"(?am)^" + r"(\d{1,9})\|" * 4 + r"(.*?)\|(.*)$", look.section("gpus"))
    listed = re.findall(r"(?ams)^GPU (\d+):[^\n]*(.*?)(?=^GPU |\Z)", look.section("slices"))
    slices = {index: slice_sizes_mib(lines) for index, lines in listed}
    cards = tuple(
        GpuLoad(
            int(a), int(b), int(c), int(d), holder, model, min(slices.get(a) or [nominal_mib(int(c))]) or None
        )
        for a, b, c, d, holder, model in rows
    )
    awaited = sum(map(int, re.findall(r"(?am)^\d+ (\d{1,9}) *$", look.section("turns"))))
    said = (_reservation(each, where) for each in (name, look.section("name")) for where in (look, host))
    return BareNode(name, cards, awaited, next(filter(None, said), None), None, bool(look.section("logout")))
