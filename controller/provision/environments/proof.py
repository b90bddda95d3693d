"""Proving an environment with a real job: on each kind of GPU, or on a CPU and on paper."""

import re
from functools import partial
from typing import Any

from provision.cluster.cluster import Cluster
from provision.cluster.gpu_probe import Hardware
from provision.core import cluster_state, records
from provision.core.errors import ProvisionError
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.hardware import Gpu
from provision.core.jobs import NodePool
from provision.environments.builds.catalogue import Build, catalogue
from provision.environments.builds.choose import failing_alike
from provision.environments.payloads import PROOF
from provision.environments.target import EnvTarget
from provision.environments.versions import current_version
from provision.jobs.job import JobInfo
from provision.jobs.setup import SetupRequest, setup_failure, small
from provision.ssh.script import script

# Failures that another build would cure, by the rule that this one turns out to break.
_CURABLE = {
    "driver": r"driver on your system is too old|driver version is insufficient|unsupported toolchain",
    "kernels": r"no kernel image|not compatible with the current PyTorch|no longer supports this GPU|ARCH_MISMATCH",
    "toolkit": r"CUFFT_INTERNAL_ERROR|invalid value for --gpu-architecture|CUBLAS_STATUS_EXECUTION_FAILED",
    "system": r"version `GLIBC_[\d.]+' not found",
}


@frozen
class ProofRun:
    """One proof job."""

    target: EnvTarget
    job: JobInfo
    is_new: bool

    @property
    def result(self) -> records.Record:
        return records.decode(self.job.result)

    @property
    def passed(self) -> bool | None:
        return self.job.succeeded if self.job.is_over else None

    def as_json(self) -> dict[str, Any]:
        kept = {name: self.result.get(name) for name in ("gpu", "first_loss", "last_loss", "error")}
        return {"job": self.job.id, "pool": self.job.record.get("pool"), "passed": self.passed, **kept}


@frozen
class Proof:
    device: str
    runs: list[ProofRun]
    compared: bool  # whether the wheel was compared with the GPU facts

    @property
    def passed(self) -> bool | None:
        """None while it is unproven: not asked for, or still queued."""
        outcomes = {run.passed for run in self.runs}
        return False if False in outcomes else True if outcomes == {True} else None

    @property
    def summary(self) -> str:
        return _summary(self.device, [run.job for run in self.runs]) + (
            "; the wheel fits the GPU facts, but nothing ran on a GPU" * bool(self.compared and self.passed)
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "passed": self.passed,
            "summary": self.summary,
            "runs": [run.as_json() for run in self.runs],
        }


def _summary(device: str, jobs: list[JobInfo]) -> str:
    if any(job.is_over and not job.succeeded for job in jobs):
        return f"FAILED on the {device.upper()}"
    if not jobs or not all(job.is_over for job in jobs):
        return "unproven: the proof job is still queued" if jobs else "unproven: no proof was run"
    results = [records.decode(job.result) for job in jobs]
    place = " and ".join(dict.fromkeys(result.get("gpu", "CPU") for result in results))
    text = f"passed on the {place}: matmul, convolution, FFT, and a loss that fell from "
    return text + f"{results[0]['first_loss']:.2f} to {results[0]['last_loss']:.2f}"


def standing_summary(cluster: Cluster, build: Build, prefix: str, version: str) -> str:
    """By the proofs that the cluster remembers."""
    jobs = cluster.setup_jobs.by_key
    on_gpus = [
        job
        for key, job in jobs.items()
        if job.record.get("pool") and key == _key([build.label, build.source, job.record["pool"]])
    ]
    if on_gpus:
        return _summary("gpu", on_gpus)
    if on_cpu := jobs.get(_key([f"{prefix}/bin/python", version])):
        return _summary("cpu", [on_cpu])
    return "unproven: no proof was run on this version of the environment"


def _key(subject: list[str]) -> str:
    return f"proof-{fingerprint(subject)}"


def proof_requests(
    cluster: Cluster, device: str, targets: list[EnvTarget], hardware: Hardware, agent: str
) -> list[tuple[SetupRequest, EnvTarget]]:
    if device == "none":
        return []
    if device == "cpu":
        return [(_request(cluster, target, None, (), agent), target) for target in targets]
    return [
        (_request(cluster, target, pool, gpus, agent), target)
        for pool, gpus in hardware.pools
        for target in targets
        if gpus[0] in target.choice.gpus
    ]


def _request(
    cluster: Cluster, target: EnvTarget, pool: NodePool | None, gpus: tuple[Gpu, ...], agent: str
) -> SetupRequest:
    return proof_request(cluster, target.choice.build, target.version, (target.python, agent), pool, gpus)


