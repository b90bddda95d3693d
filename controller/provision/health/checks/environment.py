"""Whether the environment is whole, still fits the driver that the latest job saw, and passes its proof again."""

from collections.abc import Iterator
from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.cluster.facts.node import parse_node
from provision.cluster.gpu_probe import read_hardware
from provision.core import records
from provision.core.errors import UsageError, last_line
from provision.core.hardware import Gpu, identify
from provision.environments import proof
from provision.environments.readiness import envs_by_age
from provision.environments.runtimes.registry import runtime_of
from provision.environments.versions import EnvCheck, Selection, finished_versions
from provision.health.check import Check
from provision.metrics.agent import ensure_agent
from provision.metrics.snapshot import ClusterSnapshot


def env_in_use(cluster: Cluster) -> str | None:
    if Selection.of(cluster, cluster.env_name).default:
        return cluster.env_name
    return next(iter(envs_by_age(cluster)), None)


def check_environment(cluster: Cluster, snapshot: ClusterSnapshot) -> Iterator[Check]:
    runtime = runtime_of(cluster)
    if runtime.is_built:
        runtime = runtime_of(cluster.with_env(env_in_use(cluster) or cluster.env_name))
    name, found = runtime.name, runtime.verify()
    if problem := next((each.problem for each in found.values() if each.problem), None):
        advice = "repair it, or leave out `env.existing`"
        if not cluster.settings.playbook.env.existing:
            advice = "run `provision`, which repairs it"
        yield Check("environment", "critical", f"{name} is damaged: {problem}", advice)
    elif found:
        yield Check("environment", "ok", f"{name} is whole, and torch loads")
        if seen := _latest_gpu(snapshot, name):
            installed = found.get(None) or found[Selection.of(cluster, name).version_for(seen[0])]
            yield _driver(cluster, installed, *seen)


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
    succeeded = (job for job in cluster.setup_jobs.by_key.values() if job.succeeded)
    proven = {driver for job in succeeded for driver in job.record.get("drivers", [])}
    if proven and gpu.driver not in proven:
        detail = f"{node} now has driver {gpu.driver}, which should fit but has not been proven"
        return Check("driver", "warn", detail, "run `provision --refresh`", node)
    return Check("driver", "ok", f"torch {installed.torch} fits driver {gpu.driver} on {node}", node=node)


def check_deeply(cluster: Cluster, queue_wait_s: float) -> Iterator[Check]:
    if not (name := env_in_use(cluster)) or not (pools := read_hardware(cluster, wait_s=None).pools):
        detail = "there is no environment, or no GPU, to prove"
        yield Check("deep", "unknown", detail, "run `provision` first")
        return
    cluster, agent, keys = cluster.with_env(name), ensure_agent(cluster, dry_run=False)[0], []
    for pool, gpus in pools:
        version = finished_versions(cluster, name)[str(Selection.of(cluster, name).version_for(gpus[0]))]
        python = f"{cluster.layout.prefix(name, version.id)}/bin/python"
        request = proof.proof_request(cluster, version.build, version.id, (python, agent), pool, gpus)
        request = replace(request, key=f"deep-{request.key}")
        keys.append(request.key)
        cluster.setup_jobs.ensure(request, cluster.scheduler, reusable=lambda job: False)
    jobs = cluster.setup_jobs.wait(keys, queue_wait_s).values()
    if failed := next((job for job in jobs if job.is_over and not job.succeeded), None):
        node = parse_node(failed.node_facts).name if failed.node_facts else None
        error = " ".join(records.decode(failed.result).get("error", last_line(failed.log_tail)).split())[:300]
        advice = f"see {failed.folder}/output.log; `provision --refresh` looks for a build that works"
        yield Check("deep", "critical", f"the proof failed on {node or 'a GPU'}: {error}", advice, node)
    elif all(job.is_over for job in jobs):
        yield Check("deep", "ok", f"the proof passed on {', '.join(pool.name for pool, _ in pools)}")
    else:
        advice = "run this again: it takes up the same job"
        yield Check("deep", "unknown", "the proof is still queued", advice)
