"""GPU readings from NVML. Each fails on its own, and one that is unavailable is absent, never zero."""

from __future__ import annotations

import os
import time
from collections import Counter
from contextlib import suppress
from typing import Any, Callable, Dict, Tuple

from provision_agent.collectors.visible_gpus import job_gpus
from provision_agent.processes import describe_process
from provision_agent.readings import Labels, Readings

NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND, GPU_IS_LOST = 3, 4, 13, 15
MAX_LINKS, MAX_PID = 18, 1 << 22
XID_KEPT_S = 86400
THROTTLE_BITS = {
    "power_cap": 0x4,
    "hardware": 0x8,
    "software_thermal": 0x20,
    "thermal": 0x40,
    "power_brake": 0x80,
}
GPM_METRICS = {"gpu_sm_active_ratio": 2, "gpu_sm_occupancy_ratio": 3, "gpu_tensor_active_ratio": 5}
# A metric, the call that gives it with any arguments, and what makes that a base unit.
Simple = Dict[str, Tuple[str, Tuple[int, ...], float]]
QUICK: Simple = {
    "gpu_temperature_celsius": ("Temperature", (0,), 1),
    "gpu_power_watts": ("PowerUsage", (), 1e-3),
    "gpu_sm_clock_hertz": ("ClockInfo", (1,), 10**6),
}
SLOW: Simple = {
    "gpu_power_limit_watts": ("EnforcedPowerLimit", (), 1e-3),
    "gpu_energy_joules_total": ("TotalEnergyConsumption", (), 1e-3),
    "gpu_slowdown_temperature_celsius": ("TemperatureThreshold", (1,), 1),
    "gpu_memory_clock_hertz": ("ClockInfo", (2,), 10**6),
    "gpu_ecc_corrected_errors_total": ("TotalEccErrors", (0, 0), 1),
    "gpu_ecc_uncorrected_errors_total": ("TotalEccErrors", (1, 0), 1),
    "gpu_pcie_link_width": ("CurrPcieLinkWidth", (), 1),
    "gpu_pcie_max_link_width": ("MaxPcieLinkWidth", (), 1),
    "gpu_pcie_link_generation": ("CurrPcieLinkGeneration", (), 1),
    "gpu_pcie_replays_total": ("PcieReplayCounter", (), 1),
    "gpu_pcie_transmit_bytes_per_second": ("PcieThroughput", (0,), 1024),
    "gpu_pcie_receive_bytes_per_second": ("PcieThroughput", (1,), 1024),
}


