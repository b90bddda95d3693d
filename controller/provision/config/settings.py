"""One cluster's settings: flags over the project file over the playbook."""

import shlex
from collections.abc import Callable
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from provision.config import playbooks
from provision.config.project_dir import ProjectDir, find_project, find_project_dir
from provision.config.schema import Playbook, Project
from provision.config.text_file import is_file, path_from
from provision.config.validation import checked, read_checked
from provision.core import cluster_state, home, units
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.safe_text import slug
from provision.core.sources import Sources

if TYPE_CHECKING:
    from provision.core.jobs import Resources

DEFAULT_ROOT = "~/.provision"


@frozen
class Settings:
    name: str  # in messages, and the `cluster` label of metrics
    reference: str  # what --cluster takes to reach it again from any folder
    playbook: Playbook
    playbook_path: Path | None
    project_name: str | None  # only where there is a project file
    ssh_config: Path | None
    project: Project = field(default_factory=Project)
    place: ProjectDir | None = None  # the daemon has none
    without_flags: Playbook | None = None  # what the files alone say
    flags: dict[str, Any] = field(default_factory=dict)  # those that say what the environment is to be

    @property
    def checkout(self) -> ProjectDir:
        assert self.place
        return self.place

    @property
    def workdir(self) -> Path:
        return self.checkout.folder / self.checkout.subfolder

    @property
    def setup_lines(self) -> str:
        env = self.playbook.env
        return "\n".join([*(f"module load {shlex.quote(module)}" for module in env.modules), *env.setup])

    @property
    def job_defaults(self) -> "Resources":
        from provision.core.jobs import Resources

        job = self.playbook.job
        return Resources(
            gpus=int(job.gpus) if job.gpus else None,
            cpus=int(job.cpus) if job.cpus else None,
            memory_mib=units.mebibytes(job.memory) if job.memory else None,
            time_s=units.seconds(job.time, "m") if job.time else None,
            gpu_memory_mib=units.mebibytes(job.gpu_memory) if job.gpu_memory else None,
        )

    @property
    def env_files(self) -> list[Path]:
        return [(self.checkout.folder / Path(name).expanduser()).resolve() for name in self.project.env_file]

    @property
    def local_image(self) -> Path | None:
        """The container, if it is a file on this machine."""
        image = self.playbook.env.container
        paths = (
            (path_from(start, image) for start in (self.workdir, self.checkout.folder))
            if image and self.place
            else ()
        )
        return next((path.resolve() for path in paths if is_file(path)), None)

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
        return Sources(**{name: url for name, url in self.playbook.mirrors.given().items() if url})

    def changed(self, **keys: object) -> "Settings":
        return replace(self, playbook=self.playbook.changed(**keys))


def load_settings(
    cluster: str,
    flags: dict[str, Any] | None = None,
    ssh_config: Path | None = None,
    workdir: Path = Path(),
    revise_project: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Settings:
    """`flags` has a playbook's shape. `revise_project` gives the keys to use in place of the project file's."""
    path = playbooks.find(cluster, workdir := workdir.resolve())
    values = playbooks.read_with_parents(path) if path else {"host": [cluster]}
    project_path = find_project(workdir)
    project = revise_project(read_checked(project_path, Project) if project_path else {})
    values = playbooks.merged(
        values, {key: project.get(key) for key in project.keys() & Playbook.key_types()}
    )
    playbook = checked(playbooks.merged(values, flags or {}), Playbook)
    name = path.stem if path else cluster
    reference = str(path) if path and playbooks.is_path(cluster) else cluster
    ssh_config = ssh_config.absolute() if ssh_config else cluster_state.remembered_ssh_config(reference)
    project_name = slug(project_path.parent.name) if project_path else None
    return Settings(
        name,
        reference,
        playbook,
        path,
        project_name,
        ssh_config,
        checked(project, Project),
        find_project_dir(workdir),
        checked(values, Playbook),
        _env_flags(flags or {}),
    )


def partition_flag(name: str | None) -> dict[str, Any]:
    return {"slurm": {"partition": name}, "gridengine": {"queue": name}, "pbs": {"queue": name}}


def _env_flags(flags: dict[str, Any]) -> dict[str, Any]:
    given = flags.get("env", {}) | {name: flags.get(name) for name in ("gpu", "driver")}
    return {name: value for name, value in given.items() if value and name not in ("name", "container")}


def project_cluster(workdir: Path) -> str | None:
    """As --cluster would take it, with commas between several."""
    if not (project := find_project(workdir)):
        return None
    names = [
        name
        for line in read_checked(project, Project).get("cluster") or []
        for name in ([line] if is_file(path_from(project.parent, line)) else _split_names(line))
    ]
    paths = (playbooks.find(name, project.parent) if playbooks.is_path(name) else name for name in names)
    return ",".join(map(str, paths)) or None


def _split_names(typed: str) -> list[str]:
    return [*dict.fromkeys(filter(None, map(str.strip, typed.split(","))))]


def cluster_names(typed: str) -> list[str]:
    """Of `--cluster a,b,c`."""
    names = [typed] if is_file(Path(typed)) else _split_names(typed)
    if not names:
        raise UsageError("--cluster needs a name", "give a playbook's name, an ssh host, or local")
    return names


def default_cluster(workdir: Path) -> str:
    """The one that a command means when it names none."""
    if found := project_cluster(workdir) or cluster_state.last_used():
        return found
    raise UsageError("no cluster was named", "name one with --cluster; `--cluster local` is this machine")
