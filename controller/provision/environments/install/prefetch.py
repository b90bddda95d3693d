"""Downloading torch while conda makes the Python for it. One waits for the network, the other for the disk."""

from provision.cluster.cluster import Cluster
from provision.environments.install import package_lists
from provision.environments.install.install_job import installer_script
from provision.environments.install.package_sources import PackageSources
from provision.environments.payloads import NEWEST_UV
from provision.environments.target import EnvTarget
from provision.environments.versions import installed_builds
from provision.jobs.setup import SetupRequest, small

_KEY = "prefetch"


def start_prefetch(cluster: Cluster, package_sources: PackageSources, target: EnvTarget) -> None:
    """Where it would gain time. Only environment.sh waits for it, and needs nothing of it."""
    build, direct = target.choice.build, package_sources.direct
    is_wanted = (
        target.contents.manager == "conda"
        and build.source != "conda-forge"
        and build.label not in installed_builds(cluster)
        and not any(
            key.startswith("environment-") and not job.is_over
            for key, job in cluster.setup_jobs.by_key.items()
        )
    )
    is_possible = {"pypi", build.source} <= {*direct} and package_sources.machine.os == "linux"
    if not (is_wanted and is_possible and cluster.site.python) or cluster.installer.has_queue:
        return
    body = installer_script(
        cluster,
        ["torch_wheels.sh", "prefetch.sh"],
        {
            "UV_PAGE": f"{cluster.sources.pypi_url}/uv/",
            "PYTHON": target.choice.python,
            "TORCH_INDEX": package_lists.torch_index(cluster, build),
            "USE_PYPI": True,
        },
    )
    wanted = "\n".join([*package_lists.torch_lines(target), *build.pins, ""])
    files = {"newest_uv.py": NEWEST_UV, "torch.txt": wanted}
    request = SetupRequest("install", _KEY, body, small(120), files=files)
    cluster.setup_jobs.ensure(request, cluster.installer, reusable=lambda job: False)
    cluster.ui.tell("note", f"Downloading torch {build.label} on the cluster in the meantime.")