class NvmlDevice:
    def __init__(self, nvml: Any, index: int, uuid: str, handle: Any, instance: Any = None) -> None:
        """`instance` is the job's slice of a card under MIG."""
        self._nvml, self.handle, self._own = nvml, handle, instance or handle
        self.labels: Labels = (("gpu", str(index)), ("uuid", uuid))
        self.xids: Counter[int] = Counter()
        self.xid_at = time.monotonic()
        self._hopeless: set[object] = set()
        self._is_lost = handle is None
        self._gpm_samples: list[Any] = []

    def read(self, into: Readings, thorough: bool) -> None:
        self._is_lost = self.handle is None
        readers = [self._use, self._memory, self._activity]
        if thorough:
            readers += [self._identity, self._throttling, self._remaps]
            readers += [self._links, self._link_traffic, self._processes]
        for reader in readers:
            self._try(reader.__name__, reader, into)
        for name in {**QUICK, **SLOW} if thorough else QUICK:
            self._try(name, self._simple, into, name)
        if time.monotonic() - self.xid_at > XID_KEPT_S:  # or a standing agent would report one for ever
            self.xids.clear()
        for xid, count in self.xids.items():
            into.add("gpu_xid_errors_total", count, (*self.labels, ("xid", str(xid))))
        into.add("gpu_up", int(not self._is_lost), self.labels)

    def _try(self, key: str, reader: Callable[..., None], *arguments: object) -> None:
        if key in self._hopeless or self._is_lost:
            return
        try:
            reader(*arguments)
        except Exception as error:  # not NVMLError alone: a driver that lacks a function raises another
            code = getattr(error, "value", FUNCTION_NOT_FOUND)
            self._is_lost = code == GPU_IS_LOST
            if code in (NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND):
                self._hopeless.add(key)

    def _get(self, what: str, *arguments: int) -> Any:
        return getattr(self._nvml, "nvmlDeviceGet" + what)(self.handle, *arguments)

    def _simple(self, into: Readings, name: str) -> None:
        what, arguments, scale = QUICK.get(name) or SLOW[name]
        into.add(name, round(self._get(what, *arguments) * scale, 3), self.labels)

    def _use(self, into: Readings) -> None:
        rates = self._nvml.nvmlDeviceGetUtilizationRates(self._own)
        into.add("gpu_utilization_ratio", rates.gpu / 100, self.labels)
        into.add("gpu_memory_bandwidth_ratio", rates.memory / 100, self.labels)

    def _memory(self, into: Readings) -> None:
        memory = self._nvml.nvmlDeviceGetMemoryInfo(self._own)
        into.add("gpu_memory_used_bytes", memory.used, self.labels)
        into.add("gpu_memory_total_bytes", memory.total, self.labels)

    def _activity(self, into: Readings) -> None:
        """GPM gives the mean between two samples."""
        nvml, is_first = self._nvml, not self._gpm_samples
        if is_first:
            if not nvml.nvmlGpmQueryDeviceSupport(self.handle).isSupportedDevice:
                raise nvml.NVMLError(NOT_SUPPORTED)
            self._gpm_samples = [nvml.nvmlGpmSampleAlloc(), nvml.nvmlGpmSampleAlloc()]
            self._gpm_query = nvml.c_nvmlGpmMetricsGet_t(nvml.NVML_GPM_METRICS_GET_VERSION, len(GPM_METRICS))
            for metric, number in zip(self._gpm_query.metrics, GPM_METRICS.values()):
                metric.metricId = number
        self._gpm_samples.reverse()
        nvml.nvmlGpmSampleGet(self.handle, self._gpm_samples[1])
        if not is_first:
            self._gpm_query.sample1, self._gpm_query.sample2 = self._gpm_samples
            for name, metric in zip(GPM_METRICS, nvml.nvmlGpmMetricsGet(self._gpm_query).metrics):
                if not metric.nvmlReturn and 0 <= metric.value <= 100:
                    into.add(name, round(metric.value / 100, 4), self.labels)

    def _identity(self, into: Readings) -> None:
        driver, model = self._nvml.nvmlSystemGetDriverVersion(), self._get("Name")
        into.add("gpu_info", 1, (*self.labels, ("driver", driver), ("model", model)))

    def _throttling(self, into: Readings) -> None:
        reasons = self._get("CurrentClocksThrottleReasons")
        for reason, bit in THROTTLE_BITS.items():
            into.add("gpu_throttled", int(bool(reasons & bit)), (*self.labels, ("reason", reason)))

    def _remaps(self, into: Readings) -> None:
        try:
            corrected, uncorrected, pending, failed = self._get("RemappedRows")
        except self._nvml.NVMLError:  # before Ampere, cards retire pages instead
            into.add("gpu_remap_pending", self._get("RetiredPagesPendingStatus"), self.labels)
            return
        into.add("gpu_remapped_rows", corrected + uncorrected, self.labels)
        into.add("gpu_remap_pending", pending, self.labels)
        into.add("gpu_remap_failed", failed, self.labels)

    def _links(self, into: Readings) -> None:
        states = {}
        for link in range(MAX_LINKS):
            with suppress(self._nvml.NVMLError):
                states[link] = self._get("NvLinkState", link)
        if not states:
            raise self._nvml.NVMLError(NOT_SUPPORTED)
        active = [link for link, state in states.items() if state]
        into.add("gpu_nvlink_active_links", len(active), self.labels)
        with suppress(self._nvml.NVMLError):
            errors = sum(self._get("NvLinkErrorCounter", link, kind) for link in active for kind in range(4))
            into.add("gpu_nvlink_errors_total", errors, self.labels)

    def _link_traffic(self, into: Readings) -> None:
        all_links = 0xFFFFFFFF
        fields = self._nvml.nvmlDeviceGetFieldValues(self.handle, [(138, all_links), (139, all_links)])
        for direction, field in zip(("transmit", "receive"), fields):
            if not field.nvmlReturn:
                into.add(f"gpu_nvlink_{direction}_bytes_total", field.value.ullVal * 1024, self.labels)

    def _processes(self, into: Readings) -> None:
        try:
            found = self._nvml.nvmlDeviceGetComputeRunningProcesses_v3(self._own)
        except Exception:  # before driver 510
            found = self._nvml.nvmlDeviceGetComputeRunningProcesses_v2(self._own)
        held: Counter[tuple[str, str]] = Counter()
        for process in found:
            if 0 < process.pid <= MAX_PID and process.usedGpuMemory:  # some drivers return garbage
                held[describe_process(process.pid)] += process.usedGpuMemory
        for (name, owner), size in held.most_common(8):
            into.add("gpu_process_memory_bytes", size, (*self.labels, ("owner", owner), ("process", name)))


