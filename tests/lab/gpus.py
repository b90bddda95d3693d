"""The one simulated thing: NVIDIA's driver, as nvidia-smi and libnvidia-ml over a file that tests rewrite."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tests.lab.machines import HERE, file_on, on, run
from tests.lab.topology import HOSTS, STATE

LIBRARIES = "/usr/lib"


@dataclass(frozen=True)
class Card:
    name: str
    capability: str
    pci_id: str
    memory_mib: int
    driver: str = "580.95.05"
    fault: str = "none"  # or mismatch, unloaded, hang, unsupported
    utilization: int = 37
    used_mib: int = 512
    celsius: int = 54
    watts: int = 83


CARDS = {
    "gtx1060": Card("NVIDIA GeForce GTX 1060 6GB", "6.1", "1C03", 6144),
    "a100": Card("NVIDIA A100-SXM4-40GB", "8.0", "20B0", 40960),
    "k80": Card("Tesla K80", "3.7", "102D", 11441, driver="367.48"),
    "v100": Card("Tesla V100-PCIE-32GB", "7.0", "1DB6", 32510),
    "b200": Card("NVIDIA B200", "10.0", "2901", 183359),
}


def compile_library(source, target, *flags):
    run("gcc", *flags, "-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o", target, HERE / "driver" / source)


def write_state(path, card, node, count=2):
    numbers = f"{card.utilization} {card.used_mib} {card.memory_mib} {card.celsius} {card.watts}"
    rows = [
        f"GPU-{node}-{index} {numbers} {card.capability} {card.pci_id} {card.name}\n"
        for index in range(count)
    ]
    path.with_suffix(".new").write_text(f"{card.driver} {card.fault}\n{''.join(rows)}")
    path.with_suffix(".new").replace(path)


def set_card(name, model=None, **changes):
    host = HOSTS[name]
    write_state(host.folder / "gpu" / "state", replace(CARDS[model or host.gpu], **changes), name)
    set_processes(name, {})
    set_extras(name, {})


def write_extras(state, extras):
    state.with_suffix(".new").write_text("".join(f"{name} {value}\n" for name, value in extras.items()))
    state.with_suffix(".new").replace(state.with_suffix(".extras"))


def set_extras(name, extras):
    """Such as {"ecc": 2} for every GPU, or {"1.xid": 79} for one; driver/nvml.c has the names."""
    write_extras(HOSTS[name].folder / "gpu" / "state", extras)


def set_processes(name, pid_by_gpu):
    rows = [f"GPU-{name}-{index}, {pid}\n" for index, pid in pid_by_gpu.items()]
    (HOSTS[name].folder / "gpu" / "processes").write_text("".join(rows))


@contextmanager
def cuda_driver(name, version):
    library = file_on(name, f"{LIBRARIES}/libcuda.so.1")
    compile_library("cuda.c", STATE / "libcuda.so.1", f"-DVERSION={version}")
    shutil.copy(STATE / "libcuda.so.1", library)
    try:
        yield
    finally:
        library.unlink()


def start():
    library = STATE / "libnvidia-ml.so.1"
    compile_library("nvml.c", library)
    for host in HOSTS.values():
        on(host.name, "rm -f /usr/bin/nvidia-smi")
        if host.gpu:
            shutil.copy(library, file_on(host.name, LIBRARIES))
            shutil.copy(HERE / "driver" / "nvidia-smi", file_on(host.name, "/usr/bin"))
            on(host.name, "for n in 0 1; do mknod -m 666 /dev/nvidia$n c 60 $n || touch /dev/nvidia$n; done")
            set_card(host.name)
        on(host.name, "ldconfig")
