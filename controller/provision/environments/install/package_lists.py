"""What environment.sh is to install, as names for it to fetch or as files that were carried to it."""

import re
from dataclasses import dataclass, field

from provision.cluster.cluster import Cluster
from provision.core import downloads
from provision.core.errors import ProvisionError, ResolutionError, UsageError
from provision.core.formatting import some
from provision.core.sources import OLD_SETUPTOOLS
from provision.core.versions import dotted
from provision.environments.builds.catalogue import Build
from provision.environments.install.locked_files import LockedFiles
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.source_builds import SourceBuilds
from provision.environments.requirements.build_system import name_of
from provision.environments.requirements.model import TORCH_FAMILY
from provision.environments.target import EnvTarget
from provision.ssh.script import Value

# nvcc, a compiler that it accepts, and the headers that torch's own headers include.
_TOOLKIT = ["cuda-nvcc", "cuda-cudart-dev", "libcublas-dev", "libcusparse-dev", "libcusolver-dev"]


@dataclass
class PackageLists:
    values: dict[str, Value] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    def add_lines(self, name: str, lines: list[str]) -> None:
        if lines:
            self.files[name] = "\n".join([*lines, ""])


def is_carried(target: EnvTarget, package_sources: PackageSources) -> bool:
    needs = {target.choice.build.source} | (
        {"pypi"} if target.contents.pip or target.contents.locked else set()
    )
    return not needs <= set(package_sources.direct)


def for_target(builds: SourceBuilds) -> PackageLists:
    cluster, package_sources, target = builds.cluster, builds.package_sources, builds.target
    build, contents = target.choice.build, target.contents
    lists = PackageLists()
    conda, for_pip = _split_conda(target, package_sources)
    cuda = dotted(build.cuda) if build.cuda and build.source == "conda-forge" else None
    specs = _conda_specs(cluster, target, conda)
    lists.values |= {
        "CONDA_SPECS": specs,
        "CONDA_CUDA": cuda,
        "UV": None,
        "TORCH_FROM_CONDA": build.source == "conda-forge",
    }
    if contents.manager == "venv":
        lists.values["UV"] = package_sources.laptop.uv()
    elif carried := package_sources.conda_list(specs, cuda):
        lists.files["conda.txt"] = carried
    _add_wheels(lists, builds, [*contents.pip, *for_pip])
    _add_compilers(lists, builds)
    _add_post_install(lists, package_sources, target)
    return lists


def torch_lines(target: EnvTarget) -> list[str]:
    """All three are pinned: left to themselves they can come from different CUDA versions."""
    build = target.choice.build
    versions = {"torch": build.torch, "torchvision": build.torchvision}
    versions |= {"torchaudio": build.torchaudio} if target.contents.torchaudio else {}
    return [f"{name}=={version}" if version else name for name, version in versions.items()]


def torch_index(cluster: Cluster, build: Build) -> str | None:
    return f"{cluster.sources.pytorch}/{build.variant}" if build.source == "pytorch" else None


def _conda_specs(cluster: Cluster, target: EnvTarget, conda: list[str]) -> list[str]:
    build = target.choice.build
    specs = [f"python={target.choice.python}", "pip", "uv", *conda]
    if build.source == "conda-forge":
        flavour = build.variant.replace("cu", "cuda")
        specs += [f"pytorch={build.torch}={flavour}*", *torch_lines(target)[1:], *build.pins]
    elif any(re.match(r"numpy\b", spec) for spec in conda):
        specs += [pin for pin in build.pins if pin.startswith("numpy")]
    needs_git = any("git+" in line for line in target.contents.lines) or cluster.settings.playbook.env.repos
    return specs + (["git"] if needs_git and not cluster.site.has_git else [])


def _split_conda(target: EnvTarget, package_sources: PackageSources) -> tuple[list[str], list[str]]:
    """A conda package that needs torch would bring conda-forge's, so beside a wheel it goes to pip."""
    contents = target.contents
    skip = contents.exact or target.choice.build.source == "conda-forge"
    if skip or not contents.conda or "conda-forge" not in package_sources.laptop.reachable:
        return contents.conda, []
    on_pypi = package_sources.laptop.needing_torch([f"python={target.choice.python}", *contents.conda])
    moved = {spec: re.split(r"(?=[=<>!~ ])", spec, maxsplit=1) for spec in contents.conda}
    for_pip = {
        spec: on_pypi[name] + re.sub(r"^=([\d.]+?)(\.?\*)?$", r"==\1.*", "".join(versions))
        for spec, (name, *versions) in moved.items()
        if name in on_pypi
    }
    return [spec for spec in contents.conda if spec not in for_pip], [*for_pip.values()]