class Nvml:
    def __init__(self) -> None:
        try:  # the copy that is deployed with the agent; in a checkout, the installed one
            from provision_agent import pynvml  # type: ignore[attr-defined]
        except ImportError:
            import pynvml
        pynvml.nvmlInit()
        self._nvml, visible = pynvml, os.environ.get("CUDA_VISIBLE_DEVICES")
        self._cards = (
            self._instances(visible) if visible and "MIG-" in visible else self._whole_cards(visible)
        )
        self._events = None
        with suppress(Exception):
            events = pynvml.nvmlEventSetCreate()
            for card in (card for card in self._cards if card.handle):
                with suppress(Exception):
                    pynvml.nvmlDeviceRegisterEvents(card.handle, pynvml.nvmlEventTypeXidCriticalError, events)
                    self._events = events

    def read(self, thorough: bool) -> Readings:
        readings = Readings()
        with suppress(Exception):  # it ends with a time-out
            for _ in range(100 if self._events else 0):
                event = self._nvml.nvmlEventSetWait_v2(self._events, 0)
                uuid = self._nvml.nvmlDeviceGetUUID(event.device)
                for card in self._cards:
                    if card.handle and self._nvml.nvmlDeviceGetUUID(card.handle) == uuid:
                        card.xids[event.eventData] += 1
                        card.xid_at = time.monotonic()
        for card in self._cards:
            card.read(readings, thorough)
        readings.add("job_visible_gpus", len(self._cards))
        return readings

    def _whole_cards(self, visible: str | None) -> list[NvmlDevice]:
        nvml, found = self._nvml, {}
        for index in range(nvml.nvmlDeviceGetCount()):
            try:
                handle = nvml.nvmlDeviceGetHandleByIndex(index)
                found[index] = nvml.nvmlDeviceGetUUID(handle), handle
            except Exception as error:
                if getattr(error, "value", None) == GPU_IS_LOST:
                    found[index] = "", None
        own = job_gpus({index: uuid for index, (uuid, _) in found.items()}, visible)
        return [NvmlDevice(nvml, index, *found[index]) for index in own]

    def _instances(self, visible: str) -> list[NvmlDevice]:
        nvml, cards = self._nvml, []
        for uuid in visible.split(","):
            instance = nvml.nvmlDeviceGetHandleByUUID(uuid)
            handle = nvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance)
            cards.append(NvmlDevice(nvml, nvml.nvmlDeviceGetIndex(handle), uuid, handle, instance))
        return cards
