"""One GPU's readings from NVML. Each fails on its own, and one that is unavailable is absent, never zero."""

from __future__ import annotations

import time
from collections import Counter
from contextlib import suppress
from typing import Any, Callable, Dict, NamedTuple, Tuple

from provision_agent.faults import PROGRAM_XIDS
from provision_agent.processes import describe_process
from provision_agent.readings import Labels, Readings

NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND, WRONG_STRUCTURE, DEPRECATED = 3, 4, 13, 25, 26
INSUFFICIENT_POWER, IRQ_ISSUE, GPU_IS_LOST, RESET_REQUIRED, GPU_NOT_FOUND, UNKNOWN = 8, 11, 15, 16, 28, 999
HOPELESS = (NOT_SUPPORTED, NO_PERMISSION, FUNCTION_NOT_FOUND, WRONG_STRUCTURE, DEPRECATED)
LOST = (GPU_IS_LOST, RESET_REQUIRED)
# A sound card may answer one call with these, but not every call.
AILING = (*LOST, INSUFFICIENT_POWER, IRQ_ISSUE, GPU_NOT_FOUND, UNKNOWN)
NO_INSTANCE = 0xFFFFFFFF
SLOWDOWN_THRESHOLD, SLOWDOWN_TLIMIT_FIELD = 1, 194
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
    "gpu_power_watts": ("PowerUsage", (), 1e-3),
    "gpu_sm_clock_hertz": ("ClockInfo", (1,), 10**6),
}
SLOW: Simple = {
    "gpu_power_limit_watts": ("EnforcedPowerLimit", (), 1e-3),
    "gpu_energy_joules_total": ("TotalEnergyConsumption", (), 1e-3),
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
# Under MIG these count what the card's other tenants do too.
WHOLE_CARD_USE = (
    "gpu_power_watts",
    "gpu_energy_joules_total",
    "gpu_pcie_transmit_bytes_per_second",
    "gpu_pcie_receive_bytes_per_second",
    "_link_traffic",
)


def error_code(error: Exception) -> int:
    """Not every error is an NVMLError: bindings that lack a function raise another."""
    return int(getattr(error, "value", FUNCTION_NOT_FOUND))


def compute_processes(nvml: Any, handle: Any) -> list[Any]:
    try:
        found = nvml.nvmlDeviceGetComputeRunningProcesses_v3(handle)
    except Exception:  # before driver 510
        found = nvml.nvmlDeviceGetComputeRunningProcesses_v2(handle)
    return [each for each in found if 0 < each.pid <= MAX_PID]  # some drivers return garbage


class MigInstance(NamedTuple):
    """The job's slice of a card. With no handle, it is not known which slice that is."""

    handle: Any = None
    gpu_id: int | None = None
    compute_id: int | None = None


class NvmlDevice:
    def __init__(
        self, nvml: Any, index: int, uuid: str, handle: Any, instance: MigInstance | None = None
    ) -> None:
        """A card that was lost from the start has no handle."""
        self._nvml, self.handle, self._instance = nvml, handle, instance
        self._own = instance.handle if instance else handle
        self.labels: Labels = (("gpu", str(index)), ("uuid", uuid))
        self._xids: Counter[int] = Counter()
        self._xid_at = time.monotonic()
        self._hopeless: set[str] = set(WHOLE_CARD_USE if instance else ())
        if instance and not instance.handle:
            self._hopeless |= {"_use", "_memory", "_activity", "_processes"}
        self._is_lost = handle is None
        self._gpm_samples: list[Any] = []

    def note_xid(self, event: Any) -> None:
        """Of an event on this card, which under MIG may be another tenant's."""
        if self._instance:
            if event.gpuInstanceId == NO_INSTANCE:
                is_ours = event.eventData not in PROGRAM_XIDS
            else:
                is_ours = event.gpuInstanceId == self._instance.gpu_id
                is_ours &= event.computeInstanceId in (NO_INSTANCE, self._instance.compute_id)
            if not is_ours:
                return
        self._xids[event.eventData] += 1
        self._xid_at = time.monotonic()

    def read(self, into: Readings, thorough: bool) -> None:
        self._is_lost = self.handle is None
        # Only sensors tell a dead card, since the driver may still know its name and its limits.
        sensors = (self._use, self._memory, self._temperature)
        codes = [self._try(reader.__name__, reader, into) for reader in sensors]
        codes += [self._try(name, self._simple, into, name) for name in QUICK]
        self._is_lost |= 0 not in codes and any(code in AILING for code in codes)
        self._try("_activity", self._activity, into)
        if thorough:
            readers = [self._identity, self._slowdown_temperature, self._throttling, self._remaps]
            for reader in (*readers, self._links, self._link_traffic, self._processes):
                self._try(reader.__name__, reader, into)
            for name in SLOW:
                self._try(name, self._simple, into, name)
        if time.monotonic() - self._xid_at > XID_KEPT_S:  # or a standing agent would report one for ever
            self._xids.clear()
        for xid, count in self._xids.items():
            into.add("gpu_xid_errors_total", count, (*self.labels, ("xid", str(xid))))
        into.add("gpu_up", int(not self._is_lost), self.labels)

    def _try(self, key: str, reader: Callable[..., None], *arguments: object) -> int | None:
        """NVML's code, which is 0 for success, or None if it was not asked."""
        if key in self._hopeless or self._is_lost:
            return None
        try:
            reader(*arguments)
        except Exception as error:
            code = error_code(error)
            self._is_lost = code in LOST
            if code in HOPELESS:
                self._hopeless.add(key)
            return code
        return 0

    def _either(self, key: str, preferred: Callable[[], Any], fallback: Callable[[], Any]) -> Any:
        """Old drivers lack the new calls, and new drivers are to lose the old ones."""
        if key not in self._hopeless:
            try:
                return preferred()
            except Exception as error:
                if error_code(error) in AILING:
                    raise
                if error_code(error) in HOPELESS:
                    self._hopeless.add(key)
        return fallback()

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
        """The first version counts what the driver reserves as used, which nvidia-smi does not."""
        get = self._nvml.nvmlDeviceGetMemoryInfo
        memory = self._either(
            "MemoryInfo_v2", lambda: get(self._own, self._nvml.nvmlMemory_v2), lambda: get(self._own)
        )
        into.add("gpu_memory_used_bytes", memory.used, self.labels)
        into.add("gpu_memory_total_bytes", memory.total, self.labels)

    def _celsius(self) -> int:
        core = 0
        return int(
            self._either(
                "TemperatureV",
                lambda: self._get("TemperatureV", core),
                lambda: self._get("Temperature", core),
            )
        )

    def _temperature(self, into: Readings) -> None:
        into.add("gpu_temperature_celsius", self._celsius(), self.labels)

    def _slowdown_temperature(self, into: Readings) -> None:
        limit = self._either(
            "TemperatureThreshold",
            lambda: self._get("TemperatureThreshold", SLOWDOWN_THRESHOLD),
            self._slowdown_from_margin,
        )
        if 0 < limit < 200:
            into.add("gpu_slowdown_temperature_celsius", limit, self.labels)

    def _slowdown_from_margin(self) -> int:
        """From Ada on, a card counts the degrees that it has left, and slows when that falls to this field's value."""
        (field,) = self._nvml.nvmlDeviceGetFieldValues(self.handle, [SLOWDOWN_TLIMIT_FIELD])
        if field.nvmlReturn:
            raise self._nvml.NVMLError(field.nvmlReturn)
        return int(self._celsius() + self._get("MarginTemperature") - field.value.siVal)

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
        if self._instance:
            nvml.nvmlGpmMigSampleGet(self.handle, self._instance.gpu_id, self._gpm_samples[1])
        else:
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
        reasons = self._either(
            "CurrentClocksEventReasons",
            lambda: self._get("CurrentClocksEventReasons"),
            lambda: self._get("CurrentClocksThrottleReasons"),
        )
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
        held: Counter[tuple[str, str]] = Counter()
        for process in compute_processes(self._nvml, self._own):
            if process.usedGpuMemory:
                held[describe_process(process.pid)] += process.usedGpuMemory
        for (name, owner), size in held.most_common(8):
            into.add("gpu_process_memory_bytes", size, (*self.labels, ("owner", owner), ("process", name)))
