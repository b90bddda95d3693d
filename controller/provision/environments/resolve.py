"""`provision resolve`: the choice of build, with no cluster."""

import re
from collections.abc import Sequence
from pathlib import Path

from provision.cluster.facts.smi import parse_smi
from provision.config.schema import Env
from provision.config.text_file import read_text
from provision.config.validation import checked
from provision.core.errors import ProvisionError, UsageError
from provision.core.hardware import Gpu, Machine, checked_driver, identify, normal_arch
from provision.core.sources import SOURCES
from provision.core.versions import numbers
from provision.environments.builds.choose import BuildChoice, choose
from provision.environments.builds.request import BuildRequest
from provision.environments.requirements.spec import read_env_spec


def resolve(
    gpus: Sequence[str] = (),
    driver: str | None = None,
    smi: Path | None = None,
    glibc: str | None = None,
    arch: str = "x86_64",
    **env: str | None,
) -> tuple[list[BuildChoice], list[str]]:
    """With notes on the requirements. `env` takes torch, python, source and requirements, as a playbook does."""
    env_spec = read_env_spec(
        checked({key: value for key, value in env.items() if value}, Env), to_install=False
    )
    if glibc and not re.fullmatch(r"2\.\d\d?(\.\d+)?", glibc):
        raise UsageError(
            f"'{glibc}' is not a glibc version", "give it as `ldd --version` prints it, such as 2.28"
        )
    if normal_arch(arch) not in ("x86_64", "aarch64"):
        raise UsageError(f"there are no builds for the architecture '{arch}'", "use x86_64 or aarch64")
    machine = Machine("linux", normal_arch(arch), numbers(glibc)[:2] if glibc else None)
    found = (
        _gpus(gpus, driver and checked_driver(driver), smi)
        if gpus or smi or env_spec.constraints.variant != "cpu"
        else ()
    )
    sources = (env_spec.source,) if env_spec.source else SOURCES
    return choose(BuildRequest(machine, found, env_spec.constraints, sources)), env_spec.notes


def _gpus(names: Sequence[str], driver: str | None, smi: Path | None) -> tuple[Gpu, ...]:
    """Flags fill in what a paste of nvidia-smi lacks, such as a name that was cut off."""
    if not names and not smi:
        raise UsageError("no hardware was described", "give --gpu NAME --driver VERSION, or --smi FILE")
    reading = parse_smi(read_text(smi)) if smi else None
    driver = driver or (reading and reading.driver) or None
    try:
        found = [identify(name, driver) for name in names] or (reading.gpus(f"in {smi}") if reading else ())
    except ProvisionError as error:
        raise UsageError(error.cause, error.hint) from error
    if not driver:
        raise UsageError("the driver's version is missing", "add --driver, with nvidia-smi's Driver Version")
    return tuple(dict.fromkeys(Gpu(gpu.name, gpu.capability, driver) for gpu in found))
