"""The table of a project with many runs. This machine is the cluster, so no round trip is counted."""

import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import report, seconds
from provision.core import records
from provision.core.platform import system
from provision_agent.spool import write_parameters
from tests.acceptance.laptop import Laptop
from tests.acceptance.local import LocalCluster
from tests.lab.machines import wait_until
from tests.spools import write_run

RUNS, STEPS, PARAMETERS = 1000, 1000, 30
IDLE_S = 180


def table():
    """Each run is a job of its own, copied from a real one that ended an hour ago."""
    with tempfile.TemporaryDirectory() as folder:
        laptop = Laptop(Path(folder))
        laptop.environment["PROVISION_NO_DAEMON"] = "1"
        laptop.work_in("project")
        here = LocalCluster(laptop)
        here.finish(job := here.submit("--no-monitor", script="true"), hours_ago=1)
        original = here.root / "jobs" / job
        write_run(original / "attempt-0/spool", 60, steps=STEPS, ended_ago=3600)
        record = records.load(original / "job.json")
        for number in range(1, RUNS):
            copy = shutil.copytree(original, original.with_name(f"train-{number:06x}"), symlinks=True)
            record["request"]["command"] = ["python", "train.py", f"--seed={number}"]
            records.save(copy / "job.json", record)
            saved = {f"model.option{at}": str(number % (at + 1)) for at in range(PARAMETERS)}
            write_parameters(str(copy / "attempt-0/spool"), saved)

        def rank(*flags):
            assert len(laptop.run("runs", "--sort", "loss", *flags).stdout.splitlines()) > RUNS

        first, later = seconds(rank), seconds(rank, repeats=7)
        offline = seconds(lambda: rank("--offline"), repeats=7)
        listing = seconds(lambda: laptop.run("jobs"), repeats=7)
    report(f"runs --sort over {RUNS:,} runs", later, "jobs", listing)
    report("the same, with --offline", offline, "jobs", listing)
    report(f"the first time, fetching {STEPS:,} steps of each", first, "later", later)


def history():
    few, many = map(_with_past_jobs, (100, 10_000))
    for what in few:
        report(f"{what}, at 10,000 past jobs", many[what], "at 100", few[what])


def _with_past_jobs(count):
    """They ended two days ago. The daemon watches the cluster, with one job waiting for a file."""
    with tempfile.TemporaryDirectory() as folder:
        laptop = Laptop(Path(folder))
        laptop.work_in("project")
        here = LocalCluster(laptop)
        here.finish(job := here.submit("--no-monitor", script="true"), hours_ago=48)
        for number in range(1, count):
            shutil.copytree(here.root / "jobs" / job, here.root / f"jobs/train-{number:06x}", symlinks=True)
        earlier = time.time() - 48 * 3600
        for each in (here.root / "jobs").iterdir():
            os.utime(each, (earlier, earlier))
        times = {}
        for command in (["jobs"], ["top", "--once"], ["runs"], ["runs", "--sort", "submitted"]):
            laptop.run(*command)
            times[" ".join(command)] = seconds(partial(laptop.run, *command), repeats=5)
        laptop.json("submit", "--cluster", here.name, "--gpus", "0", "--", "sleep", str(2 * IDLE_S))
        wait_until(lambda: len([*laptop.home.glob("state/**/done/*")]) >= count, "the backlog", 900)
        time.sleep(70)  # the daemon reads all jobs once
        daemon = system.stamped_process(records.load(laptop.home / "state/daemon/daemon.json")["process"])
        before = sum(daemon.cpu_times()[:2])
        time.sleep(IDLE_S)
        times["the daemon's CPU in three quiet minutes"] = sum(daemon.cpu_times()[:2]) - before
        laptop.run("cancel", "last")
        laptop.close()
    return times
