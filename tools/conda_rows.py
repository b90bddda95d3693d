"""Catalogue rows read from a conda channel's repodata."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator

from packaging.version import Version
from rattler import Gateway, RepoDataRecord

from provision.core.errors import UsageError
from provision.core.hardware import Machine
from provision.core.versions import dotted, numbers
from provision.environments.install.conda_packages import solve, subdir
from tools.wheel_rows import Row

# Repodata does not list kernels. These are TORCH_CUDA_ARCH_LIST in conda-forge/pytorch-cpu-feedstock's
# recipe/build.sh, for x86-64; a CUDA version that is not here gets no row.
KERNELS = {"cu129": "50 60 70 75 80 86 90 100 120", "cu130": "75 80 86 90 100 110 120"}


def conda_rows(channel: str, since: Version) -> Iterator[Row]:
    machine = Machine("linux", "x86_64", (2, 99))
    found = asyncio.run(Gateway().query([channel], [subdir(machine)], ["pytorch"], recursive=False))
    builds: dict[tuple[str, str], set[str]] = defaultdict(set)
    for record in (record for records in found for record in records):
        match = re.match(r"(cpu|cuda\d+)\w*?py3(\d+)", str(record.build))
        if match and Version(str(record.version)) >= since:
            builds[str(record.version), match[1]].add(f"3.{match[2]}")
    for (torch, flavour), pythons in builds.items():
        variant = flavour.replace("cuda", "cu")
        if variant != "cpu" and variant not in KERNELS:
            continue
        # A row promises an environment, so only what the solver can complete counts.
        wanted = [f"pytorch =={torch} {flavour}*", *(["torchvision"] if variant == "cpu" else [])]
        solved = {python: _try(channel, machine, [*wanted, f"python {python}.*"]) for python in pythons}
        records = [record for solution in solved.values() for record in solution]
        if records:
            glibcs = re.findall(r"__glibc >=([\d.]+)", " ".join(d for r in records for d in r.depends))
            yield {
                "torch": torch,
                "variant": variant,
                "os": machine.os,
                "arch": machine.arch,
                "min_system": dotted(max(map(numbers, glibcs))),
                "pythons": " ".join(sorted((python for python in solved if solved[python]), key=numbers)),
                "kernels": KERNELS.get(variant, ""),
                "evidence": "package" if variant == "cpu" else "reported",
            }


def _try(channel: str, machine: Machine, specs: list[str]) -> list[RepoDataRecord]:
    try:
        return solve(specs, machine, channel, cuda="99")
    except UsageError:
        return []
