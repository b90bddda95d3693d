"""A site's queues and nodes, from qstat and pbsnodes. Their JSON is often invalid, so their text is read. Pure."""

import re
from collections import defaultdict
from dataclasses import field

from provision.core.frozen import frozen
from provision.schedulers.base import Node, Partition
from provision.schedulers.qsub.options import count_in, hours_text, mebibytes_in, seconds_in
from provision.schedulers.qsub.site import QueueSite, Selector
from provision.ssh.script import Output

Attributes = dict[str, str]
_HAS = "resources_available."
_OUT_OF_SERVICE = re.compile("down|offline|unknown|stale|unresolvable|maintenance")
_FIRST_RELEASE = 12  # Torque has the same commands, and stops at 7


@frozen
class PbsSite(QueueSite):
    implied_gpus: dict[str, int] = field(default_factory=dict)  # by queue: what a job gets without asking
    shared_with_nobody: frozenset[str] = frozenset()  # the queues whose nodes always go to one job
    largest: dict[str, Attributes] = field(default_factory=dict)  # each queue's resources_max
    reservations: dict[str, Partition] = field(default_factory=dict)  # queues that are used only by name

    def queue(self, name: str) -> Partition:
        return self.reservations.get(name) or super().queue(name)


def parse_objects(text: str) -> dict[str, Attributes]:
    """Each has a line with its name, and then indented lines of `key = value`."""
    found: dict[str, Attributes] = {}
    attributes: Attributes = {}
    for line in text.splitlines():
        if line[:1].strip():
            attributes = found[re.sub(r"^(Job Id|Queue|Server): ", "", line).strip()] = {}
        elif " = " in line:
            key, _, value = line.strip().partition(" = ")
            attributes[key] = value
    return found


def is_pbs(facts: Output) -> bool:
    version = re.search(r"pbs_version = \D*(\d{1,9})", facts.section("pbs-server"))
    return bool(version and int(version[1]) >= _FIRST_RELEASE)


def parse_site(facts: Output, gpu: str) -> PbsSite:
    server = next(iter(parse_objects(facts.section("pbs-server")).values()), {})
    queues, hosts = parse_objects(facts.section("pbs-queues")), _hosts(facts.section("pbs-nodes"), gpu)
    user, *groups = facts.section("pbs-user").split() or [""]
    routing = {
        key.partition(".")[2] for each in queues.values() for key in each if key.startswith("default_chunk.")
    }
    words = {name: _words(keys, routing) for name, keys in hosts.items()}
    nodes = {name: _node(name, keys, words[name], gpu) for name, keys in hosts.items()}
    found, implied, exclusive, largest, waiting = {}, {}, set(), {}, {}
    for name, queue in queues.items():
        ends = [each for each in _destinations(name, queues) if _may_use(queues[each], user, groups)]
        if not ends or queue.get("from_route_only") == "True" or not _may_use(queue, user, groups):
            continue
        members = [*dict.fromkeys(host for each in ends for host in _members(each, queues[each], hosts))]
        settings = server | (queues[ends[0]] if len(ends) == 1 else {}) | queue
        largest[name] = _under(settings, "resources_max.")
        offered = [
            _without_gpus(nodes[host]) if largest[name].get(gpu) == "0" else nodes[host] for host in members
        ]
        is_up = any(queue.get("enabled") == queues[each].get("started") == "True" for each in ends)
        limit = _time_limit([server | queues[each] | _under(queue, "", "resources_max.") for each in ends])
        found[name] = Partition(name, name == server.get("default_queue"), is_up, limit, offered)
        implied[name] = (
            count_in(settings.get(f"default_chunk.{gpu}") or settings.get(f"resources_default.{gpu}")) or 0
        )
        is_forced = all(hosts[host].get("sharing", "").endswith(("excl", "exclhost")) for host in members)
        if is_forced or "excl" in settings.get("resources_default.place", ""):
            exclusive.add(name)
        counts = (
            re.search(r"Queued:(\d{1,9})", queues[each].get("state_count", "")) for each in {name, *ends}
        )
        waiting[name] = sum(int(each[1]) for each in counts if each)
    reservations = {name: found.pop(name) for name in [*found] if re.fullmatch(r"[RSM]\d+", name)}
    return PbsSite(
        {name: queue for name, queue in found.items() if queue.nodes},
        gpu,
        {word: selector for each in words.values() for word, selector in each.items()},
        {name: _free(keys, gpu) for name, keys in hosts.items()},
        waiting,
        implied,
        frozenset(exclusive),
        largest,
        reservations,
    )


