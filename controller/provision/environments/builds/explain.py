"""Putting a choice, or the lack of one, into words."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from provision.core.errors import ProvisionError, UsageError
from provision.core.hardware import Gpu
from provision.core.sources import SOURCES
from provision.core.versions import dotted, numbers
from provision.environments.builds.catalogue import Build, catalogue
from provision.environments.builds.request import BuildRequest, TorchConstraints
from provision.environments.builds.rules import SOURCE_NAMES, driver_runs, min_driver, obstacles, risks

# The first torch whose torch.compile accepts each Python, read from the wheels' own version checks.
_FIRST_TO_COMPILE = {"3.11": (2, 1), "3.12": (2, 4), "3.13": (2, 6), "3.14": (2, 10), "3.15": (2, 15)}


def compiles_on(build: Build, python: str) -> bool:
    return build.version.release < (2,) or build.version.release >= _FIRST_TO_COMPILE.get(python, ())


def reasons(build: Build, python: str, request: BuildRequest, rivals: list[Build]) -> list[str]:
    name = f"torch {build.label} from {SOURCE_NAMES[build.source]}"
    if build.evidence == "user":
        return [f"{name} was named explicitly. It is newer than the catalogue, and checked once installed."]
    if build.cuda and request.gpus:
        gpus = "; ".join(map(str, request.gpus))
        why = [f"{name} has kernels for {gpus}. It needs driver {min_driver(build.cuda)} or later."]
    elif build.cuda:
        why = [f"There is no GPU, and no CPU-only build is to be had: {name} runs on a CPU too."]
    else:
        why = [f"{name} is a CPU build: {'one was asked for' if request.gpus else 'there is no GPU'}."]
    newer = [each for each in rivals if each.version > build.version and bool(each.cuda) == bool(build.cuda)]
    if locked := request.constraints.locked:
        why += [f"It is the release in {request.constraints.locked_in}."] * (
            build.torch == locked.partition("+")[0]
        )
    else:
        why += _held_back(newer, request) if newer else ["It is the newest release in the catalogue."]
    if not request.constraints.python:
        why.append(f"Python {python} is chosen from the {', '.join(build.pythons)} that it is built for.")
    if build.pins:
        why.append(f"A torch this old also needs {' and '.join(build.pins)}.")
    return why


def _held_back(newer: list[Build], request: BuildRequest) -> list[str]:
    """For each obstacle, the newest build that it alone rules out."""
    sentences: dict[str, str] = {}
    newest_first = sorted(newer, key=lambda build: (build.version, build.source == "pypi"), reverse=True)
    for build in newest_first:
        found = obstacles(build, request)
        if not found and (risk := risks(build, request.gpus)):
            sentences.setdefault("risk", f"Passed over: {risk[0]}.")
        elif len(found) == 1:
            sentences.setdefault(next(iter(found)), f"Held back: {_sentence(build, request)}.")
    return list(sentences.values()) or [f"Held back: {_sentence(newest_first[0], request)}."]


def _sentence(build: Build, request: BuildRequest) -> str:
    return f"torch {build.label} {' and '.join(obstacles(build, request).values()) or 'is not a wheel'}"


def departures_from_lock(build: Build, request: BuildRequest) -> list[str]:
    release, _, variant = (locked := request.constraints.locked or build.torch).partition("+")
    if build.torch == release and (
        build.variant == variant
        or (not variant and (build.source == "pypi" or not request.constraints.locked))
    ):
        return []
    asked = [
        each
        for each in catalogue()
        if (each.torch, each.os, each.arch) == (release, build.os, build.arch)
        and (each.variant == variant if variant else each.source == "pypi")
    ]
    found = [reason for each in asked[:1] for reason in obstacles(each, request).values()]
    reason = " and ".join(found) or (
        "cannot use the GPUs" if variant == "cpu" else "is not the best fit for this hardware"
    )
    return [
        f"{request.constraints.locked_in} has torch {locked}, which {reason}:"
        f" torch {build.label} and what it needs are used instead"
    ]


def warnings(build: Build, python: str, gpus: tuple[Gpu, ...]) -> list[str]:
    found = risks(build, gpus)
    if gpus and not build.cuda:
        found.append("this is a CPU build: it cannot use the GPUs")
    if build.version.release < (2,):
        return [*found, "torch.compile does not exist before torch 2.0"]
    if not compiles_on(build, python):
        found.append(
            f"torch.compile will not work: torch {build.torch} does not support it on Python {python}"
        )
    for gpu in gpus if build.cuda else ():
        if gpu.capability and gpu.capability < (7, 0):
            found.append(f"torch.compile will not work on the {gpu.name}: it needs compute capability 7.0")
        elif gpu.driver and build.version.release >= (2, 2) and not driver_runs(gpu.driver, (12, 0)):
            found.append(
                f"torch.compile will not work on driver {gpu.driver} unless TRITON_PTXAS_PATH names "
                "the ptxas of CUDA 11.8: Triton brings one from CUDA 12"
            )
    return found


def impossible(
    request: BuildRequest,
    candidates: Callable[[BuildRequest], list[Build]],
    best: Callable[[BuildRequest], Build | None],
) -> ProvisionError:
    """Name the conflict and the nearest thing that works, giving up as little as possible."""
    machine, constraints = request.machine, request.constraints
    builds = candidates(request)
    if not builds:
        kind = "CUDA build" if request.gpus else "build"
        return ProvisionError(
            f"the catalogue has no {kind} of torch for {machine.os} on {machine.arch}",
            "point env.existing at an environment that the site provides",
        )
    nearby = TorchConstraints(python=constraints.python)
    for relaxed in (
        *(
            replace(request, constraints=each)
            for each in (
                replace(constraints, variant=None),
                replace(constraints, python=SpecifierSet()),
                nearby,
                TorchConstraints(),
            )
        ),
        replace(request, sources=SOURCES),
        replace(request, constraints=TorchConstraints(), sources=SOURCES),
    ):
        if alternative := best(relaxed):
            elsewhere = best(replace(request, sources=SOURCES))
            return _conflict(
                request, builds, _closest_version(alternative, relaxed, constraints, builds), elsewhere
            )
    return _hardware_conflict(request, builds, best)


def _closest_version(
    newest: Build, relaxed: BuildRequest, constraints: TorchConstraints, builds: list[Build]
) -> Build:
    """Someone who wants an old torch is better served by the next one up than by the newest."""
    wanted = [build.version for build in builds if constraints.torch.contains(build.version)]
    if not wanted or constraints.torch.contains(newest.version):
        return newest
    sound = [b for b in builds if not obstacles(b, relaxed) and not risks(b, relaxed.gpus)]
    return min((b for b in sound if b.version > max(wanted)), key=lambda b: b.version, default=newest)


def _conflict(
    request: BuildRequest, builds: list[Build], alternative: Build, elsewhere: Build | None
) -> ProvisionError:
    """`elsewhere` is what would fit, if every source could be used."""
    asked_for = [build for build in builds if "torch" not in obstacles(build, request)]
    if asked_for:
        nearest = min(reversed(asked_for), key=lambda build: len(obstacles(build, request)))
        cause = f"no build fits the request: {_sentence(nearest, request)}"
    else:
        variant = f"+{request.constraints.variant}" if request.constraints.variant else ""
        cause = f"there is no build of torch{request.constraints.torch}{variant} for this machine in the catalogue"
    return UsageError(cause, "; or ".join(_remedies(request, alternative, elsewhere)))


def _remedies(request: BuildRequest, alternative: Build, elsewhere: Build | None) -> Iterator[str]:
    """Each names what has to change, so that none is the request that has just been refused."""
    broken, pythons = (
        obstacles(alternative, request),
        f"Python {alternative.pythons[0]} to {alternative.pythons[-1]}",
    )
    source = SOURCE_NAMES[alternative.source]
    if "torch" in broken:
        yield (
            f"the nearest that works is --torch {alternative.label} ({pythons}, from {source})"
            ", in place of any pin in your files"
        )
    elif "companions" in broken:
        yield f"pin neither torchvision nor torchaudio: torch {alternative.torch} comes with its own"
    elif "python" in broken:
        yield f"ask for {pythons}, which that torch is built for"
    if needed := elsewhere or ("source" in broken and alternative):
        mirror = f"mirrors.{needed.source.replace('-', '_')}"
        yield f"let it use {SOURCE_NAMES[needed.source]}: drop any --source, or if it is out of reach, set {mirror}"


def _hardware_conflict(
    request: BuildRequest, builds: list[Build], best: Callable[[BuildRequest], Build | None]
) -> ProvisionError:
    free = replace(request, constraints=TorchConstraints(), sources=SOURCES)
    gpus = "; ".join(map(str, request.gpus))
    any_driver = replace(free, gpus=tuple(replace(gpu, driver=None) for gpu in request.gpus))
    with_new_driver = [build for build in builds if build.cuda and not obstacles(build, any_driver)]
    if with_new_driver:
        least = min(with_new_driver, key=lambda b: numbers(min_driver(b.cuda or ()) or "0"))
        floor = min_driver(least.cuda or ())
        reached = best(replace(free, gpus=tuple(replace(gpu, driver=floor) for gpu in request.gpus))) or least
        return ProvisionError(
            f"no build supports this driver: {gpus}",
            f"ask the site for driver {floor} or later, which runs torch {reached.label}; "
            "or take a CPU build with --torch cpu",
        )
    any_system = replace(free, machine=replace(request.machine, system=None))
    if with_new_system := [build for build in reversed(builds) if not obstacles(build, any_system)]:
        least = min(with_new_system, key=lambda build: build.min_system)
        hint = f"use a container or a node with glibc {dotted(least.min_system)} or later"
        if best(replace(free, sources=("conda-forge",))):
            hint = f"try --source conda-forge, or {hint}"
        return ProvisionError(f"no build fits this system: {_sentence(least, free)}", hint)
    if best(replace(free, failed=frozenset())):
        return ProvisionError(f"every build for {gpus} was tried and failed", "--refresh tries them again")
    return ProvisionError(
        f"no build has kernels for {gpus}", "use another GPU, or a CPU build with --torch cpu"
    )
