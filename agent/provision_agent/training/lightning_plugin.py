"""Runs in the job's own process, as Lightning makes a Trainer, to learn how far the run has to go.

Lightning writes that in no file, and rich's bar prints nothing to a log until the end. This is called as a factory of
callbacks, but adds none: a thread only looks at the trainer's counters.
"""

from __future__ import annotations

import json
import math
import os
import sys
import threading
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable

from provision_agent.spool import FOLDER_VARIABLE

FILE = "lightning.json"  # in the attempt's folder
LOOK_EVERY_S, WRITE_EVERY_S = 0.5, 2.0


def callbacks() -> list[Any]:
    with suppress(Exception):
        path = Path(os.environ[FOLDER_VARIABLE]).with_name(FILE)
        frame: Any = sys._getframe()
        while not hasattr(frame.f_locals.get("self"), "fit_loop"):
            frame = frame.f_back
        trainer = weakref.ref(frame.f_locals["self"])  # so that its memory is freed as soon as it would be
        threading.Thread(target=_follow, args=(trainer, path), name="provision_agent", daemon=True).start()
    return []


def _follow(trainer: Callable[[], Any], path: Path) -> None:
    written, written_at = None, -math.inf
    while trainer() is not None:
        time.sleep(LOOK_EVERY_S)
        with suppress(Exception):
            state = _state(trainer())
            if state and state != written and time.monotonic() - written_at >= WRITE_EVERY_S:
                written, written_at = state, time.monotonic()
                temporary = path.with_name(f".{FILE}-{os.getpid()}-{threading.get_ident()}")
                temporary.write_text(json.dumps({**state, "time": time.time()}), encoding="ascii")
                temporary.replace(path)


def _state(trainer: Any) -> dict[str, Any] | None:
    """Only what is already set is read: asking a logger for its folder would make it choose one."""
    loop = trainer.fit_loop
    if not loop.epoch_loop.batch_progress.total.ready or not trainer.is_global_zero:
        return None
    shares = [trainer.global_step / trainer.max_steps] if trainer.max_steps > 0 else []
    if (trainer.max_epochs or 0) > 0:
        within = loop.epoch_loop.batch_progress.current.completed / trainer.num_training_batches
        # A full count of batches stays until the next epoch has begun.
        epochs = loop.epoch_progress.current.started - 1 + within if within else trainer.current_epoch
        shares.append(epochs / trainer.max_epochs)
    writers = (vars(logger).get("_experiment") for logger in trainer.loggers)
    paths = (vars(writer).get("metrics_file_path") for writer in writers if hasattr(writer, "__dict__"))
    return {"done": max(shares, default=None), "files": [os.path.abspath(each) for each in paths if each]}  # noqa: PTH100
