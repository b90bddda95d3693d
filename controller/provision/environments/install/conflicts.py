"""Finding out, before anything is installed, whether the requirements accept the chosen torch."""

from packaging.version import Version

from provision.core.errors import ProvisionError, ResolutionError, UsageError
from provision.core.ui import UI
from provision.environments.builds.choose import BuildChoice
from provision.environments.install.package_sources import PackageSources
from provision.environments.requirements.spec import PackageSet


def accepted_torch(
    choice: BuildChoice, contents: PackageSet, package_sources: PackageSources, ui: UI
) -> Version | None:
    """None if the chosen torch will do; else the older one that the requirements ask for."""
    if not contents.pip or contents.exact or contents.lock or choice.build.evidence == "user":
        return None
    ui.tell("activity", "checking the requirements against torch")
    try:
        # A ceiling, not a pin: under a pin the resolver would sooner take a years-old release of a library.
        found = _resolve(
            choice, contents, package_sources, [f"torch<={choice.build.torch}", *choice.build.pins]
        )
    except ResolutionError as error:
        raise _explain(choice, contents, package_sources, error) from error
    except ProvisionError as error:
        # The install is constrained too, so torch is safe either way.
        ui.tell("note", f"The requirements are checked only as they are installed: {error.cause}")
        return None
    return found if found and found < choice.build.version else None


def conflict(
    choice: BuildChoice, accepted: Version, contents: PackageSet, package_sources: PackageSources
) -> UsageError:
    """For requirements that want an older torch than the hardware or the user allows."""
    cause = f"the requirements conflict with torch {choice.build.label}: they accept {accepted} at most"
    try:
        _resolve(choice, contents, package_sources, [f"torch=={choice.build.torch}"])
    except ResolutionError as error:
        cause += f". {error.cause}"
    return UsageError(cause, f"change that requirement, or see `provision resolve --torch {accepted}`")


def _explain(
    choice: BuildChoice, contents: PackageSet, package_sources: PackageSources, error: ResolutionError
) -> UsageError:
    build = choice.build
    try:
        free = _resolve(choice, contents, package_sources, [])
    except ResolutionError as alone:
        cause = f"the requirements cannot be met on Python {choice.python} beside torch {build.label}: {alone.cause}"
        return UsageError(cause, alone.hint)
    hint = (
        f"left to themselves they would install torch {free}"
        if free
        else f"this torch needs {', '.join(build.pins)}"
    )
    cause = f"the requirements conflict with torch {build.label}: {error.cause}"
    return UsageError(cause, f"{hint}; ask for older releases of them, or for another --torch")


def _resolve(
    choice: BuildChoice, contents: PackageSet, package_sources: PackageSources, limits: list[str]
) -> Version | None:
    lines = [*contents.index_options, *contents.pip]
    packages = package_sources.laptop.resolver(choice.python).resolve(
        lines, [*contents.constraints, *limits], [each["name"] for each in contents.local if each["name"]]
    )
    return Version(Version(packages["torch"]["version"]).public) if "torch" in packages else None
