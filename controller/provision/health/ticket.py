"""`provision health ticket`: a message for the administrators, with what they will ask for. It is never sent."""

from datetime import datetime, timezone

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError
from provision.health.checks.gpu import check_gpus
from provision.metrics.snapshot import ClusterSnapshot


def draft(cluster: Cluster, snapshot: ClusterSnapshot, only: str | None) -> str:
    faults: dict[str, list[str]] = {node: [] for node in cluster.site.excluded}
    for check in check_gpus(snapshot):
        if check.status != "ok" and check.node:
            faults.setdefault(check.node, []).append(check.detail)
    nodes = [node for node in sorted(faults) if only in (None, node)]
    if not nodes:
        cause = f"no GPU fault is known{f' on {only}' if only else ''}"
        raise UsageError(cause, "`provision health` reads the GPUs that your jobs have seen")
    lines = [f"Subject: GPU fault on {', '.join(nodes)} ({cluster.settings.name})", "", "Hello,"]
    for node in nodes:
        lines += ["", f"My jobs found this on {node}, by NVML:"]
        lines += [f"  - {fault}" for fault in faults[node] or [cluster.site.excluded[node].reason]]
        lines += _evidence(snapshot, node)
    closing = "Could you take a look? `nvidia-smi -q` and the kernel's log on the node should show the same."
    return "\n".join([*lines, "", closing, "", "Thank you,", cluster.site.user])


def _evidence(snapshot: ClusterSnapshot, node: str) -> list[str]:
    numbers, seen = {job.id: job.scheduler_id for job in snapshot.tasks}, []
    cards: dict[str, dict[str, str]] = {}
    for stream, view in snapshot.recent_gpu_views():
        if view.node == node:
            cards |= {each["uuid"]: each for each in view.labels_of("gpu_info")}
            moment = datetime.fromtimestamp(view.heard_at, timezone.utc).strftime("%Y-%m-%d %H:%M UTC")
            job = f", in job {numbers.get(stream.job) or stream.job}" if stream.job else ""
            seen.append(f"  Last read at {moment}{job}")
    described = [
        f"  GPU {each['gpu']}: {each['model']}, {uuid}, driver {each['driver']}"
        for uuid, each in cards.items()
    ]
    return [*described, *seen[:3]]
