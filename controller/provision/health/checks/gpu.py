"""Each node's GPUs, by the newest reading of each within the last day."""

from collections import defaultdict
from collections.abc import Iterator

from provision.core.formatting import span
from provision.core.safe_text import name_or
from provision.health.check import Check, graded
from provision.metrics.snapshot import EARLIER_S, ClusterSnapshot, NodeView
from provision_agent.faults import Fault, faults_of

# Each check, a reading without which it has nothing to say, and how it reads when all is well.
_CHECKS = {
    "gpu_present": ("gpu_up", "its GPUs answer"),
    "gpu_ecc": ("gpu_ecc_uncorrected_errors_total", "no uncorrected ECC error"),
    "gpu_row_remap": ("gpu_remap_pending", "no row remap has failed or is pending"),
    "gpu_slowdown": ("gpu_throttled", "no hardware slowdown"),
    "gpu_temperature": ("gpu_slowdown_temperature_celsius", "below the cards' own limit"),
    "gpu_pcie": ("gpu_pcie_link_width", "full width, and few replays"),
    "gpu_nvlink": ("gpu_nvlink_errors_total", "no new NVLink error"),
    "gpu_xid": ("gpu_info", "no Xid that points to the hardware"),
}
_YOUR_CODE = "that points to the program, often an index out of range; the node is not at fault"
STALE_S = 300


def check_gpus(snapshot: ClusterSnapshot) -> Iterator[Check]:
    faults: dict[str, dict[Fault, str]] = defaultdict(dict)  # by node, each with when it was seen
    read: dict[str, set[str]] = defaultdict(set)
    known: set[tuple[str, str | None]] = set()
    running = {job.id for job in snapshot.running}
    for stream, view in snapshot.recent_gpu_views():
        age_s = snapshot.fetched_at - view.heard_at
        is_live = stream.job in running and not stream.note.get("ended_ms")
        rows = [row for row in view.rows() if is_live or (view.node, row[1].get("uuid") or None) not in known]
        is_newest = (view.node, None) not in known
        known |= {(view.node, labels.get("uuid") or None) for _, labels, _ in view.rows()}
        read[view.node] |= {name for name, _, _ in rows}
        for fault in [*faults_of(rows, view.rows(EARLIER_S)), *(_mute_driver(view) if is_newest else [])]:
            if fault.check != "job_xid":
                faults[view.node].setdefault(fault, f" ({span(age_s)} ago)" if age_s > STALE_S else "")
            elif stream.job and age_s < 3600:
                yield Check("job_xid", "warn", fault.detail, _YOUR_CODE, job=stream.job)
    for node in sorted(read):
        yield from _of_node(node, faults[node], read[node])


def _mute_driver(view: NodeView) -> list[Fault]:
    is_mute = view.value("agent_collector_success", collector="gpu") == 0
    is_mute &= not view.values("node_driver_error")  # which is a fault of its own
    return [Fault("gpu_present", "warn", None, "the driver hangs, or cannot be asked")] if is_mute else []


def _of_node(node: str, faults: dict[Fault, str], read: set[str]) -> Iterator[Check]:
    exclude = f"provision health exclude {name_or('NODE', node)}"
    advice = f"`{exclude}` keeps jobs off it; `provision health ticket` drafts a report"
    for name, (needed, all_well) in _CHECKS.items():
        own = {fault: when for fault, when in faults.items() if fault.check == name}
        if own or needed in read:
            detail = "; ".join(fault.detail + when for fault, when in own.items()) or all_well
            status = graded(any(fault.status == "critical" for fault in own), own)
            yield Check(name, status, detail, advice, node)
