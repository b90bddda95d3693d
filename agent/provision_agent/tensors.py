"""Taking a tensor's value without waiting for the GPU."""

from __future__ import annotations

import sys
import time
from collections import deque
from contextlib import nullcontext
from typing import Any, Callable

CELLS = 4096
UNSET = -1.2345678e300
GIVE_UP_S = 60


class NotLanded(Exception):
    pass


class _Landing:
    """A number on its way into pinned memory.

    The writer's thread watches the cell and never calls CUDA, which would break a graph that is being captured.
    """

    free: deque[Any] | None = None

    def __init__(self, tensor: Any) -> None:
        if _Landing.free is None:
            _Landing.free = _pinned_cells()
        self._value: float | None = None
        self._cell, self._deadline = _Landing.free.popleft(), time.monotonic() + GIVE_UP_S
        try:
            self._cell.fill_(UNSET)
            self._cell.copy_(tensor.detach().reshape(()).double(), non_blocking=True)
        except Exception:
            _Landing.free.append(self._cell)
            raise

    def item(self) -> float:
        if self._value is None:
            value = float(self._cell.item())
            if value == UNSET:
                raise NotLanded if time.monotonic() < self._deadline else TimeoutError
            self._value = value
            assert _Landing.free is not None
            _Landing.free.append(self._cell)
        return self._value


def _pinned_cells() -> deque[Any]:
    """Made outside inference mode, which came with torch 1.9: a tensor made inside it can be changed only there."""
    torch = sys.modules["torch"]
    with torch.inference_mode(False) if hasattr(torch, "inference_mode") else nullcontext():
        return deque(torch.empty(CELLS, dtype=torch.float64, device="cpu").pin_memory())


_uncompiled: dict[Callable[..., None], Callable[..., None]] = {}


def uncompiled(function: Callable[..., None]) -> Callable[..., None]:
    """Under torch.compile a copy into pinned memory is rewritten, and the number never reaches its cell."""
    disable = getattr(sys.modules.get("torch._dynamo"), "disable", None)
    if disable and function not in _uncompiled:
        _uncompiled[function] = disable(function)
    return _uncompiled.get(function, function)


def is_exporting() -> bool:
    """torch.export runs the program on symbols, and to read one, such as a batch's size, fixes it for good."""
    return bool(getattr(sys.modules.get("torch.compiler"), "is_exporting", bool)())


def _is_capturing() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(getattr(cuda, "is_current_stream_capturing", bool)())


def snapshot(value: Any) -> Any:
    """What will give the present value later, however the program changes it meanwhile. None if it is no number."""
    try:
        if hasattr(value, "numel") and value.numel() != 1:
            return None
        if getattr(value, "is_cuda", False):
            return _from_gpu(value)
        if hasattr(value, "detach"):
            is_at_hand = getattr(getattr(value, "device", None), "type", None) == "cpu"
            value = value.detach()
            return float(value) if is_at_hand else value.clone() if hasattr(value, "clone") else value
        if type(value).__module__ == "torch":  # a symbol, while some tracer runs the program
            return None
        return value.item() if type(value).__module__ == "numpy" else value
    except Exception:
        return None


def _from_gpu(tensor: Any) -> Any:
    # In a graph's capture nothing has a value yet. Waiting would end the capture with an error, and a copy
    # would run at every replay, into a cell that by then is another number's.
    if _is_capturing():
        return None
    try:
        return _Landing(tensor)
    except Exception:  # no pinned memory, or every cell in use: better to wait than to lose it
        return tensor.item()
