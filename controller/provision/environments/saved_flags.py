"""What flags have asked of an environment. It stays asked for until the user asks otherwise."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from provision.cluster.cluster import Cluster
from provision.config.schema import Env, Playbook
from provision.config.validation import checked
from provision.core import records
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.core.records import Record
from provision.environments.activation import write_env_files
from provision.environments.requirements.spec import EnvSpec, read_env_spec
from provision.environments.versions import Selection, current_version, finished_versions

FILE = "choices.json"
_OF_BUILD, _OF_HARDWARE = ("torch", "python", "source"), ("gpu", "driver")


class SavedFlags:
    """Each is kept with what the files said at the time, so that a later edit to those wins."""

    def __init__(
        self, cluster: Cluster, env_spec: EnvSpec, upgrade: bool = False, refresh: bool = False
    ) -> None:
        settings = cluster.settings
        self._files = settings.without_flags or settings.playbook
        forgotten = (*_OF_BUILD * upgrade, *_OF_HARDWARE * (refresh or "gpu" in settings.flags))
        self.flags: dict[str, Any] = {
            name: value
            for name, (value, then) in _stored(cluster).items()
            if name not in (*forgotten, *settings.flags) and then == self._in_files(name)
        }
        self.cluster, self.env_spec = self._applied(cluster, env_spec) if self.flags else (cluster, env_spec)
        self.remembered = dict(self.flags)
        self.flags |= settings.flags
        if "requirements" in settings.flags and env_spec.constraints.variant == "cpu":  # as an export may say
            self.flags.setdefault("torch", "cpu")

    def describe(self) -> str | None:
        words = [
            f"--{name} {each}"
            for name, value in self.remembered.items()
            for each in (
                value if isinstance(value, list) else [Path(value).name if name == "requirements" else value]
            )
        ]
        return f"Keeping to what was asked for earlier: {' '.join(words)}." if words else None

    def save(self) -> None:
        cluster = self.cluster
        record = {
            "flags": {name: [value, self._in_files(name)] for name, value in self.flags.items()},
            "in_place_of": cluster.default_env_name,
        }
        write_env_files(cluster, cluster.env_name, {FILE: records.encode(record)})

    def _in_files(self, name: str) -> Any:
        if name == "requirements":
            path = self._files.env.requirements
            return path and Path(path).is_file() and fingerprint(Path(path).read_bytes().hex())
        return getattr(self._files if name in _OF_HARDWARE else self._files.env, name, None)

    def _applied(self, cluster: Cluster, env_spec: EnvSpec) -> tuple[Cluster, EnvSpec]:
        """The packages of --requirements are in the version's own record, so the file is not read again."""
        playbook, env = cluster.settings.playbook, cluster.settings.playbook.env
        env = env.changed(requirements=None) if "requirements" in self.flags else env
        env_spec = read_env_spec(env, cluster.settings.workdir)
        for name in [name for name in _OF_BUILD if name in self.flags]:
            try:
                asked = env.changed(**checked({name: self.flags[name]}, Env).given())
                env, env_spec = asked, read_env_spec(asked, cluster.settings.workdir)
            except UsageError as conflict:
                cluster.ui.tell("note", f"Dropping --{name} {self.flags.pop(name)}: {conflict.cause}.")
        stated = {name: self.flags[name] for name in _OF_HARDWARE if name in self.flags}
        hardware = checked(stated, Playbook).given()
        if "requirements" in self.flags:
            env_spec = replace(env_spec, keeps_packages=True)
        playbook = playbook.changed(env=env, **hardware)
        return replace(cluster, settings=replace(cluster.settings, playbook=playbook)), env_spec


def stand_in_for(cluster: Cluster) -> str | None:
    """The environment that `--env` made here in place of the usual one."""
    built = [
        (max(version.record["created"] for version in versions.values()), name)
        for name in cluster.site.versions
        if (versions := finished_versions(cluster, name))
        and _record(cluster, name).get("in_place_of") == cluster.default_env_name
    ]
    return max(built)[1] if built else None


def _record(cluster: Cluster, name: str) -> Record:
    return records.decode(cluster.site.env_files.get(f"{name}/{FILE}", ""))


def _stored(cluster: Cluster) -> dict[str, list[Any]]:
    if record := _record(cluster, cluster.env_name):
        flags: dict[str, list[Any]] = record["flags"]
        return flags
    # With no record, a CPU build that serves GPUs can only have been asked for.
    selection = Selection.of(cluster, cluster.env_name)
    current = current_version(cluster, cluster.env_name)
    serves_gpus = any(row["version"] == selection.default for row in selection.by_gpu)
    return {"torch": ["cpu", None]} if current and serves_gpus and not current.build.cuda else {}
