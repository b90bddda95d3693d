"""`provision_agent.log(step=i, loss=loss)`, for training code."""

from __future__ import annotations

import os
import threading
from contextlib import suppress
from typing import Any

from provision_agent.spool import FOLDER_VARIABLE, Sample, Spool

MAX_NAMES = 200  # each name is a time series
MAX_NAME_LENGTH = 100

_lock = threading.Lock()
_spools: dict[int, Spool] = {}  # by process: a forked worker must not share its parent's file
_names: set[str] = set()


def log(**values: Any) -> None:
    """Record numbers, or tensors of one number. Outside a job it does nothing, and it never raises."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder or not _lock.acquire(timeout=1):
        return
    try:
        samples = []
        for name, value in values.items():
            name = name[:MAX_NAME_LENGTH]
            with suppress(Exception):
                if name in _names or len(_names) < MAX_NAMES:
                    number = float(value.item() if hasattr(value, "item") else value)
                    samples.append(Sample("provision_training_metric", {"name": name}, number))
                    _names.add(name)
        with suppress(OSError):
            if os.getpid() not in _spools:
                _spools[os.getpid()] = Spool(folder, "training")
            _spools[os.getpid()].write(samples)
    finally:
        _lock.release()
