"""Settings and files together: the constraints on torch, and the rest of the environment's contents."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations
from operator import and_
from pathlib import Path

from packaging.specifiers import SpecifierSet

from provision.config.constraints import parse_python, parse_torch
from provision.config.schema import Env
from provision.core.errors import UsageError
from provision.environments.builds.catalogue import catalogue
from provision.environments.builds.request import TorchConstraints
from provision.environments.requirements.conda_file import add_conda, read_environment_yml
from provision.environments.requirements.model import Requirements, VersionConstraint
from provision.environments.requirements.pip_file import PipReader
from provision.environments.requirements.pyproject import read_pyproject

MAX_CONSTRAINTS = 50  # each is compared with every other


@dataclass(frozen=True)
class PackageSet:
    """All that makes an environment what it is, besides its build. Stored in its record."""

    pip: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    torchaudio: bool = False
    exact: bool = False
    manager: str = "conda"
    site_packages: bool = False
    post_install: list[str] = field(default_factory=list)
    post_install_sources: list[str] = field(default_factory=list)
    cuda_toolkit: bool = False

    @property
    def lines(self) -> list[str]:
        return [*self.pip, *self.constraints, *self.index_options, *self.conda]


@dataclass(frozen=True)
class EnvSpec:
    constraints: TorchConstraints
    source: str | None
    contents: PackageSet
    notes: list[str]
    keeps_packages: bool = False  # those that an earlier --requirements installed


def read_requirements(path: Path, into: Requirements) -> None:
    if path.suffix.lower() in (".yml", ".yaml"):
        read_environment_yml(path, into)
    elif path.suffix.lower() == ".toml":
        read_pyproject(path, into)
    else:
        before = into.lines
        PipReader(into).read(path)
        if into.lines == before:
            into.notes.append(f"{path.name} lists nothing")


def read_env_spec(env: Env, workdir: Path = Path()) -> EnvSpec:
    needs = Requirements()
    if env.torch:
        needs.version_constraints.append(
            VersionConstraint("torch", *parse_torch(env.torch), f"torch {env.torch} (--torch or env.torch)")
        )
    if env.python:
        origin = f"Python {env.python} (--python or env.python)"
        needs.version_constraints.append(VersionConstraint("python", parse_python(env.python), None, origin))
    if env.requirements:
        read_requirements(Path(env.requirements), needs)
    for line in env.packages:
        PipReader(needs).add(line, "env.packages", workdir.absolute())
    for line in env.conda_packages:
        add_conda(line, "env.conda_packages", needs)
    constraints = _constraints(needs.version_constraints)
    _check_manager(env, needs)
    patch = [f"python{pin}" for pin in constraints.python if pin.operator == "==" and pin.version[-1] != "*"]
    contents = PackageSet(
        pip=needs.pip,
        constraints=needs.constraints,
        index_options=needs.index_options,
        conda=needs.conda + (patch if env.manager == "conda" else []),
        torchaudio=constraints.torchaudio is not None,
        exact=needs.exact,
        manager=env.manager,
        site_packages=env.site_packages,
        post_install=env.post_install,
        post_install_sources=env.post_install_sources,
        cuda_toolkit=env.cuda_toolkit and bool(env.post_install),
    )
    return EnvSpec(constraints, needs.source or env.source, contents, needs.notes)


def _check_manager(env: Env, needs: Requirements) -> None:
    if env.manager == "venv" and (needs.conda or env.source == "conda-forge"):
        cause = f"a virtualenv cannot hold conda packages ({', '.join(needs.conda[:3]) or 'torch'})"
        raise UsageError(cause, "list them for pip instead, or remove `manager: venv`")
    if env.existing and (needs.pip or needs.conda or env.post_install):
        needs.notes.append("env.existing is used as it is: nothing is installed into it")


def _constraints(version_constraints: list[VersionConstraint]) -> TorchConstraints:
    if len(version_constraints) > MAX_CONSTRAINTS:
        raise UsageError(
            f"torch and Python are named more than the limit of {MAX_CONSTRAINTS} times", "name each once"
        )
    for first, second in combinations(version_constraints, 2):
        if first.package == second.package and not _agree(first, second):
            raise UsageError(f"{first.origin} conflicts with {second.origin}", "keep one of them")

    def versions(package: str) -> SpecifierSet:
        return reduce(
            and_, (each.versions for each in version_constraints if each.package == package), SpecifierSet()
        )

    return TorchConstraints(
        torch=versions("torch"),
        variant=next((each.variant for each in version_constraints if each.variant), None),
        python=versions("python"),
        torchvision=versions("torchvision"),
        torchaudio=versions("torchaudio")
        if any(each.package == "torchaudio" for each in version_constraints)
        else None,
    )


def _agree(first: VersionConstraint, second: VersionConstraint) -> bool:
    if first.variant and second.variant and first.variant != second.variant:
        return False
    both = first.versions & second.versions
    known = {getattr(build, first.package, None) for build in catalogue()}
    known |= (
        {f"3.{minor}.{patch}" for minor in range(5, 20) for patch in (0, 99)}
        if first.package == "python"
        else set()
    )
    named = {pin.version.removesuffix(".*") for pin in both}
    return any(both.contains(version) for version in known | named if version)
