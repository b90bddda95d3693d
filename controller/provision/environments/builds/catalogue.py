"""The PyTorch builds that exist. docs/builds.md describes the columns and where the rows come from."""

from functools import cache
from pathlib import Path

from packaging.version import Version

from provision.core.frozen import frozen
from provision.core.hardware import read_table
from provision.core.sources import SOURCES
from provision.core.versions import Numbers, numbers, run_together

DATA = Path(__file__).with_name("data")


@frozen
class Build:
    source: str
    torch: str
    variant: str
    os: str
    arch: str
    min_system: Numbers  # of glibc, or of macOS
    pythons: tuple[str, ...]
    kernels: tuple[Numbers, ...]  # the compute capabilities compiled in; empty where unknown
    doubtful_kernels: tuple[Numbers, ...]
    torchvision: str | None
    torchaudio: str | None
    evidence: str  # package, reported, inferred, or user for a build that the catalogue lacks

    @property
    def cuda(self) -> Numbers | None:
        return None if self.variant == "cpu" else run_together(self.variant.removeprefix("cu"))

    @property
    def version(self) -> Version:
        return _version(self.torch)

    @property
    def label(self) -> str:
        return f"{self.torch}+{self.variant}"

    @property
    def pins(self) -> list[str]:
        """Limits that this build needs and that its own metadata does not state."""
        pins = []
        if self.version.release < (2, 3):
            pins.append("numpy<2")  # compiled against numpy 1's ABI
        if (1, 8) <= self.version.release < (2, 2):
            pins.append("setuptools<70")  # cpp_extension imports pkg_resources.packaging
        if self.version.release < (1, 4):
            pins.append("pillow<7")  # its torchvision imports PILLOW_VERSION
        return pins


_version = cache(Version)


@cache
def catalogue() -> tuple[Build, ...]:
    return tuple(_build(source, row) for source in SOURCES for row in read_table(source, DATA))


def _build(source: str, row: dict[str, str]) -> Build:
    return Build(
        source=source,
        torch=row["torch"],
        variant=row["variant"],
        os=row["os"],
        arch=row["arch"],
        min_system=numbers(row["min_system"]),
        pythons=tuple(row["pythons"].split()),
        kernels=tuple(map(run_together, row["kernels"].split())),
        doubtful_kernels=tuple(map(run_together, row["doubtful_kernels"].split())),
        torchvision=row["torchvision"] or None,
        torchaudio=row["torchaudio"] or None,
        evidence=row["evidence"],
    )
