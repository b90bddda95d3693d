"""Pure parsers of sinfo and scontrol, for every Slurm from 17.02 on."""

import re

from provision.core.errors import last_line
from provision.core.units import whole_number
from provision.schedulers.base import Node, Partition
from provision.ssh.script import Output

_OUT_OF_SERVICE = ("down", "drain", "fail", "future", "inval", "maint", "unknown")


def parse_sinfo(text: str) -> dict[str, Partition]:
    """Lines of `%N|%P|%T|%G|%a|%l|%c|%m|%f`, one for each node of each partition."""
    partitions: dict[str, Partition] = {}
    for cells in (line.strip().split("|", 8) for line in text.splitlines()):
        if len(cells) == 9:
            node, starred, state, gres, availability, limit, cpus, memory, features = cells
            name = starred.removesuffix("*")
            partition = Partition(name, name != starred, availability == "up", limit, [])
            nodes = partitions.setdefault(name, partition).nodes
            words = () if features == "(null)" else tuple(features.split(","))
            in_service = not state.startswith(_OUT_OF_SERVICE) and not state.endswith("*")
            nodes.append(Node(node, state, in_service, parse_gres(gres), words, _count(cpus), _count(memory)))
    return partitions


def _count(text: str) -> int:
    count = whole_number(text.rstrip("+"))
    return 1 if count is None else count


def parse_gres(gres: str) -> dict[str | None, int]:
    """`gpu:a100:2(S:2,7),mps:200` is two of type a100; mps and shard are not GPUs."""
    gpus: dict[str | None, int] = {}
    for entry in re.sub(r"\([^()]*\)", "", gres).split(","):
        kind, *rest = entry.split(":")
        count = _count(rest.pop()) if rest and rest[-1].isdigit() else 1
        gpu_type = rest[0] if rest and rest[0] not in ("", "no_consume") else None
        if kind == "gpu" and count:
            gpus[gpu_type] = gpus.get(gpu_type, 0) + count
    return gpus


def parse_restarts(facts: Output) -> dict[str, int]:
    """By probe job: when slurmd last started on the node that it ran on."""
    times = {job_id: whole_number(text.strip()) for job_id, text in facts.each("slurmd").items()}
    return {job_id: moment for job_id, moment in times.items() if moment}


def parse_maintenance(reservations: str) -> list[tuple[int, int, str]]:
    found = []
    for line in reservations.splitlines():
        fields = dict(re.findall(r"\b(\w+)=(\S*)", line))
        start, end = (whole_number(fields.get(name, "")) for name in ("StartTime", "EndTime"))
        if "MAINT" in fields.get("Flags", "") and start and end:
            found.append((start, end, fields.get("Nodes", "")[:60]))
    return found


def sinfo_error(sinfo: str) -> str | None:
    # With no configuration at all, Slurm's commands are merely installed, and this is no cluster.
    unconfigured = r"configuration source|unable to status file|Unable to process configuration"
    if not sinfo.endswith("sinfo failed") or re.search(unconfigured, sinfo):
        return None
    said = sinfo.removesuffix("sinfo failed")
    return last_line(said) if said.strip() else "sinfo timed out"
