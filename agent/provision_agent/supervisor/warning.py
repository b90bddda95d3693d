"""The signal that tells a program to save its work, and what stock trainers do after it."""

import os
import signal
import time
from contextlib import suppress
from typing import Iterator, List, Optional, Set

from . import processes
from .attempt import Attempt
from .files import read_json, say
from .listeners import STARTS_STEP, listeners
from .program import ProgramProcess
from .schedulers import VARIABLES, told
from .settings import SupervisorSettings

RETRY_S = 2  # a program that is still starting has yet to install its handler
MAX_FOLDERS = 5000


class EndWarning:
    def __init__(self, settings: SupervisorSettings, attempt: Attempt, has_steps: bool) -> None:
        self._settings, self._attempt, self._has_steps = settings, attempt, has_steps
        self.due_at: Optional[float] = None
        self.is_caught = False
        self.is_for_steps = False  # the script has not taken it upon itself to tell them
        self._tried_at: Optional[float] = None

    def begin(self) -> None:
        if self._settings.requeues and not self.due_at:
            self.due_at = time.time()

    @property
    def is_overdue(self) -> bool:
        return bool(self.due_at and time.time() - self.due_at >= self._settings.lead_s * 0.9)

    def deliver(self, program: Optional[ProgramProcess]) -> None:
        """On this node: to the program, if that runs here, and to the tasks of its steps."""
        if not self.due_at or self.is_caught or time.time() - (self._tried_at or 0) < RETRY_S:
            return
        name, is_first_try, self._tried_at = self._settings.warning, not self._tried_at, time.time()
        number = getattr(signal, "SIG" + name)
        found = self._listeners(program, number)
        processes.send(found, number)
        if found:
            self.is_caught = True
            self._attempt.note("warning_caught", name)
        if program:
            program.warned = found
        if program and is_first_try and not found:
            self._attempt.note("warning_missed", name)
            say(f"no process catches SIG{name}, so the program is not told to save a checkpoint")

    def _listeners(self, program: Optional[ProgramProcess], number: int) -> List[int]:
        settings, table = self._settings, processes.living()
        top = {program.pid} if program else set()
        in_steps: Set[int] = set()
        if self._has_steps and not settings.on_each_node:
            names = VARIABLES[settings.scheduler]
            marks = f"{names['job_id']}={told('job_id')}\0", f"{names['step_id']}="
            in_steps = processes.with_variables(*marks)
            in_steps &= {*table} - processes.tree(table, os.getpid())
        tops = {pid for pid in in_steps if table[pid].parent not in in_steps}
        ours = set().union(*(processes.tree(table, pid) for pid in top | tops)) & {*table}
        table = {pid: processes.with_signal_masks(table[pid]) for pid in ours}
        found = [pid for each in top for pid in listeners(table, each, number, settings.script_traps_warning)]
        if settings.warning_is_for == "script" and any(table[pid].catches(number) for pid in top & ours):
            return [*top]
        runs_steps = any(STARTS_STEP.match(each.words) for each in table.values())
        if settings.warning_is_for == "steps" and runs_steps:
            found = []
        self.is_for_steps = runs_steps
        return found + [pid for each in sorted(tops) for pid in listeners(table, each, number)]


def trainer_has_finished(work: str, warned_at: float) -> bool:
    """Of a program that has exited with 0, by what its trainer has written since the warning.

    Lightning saves and trains on, so it exits only at the end. Hugging Face's Trainer saves and exits, with its step.
    """
    newest, is_lightning = None, False
    for path in _checkpoints(work):
        with suppress(OSError):
            if (os.path.getmtime(path), path) > (newest or (warned_at - 1, "")):
                newest, is_lightning = (os.path.getmtime(path), path), path.endswith(".ckpt")
    if not newest or is_lightning:
        return is_lightning
    with suppress(OSError, ValueError, KeyError, TypeError):
        state = read_json(newest[1])
        return bool(state["global_step"] >= state["max_steps"] > 0)
    return False


def _checkpoints(work: str) -> Iterator[str]:
    for _, (folder, _, names) in zip(range(MAX_FOLDERS), os.walk(work)):
        for name in names:
            if name == "trainer_state.json" or (name.startswith("hpc_ckpt_") and name.endswith(".ckpt")):
                yield os.path.join(folder, name)
