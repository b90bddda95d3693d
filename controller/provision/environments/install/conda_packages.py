"""Solving conda environments here for another machine."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler import (
    BuildString,
    GenericVirtualPackage,
    MatchSpec,
    PackageName,
    RepoDataRecord,
    Subdir,
    Version,
)
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from provision.core.downloads import Download
from provision.core.errors import TemporaryError, UsageError
from provision.core.hardware import Machine
from provision.core.home import cache_folder
from provision.core.records import make_private_folder
from provision.core.threads import in_background
from provision.core.versions import dotted

SOLVE_TIMEOUT_S = 300


def subdir(machine: Machine) -> Subdir:
    if machine.os == "macos":
        return Subdir("osx-arm64" if machine.arch == "aarch64" else "osx-64")
    return Subdir("linux-64" if machine.arch == "x86_64" else f"linux-{machine.arch}")


def solve(
    specs: Sequence[str], machine: Machine, channel: str, cuda: str | None = None, cache: Path | None = None
) -> list[RepoDataRecord]:
    system = dotted(machine.system or (2, 17))
    present = {"__osx": system} if machine.os == "macos" else {"__linux": "3.10", "__glibc": system}
    present |= {"__unix": "0"} | ({"__cuda": cuda} if cuda else {})
    virtual = [
        GenericVirtualPackage(PackageName(n), Version(v), BuildString("0")) for n, v in present.items()
    ]
    make_private_folder(cache or cache_folder())
    try:
        solving = rattler.solve(
            [channel],
            [MatchSpec(spec, strict=False) for spec in specs],
            gateway=rattler.Gateway(cache_dir=(cache or cache_folder()) / "repodata"),
            platforms=[subdir(machine), "noarch"],
            virtual_packages=virtual,
        )
        # In a thread, since a notebook's own has a loop running already.
        return in_background(lambda: asyncio.run(asyncio.wait_for(solving, SOLVE_TIMEOUT_S))).result()
    except (SolverError, InvalidMatchSpecError) as error:
        cause = f"conda-forge cannot provide these packages: {' '.join(str(error).split())[:400]}"
        raise UsageError(
            cause,
            "loosen their versions, or list them for pip, under the names that their own documentation gives for it",
        ) from error
    except (GatewayError, asyncio.TimeoutError) as error:
        hint = "check its network, or set mirrors.conda_forge"
        raise TemporaryError("this machine cannot reach conda-forge", hint) from error


def downloads_of(records: list[RepoDataRecord]) -> list[Download]:
    """In the order to install them."""
    by_name = {record.name.normalized: record for record in records}
    ordered = (by_name[each.name.normalized] for each in rattler.PackageRecord.sort_topologically([*records]))
    return [Download(str(each.url), each.file_name, (each.sha256 or b"").hex()) for each in ordered]


def dependents_of(package: str, records: list[RepoDataRecord]) -> set[str]:
    """The packages of a solution that need this one, directly or not."""
    needs = {record.name.normalized: {each.split()[0] for each in record.depends} for record in records}
    found = {package}
    while more := {name for name, wanted in needs.items() if wanted & found} - found:
        found |= more
    return found - {package}
