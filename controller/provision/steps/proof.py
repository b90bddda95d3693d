"""Proving an environment with a real job: on each kind of GPU, or on a CPU and on paper."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

from provision import records
from provision.builds.catalogue import Build, catalogue
from provision.builds.choose import failing_alike
from provision.builds.hardware import Gpu
from provision.cluster import Cluster
from provision.errors import ProvisionError
from provision.fingerprint import fingerprint
from provision.gpus.survey import Hardware
from provision.job_folder.spec import JobSpec, Pool
from provision.remote.script import script
from provision.schedulers.job_status import Job
from provision.steps.payloads import PROOF
from provision.steps.target import Target

# Failures that another build would cure, by the rule that this one turns out to break.
_CURABLE = {
    "driver": r"driver on your system is too old|driver version is insufficient|unsupported toolchain",
    "kernels": r"no kernel image|not compatible with the current PyTorch|no longer supports this GPU|ARCH_MISMATCH",
    "toolkit": r"CUFFT_INTERNAL_ERROR|invalid value for --gpu-architecture|CUBLAS_STATUS_EXECUTION_FAILED",
    "system": r"version `GLIBC_[\d.]+' not found",
}


@dataclass(frozen=True)
class Run:
    """One proof job."""

    ticket: str
    target: Target
    job: Job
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


@dataclass(frozen=True)
class Proof:
    device: str
    runs: list[Run]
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


def _summary(device: str, jobs: list[Job]) -> str:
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
    jobs = cluster.jobs.by_ticket
    on_gpus = [
        job
        for ticket, job in jobs.items()
        if job.record.get("pool") and ticket == _ticket([build.label, build.source, job.record["pool"]])
    ]
    on_cpu = jobs.get(_ticket([f"{prefix}/bin/python", version]))
    return _summary("gpu", on_gpus) if on_gpus else _summary("cpu", [on_cpu] if on_cpu else [])


def _ticket(subject: list[str]) -> str:
    return f"proof-{fingerprint(subject)}"


def proof_specs(
    cluster: Cluster, device: str, targets: list[Target], hardware: Hardware, agent: str
) -> list[tuple[JobSpec, Target]]:
    if device == "none":
        return []
    if device == "cpu":
        return [(_spec(cluster, target, None, (), agent), target) for target in targets]
    return [
        (_spec(cluster, target, pool, gpus, agent), target)
        for pool, gpus in hardware.pools
        for target in targets
        if gpus[0] in target.choice.gpus
    ]


def _spec(cluster: Cluster, target: Target, pool: Pool | None, gpus: tuple[Gpu, ...], agent: str) -> JobSpec:
    return proof_spec(cluster, target.choice.build, target.version, (target.python, agent), pool, gpus)


def proof_spec(
    cluster: Cluster,
    build: Build,
    version: str,
    agent: tuple[str, str],
    pool: Pool | None,
    gpus: tuple[Gpu, ...],
) -> JobSpec:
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
    return JobSpec(
        kind="proof",
        ticket=_ticket(subject),
        command=command,
        minutes=10,
        pool=pool,
        memory_mb=4096,
        files={"proof.py": PROOF},
        about=about,
        agent=agent,
    )


def stands(job: Job | None, spec: JobSpec) -> bool:
    """Whether a job has proven what this one would."""
    return job is not None and job.succeeded and _drivers_match(job, spec.about["drivers"])


def _drivers_match(job: Job, drivers: list[str | None]) -> bool:
    # A job that was queued before the driver was known saw it for itself.
    return job.record["drivers"] == drivers or all(driver and driver in job.node for driver in drivers)


def prove(cluster: Cluster, device: str, specs: list[tuple[JobSpec, Target]], queue_wait_s: float) -> Proof:
    for _, target in specs:
        gpus = target.choice.gpus if target.choice.build.cuda else ()
        if target.examination and (problem := target.examination.misfit(gpus)):
            raise ProvisionError(
                f"the installed build does not fit: {problem}", "choose again with --upgrade"
            )
    earlier = {job.id for job in cluster.jobs.by_ticket.values()}
    for spec, _ in specs:
        cluster.jobs.ensure(spec, cluster.scheduler, partial(stands, spec=spec))
    jobs = cluster.jobs.wait([spec.ticket for spec, _ in specs], queue_wait_s)
    runs = [
        Run(spec.ticket, target, jobs[spec.ticket], jobs[spec.ticket].id not in earlier)
        for spec, target in specs
    ]
    compared = device == "cpu" and any(
        target.choice.gpus and target.examination and target.examination.kernels for _, target in specs
    )
    return Proof(device, runs, compared)


def curable_cause(job: Job) -> str | None:
    result = records.decode(job.result)
    if job.succeeded or not result:
        return None
    said = " ".join([result.get("error", ""), *result["warnings"]])
    return next((cause for cause, signs in _CURABLE.items() if re.search(signs, said)), None)


def failed_builds(cluster: Cluster, hardware: Hardware) -> frozenset[str]:
    """What proofs on this hardware have ruled out. A failed proof's ticket is the memory."""
    failed: set[str] = set()
    drivers = {pool.name: [gpu.driver for gpu in gpus] for pool, gpus in hardware.pools}
    for job in cluster.jobs.by_ticket.values():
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


def failure(cluster: Cluster, proof: Proof) -> ProvisionError:
    run = next(run for run in proof.runs if run.passed is False)
    what = f"the {proof.device.upper()} proof of torch {run.target.choice.build.label} failed"
    if "error" not in run.result:
        return cluster.jobs.failure(run.job, what)
    error = " ".join(run.result["error"].split())[:300]
    hint = f"the log is {cluster.layout.job(run.job.id)}/output.log"
    if run.result["check"] == "driver":
        hint = f"torch could not use the node's driver: tell the site, or go on with --proof cpu; {hint}"
    return ProvisionError(f"{what} at its {run.result['check']} check: {error}", hint)
