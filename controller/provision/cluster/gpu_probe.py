"""Which GPUs a cluster has. Behind a queue that takes a job, since the login node has none."""

from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.cluster.facts.node import NodeFacts, parse_node
from provision.cluster.shared_root import root_witness
from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.hardware import Gpu, Machine, capabilities_named, identify
from provision.core.jobs import NodePool
from provision.core.units import expand_nodes
from provision.core.versions import numbers
from provision.jobs.job import JobInfo
from provision.jobs.setup import SetupRequest, setup_failure, small
from provision.ssh.script import key_values, quote, script

MAX_PROBE_AGE_S = 14 * 86400
_NO_GPU_HERE = ("no_devices", "driver_not_loaded")


@frozen
class Hardware:
    machine: Machine
    pools: list[tuple[NodePool, tuple[Gpu, ...]]]
    pending: tuple[str, ...] = ()  # the pools whose probe has not run yet

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return tuple(dict.fromkeys(gpu for _, gpus in self.pools for gpu in gpus))


class NoNodeSharesRoot(Exception):
    def __init__(self, first: str) -> None:
        self.first = first


def read_hardware(cluster: Cluster, wait_s: float | None, refresh: bool = False) -> Hardware:
    """With no wait at all, not even 0, no probe is submitted."""
    playbook, login = cluster.settings.playbook, cluster.site.login
    if playbook.driver and not playbook.gpu:
        raise UsageError("a driver was stated without a GPU", "add --gpu NAME")
    stated = tuple(identify(name, playbook.driver) for name in playbook.gpu)
    scheduler = cluster.scheduler
    if stated and playbook.driver:
        nodes = tuple(expand_nodes(playbook.nodes)) or (login.name,)
        pools = scheduler.pools()
        return Hardware(login.machine, _assign(stated, pools or [NodePool("gpu", nodes)]))
    if scheduler.has_queue:
        return _probe_pools(cluster, stated, wait_s, refresh)
    nodes_facts = _read_nodes(cluster) if playbook.nodes else {login.name: login}
    kinds: dict[tuple[Gpu, ...], list[str]] = {}
    for name, facts in nodes_facts.items():
        if facts.smi and not (cluster.settings.is_local and facts.smi.fault in _NO_GPU_HERE):
            kinds.setdefault(_gpus_of(facts, stated), []).append(name)
    found = [(NodePool(names[0], tuple(names)), gpus) for gpus, names in kinds.items()]
    return Hardware(_common_machine(cluster, list(nodes_facts.values())), found)


def _assign(stated: tuple[Gpu, ...], pools: list[NodePool]) -> list[tuple[NodePool, tuple[Gpu, ...]]]:
    """Give each stated GPU to the pools that the scheduler names like it, or else to the first."""
    assigned: dict[NodePool, tuple[Gpu, ...]] = {}
    for gpu in stated:
        for pool in [pool for pool in pools if _guess(pool).capability == gpu.capability] or pools[:1]:
            assigned[pool] = (*assigned.get(pool, ()), gpu)
    return list(assigned.items())


def _guess(pool: NodePool) -> Gpu:
    for hint in pool.hints:
        if any(map(str.isdigit, hint)) and len(capabilities_named(hint)) == 1:
            return identify(hint, None)
    return Gpu(pool.gpu_type or "GPU", None, None)


def _gpus_of(facts: NodeFacts, stated: tuple[Gpu, ...]) -> tuple[Gpu, ...]:
    if facts.smi is None:
        hint = "load the module that provides it in env.setup, or state the facts with --gpu and --driver"
        raise ProvisionError(f"there is no nvidia-smi on {facts.name}", hint)
    if stated and facts.smi.cards:
        return tuple(replace(gpu, driver=facts.smi.driver) for gpu in stated)
    return facts.smi.gpus(f"on {facts.name}")


def probe_request(pool: NodePool) -> SetupRequest:
    key = f"probe-{fingerprint(pool.name)}"
    return SetupRequest("probe", key, script(__file__, "probe.sh"), small(2, 256), pool)


def ran_in(job: JobInfo, pool: NodePool) -> bool:
    """Whether this set-up job had one of the pool's GPUs, whichever pool it was sent to."""
    facts = key_values(job.node_facts.partition("\n\n")[0])
    names = [
        name for key, name in facts.items() if key.endswith("_node")
    ]  # the scheduler's, if it has its own
    names = names or [facts.get("node", ""), facts.get("node", "").partition(".")[0]]
    gpu_type = job.record.get("resources", {}).get("gpu_type")
    is_its_type = gpu_type == pool.gpu_type or job.record.get("pool") == pool.name
    return is_its_type and any(name in pool.nodes for name in names)


