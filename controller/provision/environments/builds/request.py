"""What a build has to satisfy: the hardware, and the user's constraints."""

from dataclasses import field

from packaging.specifiers import SpecifierSet

from provision.core.frozen import frozen
from provision.core.hardware import Gpu, Machine
from provision.core.sources import SOURCES


@frozen
class TorchConstraints:
    torch: SpecifierSet = field(default_factory=SpecifierSet)
    variant: str | None = None
    python: SpecifierSet = field(default_factory=SpecifierSet)
    torchvision: SpecifierSet = field(default_factory=SpecifierSet)
    torchaudio: SpecifierSet | None = None  # None: not wanted
    # What a lock file has. Unlike the rest, these give way to the hardware.
    locked: str | None = None
    locked_in: str = "the lock file"
    preferred_pythons: tuple[str, ...] = ()


@frozen
class BuildRequest:
    machine: Machine = field(default_factory=Machine)
    gpus: tuple[Gpu, ...] = ()
    constraints: TorchConstraints = field(default_factory=TorchConstraints)
    sources: tuple[str, ...] = SOURCES
    failed: frozenset[str] = frozenset()  # labels of builds that were tried on this hardware
