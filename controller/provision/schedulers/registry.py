"""The schedulers that there are, and which one a site has."""

from provision.config.settings import Settings
from provision.schedulers.base import Scheduler, SchedulerContext
from provision.schedulers.direct.scheduler import Direct
from provision.schedulers.gridengine.scheduler import GridEngine
from provision.schedulers.pbs.scheduler import Pbs
from provision.schedulers.slurm.scheduler import Slurm
from provision.ssh.script import Output, pairs, script

# In the order tried. The first two look for themselves only where there is no sbatch.
SCHEDULERS: dict[str, type[Scheduler]] = {each.name: each for each in (GridEngine, Pbs, Slurm, Direct)}

QUEUE_SCRIPT = script(
    __file__, "queues.sh", QUERIES=pairs({name: each.queue_script for name, each in SCHEDULERS.items()})
)
JOB_ID_VARIABLES = [name for each in SCHEDULERS.values() for name in each.job_id_variables]


def _candidates(settings: Settings) -> list[type[Scheduler]]:
    return [each for each in SCHEDULERS.values() if settings.playbook.scheduler in (None, each.name)]


def facts_script(settings: Settings) -> str:
    return "\n".join(each.facts_query(settings) for each in _candidates(settings))


def detect_scheduler(context: SchedulerContext, facts: Output) -> Scheduler:
    found = (each.detect(context, facts) for each in _candidates(context.settings))
    return next(filter(None, found), None) or without_queue(context)


def without_queue(context: SchedulerContext) -> Scheduler:
    """For what runs on the login node itself."""
    return Direct(context)
