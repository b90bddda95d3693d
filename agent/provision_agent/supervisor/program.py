"""The user's program on one node: starting it, signalling it and stopping it."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from typing import Dict, List, Optional, Set

from . import processes
from .schedulers import job_marks
from .signals import TOGETHER_S, Witness

MARK = "PROVISION_PROGRAM_OF"  # it also finds those that have left the tree, by a double fork or by setsid
STOP_GRACE_S = 10


class ProgramProcess:
    def __init__(self, command: List[str], environment: Dict[str, str], attempt: str) -> None:
        """It leads a process group, as a batch script does."""
        self._beside_us = Witness()
        # A job that the program submits inherits the first, and has a number of its own.
        marks = {MARK: attempt, **job_marks(environment)}
        self._marks = [f"{name}={value}\0" for name, value in marks.items() if value]
        self._process = subprocess.Popen(command, env={**environment, MARK: attempt}, preexec_fn=os.setpgrp)
        self.pid = self._process.pid
        self._beside_it: Optional[Witness] = None
        with suppress(OSError, subprocess.SubprocessError):  # it has ended already
            self._beside_it = Witness(self.pid)
        self.warned: List[int] = []

    @property
    def is_running(self) -> bool:
        """A shell may die of the signal while what it started is still saving."""
        if self._process.poll() is None:
            return True
        return bool(self.warned and {*self.warned} & {*processes.living()})

    def end(self) -> int:
        """Returns its status, or minus the signal that killed it. Its group lives for as long as this object does."""
        self._beside_us.dismiss()
        return self._process.wait()

    def relay(self, number: int) -> None:
        """To whomever it would have reached, had the program been in the supervisor's place."""
        until = time.monotonic() + TOGETHER_S
        has_it = self._beside_it and self._beside_it.has_had(number, until)
        is_for_group = self._beside_us.has_had(number, until)
        if not has_it and self._process.poll() is None:
            processes.send([-self.pid if is_for_group else self.pid], number)

    def forget_signals(self) -> None:
        for witness in filter(None, (self._beside_us, self._beside_it)):
            witness.forget()

    def stop(self) -> None:
        known, deadline = self._processes(), time.monotonic() + STOP_GRACE_S
        processes.send(sorted(known), signal.SIGTERM)
        while known and time.monotonic() < deadline:
            time.sleep(0.2)
            known &= {*processes.living()}
        processes.send(sorted(known | self._processes()), signal.SIGKILL)

    def _processes(self) -> Set[int]:
        own = processes.tree(processes.living(), self.pid) if self._process.poll() is None else set()
        return own | processes.with_variables(*self._marks)
