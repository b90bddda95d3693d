"""What the agent and log() cost, over the simulated driver."""

import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.measuring import report
from provision.metrics.agent import agent_files
from tests.lab import gpus

INTERVAL_S, SETTLE_S, MEASURED_S, TURN_S = 5, 40, 120, 30
SOAK_READINGS = 43_200  # 60 hours' worth


@contextmanager
def node_of_eight():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, content in agent_files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        gpus.compile_library("nvml.c", folder / "libnvidia-ml.so.1")
        gpus.write_state(folder / "state", gpus.CARDS["a100"], "n", count=8)
        gpus.write_extras(folder / "state", {"gpm": 1, "pid": os.getpid()})
        (folder / "spool").mkdir()
        (folder / "log").touch()
        variables = {"LD_LIBRARY_PATH": scratch, "LAB_GPU_STATE": f"{scratch}/state"}
        yield folder, os.environ | variables | {"PROVISION_SPOOL": f"{scratch}/spool"}


@contextmanager
def started(command, environment, folder):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, cwd=folder, stdin=subprocess.PIPE, **quiet) as process:
        own = psutil.Process(process.pid)
        try:
            yield own
        finally:
            for each in family(own):
                each.kill()


def agent(folder, environment, interval_s=INTERVAL_S):
    """As beside a job, with every collector at work."""
    (folder / "work").mkdir(exist_ok=True)
    settings = {"PROVISION_AGENT": json.dumps({"gpus": 8, "interval_s": interval_s})}
    command = [sys.executable, "-sS", "-m", "provision_agent", str(os.getpid()), "work", "log", "0"]
    return started(command, environment | settings, folder)


def family(process):
    return [process, *process.children(recursive=True)]


def cpu_ms(process):
    """From the scheduler's own count, which is finer than a clock tick."""
    files = (path for each in family(process) for path in Path(f"/proc/{each.pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files) / 1e6


def memory_mib(process):
    return sum(each.memory_full_info().pss for each in family(process)) / 2**20


def cost():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    exporter = [sys.executable, "-m", "nvitop_exporter", "-H", "n", "-B", "127.0.0.1", "-p", str(port)]
    with (
        node_of_eight() as (folder, environment),
        agent(folder, environment) as ours,
        started([*exporter, "--interval", str(INTERVAL_S)], environment, folder) as theirs,
    ):
        time.sleep(SETTLE_S)
        before = [cpu_ms(each) for each in (ours, theirs)]
        for step in range(MEASURED_S):
            with (folder / "log").open("a") as log:
                print(f"step {step} loss: 0.5", file=log)
            time.sleep(1)
        used = [
            (cpu_ms(each) - start) / MEASURED_S for each, start in zip((ours, theirs), before, strict=True)
        ]
        report("agent CPU", used[0], "nvitop-exporter", used[1], "ms/s")
        report("agent memory", memory_mib(ours), "nvitop-exporter", memory_mib(theirs), "MiB")


def soak():
    with node_of_eight() as (folder, environment), agent(folder, environment, interval_s=0) as process:
        sizes = []
        for readings in (SOAK_READINGS // 10, SOAK_READINGS):
            while sum(path.read_bytes().count(b"\n") for path in folder.glob("spool/system-*")) < readings:
                time.sleep(3)
            sizes.append(memory_mib(process))
        report("agent memory after 60 hours' readings", sizes[1], "after 6 hours'", sizes[0], "MiB")


def log_calls(count=20_000):
    """CPU time of all threads, until everything is written."""
    from torch.utils.tensorboard import SummaryWriter

    import provision_agent
    from provision_agent import recorder

    with tempfile.TemporaryDirectory() as folder:
        os.environ["PROVISION_SPOOL"], writer, start = folder, SummaryWriter(folder), time.process_time()
        for step in range(count):
            provision_agent.log(step=step, loss=1 / (step + 1), accuracy=step / count, lr=1e-3)
        recorder._recorders.pop(os.getpid()).finish()
        middle = time.process_time()
        for step in range(count):
            for name, value in (("loss", 1 / (step + 1)), ("accuracy", step / count), ("lr", 1e-3)):
                writer.add_scalar(name, value, step)
        writer.close()
        ours, theirs = (1e6 * spent / count for spent in (middle - start, time.process_time() - middle))
        report("log() of three scalars", ours, "add_scalar three times", theirs, "µs")


def slowdown(turns=5):
    """All the CPU time that watching adds, beside the training's own in the same seconds.

    Two runs' times differ by more than watching costs, so nothing here is a difference between runs.
    """
    import torch

    import provision_agent

    torch.set_num_threads(1)
    layers = [torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 10)]
    model, batch, labels = torch.nn.Sequential(*layers), torch.randn(256, 512), torch.randint(10, (256,))
    optimiser, steps = torch.optim.SGD(model.parameters(), 1e-4), itertools.count()

    def used_s():
        return time.process_time() + cpu_ms(process) / 1000

    def turn():
        training_s, before, end = 0, used_s(), time.monotonic() + TURN_S
        while time.monotonic() < end:
            start = time.thread_time()
            optimiser.zero_grad()
            (loss := torch.nn.functional.cross_entropy(model(batch), labels)).backward()
            optimiser.step()
            training_s += time.thread_time() - start
            provision_agent.log(step=next(steps), loss=loss, lr=1e-4)
        return used_s() - before, training_s

    with node_of_eight() as (folder, environment), agent(folder, environment) as process:
        os.environ["PROVISION_SPOOL"] = environment["PROVISION_SPOOL"]
        turn()
        times = [turn() for _ in range(turns)]
    watched, alone = map(sum, zip(*times, strict=True))
    report("CPU time of training with the agent and log()", watched, "of the training itself", alone)
    print(f"  {next(steps):,} steps; each turn's ratio:", *(f"{both / own:.4f}" for both, own in times))
