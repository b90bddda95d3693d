"""Environments are versions, built side by side. A selection says which one each GPU gets."""

import json
import re
from dataclasses import asdict, replace
from typing import Any

from provision.cluster.cluster import Cluster
from provision.cluster.facts.site import with_setup
from provision.core import records
from provision.core.errors import last_line
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.hardware import Gpu
from provision.core.records import Record
from provision.core.versions import Numbers, dotted, numbers, run_together
from provision.environments.builds.catalogue import Build
from provision.environments.builds.choose import BuildChoice
from provision.environments.builds.rules import covers, driver_runs, min_driver
from provision.environments.payloads import EXAMINE
from provision.environments.requirements.spec import PackageSet
from provision.jobs.packages import not_as_built
from provision.ssh.script import quote, script

MAX_HISTORY = 10
IMAGE_FILE = "image.json"


@frozen
class EnvVersion:
    id: str
    build: Build
    python: str
    contents: PackageSet
    record: Record

    @classmethod
    def from_record(cls, version_id: str, record: Record) -> "EnvVersion":
        stored = {name: _tuples(value) for name, value in record["build"].items()}
        return cls(version_id, Build(**stored), record["python"], PackageSet(**record["contents"]), record)

    def is_made_of(self, choice: BuildChoice, contents: PackageSet) -> bool:
        return _recipe(self.build, self.python, self.contents) == _recipe(
            choice.build, choice.python, contents
        )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _recipe(build: Build, python: str, contents: PackageSet) -> str:
    return fingerprint([build.label, build.source, python, asdict(replace(contents, lock=None))])


def new_version_id(choice: BuildChoice, contents: PackageSet, taken: dict[str, Record]) -> str:
    """The same for every run that wants the same thing, so that they share one install."""
    recipe = _recipe(choice.build, choice.python, contents)
    used = [
        int(name.rpartition("-")[2]) for name, record in taken.items() if record and name.startswith(recipe)
    ]
    return f"{recipe}-{max(used, default=0) + 1}"


def finished_versions(cluster: Cluster, name: str) -> dict[str, EnvVersion]:
    found = cluster.site.versions.get(name, {})
    return {
        version_id: EnvVersion.from_record(version_id, record)
        for version_id, record in found.items()
        if record and _is_plain(record)
    }


def installed_builds(cluster: Cluster) -> set[str]:
    """The labels of those in any environment, whose files the package cache is likely to have."""
    return {
        v.build.label for name in cluster.site.versions for v in finished_versions(cluster, name).values()
    }


def read_new_versions(cluster: Cluster, name: str, ids: list[str]) -> None:
    """Those that have been built since the site's facts were read."""
    for each in (each for each in ids if each not in finished_versions(cluster, name)):
        folder = quote(cluster.layout.version(name, each))
        body = f"cat {folder}/record.json; section added; added_to {folder}"
        output = cluster.remote.run(f"{script(__file__, '../cluster/facts/added.sh')}\n{body}")
        cluster.site.versions.setdefault(name, {})[each] = records.decode(output.text)
        cluster.site.added[f"{name}/{each}"] = output.section("added").splitlines()


def installed_by_hand(cluster: Cluster, name: str, version: EnvVersion) -> list[str]:
    examined, added = version.record.get("examined", {}), cluster.site.added.get(f"{name}/{version.id}", [])
    return not_as_built(added, examined.get("wheels", {}), examined.get("conda", []))


def _is_plain(record: Record) -> bool:
    """A repair puts these into the lines that the laptop resolves."""
    words = [record["python"], *map(record["build"].get, ("torch", "variant", "torchvision", "torchaudio"))]
    return all(re.fullmatch(r"[\w.+]*", word or "", re.ASCII) for word in words)


