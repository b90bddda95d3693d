"""A conda to make environments with: one that works already, else Miniconda, Miniforge, or conda-forge's."""

import re

from provision.cluster.cluster import Cluster
from provision.cluster.facts.disk import GIB
from provision.cluster.facts.reach import installer_urls
from provision.cluster.facts.site import with_setup
from provision.core.errors import ProvisionError, UsageError
from provision.core.frozen import frozen
from provision.core.sources import Sources
from provision.core.versions import dotted, numbers
from provision.environments.install.install_job import run_install
from provision.environments.install.package_sources import PackageSources
from provision.environments.payloads import EXAMINE
from provision.environments.target import InstallStep
from provision.jobs.setup import setup_failure
from provision.ssh.script import quote, script

# Before this, conda's default solver can take an hour over conda-forge.
OLDEST_CONDA = (23, 10)
MINICONDA_GLIBC = (2, 28)
SIZE, FILES = 1 * GIB, 20_000
# As `python -m conda`, which spends up to a fifth of its time on seeking garbage among the packages' records.
_RUN_CONDA = (
    "import atexit, gc, runpy; gc.set_threshold(1_000_000); atexit.register(gc.freeze); "
    "runpy.run_module('conda', run_name='__main__', alter_sys=True)"
)
_TITLES = {
    "miniconda": "Miniconda",
    "miniforge": "Miniforge",
    "conda-forge": "conda from conda-forge packages",
}


@frozen
class Conda:
    base: str
    step: InstallStep

    @property
    def command(self) -> list[str]:
        return [f"{self.base}/bin/python", "-I", "-c", _RUN_CONDA]  # bin/conda's #! line breaks on long paths


def ensure_conda(
    cluster: Cluster, package_sources: PackageSources, dry_run: bool, queue_wait_s: float
) -> Conda:
    base, (found, passed_over) = cluster.layout.conda, _find_conda(cluster)
    if found:
        return found
    if not any(f"install-{way}" in cluster.setup_jobs.holders for way in _TITLES) and _is_users_folder(
        cluster, base
    ):
        raise UsageError(
            f"{base} is not provision's, and conda has to go there", "rename it, or set `root` elsewhere"
        )
    ways, reasons = _ways(cluster, package_sources)
    reasons = passed_over + reasons
    cluster.site.disk.require(SIZE, FILES)
    for way in ways:
        try:
            if not dry_run:
                _install(cluster, package_sources, way, queue_wait_s)
            because = f" ({'; '.join(reasons)})" if reasons else ""
            return Conda(base, InstallStep("conda", True, f"{_TITLES[way]} in {base}{because}"))
        except ProvisionError as error:
            if way == ways[-1] or error.stage == "disk" or type(error) is not ProvisionError:
                raise
            reasons.append(error.cause)
    raise AssertionError("conda-forge is always the last way")


def _is_users_folder(cluster: Cluster, base: str) -> bool:
    """One that a purge has damaged is still known from the versions that were made with it."""
    records = (record for versions in cluster.site.versions.values() for record in versions.values())
    if any(record.get("conda_base") == base for record in records):
        return False
    folder = quote(base)
    return bool(
        cluster.remote.run(f"[ -e {folder}/.complete ] || find {folder} ! -type d | head -n 1").text.strip()
    )


def _find_conda(cluster: Cluster) -> tuple[Conda | None, list[str]]:
    search = script(__file__, "find_conda.sh", OURS=cluster.layout.conda, CHECK=EXAMINE)
    passed_over = []
    for base, said in (
        cluster.remote.run(with_setup(cluster.setup, search), timeout=600).each("conda").items()
    ):
        version = re.search(r"(?m)^conda (\d+\.\d+)\S*", said)
        if version and numbers(version[1]) >= OLDEST_CONDA:
            return Conda(base, InstallStep("conda", False, f"{version[0]} in {base}")), []
        problem = f"is older than {dotted(OLDEST_CONDA)}" if version else "does not work"
        passed_over.append(f"the conda in {base} {problem}")
    return None, passed_over


def _ways(cluster: Cluster, package_sources: PackageSources) -> tuple[list[str], list[str]]:
    """The ways that may work, in order, and why any before the first will not."""
    machine, ways, reasons = package_sources.machine, [], []
    for name in ("miniconda", "miniforge"):
        is_mirror = getattr(cluster.sources, name) != getattr(Sources(), name)
        if name not in package_sources.reach:
            problem = "cannot be downloaded there"
        elif name == "miniconda" and machine.os == "linux" and (machine.system or ()) < MINICONDA_GLIBC:
            problem = f"needs glibc {dotted(MINICONDA_GLIBC)}"
        elif " " in cluster.layout.conda:
            problem = "cannot be installed in a path with a space"
        elif not package_sources.reach[name] and not is_mirror:
            problem = "has no published checksum"
        else:
            ways.append(name)
            continue
        reasons += [] if ways else [f"{_TITLES[name]} {problem}"]
    return [*ways, "conda-forge"], reasons


def _install(cluster: Cluster, package_sources: PackageSources, way: str, queue_wait_s: float) -> None:
    files, values = {}, {"BASE": cluster.layout.conda, "INSTALLER": "", "SHA256": "", "MICROMAMBA": ""}
    if way == "conda-forge":
        values["MICROMAMBA"] = package_sources.laptop.micromamba()
        if carried := package_sources.conda_list(["conda", "python=3.12"]):
            files["conda.txt"] = carried
    else:
        values |= {
            "INSTALLER": installer_urls(cluster.sources, package_sources.machine)[way],
            "SHA256": package_sources.reach[way],
        }
        if not values["SHA256"]:
            cluster.ui.tell(
                "warning", f"your {_TITLES[way]} mirror has no checksum to check the installer by"
            )
    files["examine.py"] = EXAMINE
    job = run_install(cluster, f"install-{way}", ["conda.sh"], values, files, queue_wait_s)
    if not job.succeeded:
        raise setup_failure(job, f"{_TITLES[way]} could not be installed")
