"""Settings and files together: the constraints on torch, and the rest of the environment's contents."""

import re
from dataclasses import field, replace
from functools import reduce
from itertools import combinations
from operator import and_
from pathlib import Path

from packaging.specifiers import SpecifierSet

from provision.config.constraints import parse_python, parse_torch
from provision.config.project_dir import find_project_dir
from provision.config.schema import Env
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.environments.builds.catalogue import catalogue
from provision.environments.builds.request import TorchConstraints
from provision.environments.requirements.build_system import name_of
from provision.environments.requirements.conda_file import add_conda, read_environment_yml
from provision.environments.requirements.local_packages import LocalPackage
from provision.environments.requirements.lock_file import is_lock, lock_of, read_lock
from provision.environments.requirements.model import Requirements, VersionConstraint
from provision.environments.requirements.other_files import refuse_by_name
from provision.environments.requirements.pip_file import PipReader
from provision.environments.requirements.pyproject import Pyproject, checking_form

MAX_CONSTRAINTS = 50  # each is compared with every other


@frozen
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
    local: list[LocalPackage] = field(default_factory=list)
    locked: list[str] = field(default_factory=list)
    locked_torch: str | None = None
    lock: str | None = field(default=None, compare=False)  # the digest by which this machine knows its files

    @property
    def lines(self) -> list[str]:
        return [*self.locked, *self.pip, *self.constraints, *self.index_options, *self.conda]


@frozen
class EnvSpec:
    constraints: TorchConstraints
    source: str | None
    contents: PackageSet
    notes: list[str]
    keeps_packages: bool = False  # those that an earlier --requirements installed
    is_from_cluster: bool = False  # and from no file on this machine


def read_requirements(path: Path, into: Requirements) -> None:
    refuse_by_name(path)
    pip, pyproject = PipReader(into), path.with_name("pyproject.toml") if is_lock(path) else path
    if lock := path if is_lock(path) else path.name == "pyproject.toml" and lock_of(path, into.project):
        for folder in read_lock(lock, pyproject, into):
            pip.add_package(folder, None, lock.name)
    elif path.suffix.lower() == ".toml":
        _read_pyproject(Pyproject.at(path), pip, into)
    elif into.extras or into.groups:
        raise UsageError(
            f"{path.name} has no extras or groups to choose from",
            "write `.[NAME]` in it, or name a pyproject.toml",
        )
    elif path.suffix.lower() in (".yml", ".yaml"):
        read_environment_yml(path, into)
    else:
        before = into.lines
        pip.read(path)
        if into.lines == before:
            into.notes.append(f"{path.name} lists nothing")


def _read_pyproject(own: Pyproject, pip: PipReader, into: Requirements) -> None:
    with checking_form(own.path):
        is_package = own.path.name == "pyproject.toml" and own.is_package
        is_listed, members = own.lists_dependencies, [] if "project" in own.data else own.members
    if not is_listed and not is_package and not own.path.with_name("setup.py").exists():
        raise UsageError(f"{own.path} does not list its dependencies", "name the requirements file instead")
    pip.add_project(own, into.extras if is_listed else [], into.groups or [])
    if is_package or not is_listed:
        pip.add_package(own.path.parent, None if is_listed else frozenset(into.extras), own.path.name)
    for member in members:
        pip.add_package(member.path.parent, frozenset(), own.path.name, own)


def read_env_spec(env: Env, workdir: Path = Path(), to_install: bool = True) -> EnvSpec:
    top = find_project_dir(workdir.resolve())
    needs = Requirements(
        project=top.folder, is_project_sent=top.is_whole, extras=env.extras, groups=env.groups
    )
    if env.torch:
        needs.version_constraints.append(
            VersionConstraint("torch", *parse_torch(env.torch), f"torch {env.torch} (--torch or env.torch)")
        )
    if env.python:
        origin = f"Python {env.python} (--python or env.python)"
        needs.version_constraints.append(VersionConstraint("python", parse_python(env.python), None, origin))
    if env.requirements:
        read_requirements(Path(env.requirements).absolute(), needs)
    for line in env.packages:
        PipReader(needs).add(line, "env.packages", needs.project)
    for line in env.conda_packages:
        add_conda(line, "env.conda_packages", needs)
    if needs.missing and to_install and not env.existing and not env.container:
        raise UsageError(
            needs.missing[0], "correct the path; for a submodule, run `git submodule update --init`"
        )
    needs.notes += [] if to_install else needs.missing
    constraints = replace(
        _constraints([_as_published(each, needs.notes) for each in needs.version_constraints]),
        locked=needs.locked_torch,
        preferred_pythons=(*needs.preferred_pythons,),
    )
    own = {
        each["name"] for each in needs.local.values()
    }  # the index may have a stranger's package of that name
    _check_manager(env, needs)
    patch = [f"python{pin}" for pin in constraints.python if pin.operator == "==" and pin.version[-1] != "*"]
    contents = PackageSet(
        pip=[line for line in dict.fromkeys(needs.pip) if name_of(line) not in own],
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
        local=[*needs.local.values()],
        locked=needs.locked,
        locked_torch=needs.locked_torch,
        lock=needs.lock,
    )
    return EnvSpec(constraints, needs.source or env.source, contents, needs.notes)


def _check_manager(env: Env, needs: Requirements) -> None:
    if env.manager == "venv" and (needs.conda or env.source == "conda-forge"):
        cause = f"a virtualenv cannot hold conda packages ({', '.join(needs.conda[:3]) or 'torch'})"
        raise UsageError(cause, "list them for pip instead, or remove `manager: venv`")
    if (env.existing or env.container) and (
        needs.pip or needs.conda or needs.lock or needs.local or env.post_install
    ):
        what = "the container" if env.container else "env.existing"
        needs.notes.append(f"{what} is used as it is: nothing is installed into it")


def _as_published(wanted: VersionConstraint, notes: list[str]) -> VersionConstraint:
    """A few of torch's companions were released twice, since the first could not be installed from PyPI."""
    pin = re.fullmatch(r"==(\d+\.\d+\.)0", str(wanted.versions))
    if wanted.package not in ("torchvision", "torchaudio") or not pin:
        return wanted
    known = {getattr(build, wanted.package) for build in catalogue()}
    if f"{pin[1]}0" in known or f"{pin[1]}1" not in known:
        return wanted
    notes.append(f"{wanted.origin}: taking {pin[1]}1, which replaced it for the same torch")
    return replace(wanted, versions=SpecifierSet(f"=={pin[1]}1"))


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
