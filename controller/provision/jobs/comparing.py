"""What differs between two jobs. Pure."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from provision.core import records
from provision.core.frozen import frozen
from provision.jobs.kept import KeptJob

Differences = dict[str, tuple[Any, Any]]  # by name, the first job's and the second's; None where it has none


@frozen
class Comparison:
    jobs: tuple[str, str]
    code: Differences
    files: dict[str, str]  # `added`, `removed` or `changed`, in the second
    packages: Differences
    parameters: Differences
    hardware: Differences
    unknown: list[str]  # the parts that one of them has no record of

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def compare(first: KeptJob, second: KeptJob, parameters: Differences) -> Comparison:
    manifests, packages = (first.manifest, second.manifest), (_packages(first), _packages(second))
    data = {*first.listed("edited_data"), *second.listed("edited_data")}
    files = {
        name: "added" if before is None else "removed" if after is None else "changed"
        for name, (before, after) in differences(*manifests).items()
        if (before and after) or name not in data  # the other read the project's copy, whatever that held
    }
    return Comparison(
        (first.job.id, second.job.id),
        differences(_code(first), _code(second)),
        files,
        differences(*packages),
        parameters,
        differences(_hardware(first), _hardware(second)),
        [name for name, pair in (("files", manifests), ("packages", packages)) if None in pair],
    )


def differences(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> Differences:
    """What is not known of one of them does not count as a difference."""
    if first is None or second is None:
        return {}
    pairs = {name: (first.get(name), second.get(name)) for name in sorted({*first, *second})}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _code(kept: KeptJob) -> dict[str, Any]:
    about, variables = kept.job.provenance, kept.recipe.get("project", {}).get("env", {}).get("vars", {})
    return {
        **{name: about[name] for name in ("commit", "branch", "dirty", "command")},
        "from": records.decode(kept.files.get("work.json", "")).get("from"),
        "edited data": ", ".join(kept.listed("edited_data")) or None,
        "secrets": ", ".join(kept.job.record.get("secret_names", [])) or None,
        **{f"submodule {name}": commit for name, commit in about["submodules"].items()},
        **{f"${name}": value for name, value in variables.items()},
    }


def _packages(kept: KeptJob) -> dict[str, str] | None:
    env = kept.env
    if env.get("image"):
        return {"image": env["image"]}
    if not (version := env.get("versions", {}).get(kept.job.env_version or env.get("default"))):
        return None
    conda = {name: release for name, release, _ in (line.split("=", 2) for line in version["conda"])}
    pip = {name: line.removeprefix(f"{name}==") for name, line in version["pip"].items()}
    by_hand = dict(line.split("==", 1) for line in version["by_hand"])
    releases = conda | pip | {"torch": version["torch"]} | by_hand
    return {name: release for name, release in releases.items() if release}


def _hardware(kept: KeptJob) -> dict[str, Any]:
    about = kept.job.provenance
    return {"cluster": kept.job.record["cluster"], **about["size"]} | {
        name: about[name] for name in ("node", "gpu", "driver")
    }
