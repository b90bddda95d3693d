"""Listing, showing, exporting and rolling back environments."""

import io
import re
from typing import Any

from ruamel.yaml import YAML

from provision.cluster.cluster import Cluster
from provision.core.errors import ProvisionError, UsageError, suggest
from provision.core.formatting import some
from provision.core.records import FORMAT
from provision.environments.activation import selection_files, write_env_files
from provision.environments.builds.choose import BuildChoice
from provision.environments.containers import pull
from provision.environments.proof import note_status
from provision.environments.requirements.build_system import name_of
from provision.environments.requirements.model import TORCH_FAMILY
from provision.environments.versions import (
    EnvCheck,
    EnvVersion,
    Selection,
    examine,
    finished_versions,
    image_of,
)


def env_names(cluster: Cluster) -> list[str]:
    written = {
        path.partition("/")[0] for path, text in cluster.site.env_files.items() if "by provision" in text
    }
    return sorted(written | {name for name in cluster.site.versions if finished_versions(cluster, name)})


def known_name(cluster: Cluster, name: str | None) -> str:
    names = env_names(cluster)
    name = name or (names[0] if len(names) == 1 else cluster.env_name)
    if name not in names:
        hint = (
            suggest(name, names) if names else f"make one with `provision --cluster {cluster.settings.name}`"
        )
        raise UsageError(f"there is no environment '{name}' on {cluster.settings.name}", hint)
    return name


def describe(cluster: Cluster, name: str) -> dict[str, Any]:
    selection = Selection.of(cluster, name)
    versions = sorted(
        finished_versions(cluster, name).values(), key=lambda version: -version.record["created"]
    )
    return {
        "name": name,
        "activate": f"{cluster.layout.env(name)}/activate",
        "current": selection.default,
        "container": image_of(cluster, name).get("reference"),
        "versions": [
            {
                "version": version.id,
                "in_use": version.id in selection.versions,
                "created": version.record["created"],
                "env_python": f"{cluster.layout.prefix(name, version.id)}/bin/python",
                **BuildChoice(version.build, version.python, ()).as_json(),
                "gpus": [row["name"] for row in selection.by_gpu if row["version"] == version.id],
            }
            for version in versions
        ],
    }


def show(cluster: Cluster, name: str, version_id: str | None) -> dict[str, Any]:
    if image := image_of(cluster, name):
        problem = None if pull.is_there(cluster, image["id"]) else "its image is missing"
        shown = image["digest"] or image["path"]
        return describe(cluster, name) | {
            "shown": shown,
            "problem": problem,
            "packages": {"conda": [], "pip": []},
        }
    version, found = _examined(cluster, name, version_id)
    packages = {"conda": found.report.get("conda", []), "pip": [*found.report.get("wheels", {}).values()]}
    return describe(cluster, name) | {"shown": version.id, "problem": found.problem, "packages": packages}


def export(cluster: Cluster, name: str, version_id: str | None) -> str:
    """What is there now, so with the user's own additions; from a damaged version, what it was built with."""
    version, found = _examined(cluster, name, version_id)
    report = version.record["examined"] if found.problem else found.report
    # The header names torch. The project's own packages, and what post-install commands compiled, are on no index.
    contents = version.contents
    left_out = {*TORCH_FAMILY[:2], *version.record["compiled"]} - {*map(name_of, contents.lines)}
    left_out |= {name_of(stem.partition("-")[0]) for stem in report.get("from_folders", [])}
    pip = [line for package, line in report["wheels"].items() if package not in left_out]
    lines = [*report["conda"], *version.contents.index_options, *pip]
    if unusual := [str(line) for line in lines if not re.fullmatch(r"\w[\w.+!=-]*", str(line))]:
        advice = "`env rebuild` may fetch and build these on this machine"
        cluster.ui.tell("warning", f"check that {some(unusual)} is yours: {advice}")
    header = {
        "format": FORMAT,
        "torch": version.build.label,
        "python": version.python,
        "source": version.build.source,
        **({"own_packages": [each["path"] for each in contents.local]} if contents.local else {}),
    }
    document = {
        "name": name,
        "provision": header,
        "channels": ["conda-forge"],
        "dependencies": [
            *report["conda"],
            *([{"pip": [*version.contents.index_options, *pip]}] if pip else []),
        ],
    }
    text = io.StringIO()
    YAML().dump(document, text)
    return text.getvalue()


def roll_back(cluster: Cluster, name: str) -> dict[str, Any]:
    _refuse_container(cluster, name)
    selection, versions = Selection.of(cluster, name), finished_versions(cluster, name)
    for index, earlier in enumerate(selection.history):
        restored = Selection(earlier["default"], earlier["by_gpu"], selection.history[index + 1 :], True)
        if restored.versions <= set(versions):
            found = examine(cluster, [cluster.layout.prefix(name, each) for each in restored.versions])
            if not any(each.problem for each in found.values()):
                write_env_files(cluster, name, selection_files(restored))
                note_status(cluster, name)
                return describe(cluster, name)
    raise ProvisionError(f"{name} has no earlier version that still works", "rebuild one from an export")


def _examined(cluster: Cluster, name: str, version_id: str | None) -> tuple[EnvVersion, EnvCheck]:
    _refuse_container(cluster, name)
    versions = finished_versions(cluster, name)
    version_id = version_id or Selection.of(cluster, name).default
    if version_id not in versions:
        hint = suggest(version_id or "", versions) if versions else "it was not built by provision"
        raise UsageError(f"{name} has no version '{version_id or 'current'}'", hint)
    prefix = cluster.layout.prefix(name, version_id)
    return versions[version_id], examine(cluster, [prefix])[prefix]


def _refuse_container(cluster: Cluster, name: str) -> None:
    if image := image_of(cluster, name):
        hint = "name the image that you want with --container" + f"; this one is {image['digest']}" * bool(
            image["digest"]
        )
        raise UsageError(f"{name} is the container {image['reference']}, which has no versions", hint)
