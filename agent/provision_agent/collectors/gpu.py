"""The GPU collector. The driver is called in a child, never waited for: one that is stuck cannot even be killed."""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from provision_agent.readings import Readings

PATIENCE_S = 1.0  # a later answer goes with the next reading
HUNG_S = 20.0
THOROUGH_EVERY_S = 30.0
BUSY_RATIO = 0.02
CUDA_CONTEXT_BYTES = 32 << 20  # less than torch takes as soon as it touches a GPU
FEWEST_READINGS = 3


class Driver:
    def __init__(self) -> None:
        (requests, self._requests), (answers, reply) = os.pipe(), os.pipe()
        self._child = os.fork()
        if not self._child:
            try:
                for descriptor in (0, self._requests, answers):
                    os.close(descriptor)
                _answer(requests, os.fdopen(reply, "wb"))
            finally:
                os._exit(0)
        os.close(requests)
        os.close(reply)
        self._answers = os.fdopen(answers, "rb")
        self._asked_at: float | None = None
        self._thorough_at = -THOROUGH_EVERY_S

    def read(self, thorough: bool = False) -> list[Any] | None:
        """Tables, or None while the answer is only late."""
        now, is_new = time.monotonic(), self._asked_at is None
        if is_new:
            thorough = thorough or now - self._thorough_at >= THOROUGH_EVERY_S
            self._asked_at, self._thorough_at = now, now if thorough else self._thorough_at
            os.write(self._requests, b"t" if thorough else b"q")
        waited = now - (self._asked_at or now)
        if not select.select([self._answers], [], [], PATIENCE_S if is_new else 0)[0]:
            if waited > HUNG_S:
                raise TimeoutError("the driver does not answer")
            return None
        answer, self._asked_at = json.loads(self._answers.readline()), None
        if isinstance(answer, str):
            raise OSError(answer)
        return list(answer)

    def abandon(self) -> None:
        with suppress(OSError):
            os.kill(self._child, signal.SIGKILL)


def _compile_elsewhere() -> None:
    """The memory that compiling NVML's bindings takes is never given back, so a passing process does it."""
    source = Path(__file__).parents[1] / "pynvml.py"
    compiled = source.with_name("__pycache__") / f"pynvml.{sys.implementation.cache_tag}.pyc"
    if source.exists() and not compiled.exists():
        compiler = os.fork()
        if not compiler:
            with suppress(Exception):
                import py_compile

                py_compile.compile(str(source))
            os._exit(0)
        os.waitpid(compiler, 0)


def _answer(requests: int, answers: BinaryIO) -> None:
    _compile_elsewhere()
    from provision_agent.collectors.nvml import Nvml, driver_error

    try:
        source: Any = Nvml()
    except Exception as error:
        from provision_agent.collectors.smi import Smi

        source = Smi(driver_error(error))
    for request in iter(lambda: os.read(requests, 1), b""):
        try:
            answer = source.read(thorough=request == b"t").tables()
        except Exception as error:
            answer = str(error)
        answers.write(json.dumps(answer).encode() + b"\n")
        answers.flush()


class GpuCollector:
    def __init__(self) -> None:
        self._driver, self.activity = Driver(), Activity()
        self.tables: list[Any] = []  # the latest, which are none while the driver is late

    def collect(self, into: Readings, is_last: bool) -> None:
        self.tables = []
        try:
            self.tables = self._driver.read(thorough=is_last) or []
            for label_sets, columns in self.tables:
                if "node_driver_error" in columns:
                    raise OSError(label_sets[0]["reason"])
        finally:
            into.add_tables(self.tables)
            self.activity.note(self.tables, time.time(), into)
            if is_last:
                self._driver.abandon()


class Activity:
    """What the readings add up to: how long each GPU has been idle, and whether any was ever used."""

    def __init__(self) -> None:
        self._busy_at: dict[str, float] = {}
        self._least_memory: dict[str, float] = {}
        self._count, self._is_used = 0, False
        self.idle_s = 0.0  # of them all; no reading is no evidence

    def note(self, tables: list[Any], now: float, into: Readings) -> None:
        idle, answering = [], 0
        for label_sets, columns in tables:
            answering += sum(columns.get("gpu_up", ()))
            for labels, ratio in zip(label_sets, columns.get("gpu_utilization_ratio", ())):
                if ratio >= BUSY_RATIO or labels["gpu"] not in self._busy_at:
                    self._busy_at[labels["gpu"]] = now
                self._is_used |= ratio > 0
                idle.append(now - self._busy_at[labels["gpu"]])
                into.add("gpu_idle_seconds", round(idle[-1]), tuple(labels.items()))
            for labels, size in zip(label_sets, columns.get("gpu_memory_used_bytes", ())):
                growth = size - self._least_memory.setdefault(labels.get("uuid") or labels["gpu"], size)
                self._is_used |= growth > CUDA_CONTEXT_BYTES
        self._count += bool(idle)
        self.idle_s = min(idle, default=0) if len(idle) >= answering else 0
        if idle and (self._is_used or self._count >= FEWEST_READINGS):
            into.add("job_gpu_used", int(self._is_used))
