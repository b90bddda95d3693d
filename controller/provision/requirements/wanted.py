"""Settings and files together: the wishes for torch, and the rest of the environment's contents."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations
from operator import and_
from pathlib import Path

from packaging.specifiers import SpecifierSet

from provision.builds.catalogue import catalogue
from provision.builds.request import Wishes, parse_python, parse_torch
from provision.config.schema import Env
from provision.errors import BadInput
from provision.requirements.conda_file import add_conda, read_environment_yml
from provision.requirements.model import Demand, Requirements
from provision.requirements.pip_file import PipReader
from provision.requirements.pyproject import read_pyproject

MAX_DEMANDS = 50  # each is compared with every other


@dataclass(frozen=True)
class Contents:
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
class Wanted:
    wishes: Wishes
    source: str | None
    contents: Contents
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


def read_wanted(env: Env) -> Wanted:
    needs = Requirements()
    if env.torch:
        needs.demands.append(
            Demand("torch", *parse_torch(env.torch), f"torch {env.torch} (--torch or env.torch)")
        )
    if env.python:
        origin = f"Python {env.python} (--python or env.python)"
        needs.demands.append(Demand("python", parse_python(env.python), None, origin))
    if env.requirements:
        read_requirements(Path(env.requirements), needs)
    for line in env.packages:
        PipReader(needs).add(line, "env.packages", Path.cwd())
    for line in env.conda_packages:
        add_conda(line, "env.conda_packages", needs)
    wishes = _wishes(needs.demands)
    _check_manager(env, needs)
    patch = [f"python{pin}" for pin in wishes.python if pin.operator == "==" and pin.version[-1] != "*"]
    contents = Contents(
        pip=needs.pip,
        constraints=needs.constraints,
        index_options=needs.index_options,
        conda=needs.conda + (patch if env.manager == "conda" else []),
        torchaudio=wishes.torchaudio is not None,
        exact=needs.exact,
        manager=env.manager,
        site_packages=env.site_packages,
        post_install=env.post_install,
        post_install_sources=env.post_install_sources,
        cuda_toolkit=env.cuda_toolkit and bool(env.post_install),
    )
    return Wanted(wishes, needs.source or env.source, contents, needs.notes)


def _check_manager(env: Env, needs: Requirements) -> None:
    if env.manager == "venv" and (needs.conda or env.source == "conda-forge"):
        cause = f"a virtualenv cannot hold conda packages ({', '.join(needs.conda[:3]) or 'torch'})"
        raise BadInput(cause, "list them for pip instead, or remove `manager: venv`")
    if env.existing and (needs.pip or needs.conda or env.post_install):
        needs.notes.append("env.existing is used as it is: nothing is installed into it")


def _wishes(demands: list[Demand]) -> Wishes:
    if len(demands) > MAX_DEMANDS:
        raise BadInput(
            f"torch and Python are named more than the limit of {MAX_DEMANDS} times", "name each once"
        )
    for first, second in combinations(demands, 2):
        if first.package == second.package and not _agree(first, second):
            raise BadInput(f"{first.origin} conflicts with {second.origin}", "keep one of them")

    def versions(package: str) -> SpecifierSet:
        return reduce(and_, (each.versions for each in demands if each.package == package), SpecifierSet())

    return Wishes(
        torch=versions("torch"),
        variant=next((each.variant for each in demands if each.variant), None),
        python=versions("python"),
        torchvision=versions("torchvision"),
        torchaudio=versions("torchaudio") if any(each.package == "torchaudio" for each in demands) else None,
    )


def _agree(first: Demand, second: Demand) -> bool:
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