def proof_request(
    cluster: Cluster,
    build: Build,
    version: str,
    agent: tuple[str, str],
    pool: NodePool | None,
    gpus: tuple[Gpu, ...],
) -> SetupRequest:
    """`agent` is the environment's Python, and the agent's folder."""
    # A place in the GPU queue is dear: that proof stands until torch or the driver changes.
    subject = [build.label, build.source, pool.name] if pool else [agent[0], version]
    command = script(
        __file__,
        "proof.sh",
        ACTIVATE=f"{cluster.layout.env(cluster.env_name)}/activate",
        VERSION=version,
        DEVICE="cuda" if pool else "cpu",
    )
    about = {"build": build.label, "drivers": [gpu.driver for gpu in gpus]}
    files = {"proof.py": PROOF}
    return SetupRequest(
        "proof", _key(subject), command, small(10, 4096), pool, files=files, about=about, agent=agent
    )


def stands(job: JobInfo | None, request: SetupRequest) -> bool:
    """Whether a job has proven what this one would."""
    return job is not None and job.succeeded and _drivers_match(job, request.about["drivers"])


def _drivers_match(job: JobInfo, drivers: list[str | None]) -> bool:
    # A job that was queued before the driver was known saw it for itself.
    return job.record["drivers"] == drivers or all(driver and driver in job.node_facts for driver in drivers)


def prove(
    cluster: Cluster, device: str, requests: list[tuple[SetupRequest, EnvTarget]], queue_wait_s: float
) -> Proof:
    for _, target in requests:
        gpus = target.choice.gpus if target.choice.build.cuda else ()
        if target.check and (problem := target.check.misfit(gpus)):
            raise ProvisionError(
                f"the installed build does not fit: {problem}", "choose again with --upgrade"
            )
    earlier = {job.id for job in cluster.setup_jobs.by_key.values()}
    for request, _ in requests:
        cluster.setup_jobs.ensure(request, cluster.scheduler, partial(stands, request=request))
    jobs = cluster.setup_jobs.wait([request.key for request, _ in requests], queue_wait_s)
    runs = [
        ProofRun(target, jobs[request.key], jobs[request.key].id not in earlier)
        for request, target in requests
    ]
    compared = device == "cpu" and any(
        target.choice.gpus and target.check and target.check.kernels for _, target in requests
    )
    return Proof(device, runs, compared)


def curable_cause(job: JobInfo) -> str | None:
    result = records.decode(job.result)
    if job.succeeded or not result:
        return None
    said = " ".join([result.get("error", ""), *result["warnings"]])
    return next((cause for cause, signs in _CURABLE.items() if re.search(signs, said)), None)


def failed_builds(cluster: Cluster, hardware: Hardware) -> frozenset[str]:
    """What proofs on this hardware have ruled out. A failed proof's job is the memory."""
    failed: set[str] = set()
    drivers = {pool.name: [gpu.driver for gpu in gpus] for pool, gpus in hardware.pools}
    for job in cluster.setup_jobs.by_key.values():
        pool = job.record.get("pool")
        if job.record.get("kind") == "proof" and pool in drivers and (cause := curable_cause(job)):
            label = job.record["build"]
            build = next(
                (each for each in catalogue() if (each.label, each.arch) == (label, hardware.machine.arch)),
                None,
            )
            if _drivers_match(job, drivers[pool]):
                failed |= failing_alike(build, cause) if build else {label}
    return frozenset(failed)


def failure(proof: Proof) -> ProvisionError:
    run = next(run for run in proof.runs if run.passed is False)
    what = f"the {proof.device.upper()} proof of torch {run.target.choice.build.label} failed"
    if "error" not in run.result:
        return setup_failure(run.job, what)
    error = " ".join(run.result["error"].split())[:300]
    hint = f"the log is {run.job.folder}/output.log"
    if run.result["check"] == "driver":
        hint = f"torch could not use the node's driver: tell the site, or go on with --proof cpu; {hint}"
    return ProvisionError(f"{what} at its {run.result['check']} check: {error}", hint)


def note_status(cluster: Cluster, name: str) -> None:
    if current := current_version(cluster, name):
        note_version(cluster, name, current.build, current.id)
    elif not (cluster.settings.playbook.env.existing or cluster.settings.playbook.env.container):
        cluster_state.forget_env(cluster.settings.reference, name)


def note_version(cluster: Cluster, name: str, build: Build, version: str, summary: str | None = None) -> None:
    """With no summary of a proof that has just been run, earlier ones count."""
    summary = summary or standing_summary(cluster, build, cluster.layout.prefix(name, version), version)
    cluster_state.remember(cluster.settings.reference, env=name, torch=build.label, proof=summary)
