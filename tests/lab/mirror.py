"""Stand-ins for the download sites that tests cannot count on, stocked with genuine software."""

import asyncio
import json
import os
import shutil

import rattler
from filelock import FileLock

from provision.core import downloads
from provision.core.fingerprint import sha256_of
from provision.core.hardware import Machine
from provision.core.ui import UI
from provision.environments.install import conda_packages
from provision.environments.install.wheels import Resolver
from tests.lab.machines import run
from tests.lab.topology import CACHE, HOSTS, MIRROR_PORT, STATE

FOLDER = STATE / "shared" / "mirror"
URL = f"http://{HOSTS['bastion'].bridge}:{MIRROR_PORT}"
MACHINE = Machine("linux", "x86_64", (2, 28))
_RECIPE = """
name: Lab
version: "1"
installer_filename: installer.sh
channels:
  - conda-forge
specs:
  - python=3.12
  - conda
condarc:
  channels:
    - conda-forge
"""


def requests_made():
    return (HOSTS["bastion"].folder / "log" / "mirror.log").read_text()


def installer():
    """Built by constructor, as Miniconda's and Miniforge's are."""
    built = CACHE / "installer.sh"
    with FileLock(CACHE / "installer.lock"):
        if built.exists():
            return built
        work = CACHE / "constructor"
        shutil.rmtree(work, ignore_errors=True)
        records = conda_packages.solve(
            ["constructor", "conda-standalone", "python=3.12"], MACHINE, "conda-forge", cache=work
        )
        asyncio.run(rattler.install(records, work / "env", cache_dir=work / "packages", show_progress=False))
        (work / "construct.yaml").write_text(_RECIPE)
        environment = os.environ | {"CONDA_PREFIX": str(work / "env"), "HOME": str(work)}
        run(
            work / "env/bin/constructor",
            work,
            "--output-dir",
            work,
            "--cache-dir",
            work / "cache",
            env=environment,
        )
        (work / "installer.sh").replace(built)
        shutil.rmtree(work)
    return built


def serve_installer(folder, name, checksum=None):
    """With its checksum published as its real publisher does."""
    place, checksum = FOLDER / folder, checksum or sha256_of(installer())
    place.mkdir(exist_ok=True)
    shutil.copyfile(installer(), place / name)
    if name.startswith("Miniconda"):
        listing = {"other.sh": {"sha256": "0" * 64}, name: {"md5": "0" * 32, "sha256": checksum, "size": 1}}
        (place / ".files.json").write_text(json.dumps(listing, indent=2))
    else:
        (place / f"{name}.sha256").write_text(f"{checksum}  ./{name}\n")
    return f"{URL}/{folder}"


def serve_wheels(variant, python, pins):
    """An index laid out like PyTorch's, holding real wheels."""
    resolver = Resolver(MACHINE, python, None)
    (FOLDER / "whl/cpu/torch").mkdir(parents=True, exist_ok=True)
    for name, package in resolver.resolve(pins).items():
        if name.startswith("torch"):
            wheel = resolver.file_of(package)
            project = FOLDER / "whl" / variant / name
            project.mkdir(parents=True, exist_ok=True)
            shutil.move(downloads.fetch(wheel, UI()), project / wheel.name)
            (project / "index.html").write_text(
                f'<a href="{wheel.name}#sha256={wheel.sha256}">{wheel.name}</a>'
            )
    return f"{URL}/whl"


def install(name, specs, prefix):
    with FileLock(CACHE / f"{name}.lock"):
        records = conda_packages.solve(specs, MACHINE, "conda-forge", cache=CACHE / name)
        asyncio.run(
            rattler.install(records, prefix, cache_dir=CACHE / name / "packages", show_progress=False)
        )


def old_python():
    """Python 3.6, which is all that a node with CentOS 7 or RHEL 8 has. Returns its path in the lab."""
    install("python3.6", ["python=3.6"], STATE / "shared/software/python3.6")
    return "/srv/lab/software/python3.6/bin/python3.6"
