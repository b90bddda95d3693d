"""Which download sites the cluster can reach, and the checksums that installers' publishers give."""

from provision.core.hardware import Machine
from provision.core.sources import MINIFORGE_VERSION, Sources
from provision.ssh.script import key_values, pairs, script

# By source; the value is an installer's published SHA-256, or empty.
Reach = dict[str, str]


def installer_urls(sources: Sources, machine: Machine) -> dict[str, str]:
    platform = f"Linux-{machine.arch}"
    if machine.os == "macos":
        platform = f"MacOSX-{machine.arch.replace('aarch64', 'arm64')}"
    return {
        "miniconda": f"{sources.miniconda}/Miniconda3-latest-{platform}.sh",
        "miniforge": f"{sources.miniforge}/Miniforge3-{MINIFORGE_VERSION}-{platform}.sh",
    }


def package_urls(sources: Sources) -> dict[str, str]:
    """A page that each source of packages is sure to have."""
    return {
        "pypi": f"{sources.pypi_url}/pip/",
        "pytorch": f"{sources.pytorch}/cpu/torch/",
        "conda-forge": f"{sources.conda_forge_url}/noarch/repodata.json",
    }


def reach_script(sources: Sources, machine: Machine) -> str:
    urls = installer_urls(sources, machine) | package_urls(sources)
    return script(__file__, "reach.sh", URLS=pairs(urls))


def parse_reach(text: str) -> Reach:
    reach = key_values(text)
    # With neither curl nor wget nothing can be asked, but the installers have clients of their own.
    return {"pypi": "", "conda-forge": ""} if "no_client" in reach else reach
