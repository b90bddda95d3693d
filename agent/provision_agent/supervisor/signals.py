"""The signals that come for the job, and whom else they have reached.

Slurm sends one to the batch script alone, to its process group, or to every process, by its configuration and by how
it was asked. The program has to get each once, so a witness stands in each group and reports what it gets.
"""

import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Dict, List, Optional

_NAMES = "HUP INT QUIT ABRT USR1 USR2 ALRM TERM CONT TSTP URG XCPU VTALRM PROF WINCH"
RELAYED = [int(getattr(signal, "SIG" + name)) for name in _NAMES.split()]
TOGETHER_S = 0.5  # how far apart one signal's deliveries may be
START_WAIT_S = 10


def ignore_all() -> None:
    for number in RELAYED:
        signal.signal(number, signal.SIG_IGN)


class SignalQueue:
    """Signals are only noted as they come, and acted on between other work."""

    def __init__(self) -> None:
        self.has_had_any = False
        self._reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing)
        self.listen()

    def listen(self) -> None:
        for number in (*RELAYED, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)

    def wait(self, seconds: float) -> List[int]:
        """A child's end cuts it short too."""
        came = os.read(self._reading, 256) if select.select([self._reading], [], [], seconds)[0] else b""
        numbers = [number for number in came if number in RELAYED]
        self.has_had_any = self.has_had_any or bool(numbers)
        return numbers


class Witness:
    def __init__(self, group: Optional[int] = None) -> None:
        """In the supervisor's own group, unless another is given. That one it kills when the supervisor has gone."""

        def join() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED)
            if group:
                os.setpgid(0, group)

        command = [sys.executable, "-IS", os.path.join(os.path.dirname(__file__), "witness.py")]
        self._process = subprocess.Popen(
            [*command, "guard" if group else "watch", *map(str, RELAYED)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=join,
            cwd="/",
        )
        self._seen: Dict[int, float] = {}
        self._is_up = False

    def collect(self, seconds: float = 0) -> None:
        assert self._process.stdout
        if select.select([self._process.stdout], [], [], seconds)[0]:
            self._seen.update(dict.fromkeys(os.read(self._process.stdout.fileno(), 256), time.monotonic()))
            self._is_up = True

    def has_had(self, number: int, until: float) -> bool:
        if not self._is_up:
            self.collect(START_WAIT_S)
            until = max(until, time.monotonic() + TOGETHER_S)
        self.collect()
        while number not in self._seen and time.monotonic() < until and self._process.poll() is None:
            self.collect(0.05)
        return self._seen.pop(number, None) is not None

    def forget(self) -> None:
        """What came to it while nothing came to the supervisor, as when a script signals its own group."""
        self._seen = {each: at for each, at in self._seen.items() if at > time.monotonic() - 2 * TOGETHER_S}
        self.collect()

    def dismiss(self) -> None:
        with suppress(OSError):
            self._process.kill()
        self._process.wait()