def _under(attributes: Attributes, prefix: str, only: str = "") -> Attributes:
    return {
        key.removeprefix(prefix): value for key, value in attributes.items() if key.startswith(only or prefix)
    }


def _hosts(text: str, gpu: str) -> dict[str, Attributes]:
    """A host may be split into vnodes, one for each socket."""
    parts: dict[str, list[Attributes]] = defaultdict(list)
    for name, keys in parse_objects(text).items():
        parts[keys.get(f"{_HAS}host", name)].append(keys)
    hosts = {}
    for name, vnodes in parts.items():
        hosts[name] = {key: value for each in reversed(vnodes) for key, value in each.items()}
        for key in (f"{_HAS}{gpu}", f"{_HAS}ncpus", f"resources_assigned.{gpu}"):
            hosts[name][key] = str(sum(count_in(each.get(key)) or 0 for each in vnodes))
        hosts[name][f"{_HAS}mem"] = f"{sum(mebibytes_in(each.get(f'{_HAS}mem')) or 0 for each in vnodes)}mb"
    return hosts


def _words(host: Attributes, routing: set[str]) -> dict[str, Selector]:
    """The values that may name its GPUs. Other resources name racks and switches."""
    return {
        value: (name, value)
        for name, value in _under(host, _HAS).items()
        if name not in routing and re.search(r"(?i)gpu|accel|model|type|class", name)
        if re.fullmatch(r"[\w.+-]+", value) and value not in ("True", "False") and mebibytes_in(value) is None
    }


def _node(name: str, host: Attributes, words: dict[str, Selector], gpu: str) -> Node:
    gpu_type = next((word for word, (key, _) in words.items() if re.search("(?i)gpu|accel", key)), None)
    count, state = int(host[f"{_HAS}{gpu}"]), host.get("state", "free")
    return Node(
        name,
        state,
        not _OUT_OF_SERVICE.search(state),
        {gpu_type: count} if count else {},
        tuple(word for word in words if word != gpu_type),
        int(host[f"{_HAS}ncpus"]),
        mebibytes_in(host[f"{_HAS}mem"]) or 0,
    )


def _without_gpus(node: Node) -> Node:
    return Node(node.name, node.state, node.in_service, {}, node.features, node.cpus, node.memory_mib)


def _free(host: Attributes, gpu: str) -> int:
    left = int(host[f"{_HAS}{gpu}"]) - int(host[f"resources_assigned.{gpu}"])
    return max(0, left) if host.get("state") == "free" else 0


def _destinations(name: str, queues: dict[str, Attributes]) -> list[str]:
    """The execution queues that a job in this one may end up in."""
    seen, ends = [name], []
    for each in seen:
        if queues[each].get("queue_type", "").lower().startswith("e"):
            ends.append(each)
        onward = queues[each].get("route_destinations", "").split(",")
        seen += [other for other in onward if other in queues and other not in seen]
    return ends


def _may_use(queue: Attributes, user: str, groups: list[str]) -> bool:
    def allows(kind: str, names: list[str]) -> bool:
        listed = [each.partition("@")[0].lstrip("+") for each in queue.get(f"acl_{kind}s", "").split(",")]
        return queue.get(f"acl_{kind}_enable") != "True" or bool({"*", *names} & {*listed})

    return allows("user", [user]) and allows("group", groups)


def _members(name: str, queue: Attributes, hosts: dict[str, Attributes]) -> list[str]:
    """Sites tie nodes to a queue by the node's `queue`, or by a resource that the queue adds to every chunk."""
    own = [host for host, keys in hosts.items() if keys.get("queue") == name]
    needs = {
        key: value for key, value in _under(queue, "default_chunk.").items() if mebibytes_in(value) is None
    }
    return [
        host
        for host in own or (host for host, keys in hosts.items() if "queue" not in keys)
        if all(value in hosts[host].get(_HAS + key, "False").split(",") for key, value in needs.items())
    ]


def _time_limit(queues: list[Attributes]) -> str:
    limits = [seconds_in(each.get("resources_max.walltime")) for each in queues]
    return "infinite" if None in limits else hours_text(max(filter(None, limits)))