@frozen
class Selection:
    default: str | None  # for where there is no GPU, such as the login node
    by_gpu: list[dict[str, str]]  # name, capability and version
    history: list[dict[str, Any]]  # earlier defaults and tables, the latest first
    is_rolled_back: bool = False  # then a submit leaves it as it is

    @classmethod
    def of(cls, cluster: Cluster, name: str) -> "Selection":
        record = records.decode(cluster.site.env_files.get(f"{name}/selection.json", ""))
        return cls(
            record.get("default"),
            record.get("by_gpu", []),
            record.get("history", []),
            record.get("is_rolled_back", False),
        )

    def version_for(self, gpu: Gpu) -> str | None:
        capability = dotted(gpu.capability or ())
        matching = (row["version"] for row in self.by_gpu if row["capability"] == capability)
        return next(matching, self.default)

    @property
    def versions(self) -> set[str]:
        return {row["version"] for row in self.by_gpu} | ({self.default} if self.default else set())

    @property
    def earlier_versions(self) -> set[str]:
        earlier = (Selection(each["default"], each["by_gpu"], []) for each in self.history)
        return {version for each in earlier for version in each.versions} - self.versions

    def switched_to(self, versions: list[tuple[str, tuple[Gpu, ...]]]) -> "Selection":
        rows = [
            {"name": gpu.name, "capability": dotted(gpu.capability), "version": version}
            for version, gpus in versions
            for gpu in gpus
            if gpu.capability
        ]
        # GPUs of other partitions keep what was proven on them.
        kept = [row for row in self.by_gpu if row["capability"] not in {each["capability"] for each in rows}]
        rows = sorted({row["name"]: row for row in kept + rows}.values(), key=lambda row: row["name"])
        new = Selection(versions[0][0], rows, self.history)
        if not self.default or (new.default, new.versions) == (self.default, self.versions):
            return new
        earlier = [{"default": self.default, "by_gpu": self.by_gpu}, *self.history]
        return Selection(new.default, new.by_gpu, earlier[:MAX_HISTORY])


@frozen
class EnvCheck:
    """What payloads/examine.py found."""

    report: Record

    @classmethod
    def parse(cls, said: str) -> "EnvCheck":
        for line in reversed(said.splitlines()):
            if line.startswith('{"python"'):
                return cls(json.loads(line))
        return cls({"problem": f"its Python does not run: {last_line(said)}"})

    @property
    def problem(self) -> str | None:
        return self.report.get("problem")

    @property
    def torch(self) -> str:
        release = re.match(r"\d+\.\d+\.\d+", self.report["torch"])
        return release[0] if release else self.report["torch"]

    @property
    def cuda(self) -> Numbers | None:
        return numbers(self.report["cuda"])[:2] if self.report["cuda"] else None

    @property
    def variant(self) -> str:
        return f"cu{self.cuda[0]}{self.cuda[1]}" if self.cuda else "cpu"

    @property
    def kernels(self) -> tuple[Numbers, ...]:
        return tuple(map(run_together, re.findall(r"sm_(\d+)", self.report["arch_flags"] or "")))

    def misfit(self, gpus: tuple[Gpu, ...]) -> str | None:
        """Why the torch that is really there cannot run on these GPUs."""
        for gpu in gpus:
            if not self.cuda:
                return f"torch {self.torch} is a CPU build"
            if self.kernels and gpu.capability and not covers(self.kernels, gpu.capability):
                return f"torch {self.torch} is compiled for {self.report['arch_flags']}, not for the {gpu}"
            if gpu.driver and not driver_runs(gpu.driver, self.cuda):
                return f"torch {self.torch}+{self.variant} needs driver {min_driver(self.cuda)}, not {gpu.driver}"
        return None


def examine(cluster: Cluster, prefixes: list[str], as_it_is: bool = False) -> dict[str, EnvCheck]:
    """By using them: a purge leaves markers in place as readily as anything else."""
    body = script(
        __file__, "library_path.sh", "examine.sh", PREFIXES=prefixes, CHECK=EXAMINE, AS_IT_IS=as_it_is
    )
    output = cluster.remote.run(with_setup(cluster.setup, body), timeout=700 * len(prefixes))
    return {prefix: EnvCheck.parse(said) for prefix, said in output.each("examined").items()}


def current_version(cluster: Cluster, name: str) -> EnvVersion | None:
    return finished_versions(cluster, name).get(Selection.of(cluster, name).default or "")


def image_of(cluster: Cluster, name: str) -> Record:
    """Empty unless that environment is a container."""
    return records.decode(cluster.site.env_files.get(f"{name}/{IMAGE_FILE}", ""))
