"""GPU readings from NVML: which cards and MIG instances are the job's, and whose each Xid is."""

from __future__ import annotations

import ctypes
import os
from contextlib import suppress
from typing import Any

from provision_agent.collectors.cuda_order import find_job_gpus
from provision_agent.collectors.nvml_device import (
    AILING,
    MigInstance,
    NvmlDevice,
    compute_processes,
    error_code,
)
from provision_agent.collectors.visible_gpus import listed_gpus
from provision_agent.processes import describe_process
from provision_agent.readings import Readings

LIBRARY_NOT_FOUND, FUNCTION_NOT_FOUND, VERSION_MISMATCH = 12, 13, 18
MAX_EVENTS = 100  # in one reading


def driver_error(error: Exception) -> str | None:
    """What `Nvml()` raised, in nvidia-smi's words. None if it only shows that NVML is not installed."""
    if error_code(error) in (LIBRARY_NOT_FOUND, FUNCTION_NOT_FOUND):
        return None
    return "Driver/library version mismatch" if error_code(error) == VERSION_MISMATCH else str(error)


class Nvml:
    def __init__(self) -> None:
        try:  # the copy that is deployed with the agent; in a checkout, the installed one
            from provision_agent import pynvml  # type: ignore[attr-defined]
        except ImportError:
            import pynvml
        pynvml.nvmlInit()
        self._nvml, self._visible = pynvml, os.environ.get("CUDA_VISIBLE_DEVICES")
        self._devices: list[NvmlDevice] = []
        self._events: Any = None
        self._listeners: dict[int | None, list[NvmlDevice]] = {}  # by their card's handle
        self._others: dict[int, tuple[str, Any]] = {}  # the UUID and handle of cards that are not the job's
        self._count = 0
        listed = listed_gpus(self._visible or "")
        instances = [each for each in listed if each.startswith("MIG-")]
        for uuid in instances:
            self._find_instance(uuid)
        if not instances:
            self._find_cards(self._visible)
        elif len(listed) > len(instances):
            self._find_cards(",".join(each for each in listed if each not in instances))

    def read(self, thorough: bool) -> Readings:
        readings = Readings()
        self._take_events()
        if thorough:
            self._follow_processes()
        for device in self._devices:
            device.read(readings, thorough)
        readings.add("job_visible_gpus", self._count)
        return readings

    def _find_cards(self, visible: str | None) -> None:
        nvml, models = self._nvml, set()
        for index in range(nvml.nvmlDeviceGetCount()):
            handle = None
            try:
                handle = nvml.nvmlDeviceGetHandleByIndex(index)
                self._others[index] = nvml.nvmlDeviceGetUUID(handle), handle
            except Exception as error:
                if error_code(error) in AILING:
                    self._others[index] = "", handle
                continue
            with suppress(Exception):
                models.add(nvml.nvmlDeviceGetName(handle))
        own, count = find_job_gpus(
            {index: uuid for index, (uuid, _) in self._others.items()}, models, visible
        )
        self._count += count
        for index in own:
            self._add_card(index)

    def _add_card(self, index: int) -> None:
        uuid, handle = self._others.pop(index)
        # With no list of GPUs, as for a standing agent, the whole card is meant even under MIG.
        instance = self._only_instance(handle) if handle and self._visible is not None else None
        self._add(NvmlDevice(self._nvml, index, uuid, handle, instance))

    def _only_instance(self, card: Any) -> MigInstance | None:
        """Of a card that is named by its index. A scheduler that does so hides the other tenants' instances."""
        nvml, found = self._nvml, []
        try:
            if not nvml.nvmlDeviceGetMigMode(card)[0]:
                return None
        except Exception:  # before Ampere
            return None
        with suppress(Exception):
            for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(card)):
                with suppress(nvml.NVMLError):
                    found.append(nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index))
            if len(found) == 1:
                return self._instance(found[0])
        return MigInstance()

    def _find_instance(self, uuid: str) -> None:
        nvml = self._nvml
        try:
            handle = nvml.nvmlDeviceGetHandleByUUID(uuid)
            card = nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle)
            self._add(NvmlDevice(nvml, nvml.nvmlDeviceGetIndex(card), uuid, card, self._instance(handle)))
        except Exception as error:
            if error_code(error) in AILING:  # else CUDA may well have what NVML will not show to this user
                return
        self._count += 1

    def _instance(self, handle: Any) -> MigInstance:
        nvml = self._nvml
        return MigInstance(
            handle, nvml.nvmlDeviceGetGpuInstanceId(handle), nvml.nvmlDeviceGetComputeInstanceId(handle)
        )

    def _add(self, device: NvmlDevice) -> None:
        self._devices.append(device)
        if not device.handle:
            return
        nvml, listeners = self._nvml, self._listeners.setdefault(_address(device.handle), [])
        listeners.append(device)
        if len(listeners) == 1:
            with suppress(Exception):
                self._events = self._events or nvml.nvmlEventSetCreate()
                nvml.nvmlDeviceRegisterEvents(device.handle, nvml.nvmlEventTypeXidCriticalError, self._events)

    def _take_events(self) -> None:
        """An event is matched by its handle, since a card that is lost no longer says its UUID."""
        for _ in range(MAX_EVENTS if self._events else 0):
            try:
                event = self._nvml.nvmlEventSetWait_v2(self._events, 0)
            except Exception as error:
                if error_code(error) in AILING:  # one card's loss; the others' events may follow
                    continue
                return
            for device in self._listeners.get(_address(event.device), ()):
                device.note_xid(event)

    def _follow_processes(self) -> None:
        """A program may set CUDA's variables itself, and so run on a card that ours do not name."""
        for index, (_, handle) in [*self._others.items()]:
            with suppress(Exception):
                processes = compute_processes(self._nvml, handle) if handle else []
                if any(describe_process(each.pid)[1] == "job" for each in processes):
                    self._add_card(index)


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value
