"""Which cards CUDA means by the indices in CUDA_VISIBLE_DEVICES. It counts from the fastest, and NVML along the bus."""

from __future__ import annotations

import os
import select
import signal
from contextlib import suppress

from provision_agent.collectors.visible_gpus import job_gpus, listed_gpus

PATIENCE_S = 10


def find_job_gpus(uuids: dict[int, str], models: set[str], visible: str | None) -> tuple[list[int], int]:
    """NVML's indices of those that are surely the job's, and how many the job has."""
    by_bus = job_gpus(uuids, visible)
    has_index = any(each.isdigit() for each in listed_gpus(visible or ""))
    if not has_index or len(by_bus) == len(uuids) or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return by_bus, len(by_bus)
    shown = _ask_cuda()
    by_cuda = [index for index, uuid in uuids.items() if uuid[len("GPU-") :].replace("-", "") in shown]
    if shown and len(by_cuda) == len(shown):
        return by_cuda, len(by_cuda)
    return by_bus if len(models) <= 1 else [], len(by_bus)  # among cards of one model, none is the fastest


def _ask_cuda() -> list[str]:
    """In a passing process, since CUDA cannot be unloaded. It makes no context, and so takes no GPU memory."""
    answer, reply = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.write(reply, " ".join(_cudas_uuids()).encode())
        finally:
            os._exit(0)
    os.close(reply)
    try:
        if select.select([answer], [], [], PATIENCE_S)[0]:
            return os.read(answer, 1 << 16).decode().split()
        return []
    finally:
        os.close(answer)
        with suppress(OSError):
            os.kill(child, signal.SIGKILL)  # and not waited for: it may be stuck in the driver


def _cudas_uuids() -> list[str]:
    """In hexadecimal. Each call returns 0 for success."""
    import ctypes

    cuda, count, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)):
        return []
    found, uuid = [], ctypes.create_string_buffer(16)
    for ordinal in range(count.value):
        if cuda.cuDeviceGet(ctypes.byref(device), ordinal) or cuda.cuDeviceGetUuid(uuid, device):
            return []
        found.append(uuid.raw.hex())
    return found
