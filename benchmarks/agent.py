"""What the agent and log() cost, over the simulated driver."""

import json
import os
import socket
import statistics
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

INTERVAL_S, SETTLE_S, MEASURED_S = 5, 40, 120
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


def slowdown(rounds=200, steps=100):
    """Short turns, with and without, so that the machine's own drift cancels."""
    import torch

    import provision_agent

    torch.set_num_threads(1)
    layers = [torch.nn.Linear(512, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 10)]
    model, batch, labels = torch.nn.Sequential(*layers), torch.randn(256, 512), torch.randint(10, (256,))
    optimiser = torch.optim.SGD(model.parameters(), 1e-4)

    def turn(is_watched):
        for each in family(process):
            each.resume() if is_watched else each.suspend()
        start = time.perf_counter()
        for step in range(steps):
            optimiser.zero_grad()
            (loss := torch.nn.functional.cross_entropy(model(batch), labels)).backward()
            optimiser.step()
            if is_watched:
                provision_agent.log(step=step, loss=loss, lr=1e-4)
        return 1000 * (time.perf_counter() - start) / steps

    with node_of_eight() as (folder, environment), agent(folder, environment) as process:
        os.environ["PROVISION_SPOOL"] = environment["PROVISION_SPOOL"]
        turn(True)
        pairs = [
            {is_watched: turn(is_watched) for is_watched in (n % 2 == 0, n % 2 == 1)} for n in range(rounds)
        ]
    alone, ratios = (
        statistics.median(pair[False] for pair in pairs),
        [pair[True] / pair[False] for pair in pairs],
    )
    report(
        "a training step with the agent and log()", alone * statistics.median(ratios), "without", alone, "ms"
    )
    print(f"  standard error of that ratio: {1.25 * statistics.stdev(ratios) / rounds**0.5:.3f}")
