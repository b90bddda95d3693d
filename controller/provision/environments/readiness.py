"""Making sure, at little cost, that a job has an environment to run in."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import read_hardware
from provision.core.hardware import Gpu
from provision.environments.job_env import JobEnv
from provision.environments.proof import note_status
from provision.environments.requirements.spec import EnvSpec
from provision.environments.result import ProvisionOptions
from provision.environments.runtimes.registry import runtime_of
from provision.environments.saved_flags import stand_in_for
from provision.environments.versions import Selection, current_version, finished_versions

_UNPROVEN = ProvisionOptions(proof="none", monitor=False, is_for_job=True)


def ensure_env(given: Cluster, has_gpus: bool, env_spec: EnvSpec, dry_run: bool) -> JobEnv:
    """It is built first if it is missing, or not what the project now asks for."""
    cluster, warnings = _with_env_chosen(given, has_gpus, env_spec), []
    name, runtime, is_new = cluster.env_name, runtime_of(cluster), False
    if Selection.of(cluster, name).is_rolled_back:
        warnings = [f"the environment {name} is rolled back, until `provision` is run again"]
    elif runtime.is_current(env_spec):
        if not dry_run and name == given.env_name:
            runtime.write_activation([])
    elif dry_run:
        warnings = [f"the environment {name} would be set up first"]
    else:
        from provision.environments.provisioning import provision  # a quarter of a submit's imports

        cluster.ui.tell("note", f"Setting up the environment {name} first.")
        for note in env_spec.notes:
            cluster.ui.tell("warning", note)
        warnings = provision(cluster, env_spec, _UNPROVEN).as_json()["warnings"]
        is_new = True
    if not dry_run and not is_new:
        note_status(cluster, name)
    env = runtime.wrap()
    if has_gpus and env.is_container:
        warnings += runtime.check_gpus(read_hardware(cluster, wait_s=None))
    return replace(env, warnings=warnings)


def env_misfit(given: Cluster, env_spec: EnvSpec) -> Callable[[Gpu], str | None]:
    """Says why a GPU job's environment, as it is now, cannot run on a GPU."""
    return partial(runtime_of(_with_env_chosen(given, True, env_spec)).misfit, env_spec=env_spec)


def envs_by_age(cluster: Cluster) -> list[str]:
    """The newest first."""
    built = [
        (version.record["created"], name)
        for name in cluster.site.versions
        if (version := current_version(cluster, name))
    ]
    return [name for _, name in sorted(built, reverse=True)]


def _with_env_chosen(cluster: Cluster, has_gpus: bool, env_spec: EnvSpec) -> Cluster:
    env = cluster.settings.playbook.env
    if Selection.of(cluster, cluster.env_name).default or env.name or not runtime_of(cluster).is_built:
        return cluster
    if name := stand_in_for(cluster):
        return cluster.with_env(name)
    if has_gpus or cluster.settings.project_name:
        return cluster
    # None should be built for a job with no GPU alone. It borrows one, but never changes it.
    others = (cluster.with_env(name) for name in envs_by_age(cluster))
    return next((each for each in others if _can_borrow(each, env_spec)), cluster)


def _can_borrow(cluster: Cluster, env_spec: EnvSpec) -> bool:
    selection = Selection.of(cluster, cluster.env_name)
    version = finished_versions(cluster, cluster.env_name)[str(selection.default)]
    is_a_projects = cluster.env_name in cluster.projects.names and version.contents != env_spec.contents
    return not is_a_projects and (selection.is_rolled_back or runtime_of(cluster).is_current(env_spec))
