"""Why a build cannot serve a request, or should come last. docs/builds.md gives the evidence."""

from collections.abc import Callable
from functools import cache

from packaging.specifiers import SpecifierSet

from provision.core.hardware import Gpu, read_table
from provision.core.versions import Numbers, dotted, numbers
from provision.environments.builds.catalogue import DATA, Build
from provision.environments.builds.request import BuildRequest

SOURCE_NAMES = {"pypi": "PyPI", "pytorch": "PyTorch's index", "conda-forge": "conda-forge"}

# Jetson and Drive parts run only kernels compiled for exactly them.
_EMBEDDED = {(3, 2), (5, 3), (6, 2), (7, 2), (8, 7), (10, 1)}


def covers(kernels: tuple[Numbers, ...], capability: Numbers) -> bool:
    """Kernels run on later minors of their own major. PTX is never counted on."""
    if capability in _EMBEDDED:
        return capability in kernels
    usable = (kernel for kernel in kernels if kernel not in _EMBEDDED)
    return any(kernel[0] == capability[0] and kernel[1] <= capability[1] for kernel in usable)


@cache
def min_driver(cuda: Numbers) -> str | None:
    """From CUDA 11 on only the major binds, so an unlisted minor takes the floor of the one before it."""
    floors = {numbers(row["cuda"]): row["min_driver"] for row in read_table("cuda", DATA)}
    known = [version for version in floors if version[0] == cuda[0] and version <= cuda]
    return floors[max(known)] if known else None


def driver_runs(driver: str, cuda: Numbers) -> bool:
    """A driver given only in part, such as 525, is compared only as far as it goes."""
    version = numbers(driver)
    return version >= numbers(min_driver(cuda) or "0")[: len(version)]


@cache
def first_cuda(capability: Numbers) -> Numbers:
    rows = read_table("capabilities")
    return next((numbers(row["first_cuda"]) for row in rows if numbers(row["capability"]) == capability), ())


def usable_pythons(build: Build, wanted: SpecifierSet) -> list[str]:
    return [python for python in build.pythons if admits_python(wanted, python)]


@cache
def admits_python(wanted: SpecifierSet, python: str) -> bool:
    """Whether some patch release of this X.Y is wanted."""
    return any(wanted.contains(f"{python}.{patch}") for patch in range(40))


def _kernels(build: Build, request: BuildRequest) -> str | None:
    if not build.cuda or build.evidence == "user":
        return None
    if not build.kernels:
        return "has kernels for an unknown set of GPUs"
    for gpu in request.gpus:
        if gpu.capability and not covers(build.kernels, gpu.capability):
            return f"has no kernels for the {gpu.name} (compute capability {dotted(gpu.capability)})"
    return None


def _driver(build: Build, request: BuildRequest) -> str | None:
    for gpu in request.gpus:
        if build.cuda and gpu.driver and not driver_runs(gpu.driver, build.cuda):
            return f"needs driver {min_driver(build.cuda)} or later, and the {gpu.name} has {gpu.driver}"
    return None


def _system(build: Build, request: BuildRequest) -> str | None:
    system = request.machine.system
    if system and system < build.min_system:
        name = "macOS" if build.os == "macos" else "glibc"
        return f"needs {name} {dotted(build.min_system)}, and the machine has {dotted(system)}"
    return None


def _python(build: Build, request: BuildRequest) -> str | None:
    if usable_pythons(build, request.constraints.python):
        return None
    return f"is built for Python {', '.join(build.pythons)}, and Python{request.constraints.python} is wanted"


def _torch(build: Build, request: BuildRequest) -> str | None:
    constraints = request.constraints
    if not constraints.torch.contains(build.version, prereleases=True):
        return f"is outside the wanted torch{constraints.torch}"
    if constraints.variant not in (None, build.variant):
        return f"is not the wanted {constraints.variant} variant"
    return None


def _companions(build: Build, request: BuildRequest) -> str | None:
    if build.source == "conda-forge" or build.evidence == "user":
        return None  # the installer's solver pairs them
    for name, version, wanted in (
        ("torchvision", build.torchvision, request.constraints.torchvision),
        ("torchaudio", build.torchaudio, request.constraints.torchaudio),
    ):
        if wanted is not None and not version:
            return f"has no matching {name}"
        if wanted and version and not wanted.contains(version):
            return f"goes with {name} {version}, and {name}{wanted} is wanted"
    return None


def _source(build: Build, request: BuildRequest) -> str | None:
    if build.source in request.sources:
        return None
    return f"would have to come from {SOURCE_NAMES[build.source]}, which is not among the usable sources"


def _failed(build: Build, request: BuildRequest) -> str | None:
    return "was tried here and failed" if build.label in request.failed else None


RULES: dict[str, Callable[[Build, BuildRequest], str | None]] = {
    "kernels": _kernels,
    "driver": _driver,
    "system": _system,
    "torch": _torch,
    "python": _python,
    "companions": _companions,
    "source": _source,
    "failed": _failed,
}


def obstacles(build: Build, request: BuildRequest) -> dict[str, str]:
    """Each rule that the build breaks, with the rest of a sentence that starts with the build's name."""
    return {name: reason for name, rule in RULES.items() if (reason := rule(build, request))}


def cannot_run(build: Build, gpu: Gpu) -> str | None:
    request = BuildRequest(gpus=(gpu,))
    return _kernels(build, request) or _driver(build, request)


def risks(build: Build, gpus: tuple[Gpu, ...]) -> list[str]:
    """Reasons why a build that breaks no rule may fail all the same."""
    found = []
    for gpu in gpus:
        if not (build.cuda and gpu.capability):
            continue
        if build.cuda < first_cuda(gpu.capability):
            found.append(f"CUDA {dotted(build.cuda)} is older than the {gpu.name}: cuBLAS or cuFFT may fail")
        if gpu.capability in build.doubtful_kernels:
            found.append(f"torch {build.label} has been reported not to run on the {gpu.name}")
    return found
