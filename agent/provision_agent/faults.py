"""What a node's GPU readings say of its hardware. Pure: a job's preflight and the laptop's checks share it."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple, Tuple

CRITICAL_XIDS = (48, 64, 74, 79, 95, 119, 120, 140)
WARNING_XIDS = (62, 63, 92, 94)
PROGRAM_XIDS = (13, 31, 43)  # the user's code, never the node
NEAR_LIMIT_CELSIUS = 3
BUSY_RATIO = 0.3  # an idle card narrows its link to save power
MANY_REPLAYS = 100
HARDWARE_SLOWDOWNS = ("hardware", "thermal", "power_brake")
Row = Tuple[str, "dict[str, str]", float]


class Fault(NamedTuple):
    check: str
    status: str
    gpu: str | None
    detail: str


def faults_of(latest: Iterable[Row], earlier: Iterable[Row] = ()) -> list[Fault]:
    """Counters that survive from long ago count only by what they have risen since `earlier`."""
    cards, before = _by_gpu(latest), _by_gpu(earlier)
    node = cards.pop(None, {})
    found = [fault for gpu, card in cards.items() for fault in _card_faults(gpu, card, before.get(gpu, card))]
    asked, seen = node.get("job_gpus", 0), node.get("job_visible_gpus")
    if seen is not None and seen < asked:
        detail = f"the driver shows {seen:.0f} of the job's {asked:.0f} GPUs"
        found.append(Fault("gpu_present", "critical", None, detail))
    for name, _, reason in (key.partition(" ") for key in node):
        if name == "node_driver_error":
            # A node with no GPU has no driver loaded either. Only one that has a driver can have a mismatch.
            status = "critical" if asked or "mismatch" in reason else "warn"
            found.append(Fault("gpu_present", status, None, f"the driver does not load: {reason}"))
    return found


def _by_gpu(rows: Iterable[Row]) -> dict[str | None, dict[str, float]]:
    cards: dict[str | None, dict[str, float]] = {}
    for name, labels, value in rows:
        kind = labels.get("reason") or labels.get("xid")
        cards.setdefault(labels.get("gpu"), {})[f"{name} {kind}" if kind else name] = value
    return cards


def _card_faults(gpu: str | None, card: dict[str, float], before: dict[str, float]) -> Iterator[Fault]:
    def now(name: str, otherwise: float = 0) -> float:
        return card.get(f"gpu_{name}", otherwise)

    def rise(name: str) -> float:
        return now(name) - before.get(f"gpu_{name}", now(name))

    celsius, limit = now("temperature_celsius"), now("slowdown_temperature_celsius") or float("inf")
    width, widest = now("pcie_link_width"), now("pcie_max_link_width")
    is_narrowed = 0 < width < widest and now("utilization_ratio") >= BUSY_RATIO
    errors = now("ecc_uncorrected_errors_total")
    replays, link_errors = rise("pcie_replays_total"), rise("nvlink_errors_total")
    slowdowns = ", ".join(reason for reason in HARDWARE_SLOWDOWNS if now(f"throttled {reason}"))
    heat = f"is at {celsius:.0f} C, and slows itself at {limit:.0f} C"
    signs = [
        (not now("up", 1), "gpu_present", "critical", "has fallen off the bus, or does not answer"),
        (errors, "gpu_ecc", "critical", f"has had {errors:.0f} uncorrected ECC errors"),
        (now("remap_failed"), "gpu_row_remap", "critical", "has a memory row that could not be remapped"),
        (now("remap_pending"), "gpu_row_remap", "warn", "needs a reset to remap a memory row"),
        (slowdowns, "gpu_slowdown", "warn", f"is slowed by its hardware ({slowdowns})"),
        (celsius >= limit, "gpu_temperature", "critical", heat),
        (limit > celsius >= limit - NEAR_LIMIT_CELSIUS, "gpu_temperature", "warn", heat),
        (is_narrowed, "gpu_pcie", "warn", f"runs on {width:.0f} of {widest:.0f} PCIe lanes"),
        (replays >= MANY_REPLAYS, "gpu_pcie", "warn", f"has replayed {replays:.0f} PCIe packets"),
        (link_errors > 0, "gpu_nvlink", "warn", f"has had {link_errors:.0f} NVLink errors"),
    ]
    for xids, check, status in (
        (CRITICAL_XIDS, "gpu_xid", "critical"),
        (WARNING_XIDS, "gpu_xid", "warn"),
        (PROGRAM_XIDS, "job_xid", "warn"),
    ):
        signs += [(now(f"xid_errors_total {xid}"), check, status, f"reported Xid {xid}") for xid in xids]
    for is_so, check, status, detail in signs:
        if is_so:
            yield Fault(check, status, gpu, f"GPU {gpu} {detail}")
