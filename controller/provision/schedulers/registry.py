"""The schedulers that there are, and which one a site has."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

from provision.config.settings import Settings
from provision.ssh.script import Output, pairs, script

if TYPE_CHECKING:
    from provision.schedulers.base import Scheduler, SchedulerContext

# sh that prints each one's queue, given the jobs' folders. It is sent before the classes have been imported.
_QUEUE_FILES = {
    "gridengine": ("qsub/library.sh", "gridengine/library.sh", "qsub/queue.sh"),
    "pbs": ("qsub/library.sh", "pbs/library.sh", "qsub/queue.sh"),
    "slurm": ("slurm/library.sh", "slurm/queue.sh"),
}


@cache
def schedulers() -> dict[str, type[Scheduler]]:
    """In the order tried. The first two look for themselves only where there is no sbatch.

    They are first needed after the login, so they are imported while the cluster answers.
    """
    from provision.schedulers.direct.scheduler import Direct
    from provision.schedulers.gridengine.scheduler import GridEngine
    from provision.schedulers.pbs.scheduler import Pbs
    from provision.schedulers.slurm.scheduler import Slurm

    return {each.name: each for each in (GridEngine, Pbs, Slurm, Direct)}


def queue_script() -> str:
    queries = {name: script(__file__, *files) for name, files in _QUEUE_FILES.items()}
    return script(__file__, "queues.sh", QUERIES=pairs(queries))


def job_id_variables() -> list[str]:
    return [name for each in schedulers().values() for name in each.job_id_variables]


def _candidates(settings: Settings) -> list[type[Scheduler]]:
    return [each for each in schedulers().values() if settings.playbook.scheduler in (None, each.name)]


def facts_script(settings: Settings) -> str:
    return "\n".join(each.facts_query(settings) for each in _candidates(settings))


def detect_scheduler(context: SchedulerContext, facts: Output) -> Scheduler:
    found = (each.detect(context, facts) for each in _candidates(context.settings))
    return next(filter(None, found), None) or without_queue(context)


def without_queue(context: SchedulerContext) -> Scheduler:
    """For what runs on the login node itself."""
    from provision.schedulers.direct.scheduler import Direct

    return Direct(context)
