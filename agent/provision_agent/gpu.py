"""GPU readings from NVML. Each fails on its own, and one that is unavailable is absent, never zero."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, Callable

from provision_agent.spool import Sample

READINGS: dict[str, Callable[[Any, Any], float]] = {
    "provision_gpu_utilization_ratio": lambda nvml, gpu: nvml.nvmlDeviceGetUtilizationRates(gpu).gpu / 100,
    "provision_gpu_memory_used_bytes": lambda nvml, gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).used,
    "provision_gpu_memory_total_bytes": lambda nvml, gpu: nvml.nvmlDeviceGetMemoryInfo(gpu).total,
    "provision_gpu_temperature_celsius": lambda nvml, gpu: nvml.nvmlDeviceGetTemperature(gpu, 0),
    "provision_gpu_power_watts": lambda nvml, gpu: nvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
}


def load_nvml() -> Any:
    """The copy that is deployed with the agent; in a checkout, the installed one."""
    try:
        from provision_agent import pynvml  # type: ignore[attr-defined]
    except ImportError:
        import pynvml
    pynvml.nvmlInit()
    return pynvml


def read_gpus(nvml: Any) -> list[Sample]:
    # Any exception, not NVMLError alone: a driver that lacks a function raises something else.
    gpus = {}
    for index in range(nvml.nvmlDeviceGetCount()):
        with suppress(Exception):
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            gpus[index] = (handle, nvml.nvmlDeviceGetUUID(handle))
    samples = []
    for index in job_gpus(
        {index: uuid for index, (_, uuid) in gpus.items()}, os.environ.get("CUDA_VISIBLE_DEVICES")
    ):
        handle, uuid = gpus[index]
        for name, read in READINGS.items():
            with suppress(Exception):
                samples.append(Sample(name, {"gpu": str(index), "uuid": uuid}, float(read(nvml, handle))))
    return samples


def job_gpus(uuids: dict[int, str], visible: str | None) -> list[int]:
    """Which of the GPUs that NVML shows are this job's."""
    if visible is None:
        return list(uuids)
    wanted = [each.strip() for each in visible.split(",") if each.strip() not in ("", "-1", "NoDevFiles")]
    # Under cgroups Slurm hides the other GPUs and renumbers the job's from 0.
    if len(wanted) == len(uuids) or any(each.startswith("MIG-") for each in wanted):
        return list(uuids)
    prefixes = tuple(each for each in wanted if each.startswith("GPU-"))
    return [index for index, uuid in uuids.items() if str(index) in wanted or uuid.startswith(prefixes)]
