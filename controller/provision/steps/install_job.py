"""Installs run as jobs, one at a time for each root, so that they outlive a cut link and never collide."""

from collections.abc import Mapping, Sequence

from provision.cluster import Cluster
from provision.config.units import mebibytes
from provision.job_folder.spec import JobSpec
from provision.remote.script import Value, script
from provision.schedulers.job_status import Job


def job_setup(cluster: Cluster) -> str:
    """The playbook's set-up lines, for a job. A line that fails ends it."""
    return f"trap 'fail \"a set-up line failed: $BASH_COMMAND\"' ERR\n{cluster.setup}\ntrap - ERR"


def run_install(
    cluster: Cluster,
    ticket: str,
    scripts: Sequence[str],
    values: Mapping[str, Value],
    files: Mapping[str, str],
    queue_wait_s: float,
    compiles: bool = False,
) -> Job:
    """Run the scripts of these names, after install.sh. What compiles never does so on a login node."""
    sources = cluster.sources
    body = script(
        __file__,
        "library_path.sh",
        "install.sh",
        *scripts,
        ROOT=cluster.layout.root,
        CACHE=cluster.layout.cache,
        CHANNEL=sources.conda_forge,
        PYPI=sources.pypi,
        **values,
    )
    job = cluster.settings.playbook.job
    spec = JobSpec(
        kind="install",
        ticket=ticket,
        command=f"{job_setup(cluster)}\n{body}",
        minutes=240 if compiles else 120,
        cpus=int(job.cpus or 4) if compiles else 2,
        memory_mb=mebibytes(job.memory or "16G") if compiles else 6144,
        stated=("cpus-per-task",) * bool(compiles and job.cpus) + ("mem",) * bool(compiles and job.memory),
        files=files,
    )
    return cluster.jobs.run(spec, cluster.scheduler if compiles else cluster.installer, queue_wait_s)
