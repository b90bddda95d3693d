"""GPU readings from nvidia-smi, where NVML's library cannot be loaded."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress

from provision_agent.collectors.cuda_order import find_job_gpus
from provision_agent.collectors.visible_gpus import listed_gpus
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
_DRIVER_ERROR = re.compile(
    r"(?m)^(?:Failed to initialize NVML: |NVIDIA-SMI has failed because |(?=No devices|Unable to determine))"
    r"([^.\n]{1,150})"
)
_LOST = re.compile(r"(?m)^Unable to determine the device handle for GPU([0-9]{1,2}): ")


class Smi:
    def __init__(self, nvml_error: str | None = None) -> None:
        """What NVML's library said of the driver stands, unless nvidia-smi knows better."""
        self._nvml_error, self._environment = nvml_error, dict(os.environ)
        self._own: dict[tuple[str, ...], tuple[list[int], int]] = {}  # by the cards that were shown

    def read(self, thorough: bool) -> Readings:
        said, cards = self._query()
        # An environment can put the toolkit's stub of NVML, or a stale copy, before the node's own.
        if not cards and "LD_LIBRARY_PATH" in self._environment:
            del self._environment["LD_LIBRARY_PATH"]
            said, cards = self._query()
        readings = Readings()
        if not cards:
            found = _DRIVER_ERROR.search(said)
            reason = found[1] if found else self._nvml_error
            if not reason:
                raise OSError(said.strip())
            readings.add("node_driver_error", 1, (("reason", reason),))
            return readings
        own, count = self._job_gpus(cards, [int(index) for index in _LOST.findall(said)])
        for lost in (each for each in own if each not in cards):
            readings.add("gpu_up", 0, (("gpu", str(lost)), ("uuid", "")))
        for index, uuid, driver, *values, model in (cards[each] for each in own if each in cards):
            labels = (("gpu", index), ("uuid", uuid))
            readings.add("gpu_up", 1, labels)
            readings.add("gpu_info", 1, (*labels, ("driver", driver), ("model", model)))
            for (name, scale), text in zip(FIELDS.values(), values):
                with suppress(ValueError):  # [N/A]
                    readings.add(name, round(float(text) * scale, 3), labels)
        readings.add("job_visible_gpus", count)
        return readings

    def _query(self) -> tuple[str, dict[int, list[str]]]:
        query = ",".join(["index", "uuid", "driver_version", *FIELDS, "name"])
        command = ["nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader,nounits"]
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                env=self._environment,
            )
        except OSError as error:
            return str(error), {}
        lines = (line.split(", ", len(FIELDS) + 3) for line in done.stdout.splitlines())
        whole = (row for row in lines if len(row) == len(FIELDS) + 4)
        cards = {int(row[0]): row for row in whole if re.fullmatch("[0-9]{1,9}", row[0])}
        return f"{done.stdout}\n{done.stderr}", cards

    def _job_gpus(self, cards: dict[int, list[str]], lost: list[int]) -> tuple[list[int], int]:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible and "MIG-" in visible:  # the query knows only whole cards, with all their tenants
            return [], len(listed_gpus(visible))
        uuids = {**dict.fromkeys(lost, ""), **{index: row[1] for index, row in cards.items()}}
        shown = tuple(f"{index} {uuid}" for index, uuid in uuids.items())
        if shown not in self._own:
            self._own = {shown: find_job_gpus(uuids, {row[-1] for row in cards.values()}, visible)}
        return self._own[shown]
