"""A site's queues, GPUs and parallel environments, from qconf and qstat. Pure."""

import re
from collections import Counter, defaultdict
from dataclasses import field
from html import unescape

from provision.core.frozen import frozen
from provision.schedulers.base import Node, Partition
from provision.schedulers.qsub.options import count_in, hours_text, mebibytes_in, seconds_in
from provision.schedulers.qsub.site import QueueSite, Selector
from provision.ssh.script import Output

# A limit on virtual memory comes last: CUDA maps far more than it uses.
_MEMORY = ("mem", "h_rss", "m_mem_free", "mem_free", "ram_free", "virtual_free", "h_data", "h_vmem")
_ONE_NODE = ("smp", "sharedmem", "threaded", "openmp", "shm")
_OUT_OF_SERVICE = {
    "u": "unreachable",
    "E": "in error",
    "d": "disabled",
    "D": "closed by its calendar",
    "o": "orphaned",
}


@frozen
class Complex:
    name: str
    shortcut: str
    type: str
    is_requestable: bool
    consumable: str  # YES is for each slot; JOB and HOST are not


@frozen
class GridSite(QueueSite):
    complexes: dict[str, Complex] = field(default_factory=dict)
    memory_resource: str | None = None
    environments: dict[str, str] = field(default_factory=dict)  # each queue's for several CPUs of one node
    one_node: frozenset[str] = frozenset()  # the parallel environments that keep a job on one
    projects: tuple[str, ...] = ()

    def is_for_each_slot(self, name: str | None) -> bool:
        return name in self.complexes and self.complexes[str(name)].consumable == "YES"


@frozen
class _Instance:
    queue: str
    host: str
    state: str
    slots: int
    values: dict[str, str]


def element(xml: str, name: str) -> str:
    found = re.search(rf"<{name}(?: [^<>]*)?>([^<]*)<", xml)
    return unescape(found[1]) if found else ""


def parse_site(facts: Output, gpu_resource: str | None, memory_resource: str | None) -> GridSite:
    complexes = _complexes(facts.section("gridengine-complexes"))
    instances = [_instance(text) for text in facts.section("gridengine-instances").split("<Queue-List>")[1:]]
    hosts, queues = (_objects(facts.section(f"gridengine-{kind}")) for kind in ("hosts", "queues"))
    gpu = gpu_resource or _gpu_resource(complexes, instances)
    consumed = (name for name in _MEMORY if name in complexes and complexes[name].consumable != "NO")
    memory = memory_resource or next(consumed, None)
    selectors: dict[str, Selector] = {}
    members: dict[str, list[tuple[_Instance, Node]]] = defaultdict(list)
    for each in (each for each in instances if each.slots):
        capacity = _capacity(hosts.get(each.host, {})) | _capacity(queues.get(each.queue, {}))
        words = _words(each, complexes)
        selectors |= words
        members[each.queue].append((each, _node(each, capacity, words, gpu, memory)))
    rules = _objects(facts.section("gridengine-environments"))
    one_node = frozenset(name for name, keys in rules.items() if keys.get("allocation_rule") == "$pe_slots")
    return GridSite(
        {name: _queue(name, listed) for name, listed in members.items()},
        gpu,
        selectors,
        {each.host: count_in(each.values.get(gpu or "")) or 0 for each in instances if gpu in each.values},
        complexes=complexes,
        memory_resource=memory,
        environments=_environments(queues, one_node),
        one_node=one_node,
        projects=tuple(facts.section("gridengine-projects").split()),
    )


def _complexes(text: str) -> dict[str, Complex]:
    rows = (row for row in map(str.split, text.splitlines()) if row[7:] and row[0][0] != "#")
    return {row[0]: Complex(row[0], row[1], row[2], row[4] != "NO", row[5]) for row in rows}


