"""An Apptainer to run images with: the site's, or else conda-forge's under the root."""

from typing import TYPE_CHECKING

from provision.cluster.cluster import Cluster
from provision.cluster.facts.site import with_setup
from provision.core.errors import ProvisionError
from provision.core.frozen import frozen
from provision.environments.install.install_job import run_install
from provision.environments.target import InstallStep
from provision.jobs.setup import setup_failure
from provision.ssh.script import key_values, script

if TYPE_CHECKING:
    from provision.environments.install.installer import Installer

# Later builds use a libfuse that never answers statx, so on Linux 6.6 and later a program in the image hangs.
SPECS = ["apptainer", "squashfuse<0.6", "fuse-overlayfs<1.16"]


@frozen
class Apptainer:
    path: str
    module: str | None
    python: str  # on the host, where jobs are supervised


def no_namespaces(cluster: Cluster, which: str) -> ProvisionError:
    return ProvisionError(
        f"{cluster.remote.name} forbids user namespaces, and {which}, so no container can run there",
        "ask the site for Apptainer with its setuid starter, or to allow user namespaces; or leave out the container",
    )


def ensure_apptainer(cluster: Cluster, installer: "Installer") -> Apptainer:
    ours = f"{cluster.layout.root}/apptainer"
    if cluster.site.login.machine.os != "linux":
        raise ProvisionError("Apptainer runs only on Linux", "leave out the container on this machine")
    body = script(
        __file__, "find_apptainer.sh", OURS=ours, ROOT=cluster.layout.root, SETUP_LINES=cluster.setup
    )
    found = key_values(cluster.remote.run(with_setup(cluster.setup, body), 300).section("found"))
    if "path" not in found and "forbids_namespaces" in found:
        raise no_namespaces(cluster, "has no Apptainer or Singularity of its own")
    python = found.get("python") or f"{installer.conda.base}/bin/python"
    is_missing = not found.keys() & {"path", "ours"}
    if is_missing and not installer.options.dry_run:
        values = {"OURS": ours, "SPECS": SPECS, "CONDA": installer.conda.command}
        with cluster.ui.step("Installing Apptainer"):
            carried = installer.package_sources.conda_list(SPECS)
            job = run_install(
                cluster,
                "install-apptainer",
                ["apptainer.sh"],
                values,
                {"conda.txt": carried} if carried else {},
                installer.options.wait_s,
            )
        if not job.succeeded:
            raise setup_failure(job, "Apptainer could not be installed")
    path = found.get("path", f"{ours}/bin/apptainer")
    installer.steps.note(InstallStep("apptainer", is_missing, path))
    return Apptainer(path, found.get("module") or None, python)
