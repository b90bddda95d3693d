"""GPU readings from nvidia-smi, where NVML's library cannot be loaded."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress

from provision_agent.collectors.visible_gpus import job_gpus
from provision_agent.readings import Readings

# Only fields that the oldest drivers have, since one unknown field fails the whole query.
FIELDS = {
    "utilization.gpu": ("gpu_utilization_ratio", 0.01),
    "memory.used": ("gpu_memory_used_bytes", 1 << 20),
    "memory.total": ("gpu_memory_total_bytes", 1 << 20),
    "temperature.gpu": ("gpu_temperature_celsius", 1),
    "power.draw": ("gpu_power_watts", 1),
    "power.limit": ("gpu_power_limit_watts", 1),
    "clocks.sm": ("gpu_sm_clock_hertz", 10**6),
    "ecc.errors.uncorrected.volatile.total": ("gpu_ecc_uncorrected_errors_total", 1),
}


class Smi:
    def read(self, thorough: bool) -> Readings:
        query = ",".join(["index", "uuid", "driver_version", *FIELDS, "name"])
        command = ["nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader,nounits"]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace").stdout
        lines = (line.split(", ", len(FIELDS) + 3) for line in said.splitlines())
        whole = (row for row in lines if len(row) == len(FIELDS) + 4)
        cards = {int(row[0]): row for row in whole if re.fullmatch("[0-9]{1,9}", row[0])}
        if not cards:
            raise OSError(said.strip())
        readings, visible = Readings(), os.environ.get("CUDA_VISIBLE_DEVICES")
        own = job_gpus({index: row[1] for index, row in cards.items()}, visible)
        for index, uuid, driver, *values, model in (cards[each] for each in own):
            labels = (("gpu", index), ("uuid", uuid))
            readings.add("gpu_up", 1, labels)
            readings.add("gpu_info", 1, (*labels, ("driver", driver), ("model", model)))
            for (name, scale), text in zip(FIELDS.values(), values):
                with suppress(ValueError):  # [N/A]
                    readings.add(name, round(float(text) * scale, 3), labels)
        readings.add("job_visible_gpus", len(own))
        return readings