def _instance(xml: str) -> _Instance:
    xml = xml.partition("<job_list")[0]
    queue, _, host = element(xml, "name").partition("@")
    values = re.findall(r'<resource name="([^"<>]+)"[^<>]*>([^<]*)<', xml)
    slots = count_in(element(xml, "slots_total")) or 0
    return _Instance(
        queue, host, element(xml, "state"), slots, {name: unescape(text) for name, text in values}
    )


def _objects(text: str) -> dict[str, dict[str, str]]:
    """qconf prints one after another, and each starts with its name."""
    found: dict[str, dict[str, str]] = {}
    keys: dict[str, str] = {}
    for key, value in re.findall(r"(?m)^(\w+) +(.*)$", text):
        if key in ("hostname", "qname", "pe_name"):
            keys = found[value.strip()] = {}
        keys[key] = value.strip()
    return found


def _capacity(keys: dict[str, str]) -> dict[str, str]:
    """Without what a queue sets for single hosts, in brackets."""
    return dict(re.findall(r"([\w.-]+)=([^,\s]+)", keys.get("complex_values", "").partition("[")[0]))


def _gpu_resource(complexes: dict[str, Complex], instances: list[_Instance]) -> str | None:
    """Sites name it as they like."""
    counts = Counter(name for each in instances for name in each.values)
    likely = [
        each.name
        for each in complexes.values()
        if each.is_requestable and each.consumable != "NO" and each.type in ("INT", "DOUBLE", "RSMAP")
        if re.search(r"(?i)gpu|cuda", each.name)
        and not re.search(r"(?i)mem|ram", each.name)
        and counts[each.name]
    ]
    return max(likely, key=lambda name: (bool(re.fullmatch(r"n?_?gpus?", name)), counts[name]), default=None)


def _words(instance: _Instance, complexes: dict[str, Complex]) -> dict[str, Selector]:
    """What a job can ask of this host by name."""
    words = {}
    for name, value in instance.values.items():
        if name not in complexes or not complexes[name].is_requestable or complexes[name].consumable != "NO":
            continue
        if complexes[name].type == "BOOL" and value.lower()[:1] in ("1", "t"):
            words[name] = (name, "true")
        elif complexes[name].type.endswith("STRING") and re.fullmatch(r"[\w.+-]+", value) and value != "NONE":
            words[value] = (name, value)
    return words


def _node(
    instance: _Instance,
    capacity: dict[str, str],
    words: dict[str, Selector],
    gpu: str | None,
    memory: str | None,
) -> Node:
    count = max(count_in(source.get(gpu or "")) or 0 for source in (capacity, instance.values))
    typed = (
        word for word, (name, value) in words.items() if word == value and re.search("(?i)gpu|cuda", name)
    )
    gpu_type = next(typed, None)
    problem = next((text for letter, text in _OUT_OF_SERVICE.items() if letter in instance.state), None)
    total = mebibytes_in(capacity.get(memory or "")) or mebibytes_in(instance.values.get("mem_total")) or 0
    features = tuple(word for word in words if word != gpu_type)
    gpus = {gpu_type: count} if count else {}
    return Node(instance.host, problem or "up", not problem, gpus, features, instance.slots, total)


def _queue(name: str, members: list[tuple[_Instance, Node]]) -> Partition:
    limits = [seconds_in(each.values.get("h_rt")) for each, _ in members]
    limit = "infinite" if None in limits else hours_text(max(filter(None, limits)))
    nodes = [node for _, node in members]
    return Partition(name, False, any(node.in_service for node in nodes), limit, nodes)


def _environments(queues: dict[str, dict[str, str]], one_node: frozenset[str]) -> dict[str, str]:
    """One with `gpu` in its name may stand for GPUs, not CPUs."""
    found = {}
    for name, keys in queues.items():
        offered = [each for each in re.findall(r"[\w.-]+", keys.get("pe_list", "")) if each in one_node]
        if offered:
            found[name] = max(offered, key=lambda each: (each in _ONE_NODE, "gpu" not in each))
    return found
