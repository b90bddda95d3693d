"""The proof job, run again on each kind of GPU. It is the one check that spends an allocation."""

from collections.abc import Iterator
from dataclasses import replace

from provision.cluster.cluster import Cluster
from provision.cluster.facts.node import parse_node
from provision.cluster.gpu_probe import read_hardware
from provision.core import records
from provision.core.errors import last_line
from provision.environments import proof
from provision.environments.versions import Selection, finished_versions
from provision.health.check import Check
from provision.health.checks.environment import env_in_use
from provision.metrics.agent import ensure_agent


def check_deeply(cluster: Cluster, queue_wait_s: float) -> Iterator[Check]:
    if not (name := env_in_use(cluster)) or not (pools := read_hardware(cluster, wait_s=None).pools):
        yield Check(
            "deep", "unknown", "there is no environment, or no GPU, to prove", "run `provision` first"
        )
        return
    cluster, agent, keys = cluster.with_env(name), ensure_agent(cluster, dry_run=False)[0], []
    for pool, gpus in pools:
        version = finished_versions(cluster, name)[str(Selection.of(cluster, name).version_for(gpus[0]))]
        python = f"{cluster.layout.prefix(name, version.id)}/bin/python"
        request = proof.proof_request(cluster, version.build, version.id, (python, agent), pool, gpus)
        keys.append(f"deep-{request.key}")
        cluster.setup_jobs.ensure(
            replace(request, key=keys[-1]), cluster.scheduler, reusable=lambda job: False
        )
    jobs = cluster.setup_jobs.wait(keys, queue_wait_s).values()
    if failed := next((job for job in jobs if job.is_over and not job.succeeded), None):
        node = parse_node(failed.node_facts).name if failed.node_facts else None
        error = " ".join(records.decode(failed.result).get("error", last_line(failed.log_tail)).split())[:300]
        advice = f"see {failed.folder}/output.log; `provision --refresh` looks for a build that works"
        yield Check("deep", "critical", f"the proof failed on {node or 'a GPU'}: {error}", advice, node)
    elif all(job.is_over for job in jobs):
        yield Check("deep", "ok", f"the proof passed on {', '.join(pool.name for pool, _ in pools)}")
    else:
        yield Check(
            "deep", "unknown", "the proof is still queued", "run this again: it takes up the same job"
        )