def _add_wheels(lists: PackageLists, builds: SourceBuilds, pip: list[str]) -> None:
    package_sources, target = builds.package_sources, builds.target
    build, contents, direct = target.choice.build, target.contents, package_sources.direct
    torch = [] if build.source == "conda-forge" else torch_lines(target)
    extras = ["pip"] if contents.manager == "venv" else []
    extras += ["setuptools", "wheel", "ninja"] if contents.post_install else []
    is_direct = (not torch or build.source in direct) and (
        "pypi" in direct or not (pip or extras or contents.locked)
    )
    limits, locked = [*contents.constraints, *build.pins], LockedFiles(package_sources, target)
    locked.set_aside_sources(builds, is_carried=not is_direct)
    pip = _without_sources(builds, pip, limits, is_carried=not is_direct)
    pip += [name for name in extras if name not in map(name_of, pip)]
    lists.values["TORCH_INDEX"] = torch_index(builds.cluster, build)
    lists.values["USE_PYPI"] = "pypi" in direct
    lists.values["HELD"] = (
        "[^ =]+" if contents.lock else "torch(vision|audio)?"
    )  # which later installs may not change
    lists.files["constraints.txt"] = "\n".join([*limits, ""])
    if is_direct:
        lists.add_lines(
            "locked.txt", [locked.line(each) for each in locked.packages if each.name not in builds.names]
        )
        lists.add_lines("torch.txt", torch and [*torch, *build.pins])
        lists.add_lines("requirements.txt", pip and [*contents.index_options, *pip])
        lists.add_lines("excludes.txt", _excludes(builds))
    else:
        lists.add_lines(
            "carried.txt", package_sources.laptop.carry(_downloads(builds, locked, torch, pip, limits))
        )


def _excludes(builds: SourceBuilds) -> list[str]:
    return sorted(name for name in builds.names if name == name_of(name))


def _without_sources(builds: SourceBuilds, pip: list[str], limits: list[str], is_carried: bool) -> list[str]:
    """Sets aside what has no wheel and cannot be left to the cluster's installer. What that needs takes its place."""
    contents = builds.target.contents
    if not pip or "pypi" not in (laptop := builds.package_sources.laptop).reachable:
        return [*pip]
    resolver = laptop.resolver(builds.target.choice.python)
    try:
        found = resolver.resolve([*contents.index_options, *pip], limits, [*TORCH_FAMILY, *_excludes(builds)])
    except ProvisionError:  # the install says why, if it fails there too
        return [*pip]
    needs = []
    for name, package in found.items():
        if resolver.has_wheel(package) or ("vcs" in package and not (is_carried or builds.carries_git)):
            continue
        is_ours = "requirement" in package or "vcs" in package
        try:
            archive = resolver.source_archive(package, builds.cluster.ui)
        except ProvisionError:
            if is_ours:
                raise
            continue
        if archive and (is_ours or archive.system.insists_on_torch):
            builds.add_archive(name, archive, "requirement" in package or archive.system.insists_on_torch)
            needs += [line for line in archive.needs if name_of(line) not in TORCH_FAMILY]
    return [line for line in (*pip, *needs) if name_of(line) not in builds.names]


def _downloads(
    builds: SourceBuilds, locked: LockedFiles, torch: list[str], pip: list[str], limits: list[str]
) -> list[downloads.Download]:
    laptop, target = builds.package_sources.laptop, builds.target
    build, resolver = target.choice.build, laptop.resolver(target.choice.python)
    if build.source == "pytorch":
        index = f"{laptop.sources_for('pytorch').pytorch}/{build.variant}"
        torch = [resolver.address_on(index, *line.split("==")) if "==" in line else line for line in torch]
    kept = {each.name: each for each in locked.packages if each.name not in builds.names}
    excludes = [
        *(() if torch else TORCH_FAMILY),
        *_excludes(builds),
        *(name for name, each in kept.items() if each.url or each.index),
    ]
    while kept and torch:  # the lock gives way only to what torch needs
        try:
            resolver.resolve(
                torch, [*limits, *(each.line for each in kept.values() if not each.url)], excludes
            )
            break
        except ResolutionError as error:
            if not (named := [name for name, each in kept.items() if each.line in error.cause]):
                raise
            del kept[named[0]]
    # Source archives are built on the cluster, where these two have to be at hand.
    lines = [
        *target.contents.index_options,
        *torch,
        *pip,
        OLD_SETUPTOOLS if _needs_old_setuptools(pip) else "setuptools",
        "wheel",
    ]
    packages = resolver.resolve(
        lines, [*limits, *(each.line for each in kept.values() if not each.url)], excludes
    )
    return [
        *map(locked.download, kept.values()),
        *(resolver.file_of(each) for name, each in packages.items() if name not in kept),
    ]


def _needs_old_setuptools(pip: list[str]) -> bool:
    return any(re.match(r"visdom\b", line) for line in pip)


def _add_compilers(lists: PackageLists, builds: SourceBuilds) -> None:
    cuda, contents = builds.target.choice.build.cuda, builds.target.contents
    may_add = builds.cluster.settings.playbook.env.cuda_toolkit
    specs = ["c-compiler", "cxx-compiler"] if builds.lacks_compiler and may_add else []
    if cuda and (contents.cuda_toolkit or (builds.needs_nvcc and may_add)):
        if cuda < (12, 0):
            what = some(builds.to_compile) or "the post-install commands"
            raise UsageError(
                f"conda-forge has no CUDA {dotted(cuda)} toolkit for {what}",
                "load the site's in env.modules, and set `cuda_toolkit: false`",
            )
        specs = [*_TOOLKIT, f"cuda-version={dotted(cuda)}"]
    lists.values["TOOLKIT_SPECS"] = specs
    if specs and (carried := builds.package_sources.conda_list(specs)):
        lists.files["toolkit.txt"] = carried


def _add_post_install(lists: PackageLists, package_sources: PackageSources, target: EnvTarget) -> None:
    contents = target.contents
    sources = [
        package_sources.laptop.resolver(target.choice.python).source_of(line)
        for line in contents.post_install_sources
    ]
    lists.values["SOURCE_FOLDERS"] = (
        [path.rpartition("/")[0] for path in package_sources.laptop.carry(sources)] if sources else []
    )
