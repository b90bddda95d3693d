"""Samples the GPUs beside a job, through a child process that can be abandoned if the driver hangs."""

from __future__ import annotations

import json
import select
import signal
import subprocess
import sys
from contextlib import suppress

from provision_agent.gpu import load_nvml, read_gpus
from provision_agent.spool import Sample, Spool

FIRST_INTERVAL_S = 1.0  # a short job still gets a picture
INTERVAL_S = 10.0
DRIVER_TIMEOUT_S = 20.0


class GpuReader:
    def __init__(self, timeout: float = DRIVER_TIMEOUT_S) -> None:
        self._timeout = timeout
        command = [
            sys.executable,
            "-c",
            "from provision_agent.sampler import answer_requests; answer_requests()",
        ]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._abandoned = False

    def read(self) -> list[Sample]:
        requests, answers = self._child.stdin, self._child.stdout
        if not self._abandoned and requests and answers:
            with suppress(OSError, ValueError):
                requests.write(b"\n")
                requests.flush()
                if select.select([answers], [], [], self._timeout)[0]:
                    return [Sample(*row) for row in json.loads(answers.readline())]
        self.abandon()
        return []

    def abandon(self) -> None:
        """Never waited for, never started again: a process stuck in the driver cannot even be killed."""
        self._abandoned = True
        self._child.kill()


def answer_requests() -> None:
    nvml = load_nvml()
    for _ in sys.stdin:
        samples: list[Sample] = []
        with suppress(Exception):
            samples = read_gpus(nvml)
        print(json.dumps(samples), flush=True)


def sample_until_stopped(folder: str) -> None:
    """Runs until its input closes, as it does however the job ends, and then takes a last sample."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    spool, reader = Spool(folder, "gpu"), GpuReader()
    interval, stopping = FIRST_INTERVAL_S, False
    while True:
        samples = reader.read()
        samples.append(
            Sample("provision_agent_collector_success", {"collector": "gpu"}, float(bool(samples)))
        )
        with suppress(OSError):
            spool.write(samples)
        if stopping:
            break
        stopping = bool(select.select([sys.stdin], [], [], interval)[0])
        interval = min(interval * 1.2, INTERVAL_S)
    reader.abandon()
