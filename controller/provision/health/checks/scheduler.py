"""Nodes that are out of service, and maintenance ahead."""

from collections.abc import Iterator

from provision.cluster.cluster import Cluster
from provision.core.formatting import counted, some, span
from provision.health.check import Check, graded

MAINTENANCE_AHEAD_S = 7 * 86400


def check_scheduler(cluster: Cluster) -> Iterator[Check]:
    scheduler = cluster.scheduler
    if scheduler.has_queue:
        yield Check("scheduler", "ok", f"{scheduler.title} answers")
    if problems := scheduler.node_problems():
        yield _nodes({name: problem for name, problem in problems.items() if problem}, len(problems))
    if (planned := scheduler.maintenance()) is not None:
        yield maintenance(planned, cluster.site.login.time)


def _nodes(out: dict[str, str], total: int) -> Check:
    listed = some([f"{name} is {state}" for name, state in out.items()])
    nodes = counted(total, "node")
    detail = f"{len(out)} of {nodes} out of service: {listed}" if out else f"{nodes} in service"
    advice = "expect a longer wait, or use another --partition"
    return Check("nodes", graded(len(out) == total, out), detail, advice, ",".join([*out][:20]) or None)


def maintenance(planned: list[tuple[int, int, str]], now: int) -> Check:
    ahead = [each for each in planned if each[1] > now]
    if not ahead or min(ahead)[0] - now > MAINTENANCE_AHEAD_S:
        return Check("maintenance", "ok", "none is planned within a week")
    begins, ends, nodes = min(ahead)
    if begins <= now:
        detail = f"maintenance of {nodes} goes on for {span(ends - now)}"
        return Check("maintenance", "warn", detail, "jobs there wait for it")
    advice = f"a job with a --time over {span(begins - now)} will not start until it is over"
    return Check("maintenance", "warn", f"maintenance of {nodes} begins in {span(begins - now)}", advice)
