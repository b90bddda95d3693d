"""/metrics, for a Prometheus that can reach the node."""

from __future__ import annotations

import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from provision_agent.catalogue import METRICS
from provision_agent.readings import rows

sys.path.insert(0, str(Path(__file__).with_name("bundled")))

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric

KEPT_S = 100  # what is read only now and then
# As dcgm-exporter names them, with what turns a base unit into its own.
DCGM_NAMES = {
    "gpu_temperature_celsius": ("DCGM_FI_DEV_GPU_TEMP", 1),
    "gpu_power_watts": ("DCGM_FI_DEV_POWER_USAGE", 1),
    "gpu_sm_clock_hertz": ("DCGM_FI_DEV_SM_CLOCK", 1e-6),
    "gpu_memory_clock_hertz": ("DCGM_FI_DEV_MEM_CLOCK", 1e-6),
    "gpu_utilization_ratio": ("DCGM_FI_DEV_GPU_UTIL", 100),
    "gpu_memory_bandwidth_ratio": ("DCGM_FI_DEV_MEM_COPY_UTIL", 100),
    "gpu_memory_used_bytes": ("DCGM_FI_DEV_FB_USED", 2**-20),
    "gpu_tensor_active_ratio": ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", 1),
}


class Page:
    def __init__(
        self, node: str, with_dcgm: bool, training: Callable[[], dict[tuple[str, str], float]]
    ) -> None:
        self._node, self._with_dcgm, self._training = node, with_dcgm, training
        self._latest: dict[str, tuple[float, list[Any]]] = {}

    def serve(self, host: str, port: int) -> int:
        registry = CollectorRegistry()
        registry.register(self)  # type: ignore[arg-type,unused-ignore]
        return int(start_http_server(port, host, registry)[0].server_port)

    def update(self, tables: list[Any]) -> None:
        fresh: dict[str, tuple[float, list[Any]]] = {}
        for name, labels, value in rows(tables):
            fresh.setdefault(name, (time.monotonic(), []))[1].append((labels, value))
        self._latest = {**self._latest, **fresh}

    def collect(self) -> Iterator[Metric]:
        now, training = time.monotonic(), self._training().items()
        latest = {name: found for name, (moment, found) in self._latest.items() if now - moment < KEPT_S}
        latest["training_metric"] = [({"source": key[0], "name": key[1]}, value) for key, value in training]
        for name, samples in ((name, samples) for name, samples in latest.items() if samples):
            stem, kind = (name[:-6], "counter") if name.endswith("_total") else (name, "gauge")
            family = Metric(f"provision_{stem}", METRICS[name], kind)
            for labels, value in samples:
                family.add_sample(f"provision_{name}", {**labels, "node": self._node}, value)
            yield family
            if self._with_dcgm and name in DCGM_NAMES:
                alias, scale = DCGM_NAMES[name]
                family = Metric(alias, METRICS[name], "gauge")
                for labels, value in samples:
                    renamed = {"gpu": labels["gpu"], "UUID": labels["uuid"], "Hostname": self._node}
                    family.add_sample(alias, renamed, value * scale)
                yield family
