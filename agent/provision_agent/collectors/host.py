"""The collectors for the job's CPU, memory and disk, and for the node's."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from provision_agent.processes import ProcessTree, fields, read, status
from provision_agent.readings import Readings
from provision_agent.supervisor.schedulers import told

MIB = 1 << 20
MEASURE_EVERY_S, NODE_EVERY_S = 120, 15
# Named by the job's number, or from Slurm 26.05 by its SLUID: an s and 13 digits of Crockford's base 32.
_JOB_CGROUP = r"((?:.*?/)??(?:job_\d+|s[0-9A-HJKMNP-TV-Z]{13}))(?:/|$)"
_DISK = re.compile(rb" (?:[shv]d[a-z]+|xvd[a-z]+|nvme\d+n\d+) \d+ \d+ (\d+) \d+ \d+ \d+ (\d+)")
_INTERFACE = re.compile(rb"(?m)^ *(?!lo:|veth|docker|bond|br)[\w.-]+: *(\d+)(?: +\d+){7} +(\d+)")


def memory_cgroup(listing: str, top: Path = Path("/sys/fs/cgroup")) -> Path | None:
    """The one that the scheduler made for the job, if it did."""
    mounts = {rf"(?m)^\d+:memory:/{_JOB_CGROUP}": top / "memory", rf"(?m)^0::/{_JOB_CGROUP}": top}
    for pattern, mount in mounts.items():
        found = re.search(pattern, listing)
        if found and (mount / found[1] / "memory.stat").exists():
            return mount / found[1]
    return None


def cgroup_memory(cgroup: Path) -> int:
    """What cannot be given back under pressure, and so counts towards a kill."""
    used = fields(str(cgroup / "memory.stat"))
    names = (b"anon", b"shmem") if b"anon" in used else (b"total_rss", b"total_shmem")
    return sum(used.get(name, 0) for name in names)


class JobCollector:
    def __init__(self, tree: ProcessTree) -> None:
        self._tree, self._cgroup = tree, None
        with suppress(OSError):
            self._cgroup = memory_cgroup(os.fsdecode(read("/proc/self/cgroup")))
        counters = ("job_cpu_seconds_total", "job_disk_read_bytes_total", "job_disk_written_bytes_total")
        self._totals = dict.fromkeys(counters, 0.0)
        self._sums = dict(self._totals)
        self._shared_ratio, self._measure_at, self._measured = 1.0, 0.0, 1

    def collect(self, into: Readings, is_last: bool) -> None:
        ticks = pages = reads = writes = 0
        members = self._tree.refresh()
        for pid in members:
            with suppress(OSError, IndexError, KeyError):
                row = status(pid)
                # With its ended children.
                ticks, pages = ticks + sum(map(int, row[11:15])), pages + int(row[21])
                moved = fields(f"/proc/{pid}/io")
                reads, writes = reads + moved[b"read_bytes"], writes + moved[b"write_bytes"]
        for name, total in zip(self._totals, (ticks / os.sysconf("SC_CLK_TCK"), reads, writes)):
            # The sum drops when a process ends whose parent is not the job's.
            self._totals[name] += max(0, total - self._sums[name])
            self._sums[name] = total
            into.add(name, round(self._totals[name], 2))
        resident = pages * os.sysconf("SC_PAGE_SIZE")
        used = cgroup_memory(self._cgroup) if self._cgroup else self._unshared(members, resident)
        into.add("job_memory_used_bytes", used)
        cpus = int(told("cpus") or len(os.sched_getaffinity(0)))  # type: ignore[attr-defined,unused-ignore]
        into.add("job_cpus", cpus)
        limit = int(told("memory_mib") or 0) or int(told("memory_mib_per_cpu") or 0) * cpus
        if limit:
            into.add("job_memory_limit_bytes", limit * MIB)

    def _unshared(self, members: set[int], resident: int) -> int:
        """Forked workers each count their parent's pages. The true share is dear to read, so it is read rarely."""
        started = time.monotonic()
        has_changed = not 0.9 < resident / self._measured < 1.1
        if started >= self._measure_at + (0 if has_changed else MEASURE_EVERY_S):
            self._measured = resident or 1
            shares = [0, 0]
            for pid in members:
                with suppress(OSError, KeyError):
                    sizes = fields(f"/proc/{pid}/smaps_rollup")
                    shares = [shares[0] + sizes[b"Pss"], shares[1] + sizes[b"Rss"]]
            self._shared_ratio = shares[0] / shares[1] if shares[1] else 1
            self._measure_at = started + 1000 * (time.monotonic() - started)
        return int(resident * self._shared_ratio)


class NodeCollector:
    def __init__(self) -> None:
        self._due_at = 0.0

    def collect(self, into: Readings, is_last: bool) -> None:
        if is_last or time.monotonic() >= self._due_at:
            self._due_at = time.monotonic() + NODE_EVERY_S
            _read_node(into)


def _read_node(into: Readings) -> None:
    user, nice, system, _, _, interrupts, soft = map(int, read("/proc/stat").split(None, 8)[1:8])
    into.add("node_cpu_seconds_total", (user + nice + system + interrupts + soft) / os.sysconf("SC_CLK_TCK"))
    into.add("node_cpus", os.cpu_count() or 1)
    total, available = map(int, re.findall(rb"Mem(?:Total|Available): *(\d+)", read("/proc/meminfo")))
    into.add("node_memory_total_bytes", total * 1024)
    into.add("node_memory_used_bytes", (total - available) * 1024)
    traffic = [[int(count) for count in pair] for pair in _INTERFACE.findall(read("/proc/net/dev"))]
    for counters in Path("/sys/class/infiniband").glob("*/ports/*/counters"):
        with suppress(OSError, ValueError):
            traffic.append([4 * int(read(f"{counters}/port_{way}_data")) for way in ("rcv", "xmit")])
    into.add("node_network_receive_bytes_total", sum(pair[0] for pair in traffic))
    into.add("node_network_transmit_bytes_total", sum(pair[1] for pair in traffic))
    with suppress(OSError):
        sectors = _DISK.findall(read("/proc/diskstats"))
        for way, column in zip(("read", "written"), zip(*sectors)):
            into.add(f"node_disk_{way}_bytes_total", 512 * sum(map(int, column)))
