"""Whether the environment is whole, and still fits the driver that the latest job saw."""

from collections.abc import Iterator

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError
from provision.core.hardware import Gpu, identify
from provision.environments.readiness import envs_by_age
from provision.environments.runtimes.registry import runtime_of
from provision.environments.versions import EnvCheck, Selection
from provision.health.check import Check
from provision.metrics.snapshot import ClusterSnapshot


def env_in_use(cluster: Cluster) -> str | None:
    return (
        cluster.env_name
        if Selection.of(cluster, cluster.env_name).default
        else next(iter(envs_by_age(cluster)), None)
    )


def check_environment(cluster: Cluster, snapshot: ClusterSnapshot) -> Iterator[Check]:
    runtime = runtime_of(cluster)
    if runtime.is_built:
        runtime = runtime_of(cluster.with_env(env_in_use(cluster) or cluster.env_name))
    name, found = runtime.name, runtime.verify()
    if problem := next((each.problem for each in found.values() if each.problem), None):
        advice = (
            "run `provision`, which repairs it"
            if runtime.is_built
            else "repair it, or leave out `env.existing`"
        )
        yield Check("environment", "critical", f"{name} is damaged: {problem}", advice)
    elif found:
        yield Check("environment", "ok", f"{name} is whole, and torch loads")
        if seen := _latest_gpu(snapshot, name):
            yield _driver(
                cluster, found.get(None) or found[Selection.of(cluster, name).version_for(seen[0])], *seen
            )


def _latest_gpu(snapshot: ClusterSnapshot, env: str) -> tuple[Gpu, str] | None:
    jobs = [job for job in snapshot.tasks if job.record["env"] == env and job.record["gpus"] and job.began]
    for job in sorted(jobs, key=lambda job: -(job.began or 0))[:5]:
        for view in snapshot.views_of_job(job):
            for labels in view.labels_of("gpu_info"):
                try:
                    return identify(labels["model"], labels["driver"]), view.node
                except UsageError:
                    return Gpu(labels["model"], None, labels["driver"]), view.node
    return None


def _driver(cluster: Cluster, installed: EnvCheck, gpu: Gpu, node: str) -> Check:
    if installed.cuda and (problem := installed.misfit((gpu,))):
        return Check("driver", "critical", f"on {node}, {problem}", "run `provision --refresh`", node)
    proven = {
        driver
        for job in cluster.setup_jobs.by_key.values()
        if job.succeeded
        for driver in job.record.get("drivers", [])
    }
    if proven and gpu.driver not in proven:
        detail = f"{node} now has driver {gpu.driver}, which should fit but has not been proven"
        return Check("driver", "warn", detail, "run `provision --refresh`", node)
    return Check("driver", "ok", f"torch {installed.torch} fits driver {gpu.driver} on {node}", node=node)
