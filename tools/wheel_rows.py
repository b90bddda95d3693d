"""Catalogue rows read from the wheels on a package index."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from email import message_from_bytes
from functools import cache

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import NoSuchProjectError, PyPISimple
from remotezip import RemoteZip

from provision.core.versions import Numbers, dotted, numbers

Row = dict[str, str]
Platform = tuple[str, str]
OLDEST_GLIBC = (2, 17)  # what torch's manylinux1 wheels need in truth


@dataclass
class Release:
    """One version's wheels for one platform."""

    url: str = ""
    pythons: set[str] = field(default_factory=set)
    min_system: Numbers = ()


def wheel_rows(index: str, since: Version) -> Iterator[Row]:
    torch, vision, audio = (_releases(index, name) for name in ("torch", "torchvision", "torchaudio"))
    for platform, releases in torch.items():
        for version, release in sorted(releases.items()):
            if version < since:
                continue
            variant, kernels = _inspect_torch(release.url) if platform[0] == "linux" else ("cpu", "")
            torchvision = _companion(vision[platform], version, variant)
            torchaudio = _companion(audio[platform], version, variant)
            pythons = release.pythons
            if torchvision:
                pythons = pythons & vision[platform][torchvision].pythons
            if pythons:
                yield {
                    "torch": version.public,
                    "variant": variant,
                    "os": platform[0],
                    "arch": platform[1],
                    "min_system": dotted(release.min_system),
                    "pythons": " ".join(sorted(pythons, key=numbers)),
                    "kernels": kernels,
                    "torchvision": torchvision.public if torchvision else "",
                    "torchaudio": torchaudio.public if torchaudio else "",
                    "evidence": "package" if kernels or variant == "cpu" else "",
                }


def _releases(index: str, project: str) -> dict[Platform, dict[Version, Release]]:
    found: dict[Platform, dict[Version, Release]] = defaultdict(lambda: defaultdict(Release))
    try:
        packages = PyPISimple(index).get_project_page(project, timeout=60).packages
    except NoSuchProjectError:
        return found
    for package in packages:
        try:
            _, version, _, tags = parse_wheel_filename(package.filename)
        except InvalidWheelFilename:
            continue
        if package.is_yanked or version.is_prerelease or version.is_postrelease:
            continue
        for tag in tags:
            platform, min_system = _read_platform(tag.platform)
            if platform and tag.interpreter.startswith("cp3") and not tag.abi.endswith("t"):
                release = found[platform][version]
                minor = int(tag.interpreter[3:])
                release.pythons |= {f"3.{n}" for n in range(minor, 30 if tag.abi == "abi3" else minor + 1)}
                release.url = package.url
                release.min_system = max(release.min_system, min_system)
    return found


def _read_platform(tag: str) -> tuple[Platform | None, Numbers]:
    match = re.fullmatch(r"(macosx|linux|manylinux)\d*(?:_(\d+)_(\d+))?_(x86_64|aarch64|arm64)", tag)
    if not match:
        return None, ()
    version = (int(match[2]), int(match[3])) if match[2] else ()
    arch = match[4].replace("arm64", "aarch64")
    if match[1] == "macosx":
        return ("macos", arch), version
    return ("linux", arch), max(version, OLDEST_GLIBC)


def _inspect_torch(url: str) -> tuple[str, str]:
    with RemoteZip(url, timeout=120) as wheel:
        cuda = re.search(r"^cuda\b.*= *['\"](\d+)\.(\d+)", wheel.read("torch/version.py").decode(), re.M)
        if not cuda:
            return "cpu", ""
        lists = re.findall(rb"sm_\d+[a-z]?(?: sm_\d+[a-z]?)+", wheel.read("torch/lib/libtorch_python.so"))
    kernels = re.findall(r"\d+", max(lists, key=len, default=b"").decode())
    return f"cu{cuda[1]}{cuda[2]}", " ".join(dict.fromkeys(kernels))


def _companion(releases: dict[Version, Release], torch: Version, variant: str) -> Version | None:
    """The newest release that pins this torch, else the newest that accepts it and has the same CUDA."""
    loose = None
    for version in sorted(releases, reverse=True):
        wanted, its_variant = _inspect_companion(releases[version].url)
        if any(pin.operator == "==" for pin in wanted):
            if wanted.contains(torch):
                return version
        elif not loose and wanted.contains(torch) and its_variant == variant and _is_abi_stable(torch):
            loose = version
    return loose


def _is_abi_stable(torch: Version) -> bool:
    # Before this, a loose pin is a slip of the packager's: the binary fits one torch only.
    return torch.release >= (2, 11)


@cache
def _inspect_companion(url: str) -> tuple[SpecifierSet, str]:
    with RemoteZip(url, timeout=120) as wheel:
        names = wheel.namelist()
        metadata = message_from_bytes(wheel.read(next(n for n in names if n.endswith(".dist-info/METADATA"))))
        source = b"".join(wheel.read(n) for n in names if re.fullmatch(r"\w+/version\.py", n)).decode()
    requirements = map(Requirement, metadata.get_all("Requires-Dist", []))
    wanted = next((each.specifier for each in requirements if each.name == "torch"), SpecifierSet())
    variant = re.search(r"\+(cu\d+)", source)
    return wanted, variant[1] if variant else "cpu"
