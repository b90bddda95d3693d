"""Whether the environment is whole, and still fits the driver that the latest job saw."""

from collections.abc import Iterator

from provision.builds.hardware import Gpu, identify
from provision.cluster import Cluster
from provision.errors import BadInput
from provision.health.check import Check
from provision.monitoring.scene import Scene
from provision.steps.activation import existing_prefix
from provision.steps.versions import Examination, Selection, examine
from provision.submitting.readiness import envs_by_age


def env_in_use(cluster: Cluster) -> str | None:
    return (
        cluster.env_name
        if Selection.of(cluster, cluster.env_name).default
        else next(iter(envs_by_age(cluster)), None)
    )


def check_environment(cluster: Cluster, scene: Scene) -> Iterator[Check]:
    existing = existing_prefix(cluster)
    if not (name := cluster.env_name if existing else env_in_use(cluster)):
        return
    selection = Selection.of(cluster, name)
    prefixes = {version: cluster.layout.prefix(name, version) for version in sorted(selection.versions)}
    found = examine(cluster, [existing] if existing else [*prefixes.values()], as_it_is=bool(existing))
    if problem := next((each.problem for each in found.values() if each.problem), None):
        advice = "repair it, or leave out `env.existing`" if existing else "run `provision`, which repairs it"
        yield Check("environment", "critical", f"{name} is damaged: {problem}", advice)
        return
    yield Check("environment", "ok", f"{name} is whole, and torch loads")
    if seen := _latest_gpu(scene, name):
        gpu, node = seen
        yield _driver(cluster, found[existing or prefixes[str(selection.version_for(gpu))]], gpu, node)


def _latest_gpu(scene: Scene, env: str) -> tuple[Gpu, str] | None:
    jobs = [job for job in scene.tasks if job.record["env"] == env and job.record["gpus"] and job.began]
    for job in sorted(jobs, key=lambda job: -(job.began or 0))[:5]:
        for view in scene.views_of_job(job):
            for labels in view.labels_of("gpu_info"):
                try:
                    return identify(labels["model"], labels["driver"]), view.node
                except BadInput:
                    return Gpu(labels["model"], None, labels["driver"]), view.node
    return None


def _driver(cluster: Cluster, installed: Examination, gpu: Gpu, node: str) -> Check:
    if installed.cuda and (problem := installed.misfit((gpu,))):
        return Check("driver", "critical", f"on {node}, {problem}", "run `provision --refresh`", node)
    proven = {
        driver
        for job in cluster.site.tickets.values()
        if job.succeeded
        for driver in job.record.get("drivers", [])
    }
    if proven and gpu.driver not in proven:
        detail = f"{node} now has driver {gpu.driver}, which should fit but has not been proven"
        return Check("driver", "warn", detail, "run `provision --refresh`", node)
    return Check("driver", "ok", f"torch {installed.torch} fits driver {gpu.driver} on {node}", node=node)
