"""What environment.sh is to install, as names for it to fetch or as files that were carried to it."""

import re
from dataclasses import dataclass, field

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError
from provision.core.sources import OLD_SETUPTOOLS
from provision.core.versions import dotted
from provision.environments.install.package_sources import PackageSources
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
    needs = {target.choice.build.source} | ({"pypi"} if target.contents.pip else set())
    return not needs <= set(package_sources.direct)


def for_target(cluster: Cluster, package_sources: PackageSources, target: EnvTarget) -> PackageLists:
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
    _add_wheels(lists, cluster, package_sources, target, [*contents.pip, *for_pip])
    _add_post_install(lists, package_sources, target)
    return lists


def _torch_lines(target: EnvTarget) -> list[str]:
    """All three are pinned: left to themselves they can come from different CUDA versions."""
    build = target.choice.build
    versions = {"torch": build.torch, "torchvision": build.torchvision}
    versions |= {"torchaudio": build.torchaudio} if target.contents.torchaudio else {}
    return [f"{name}=={version}" if version else name for name, version in versions.items()]


def _conda_specs(cluster: Cluster, target: EnvTarget, conda: list[str]) -> list[str]:
    build = target.choice.build
    specs = [f"python={target.choice.python}", "pip", "uv", *conda]
    if build.source == "conda-forge":
        flavour = build.variant.replace("cu", "cuda")
        specs += [f"pytorch={build.torch}={flavour}*", *_torch_lines(target)[1:], *build.pins]
    elif any(re.match(r"numpy\b", spec) for spec in conda):
        specs += [pin for pin in build.pins if pin.startswith("numpy")]
    needs_git = any("git+" in line for line in target.contents.pip) or cluster.settings.playbook.env.repos
    return specs + (["git"] if needs_git and not cluster.site.has_git else [])


def _split_conda(target: EnvTarget, package_sources: PackageSources) -> tuple[list[str], list[str]]:
    """A conda package that needs torch would bring conda-forge's, so beside a wheel it goes to pip."""
    contents = target.contents
    skip = contents.exact or target.choice.build.source == "conda-forge"
    if skip or not contents.conda or "conda-forge" not in package_sources.laptop.reachable:
        return contents.conda, []
    needy = package_sources.laptop.needing_torch([f"python={target.choice.python}", *contents.conda])
    moved = [spec for spec in contents.conda if re.split(r"[=<>!~ ]", spec)[0] in needy]
    for_pip = [re.sub(r"(?<=\w)=([\d.]+?)(\.?\*)?$", r"==\1.*", spec) for spec in moved]
    return [spec for spec in contents.conda if spec not in moved], for_pip


def _add_wheels(
    lists: PackageLists, cluster: Cluster, package_sources: PackageSources, target: EnvTarget, pip: list[str]
) -> None:
    build, contents = target.choice.build, target.contents
    torch = [] if build.source == "conda-forge" else _torch_lines(target)
    extras = ["pip"] if contents.manager == "venv" else []
    extras += ["setuptools", "wheel", "ninja"] if contents.post_install else []
    pip = [*pip, *(name for name in extras if not any(re.match(rf"{name}\b(?!-)", line) for line in pip))]
    limits = [*contents.constraints, *build.pins]
    direct = set(package_sources.direct)
    lists.values["TORCH_INDEX"] = (
        f"{cluster.sources.pytorch}/{build.variant}" if build.source == "pytorch" else None
    )
    lists.values["USE_PYPI"] = "pypi" in direct
    if (not torch or build.source in direct) and (not pip or "pypi" in direct):
        lists.add_lines("torch.txt", torch and [*torch, *build.pins])
        lists.add_lines("requirements.txt", pip and [*contents.index_options, *pip])
    else:
        resolver = package_sources.laptop.resolver(target.choice.python)
        if build.source == "pytorch":
            index = f"{package_sources.laptop.sources_for('pytorch').pytorch}/{build.variant}"
            torch = [
                resolver.address_on(index, *line.split("==")) if "==" in line else line for line in torch
            ]
        # Source archives are built on the cluster, where these two have to be at hand.
        lines = [
            *contents.index_options,
            *torch,
            *pip,
            OLD_SETUPTOOLS if _needs_old_setuptools(pip) else "setuptools",
            "wheel",
        ]
        packages = resolver.resolve(lines, limits, excludes=() if torch else TORCH_FAMILY)
        lists.add_lines(
            "carried.txt",
            package_sources.laptop.carry([resolver.file_of(each) for each in packages.values()]),
        )
    lists.files["constraints.txt"] = "\n".join([*limits, ""])


def _needs_old_setuptools(pip: list[str]) -> bool:
    return any(re.match(r"visdom\b", line) for line in pip)


def _add_post_install(lists: PackageLists, package_sources: PackageSources, target: EnvTarget) -> None:
    cuda, contents = target.choice.build.cuda, target.contents
    lists.values["TOOLKIT_SPECS"] = None
    if contents.cuda_toolkit and cuda:
        if cuda < (12, 0):
            raise UsageError(
                f"conda-forge has no CUDA {dotted(cuda)} toolkit for the post-install commands",
                "load the site's in env.modules, and set `cuda_toolkit: false`",
            )
        lists.values["TOOLKIT_SPECS"] = specs = [*_TOOLKIT, f"cuda-version={dotted(cuda)}"]
        if carried := package_sources.conda_list(specs):
            lists.files["toolkit.txt"] = carried
    sources = [
        package_sources.laptop.resolver(target.choice.python).source_of(line)
        for line in contents.post_install_sources
    ]
    lists.values["SOURCE_FOLDERS"] = (
        [path.rpartition("/")[0] for path in package_sources.laptop.carry(sources)] if sources else []
    )
