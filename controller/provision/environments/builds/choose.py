"""Ranking the builds that fit, and choosing as few as cover every GPU."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from packaging.version import Version

from provision.core.frozen import frozen
from provision.core.hardware import Gpu
from provision.core.sources import SOURCES
from provision.core.versions import numbers
from provision.environments.builds import explain
from provision.environments.builds.catalogue import Build, catalogue
from provision.environments.builds.request import BuildRequest
from provision.environments.builds.rules import min_driver, obstacles, risks, usable_pythons

# The Python that most packages have wheels for. Others are tried outwards from it, older ones first.
PREFERRED_PYTHON = (3, 12)
# The first driver of each CUDA major from 11 on, and the capabilities that clusters commonly have.
_DRIVER_GUESSES = ("450.80.02", "525.60.13", "580")
_COMMON_GPUS = tuple(Gpu("GPU", each, None) for each in ((6, 0), (7, 0), (7, 5), (8, 0), (9, 0)))


@frozen
class BuildChoice:
    build: Build
    python: str
    gpus: tuple[Gpu, ...]
    why: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def as_json(self) -> dict[str, Any]:
        build = self.build
        return {
            "torch": build.torch,
            "variant": build.variant,
            "python": self.python,
            "source": build.source,
            "torchvision": build.torchvision,
            "torchaudio": build.torchaudio,
            "pins": build.pins,
            "gpus": [gpu.name for gpu in self.gpus],
        }


def choices_as_json(choices: list[BuildChoice]) -> dict[str, Any]:
    builds = [choice.as_json() for choice in choices]
    return {
        "build": next(iter(builds), None),
        "builds": builds,
        "gpus": [gpu.as_json() for choice in choices for gpu in choice.gpus],
        "why": [*dict.fromkeys(reason for choice in choices for reason in choice.why)],
        "warnings": [*dict.fromkeys(warning for choice in choices for warning in choice.warnings)],
    }


def choose(request: BuildRequest) -> list[BuildChoice]:
    """One choice for all the GPUs if a sound build covers them, else one for each group that one does."""
    together = best(request)
    if len(request.gpus) < 2 or (together and not risks(together, request.gpus)):
        return [_choice(request)]
    groups: list[tuple[Gpu, ...]] = []
    for gpu in request.gpus:
        for index, group in enumerate(groups):
            shared = best(replace(request, gpus=(*group, gpu)))
            if shared and not risks(shared, (*group, gpu)):
                groups[index] = (*group, gpu)
                break
        else:
            groups.append((gpu,))
    choices = [_choice(replace(request, gpus=group)) for group in groups]
    if together and any(risks(choice.build, choice.gpus) for choice in choices):
        return [_choice(request)]
    note = "No one build serves every GPU, so there is an environment for each kind."
    return [replace(choice, why=(note, *choice.why)) for choice in choices]


def choose_widest(request: BuildRequest) -> list[BuildChoice]:
    """The choice that is most likely to run on GPUs whose driver, or even model, is not known yet."""
    for guess in () if request.constraints.locked else _DRIVER_GUESSES:
        gpus = [known for gpu in request.gpus for known in ([gpu] if gpu.capability else _COMMON_GPUS)]
        assumed = replace(request, gpus=tuple(replace(gpu, driver=gpu.driver or guess) for gpu in gpus))
        build = best(assumed)
        if build and not risks(build, assumed.gpus):
            why = (
                "The GPU probe is still queued, so this is the most widely compatible build: "
                f"it runs on driver {guess} and later.",
            )
            return [BuildChoice(build, choose_python(build, request), request.gpus, why)]
    return choose(request)


def keep(build: Build, python: str, request: BuildRequest) -> BuildChoice:
    """The choice of a build that is installed and still fits."""
    newer = best(request)
    if newer and newer.version > build.version and not request.constraints.locked:
        why = explain.reasons(build, python, request, [])[:1]
        why.append(f"It is installed and still fits; --upgrade would move to torch {newer.label}.")
    else:
        why = explain.reasons(build, python, request, candidates(request))
    return BuildChoice(build, python, request.gpus, tuple(why), _warnings(build, python, request))


def _warnings(build: Build, python: str, request: BuildRequest) -> tuple[str, ...]:
    return (
        *explain.departures_from_lock(build, request),
        *explain.warnings(build, python, request.gpus),
    )


def failing_alike(build: Build, cause: str) -> frozenset[str]:
    """The labels of the builds that would fail for the same cause, and are not worth a place in the queue."""
    rules: dict[str, Callable[[Build], bool]] = {
        "kernels": lambda other: other.variant == build.variant and other.kernels == build.kernels,
        "driver": lambda other: min_driver(other.cuda or (0,)) == min_driver(build.cuda or (0,)),
        "toolkit": lambda other: other.variant == build.variant,
        "system": lambda other: other.min_system >= build.min_system > (2, 17),
    }
    alike = rules.get(cause, lambda other: False)
    return frozenset({build.label, *(other.label for other in catalogue() if alike(other))})


def best(request: BuildRequest) -> Build | None:
    fitting = [build for build in candidates(request) if not obstacles(build, request)]
    return max(fitting, key=lambda build: _rank(build, request), default=None)


def candidates(request: BuildRequest) -> list[Build]:
    """The builds of the right kind for the machine, whether or not they fit."""
    machine, constraints = request.machine, request.constraints
    builds = [build for build in catalogue() if (build.os, build.arch) == (machine.os, machine.arch)]
    builds += _named_by_user(builds, request)
    if constraints.variant == "cpu":
        return [build for build in builds if not build.cuda]
    if not request.gpus:
        return builds
    # conda-forge's CUDA builds have the least evidence behind them: they serve only where no wheel can.
    wheels_usable = bool({"pypi", "pytorch"} & set(request.sources))
    return [build for build in builds if build.cuda and not (wheels_usable and build.source == "conda-forge")]


def _named_by_user(builds: list[Build], request: BuildRequest) -> list[Build]:
    """A release or variant newer than the catalogue, named in full: it is checked once installed."""
    constraints = request.constraints
    named = next(
        (pin.version for pin in constraints.torch if pin.operator == "==" and "*" not in pin.version),
        constraints.locked and Version(constraints.locked).public,
    )
    newest = max((b for b in builds if b.source == "pypi"), key=lambda b: b.version, default=None)
    if not (named and newest) or Version(named) < newest.version:
        return []
    if any(b.version == Version(named) and constraints.variant in (None, b.variant) for b in builds):
        return []
    newer_pythons = tuple(f"3.{numbers(newest.pythons[-1])[1] + ahead}" for ahead in (1, 2))
    unlisted = replace(
        newest,
        torch=named,
        variant=constraints.variant or newest.variant,
        pythons=newest.pythons + newer_pythons,
        kernels=(),
        torchvision=None,
        torchaudio=None,
        evidence="user",
    )
    sources = SOURCES[:2] if unlisted.variant == newest.variant else ("pytorch",)
    return [replace(unlisted, source=source) for source in sources]


def _rank(build: Build, request: BuildRequest) -> tuple[object, ...]:
    # Without a GPU a CUDA wheel runs too, but it is gigabytes of dead weight.
    right_kind = bool(build.cuda) == bool(request.gpus)
    is_sound, locked = not risks(build, request.gpus), Version(request.constraints.locked or "0")
    return (
        is_sound and build.torch == locked.public,
        right_kind,
        is_sound,
        build.source != "conda-forge",
        -abs((build.version.major - locked.major) * 100 + build.version.minor - locked.minor)
        * bool(locked.major),
        build.version,
        build.variant == locked.local,
        build.evidence != "inferred",
        build.source == "pypi",
        build.cuda or (),
    )


def choose_python(build: Build, request: BuildRequest) -> str:
    def distance(python: str) -> tuple[bool, bool, bool, int]:
        version = numbers(python)
        gap = version[1] - PREFERRED_PYTHON[1]
        return (
            python not in request.constraints.preferred_pythons,
            not explain.compiles_on(build, python),
            gap > 0,
            abs(gap),
        )

    return min(usable_pythons(build, request.constraints.python), key=distance)


def _choice(request: BuildRequest) -> BuildChoice:
    build = best(request)
    if build is None:
        raise explain.impossible(request, candidates, best)
    python = choose_python(build, request)
    why = explain.reasons(build, python, request, candidates(request))
    return BuildChoice(build, python, request.gpus, tuple(why), _warnings(build, python, request))