def _probe_pools(cluster: Cluster, stated: tuple[Gpu, ...], wait_s: float | None, refresh: bool) -> Hardware:
    pools = {probe_request(pool).key: pool for pool in cluster.scheduler.pools()}
    earlier = {key: _sighting(cluster, pool) for key, pool in pools.items()}
    if wait_s is not None:
        for pool in pools.values():
            cluster.setup_jobs.ensure(
                probe_request(pool), cluster.scheduler, lambda job: not refresh and _is_current(job, cluster)
            )
        for job in cluster.setup_jobs.wait(pools, wait_s).values():
            if job.is_over and not job.node_facts:
                raise setup_failure(job, "the GPU probe failed", "or state the facts with --gpu and --driver")
    seen = {key: _sighting(cluster, pool) or earlier[key] for key, pool in pools.items()}
    found = [
        (pool, _gpus_of(facts, stated) if (facts := seen[key]) else stated or (_guess(pool),))
        for key, pool in pools.items()
    ]
    pending = tuple(pool.name for key, pool in pools.items() if not seen[key])
    return Hardware(_common_machine(cluster, [facts for facts in seen.values() if facts]), found, pending)


def _is_current(probe: JobInfo, cluster: Cluster) -> bool:
    facts = parse_node(probe.node_facts) if probe.node_facts else None
    if not (facts and facts.smi and facts.smi.cards):
        return False
    restarted = cluster.scheduler.restarted_at(probe.id) > facts.time
    return not restarted and cluster.site.login.time - facts.time < MAX_PROBE_AGE_S


def _sighting(cluster: Cluster, pool: NodePool) -> NodeFacts | None:
    """The latest look at the pool by any job; where its nodes differ, the one with the oldest driver."""
    jobs = [
        job
        for job in cluster.setup_jobs.by_key.values()
        if job.node_facts and (ran_in(job, pool) if pool.partitions else job.record.get("pool") == pool.name)
    ]
    probed_at = max(
        (parse_node(job.node_facts).time for job in jobs if job.record["kind"] == "probe"), default=0
    )
    looks = sorted((parse_node(job.node_facts) for job in jobs), key=lambda facts: facts.time)
    by_node = {facts.name: facts for facts in looks if facts.time >= probed_at}
    return min(by_node.values(), key=lambda f: numbers((f.smi and f.smi.driver) or "9999"), default=None)


def _read_nodes(cluster: Cluster) -> dict[str, NodeFacts]:
    outputs = {}
    with root_witness(cluster) as witness:
        look = f"section node; describe_node; [ -e {quote(witness)} ]"
        nodes = expand_nodes(cluster.settings.playbook.nodes)
        for name, reading in cluster.connector.on_nodes(nodes, lambda remote: remote.run(look)).items():
            try:
                outputs[name] = reading.result()
            except (TemporaryError, LoginError) as error:  # such as a node that is reserved for others
                cluster.ui.tell("warning", f"skipping {name}: {error.cause}")
    found = {
        name: parse_node(output.section("node")) for name, output in outputs.items() if not output.status
    }
    if separate := [name for name in outputs if name not in found]:
        cluster.ui.tell(
            "note",
            f"{cluster.site.disk.folder} is not shared with {', '.join(separate)}: "
            "each is set up by its first job, or now with --node.",
        )
        if not found:
            raise NoNodeSharesRoot(separate[0])
    if not found:
        raise TemporaryError(
            "none of the playbook's nodes answers", "check `nodes`, and the site's VPN", "tcp"
        )
    return found


def _common_machine(cluster: Cluster, nodes: list[NodeFacts]) -> Machine:
    """What runs on every node that matters, the one that installs included."""
    login = cluster.site.login
    for node in nodes:
        if node.machine.arch != login.machine.arch:
            raise ProvisionError(
                f"{node.name} is {node.machine.arch}, but the login node is {login.machine.arch}",
                f"set `host` to a login node that is {node.machine.arch} too",
            )
    systems = [node.machine.system for node in (login, *nodes) if node.machine.system]
    return replace(login.machine, system=min(systems, default=None))
