"""One cluster's settings: flags over the project file over the playbook."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from provision.config import playbooks
from provision.config.place import Place, find_project, project_place
from provision.config.schema import Playbook, Project
from provision.config.validation import checked, read_checked
from provision.errors import BadInput
from provision.laptop import clusters, home
from provision.sources import Sources

DEFAULT_ROOT = "~/.provision"
_NO_PROJECT = Project()


@dataclass(frozen=True)
class Settings:
    name: str  # in messages, and the `cluster` label of metrics
    reference: str  # what --cluster takes to reach it again from any folder
    playbook: Playbook
    playbook_path: Path | None
    project_name: str | None  # only where there is a project file
    ssh_config: Path | None
    project: Project = _NO_PROJECT
    place: Place | None = None  # the daemon stands in none
    without_flags: Playbook | None = None  # what the files alone say
    flags: dict[str, Any] = field(default_factory=dict)  # those that say what the environment is to be

    @property
    def checkout(self) -> Place:
        assert self.place
        return self.place

    @property
    def env_files(self) -> list[Path]:
        return [(self.checkout.folder / Path(name).expanduser()).resolve() for name in self.project.env_file]

    @property
    def is_local(self) -> bool:
        playbook = self.playbook
        return playbook.transport == "local" or (playbook.scheduler == "local" and not playbook.host)

    @property
    def root(self) -> str:
        own_home = home.override() if self.is_local else None
        return self.playbook.root or (str(own_home / "local") if own_home else DEFAULT_ROOT)

    @property
    def sources(self) -> Sources:
        return Sources(**self.playbook.mirrors.model_dump(exclude_none=True))

    def changed(self, **keys: object) -> "Settings":
        return replace(self, playbook=self.playbook.model_copy(update=keys))


def load_settings(
    cluster: str, flags: dict[str, Any] | None = None, ssh_config: Path | None = None
) -> Settings:
    """`flags` has a playbook's shape."""
    path = playbooks.find(cluster, Path.cwd())
    values = playbooks.read_with_parents(path) if path else {"host": [cluster]}
    project_path = find_project()
    project = read_checked(project_path, Project) if project_path else {}
    values = playbooks.merged(
        values, {key: project.get(key) for key in project.keys() & Playbook.model_fields}
    )
    playbook = checked(playbooks.merged(values, flags or {}), Playbook)
    name = path.stem if path else cluster
    reference = str(path) if path and playbooks.is_path(cluster) else cluster
    ssh_config = ssh_config.absolute() if ssh_config else clusters.remembered_ssh_config(reference)
    project_name = slug(project_path.parent.name) if project_path else None
    return Settings(
        name,
        reference,
        playbook,
        path,
        project_name,
        ssh_config,
        checked(project, Project),
        project_place(),
        checked(values, Playbook),
        _env_flags(flags or {}),
    )


def _env_flags(flags: dict[str, Any]) -> dict[str, Any]:
    given = flags.get("env", {}) | {name: flags.get(name) for name in ("gpu", "driver")}
    return {name: value for name, value in given.items() if value and name != "name"}


def project_cluster() -> tuple[str, str] | None:
    project = find_project()
    if project and (cluster := read_checked(project, Project).get("cluster")):
        found = playbooks.find(cluster, project.parent)
        return str(found) if playbooks.is_path(cluster) else cluster, f"named in {project}"
    return None


def default_cluster() -> tuple[str, str]:
    """The cluster that a command means when it names none, and why."""
    if named := project_cluster():
        return named
    if last := clusters.last_used():
        return last, "the one last used"
    raise BadInput("no cluster was named", "name one with --cluster; `--cluster local` is this machine")


def slug(text: str) -> str:
    """The text as a name that is safe in any path."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:64] or "default"
