"""The hardware that a build must fit, and GPUs known by name."""

import csv
import re
from functools import cache
from pathlib import Path

from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.versions import Numbers, dotted, numbers

_DATA = Path(__file__).with_name("data")
_BRANDS = {"nvidia", "tesla", "geforce"}
# A laptop part has its desktop namesake's architecture; a MIG slice or a vGPU has its parent's.
_SAME_ARCHITECTURE = re.compile(r"(?i)\b(laptop gpu|with max-q design|mig)\b|\dg\.\d+gb|-\d+[ABCQ]$")
_ARCH_ALIASES = {"amd64": "x86_64", "x86-64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}


@frozen
class Machine:
    os: str = "linux"
    arch: str = "x86_64"
    system: Numbers | None = None  # the version of glibc, or of macOS


@frozen
class Gpu:
    name: str
    capability: Numbers | None  # None only while a probe is queued and Slurm's name for it says nothing
    driver: str | None

    def __str__(self) -> str:
        capability = f" (compute capability {dotted(self.capability)})" if self.capability else ""
        return f"{self.name}{capability}, driver {self.driver or 'not yet known'}"

    def as_json(self) -> dict[str, str | None]:
        capability = dotted(self.capability) if self.capability else None
        return {"name": self.name, "driver": self.driver, "capability": capability}


def normal_arch(arch: str) -> str:
    return _ARCH_ALIASES.get(arch.lower(), arch.lower())


def checked_driver(driver: str) -> str:
    if not re.fullmatch(r"\d{3,4}(\.\d{1,3}){0,2}", driver.strip(), re.ASCII):
        raise UsageError(
            f"'{driver}' is not an NVIDIA driver version",
            "give nvidia-smi's Driver Version, such as 535.104.05, not its CUDA Version",
        )
    return driver.strip()


def identify(name: str, driver: str | None, pci_id: str | None = None) -> Gpu:
    """The GPU with this name. `NAME=8.6`, or a bare `8.6` or `sm_86`, states the capability."""
    if stated := re.fullmatch(r"(?:(.*)=)? *(?:(\d\d?)\.(\d)|sm_?(\d\d?)(\d))", name.strip()):
        capability = (int(stated[2] or stated[4]), int(stated[3] or stated[5]))
        return Gpu((stated[1] or name).strip(), capability, driver)
    found = capabilities_named(name, pci_id)
    if len(found) == 1:
        return Gpu(name, found.pop(), driver)
    problem = "is cut off" if name.endswith("...") else "is not in the GPU table"
    if found:
        problem = f"could have compute capability {' or '.join(map(dotted, sorted(found)))}"
    raise UsageError(
        f"the GPU '{name}' {problem}",
        "give its full name, or state its compute capability, as in --gpu 'NAME=8.6' "
        "(nvidia-smi --query-gpu=name,compute_cap --format=csv prints it)",
    )


def capabilities_named(name: str, pci_id: str | None = None) -> set[Numbers]:
    """The capability of every GPU in the table that this short, cut-off or full name could mean."""
    table = _gpu_table()
    if by_id := {capability for _, capability, known_id in table if known_id == pci_id}:
        return by_id
    cut_off = name.rstrip().endswith(("...", "…"))
    words = _words(_SAME_ARCHITECTURE.sub("", name))
    if not words:
        return set()
    if exact := {capability for known, capability, _ in table if known == words and not cut_off}:
        return exact
    return {capability for known, capability, _ in table if _matches(words, known, cut_off)}


def sizes_named(name: str) -> set[int]:
    """In GB, every size that a card of this name is sold in. Empty unless the table has them all."""
    words = _words(name)
    rows = [(known, sizes) for known, sizes in _size_table() if words and _matches(words, known, False)]
    exact = [sizes for known, sizes in rows if "".join(known) == "".join(words)]
    found = exact or [sizes for known, sizes in rows if "grid" not in known]
    if not (found and all(found)):
        return set()
    # A site's `rtx2080` may be the larger Ti.
    least = min(map(min, found))
    return {size for _, sizes in rows for size in sizes if size >= least}


@cache
def _size_table() -> list[tuple[list[str], list[int]]]:
    return [(_words(row["name"]), [*map(int, row["memory_gb"].split())]) for row in read_table("gpus")]


def _words(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", name.lower()) if word not in _BRANDS]


def _matches(words: list[str], known: list[str], cut_off: bool) -> bool:
    """Whether the words are among the known name's, however they were spaced: gtx1060, a100_80gb."""
    wanted = "".join(words)
    for start in range(len(known)):
        for end in range(start + 1, len(known) + 1):
            run = "".join(known[start:end])
            # One trailing letter marks a form factor (K40m, V100S), never another architecture.
            form_factor = run[:-1] == wanted and run[-1].isalpha() and wanted[-1].isdigit()
            if run == wanted or form_factor or (cut_off and run.startswith(wanted)):
                return True
    return set(words) <= set(known)


@cache
def _gpu_table() -> list[tuple[list[str], Numbers, str]]:
    return [(_words(row["name"]), numbers(row["capability"]), row["pci_id"]) for row in read_table("gpus")]


def read_table(name: str, folder: Path = _DATA) -> list[dict[str, str]]:
    with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def names_type(wanted: str, name: str) -> bool:
    """`a100` names `NVIDIA A100-SXM4` and `a100_80gb`, and `a10` names neither."""
    pattern = "[^a-z0-9]?".join(re.findall(r"[a-z0-9]", wanted.lower()))
    return bool(pattern and re.search(rf"(?<![a-z0-9]){pattern}(?!\d)", name.lower()))
