"""The packages that a job had, with those that were installed by hand. Pure."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from provision.core.records import Record


def not_as_built(added: Iterable[str], wheels: Mapping[str, str], conda: Iterable[str]) -> list[str]:
    """As `name==release`, with no release for one that was uninstalled.

    A copied root has new times on all its files, so the record has the last word.
    """
    built = {*wheels.values()}
    built |= {f"{canonicalize_name(line.partition('=')[0])}=={line.split('=')[1]}" for line in conda}
    stems = (PurePosixPath(path).stem.partition("-") for path in added if path)
    found = {canonicalize_name(package): release for package, _, release in stems}
    return sorted(
        line for package, release in found.items() if (line := f"{package}=={release}") not in built
    )


def as_it_started(env: Record, version: str | None, notes: Mapping[str, str]) -> Record:
    """`env` was recorded at the submit, and a package may have been installed while the job was queued."""
    if "added" not in notes or not (packages := env.get("versions", {}).get(version)):
        return env
    by_hand = not_as_built(notes["added"].split(), packages["pip"], packages["conda"])
    return env | {"versions": env["versions"] | {version: packages | {"by_hand": by_hand}}}
