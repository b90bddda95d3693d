"""`provision_agent.log(step=i, loss=loss)`, for training code. The call only queues; a thread does the rest."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import time
from collections import abc, deque
from contextlib import suppress
from typing import Any, Mapping

from provision_agent.spool import FOLDER_VARIABLE, TrainingSpool
from provision_agent.supervisor.schedulers import told
from provision_agent.tensors import NotLanded, is_exporting, snapshot, uncompiled

FLUSH_EVERY_S = 0.25
EXIT_WAIT_S = 2  # with no progress
CHUNK, MAX_WAITING = 5000, 500_000  # if the disk hangs, the oldest go
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK")


def rank() -> int:
    with suppress(Exception):  # started by multiprocessing.spawn, a rank has no variable
        return int(sys.modules["torch.distributed"].get_rank())
    texts = (*map(os.environ.get, RANK_VARIABLES), told("rank"))
    return next((int(text) for text in texts if text and text.isdigit()), 0)


class _Recorder:
    def __init__(self, folder: str, own_rank: int) -> None:
        self.waiting: deque[tuple[float, dict[str, Any]]] = deque(maxlen=MAX_WAITING)
        self._spool, self._ending = TrainingSpool(folder, "log", own_rank), threading.Event()
        self._flushed_at, self._waits_for_gpu_until = 0.0, float("inf")
        self._thread = threading.Thread(target=self._run, name="provision_agent", daemon=True)
        self._thread.start()
        atexit.register(self.finish)
        if "multiprocessing.util" in sys.modules:  # its children leave without running atexit
            sys.modules["multiprocessing.util"].Finalize(None, self.finish, exitpriority=0)

    def finish(self) -> None:
        """The GPU may still be working through its queue, but after a crash it may never answer."""
        if hasattr(sys, "last_value"):
            self._waits_for_gpu_until = time.monotonic() + EXIT_WAIT_S
        self._ending.set()
        seen = None
        while self._thread.is_alive() and seen != self._flushed_at:
            seen = self._flushed_at
            self._thread.join(EXIT_WAIT_S)

    def flush(self) -> None:
        steps, may_wait = [], time.monotonic() < self._waits_for_gpu_until
        with suppress(NotLanded):
            for _ in range(min(CHUNK, len(self.waiting))):
                moment, given = self.waiting[0]
                steps.append((moment, *_numbers(given, may_wait)))
                self.waiting.popleft()
        with suppress(OSError):
            self._spool.write(step for step in steps if step[1] or step[2])
        self._flushed_at = time.monotonic()

    def _run(self) -> None:
        while not self._ending.is_set() or self.waiting:
            if len(self.waiting) < CHUNK:
                self._ending.wait(FLUSH_EVERY_S)
            time.sleep(0.001)
            self.flush()


def _numbers(given: dict[str, Any], may_wait: bool) -> tuple[dict[str, float], dict[str, float]]:
    values = {}
    for name, value in given.items():
        try:
            if type(value) is float:
                values[str(name)] = value
            elif not isinstance(value, (str, bytes)):
                values[str(name)] = float(value.item() if hasattr(value, "item") else value)
        except NotLanded:
            if may_wait:
                raise
        except Exception:
            continue
    totals = {name: values.pop(f"total_{name}s") for name in ("step", "epoch") if f"total_{name}s" in values}
    return values, {name: total for name, total in totals.items() if 0 < total < 1e18}


_recorders: dict[int, _Recorder | None] = {}  # by process: a forked worker must not share its parent's file
_starting: dict[int, threading.Lock] = {}


def _start() -> _Recorder | None:
    folder, own_rank = os.environ.get(FOLDER_VARIABLE), rank()
    is_wanted = folder and (not own_rank or os.environ.get("PROVISION_LOG_RANKS") == "all")
    with _starting.setdefault(os.getpid(), threading.Lock()):
        if os.getpid() not in _recorders:
            _recorders[os.getpid()] = _Recorder(folder, own_rank) if folder and is_wanted else None
    return _recorders[os.getpid()]


def _flattened(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, value in mapping.items():
        key = f"{prefix}{name}"
        flat.update(_flattened(value, f"{key}/") if isinstance(value, dict) else {key: value})
    return flat


def _queue(unnamed: tuple[Any, ...], values: dict[str, Any]) -> None:
    pid = os.getpid()
    recorder = _recorders[pid] if pid in _recorders else _start()
    if recorder:
        for each in unnamed:
            values.update(_flattened(each) if isinstance(each, abc.Mapping) else {"step": each})
        for name, value in values.items():
            if type(value) not in (float, int):
                values[name] = snapshot(value)
        recorder.waiting.append((time.time(), values))


def log(*unnamed: Mapping[str, Any] | int, **values: Any) -> None:
    """Record numbers, or tensors of one number. Outside a job it does nothing, and it never raises."""
    try:
        if not is_exporting():
            uncompiled(_queue)(unnamed, values)
    except Exception:
        return
