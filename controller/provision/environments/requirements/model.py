"""A project's needs, with all that concerns torch set apart: provision installs torch, and nothing else may."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.environments.requirements.local_packages import LocalPackage

MAX_LINES, MAX_LENGTH = 5000, 2000
TORCH_FAMILY = ("torch", "torchvision", "torchaudio")
# What a CUDA wheel brings with it. `pip freeze` lists them, but they belong to the build that it saw.
_PARTS_OF_TORCH = re.compile(
    r"nvidia-(cublas|cuda-(cupti|nvrtc|runtime|cccl)|cudnn|cufft|cufile|curand|cusolver|cusparse(lt)?|nccl"
    r"|nvjitlink|nvshmem|nvtx)(-cu\d+)?|(pytorch-)?triton|cuda-(toolkit|bindings)"
)
_TORCH_INDEX = re.compile(
    r"/whl/(torch_stable\.html|(nightly/|lts/[\d.]+/)?(cpu|cu\d+|rocm[\d.]+)(/|/torch\S*)?)$"
)
_HASH = re.compile(r"\s--hash[= ]\w{1,20}:\w{1,128}")
_OTHER_SYSTEMS_ONLY = {"pywin32", "pypiwin32", "pywinpty", "wincertstore", "appnope", "pkg-resources"}
_CLUSTER = {
    "sys_platform": "linux",
    "platform_system": "Linux",
    "os_name": "posix",
    "platform_machine": "x86_64",
    "python_version": "3.12",
    "python_full_version": "3.12.0",
}


@frozen
class VersionConstraint:
    package: str  # python, or one of the torch family
    versions: SpecifierSet
    variant: str | None
    origin: str  # the words and where they stand, for a message


@dataclass
class Requirements:
    pip: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    index_options: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    version_constraints: list[VersionConstraint] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    source: str | None = None  # an export names it
    exact: bool = False  # an export: every line is meant
    lines: int = 0
    project: Path = Path()  # all that is sent to the cluster is in this folder
    is_project_sent: bool = True  # a whole home is not
    extras: list[str] = field(default_factory=list)
    groups: list[str] | None = None  # None leaves it to the lock's tool
    local: dict[str, LocalPackage] = field(default_factory=dict)  # by path
    missing: list[str] = field(default_factory=list)  # paths that name no package, and where they stand
    lock: str | None = None  # its digest
    locked: list[str] = field(default_factory=list)
    locked_torch: str | None = None
    preferred_pythons: list[str] = field(default_factory=list)

    def admit(self, line: str, place: str) -> None:
        """Every line comes by here before it is parsed."""
        self.lines += 1
        if self.lines > MAX_LINES:
            cause = f"{place}: there are more than the limit of {MAX_LINES:,} requirements"
            raise UsageError(cause, "is it the right file?")
        if len(_HASH.sub("", line)) > MAX_LENGTH:
            cause = f"{place}: this is longer than the limit of {MAX_LENGTH:,} characters"
            raise UsageError(cause, "give each requirement a line of its own")
        if len(line.splitlines()) > 1:
            raise UsageError(
                f"{place}: this is more than one line", "give each requirement an entry of its own"
            )

    def add_pip(self, text: str, place: str, is_constraint: bool = False) -> None:
        spec, *hashes = (part.strip() for part in re.split(r"\s(?=--hash)", text, maxsplit=1))
        requirement = _parse(spec, place)
        name = canonicalize_name(requirement.name)
        target = self.constraints if is_constraint else self.pip
        if name in TORCH_FAMILY:
            try:
                self._add_torch(name, requirement, f"{spec} ({place})")
            except (ValueError, KeyError) as error:
                cause = f"{place}: the version or marker of '{spec[:200]}' cannot be read"
                raise UsageError(cause, f"write it as {name}==2.4.1") from error
        elif requirement.url and requirement.url.startswith("file:"):
            # `pip freeze` in a conda environment names the folder that each package was built in.
            self.notes.append(f"{place}: {name} names a local file, so it comes from the index instead")
            target.append(name)
        elif name in _OTHER_SYSTEMS_ONLY and not requirement.marker:
            self.notes.append(f"{place}: leaving out {name}, which does not exist for Linux")
        elif self.exact or not (is_part_of_torch(name) and "==" in str(requirement.specifier)):
            target.append(" ".join([str(requirement), *"".join(hashes).split()]))

    def _add_torch(self, name: str, requirement: Requirement, origin: str) -> None:
        if requirement.marker and not requirement.marker.evaluate(_CLUSTER):
            return
        versions = str(requirement.specifier)
        if requirement.url:
            wheel = re.search(rf"/{name}-([\d.]+(?:\+\w+)?)-", unquote(requirement.url))
            versions = f"=={wheel[1]}" if wheel else ""
        local = re.search(r"\+([\w.]+)", versions)
        variant = local[1] if local and name == "torch" and re.fullmatch(r"cu\d+", local[1]) else None
        if local and name == "torch" and not variant:
            self.notes.append(f"{origin}: taking the build that fits the hardware, not {local[0]}")
        self.version_constraints.append(
            VersionConstraint(name, SpecifierSet(re.sub(r"\+[\w.]+", "", versions)), variant, origin)
        )


def applies_on_cluster(marker: str, place: str) -> bool:
    try:
        return not marker.strip() or Marker(marker).evaluate(_CLUSTER)
    except (ValueError, KeyError, RecursionError) as error:
        raise UsageError(
            f"{place}: the marker '{marker.strip()[:200]}' cannot be read", "correct it"
        ) from error


def is_torchs_index(url: str) -> bool:
    return "pytorch" in url and bool(_TORCH_INDEX.search(url))


def is_part_of_torch(name: str) -> bool:
    return bool(_PARTS_OF_TORCH.fullmatch(name))


def _parse(spec: str, place: str) -> Requirement:
    if re.match(r"(git\+|https?://)", spec):
        # pip takes a bare address; it is named after its #egg or, as is usual, its last part.
        named = re.search(r"#egg=([\w.-]+)", spec) or re.search(r"/([\w.]+?)-\d[^/]*\.(?:whl|tar\.gz)$", spec)
        named = named or re.search(r"//[^/]+/[^/]+/([\w-]+)", spec)
        spec = f"{named[1]} @ {spec}" if named else spec
    try:
        return Requirement(spec)
    except (ValueError, RecursionError) as error:
        hint = "write it as name, name==1.2 or name>=1.2"
        if re.fullmatch(r"[\w.-]+=[\w.]+=\w+", spec):
            hint = (
                "this is conda's notation: export with `conda env export`, and name the file environment.yml"
            )
        raise UsageError(f"{place}: '{spec[:200]}' is not a requirement", hint) from error
