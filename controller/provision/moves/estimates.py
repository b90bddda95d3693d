"""Whether a cluster could run a job, how long it would wait there, and when that is worth a move."""

import time

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError
from provision.core.formatting import span
from provision.core.frozen import frozen
from provision.core.hardware import names_type
from provision.core.jobs import Allocation
from provision.core.records import Record
from provision.ssh.script import script
from provision.submit import staging
from provision.submit.datasets import locate_datasets
from provision.submit.plan import Origin, Plan, new_id, plan_job
from provision.submit.program import Program
from provision.submit.provenance import Provenance
from provision.submit.request import Request

AT_ONCE_S = 60  # a scheduler's own pace; estimates below it are all the same
LEAST_GAIN_S = 600  # a move costs the job its place in the queue


@frozen
class Offer:
    plan: Plan  # with no code
    wait_s: float | None  # None if it is full, and gives no estimate
    data: frozenset[str]  # what jobs get from the project's folder there

    @property
    def rank(self) -> float:
        return float("inf") if self.wait_s is None else self.wait_s * (self.wait_s > AT_ONCE_S)

    def __str__(self) -> str:
        if self.wait_s is None:
            return "is full, with no estimate"
        return f"can start it in about {span(self.wait_s)}" if self.rank else "can start it now"


def clock_ahead_s(cluster: Cluster) -> float:
    """Of one whose facts have just been read."""
    return cluster.site.login.time - time.time()


def make_offer(cluster: Cluster, request: Request, program: Program, project: str, ahead_s: float) -> Offer:
    """It asks the scheduler once, and writes nothing. Raises UsageError if the job cannot run there."""
    origin = Origin(None, None, Provenance(), None)
    plan = plan_job(cluster, request, program, new_id(request, program), dry_run=True, origin=origin)
    data = frozenset() if program.folder else _data_there(plan.cluster, project)
    if (start := plan.cluster.scheduler.start_time(plan.spec)) is not None:
        return Offer(plan, max(0, start - ahead_s - time.time()), data)
    rows = cluster.scheduler.free_gpus(
        None if cluster.scheduler.has_queue else plan.allocation.resources.node
    )
    return Offer(plan, 0 if any(has_room(row, plan.allocation) for row in rows) else None, data)


def _data_there(cluster: Cluster, project: str) -> frozenset[str]:
    _, problems = locate_datasets(cluster, project, must_exist=False)
    if problems:
        cause = problems[0].removesuffix(", so it is not linked")
        raise UsageError(cause, "correct `datasets` in provision.yaml, or bring it with `push` or `run`")
    layout, keys = cluster.layout, cluster.settings.project
    body = script(
        staging.__file__,
        "shared.sh",
        FOLDER=layout.project(project),
        LIST=layout.project_note(project, "shared"),
    )
    return frozenset(cluster.remote.run(body).section("shared").splitlines()) - {
        *keys.outputs,
        *keys.datasets,
    }


def has_room(row: Record, allocation: Allocation) -> bool:
    """In a row of `Scheduler.free_gpus`, which is a node's or a partition's."""
    gpus, asked = allocation.gpus, allocation.resources
    if "node" in row:
        fitting = sum(not card["holder"] and card["index"] in allocation.fitting_gpus for card in row["gpus"])
        return not row["unreachable"] and min(fitting, row["free"]) >= gpus
    if asked.partition and row["partition"] not in asked.partition.split(","):
        return False
    if allocation.pools and row["type"] not in (pool.gpu_type for pool in allocation.pools):
        return False
    if asked.gpu_type and row["type"] and not names_type(asked.gpu_type, row["type"]):
        return False
    is_free = row["most_on_one_node"] >= gpus and row["free"] >= gpus * allocation.nodes
    return bool(is_free and not row["jobs_waiting"])


def is_much_earlier(there_s: float | None, here_s: float | None) -> bool:
    """Where it has no estimate, a job gives up its place only for a start at once."""
    if there_s is None:
        return False
    if here_s is None:
        return there_s <= AT_ONCE_S
    return here_s - there_s >= LEAST_GAIN_S and there_s <= here_s / 2
