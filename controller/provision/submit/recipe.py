"""What a job's folder keeps so that the job can be run again, whatever has become of the project."""

from dataclasses import asdict

from provision.config.schema import Project
from provision.core import records
from provision.core.records import Record
from provision.environments.description import describe_env
from provision.jobs.job import RECIPE_FILE
from provision.submit.plan import Plan

# None of these names a file on the laptop, or builds anything.
_SECTIONS = {
    "env": {"vars", "modules", "setup", "tmpdir", "git"},
    "job": {"gpus", "cpus", "memory", "time", "stage", "preflight"},
    "metrics": {"interval", "patterns", "tensorboard"},
}


def recipe_files(plan: Plan) -> dict[str, str]:
    if plan.request.role:
        return {}
    recipe = {
        "program": asdict(plan.program),
        "project": lasting_keys(plan.cluster.settings.project),
        "env": plan.env and (plan.env.kept or describe_env(plan.cluster, plan.env)),
    }
    return {RECIPE_FILE: records.encode(recipe)}


def lasting_keys(project: Project) -> Record:
    """Those of a project's file that say how a job runs, and not where or as whom."""
    sections = {
        name: {key: value for key, value in getattr(project, name).given().items() if key in keys}
        for name, keys in _SECTIONS.items()
    }
    return sections | {"datasets": project.datasets, "outputs": project.outputs}
