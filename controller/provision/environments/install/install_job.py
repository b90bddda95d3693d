"""Installs run as jobs, one at a time for each root, so that they outlive a cut link and never collide."""

from collections.abc import Mapping, Sequence

from provision.cluster.cluster import Cluster
from provision.core.jobs import Resources
from provision.jobs.job import JobInfo
from provision.jobs.setup import SetupRequest, small
from provision.ssh.script import Value, script


def job_setup(cluster: Cluster) -> str:
    """The playbook's set-up lines, for a job. A line that fails ends it."""
    return f"trap 'fail \"a set-up line failed: $BASH_COMMAND\"' ERR\n{cluster.setup}\ntrap - ERR"


def installer_script(cluster: Cluster, scripts: Sequence[str], values: Mapping[str, Value]) -> str:
    body = script(
        __file__,
        "../library_path.sh",
        "installers.sh",
        *scripts,
        ROOT=cluster.layout.root,
        CACHE=cluster.layout.cache,
        CHANNEL=cluster.sources.conda_forge,
        PYPI=cluster.sources.pypi,
        **values,
    )
    return f"{job_setup(cluster)}\n{body}"


def run_install(
    cluster: Cluster,
    key: str,
    scripts: Sequence[str],
    values: Mapping[str, Value],
    files: Mapping[str, str],
    queue_wait_s: float,
    compiles: bool = False,
    secrets: Mapping[str, str] | None = None,
) -> JobInfo:
    """Run the scripts of these names, after install.sh. What compiles never does so on a login node."""
    body = installer_script(cluster, ["install.sh", *scripts], values)
    defaults = cluster.settings.job_defaults
    stated = Resources(cpus=defaults.cpus, memory_mib=defaults.memory_mib) if compiles else Resources()
    size = small(240, stated.memory_mib or 16384, stated.cpus or 4) if compiles else small(120, 6144, 2)
    request = SetupRequest(
        "install",
        key,
        body,
        size,
        stated=stated,
        files=files,
        secrets={**(secrets or {})},
    )
    scheduler = cluster.scheduler if compiles else cluster.installer
    try:
        return cluster.setup_jobs.run(request, scheduler, queue_wait_s)
    except KeyboardInterrupt:
        cluster.ui.tell("note", "To end the install too, run `provision cancel --installs`.")
        raise
