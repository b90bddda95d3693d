"""What a job keeps of its environment, so that the environment can be built again."""

import re

from provision.cluster.cluster import Cluster
from provision.core.records import Record
from provision.environments.job_env import JobEnv
from provision.environments.versions import (
    EnvVersion,
    Selection,
    finished_versions,
    installed_by_hand,
    read_new_versions,
)


def describe_env(cluster: Cluster, env: JobEnv) -> Record:
    """It outlasts the environment."""
    read_new_versions(cluster, env.name, env.versions if not env.is_container else [])
    known, selection = finished_versions(cluster, env.name), Selection.of(cluster, env.name)
    return {
        **{name: getattr(env, name) for name in ("name", "python", "activation", "is_container", "image")},
        "ids": env.versions,
        "default": selection.default,
        "by_capability": {row["capability"]: row["version"] for row in selection.by_gpu},
        "versions": {
            each: _packages_of(known[each], installed_by_hand(cluster, env.name, known[each]))
            for each in env.versions
            if each in known
        },
    }


def _packages_of(version: EnvVersion, by_hand: list[str]) -> Record:
    contents, examined = version.contents, version.record.get("examined", {})
    own = [
        *(each["name"] for each in contents.local),
        *version.record.get("compiled", []),
        *(line for line in (*contents.pip, *contents.locked) if "://" in line.partition(" --hash")[0]),
        *contents.index_options,
        *["env.post_install"] * bool(contents.post_install),
        *["the site's packages"] * contents.site_packages,
    ]
    return {
        "torch": version.build.label,
        "python": version.python,
        "pip": examined.get("wheels", {}),
        "conda": examined.get("conda", []),
        "asked_of_conda": [re.split(r"[^\w.-]", line.rpartition("::")[2])[0] for line in contents.conda],
        "torchaudio": contents.torchaudio,
        "manager": contents.manager,
        "not_from_an_index": own,
        "by_hand": by_hand,
    }
