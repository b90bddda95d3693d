"""Making sure, at little cost, that a job has an environment to run in."""

from dataclasses import dataclass, field

from provision.cluster import Cluster
from provision.gpus.survey import read_hardware
from provision.provisioning.outcome import Options
from provision.provisioning.run import provision_open
from provision.requirements.wanted import Wanted
from provision.steps import activation
from provision.steps.choices import Choices, stand_in_for
from provision.steps.planner import Planner
from provision.steps.status import note_status
from provision.steps.supply import Supply
from provision.steps.versions import Selection, current_version, finished_versions
from provision.submitting.placement import Placement

_UNPROVEN = Options(proof="none", monitor=False)


@dataclass(frozen=True)
class JobEnv:
    """An environment as it is now. A job keeps this, whatever becomes of the environment."""

    name: str
    versions: list[str]
    python: str
    activation: str
    warnings: list[str] = field(default_factory=list)


def ensure_env(placement: Placement, wanted: Wanted, dry_run: bool) -> JobEnv:
    """It is built first if it is missing, or not what the project now asks for."""
    cluster, warnings = _with_env_chosen(placement, wanted), []
    name = cluster.env_name
    if Selection.of(cluster, name).is_rolled_back:
        warnings = [f"the environment {name} is rolled back, until `provision` is run again"]
    elif _is_current(cluster, wanted):
        if not dry_run and name == placement.cluster.env_name:
            activation.write_activation(cluster, activation.existing_prefix(cluster))
    elif dry_run:
        warnings = [f"the environment {name} would be set up first"]
    else:
        cluster.dialogue.tell("note", f"Setting up the environment {name} first.")
        for note in wanted.notes:
            cluster.dialogue.tell("warning", note)
        return _as_it_is(cluster, provision_open(cluster, wanted, _UNPROVEN).as_json()["warnings"])
    if not dry_run:
        note_status(cluster, name)
    return _as_it_is(cluster, warnings)


def envs_by_age(cluster: Cluster) -> list[str]:
    """The newest first."""
    built = [
        (version.record["created"], name)
        for name in cluster.site.versions
        if (version := current_version(cluster, name))
    ]
    return [name for _, name in sorted(built, reverse=True)]


def _with_env_chosen(placement: Placement, wanted: Wanted) -> Cluster:
    cluster, env = placement.cluster, placement.cluster.settings.playbook.env
    if Selection.of(cluster, cluster.env_name).default or env.name or env.existing:
        return cluster
    if name := stand_in_for(cluster):
        return cluster.with_env(name)
    if placement.gpus or cluster.settings.project_name:
        return cluster
    # None should be built for a job with no GPU alone. It borrows one, but never changes it.
    others = (cluster.with_env(name) for name in envs_by_age(cluster))
    return next((each for each in others if _can_borrow(each, wanted)), cluster)


def _can_borrow(cluster: Cluster, wanted: Wanted) -> bool:
    selection = Selection.of(cluster, cluster.env_name)
    version = finished_versions(cluster, cluster.env_name)[str(selection.default)]
    is_a_projects = cluster.env_name in cluster.projects.names and version.contents != wanted.contents
    return not is_a_projects and (selection.is_rolled_back or _is_current(cluster, wanted))


def _as_it_is(cluster: Cluster, warnings: list[str]) -> JobEnv:
    name, existing = cluster.env_name, activation.existing_prefix(cluster)
    selection = Selection.of(cluster, name)
    prefix = existing or cluster.layout.prefix(name, selection.default or "")
    script = activation.activation_script(cluster, existing, selection)
    return JobEnv(
        name, [] if existing else sorted(selection.versions), f"{prefix}/bin/python", script, warnings
    )


def _is_current(cluster: Cluster, wanted: Wanted) -> bool:
    if cluster.settings.playbook.env.existing:
        return activation.is_written(cluster)
    if not Selection.of(cluster, cluster.env_name).default:
        return False
    choices = Choices(cluster, wanted)
    hardware = read_hardware(choices.cluster, wait_s=None)
    supply = Supply(choices.cluster, hardware.machine, dry_run=True, queue_wait_s=0)
    return Planner(choices.cluster, choices.wanted, supply, upgrade=False, dry_run=True).is_satisfied(
        hardware
    )
