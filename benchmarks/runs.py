"""The table of a project with many runs. This machine is the cluster, so no round trip is counted."""

import shutil
import tempfile
from pathlib import Path

from benchmarks.measuring import report, seconds
from provision.core import records
from provision_agent.spool import write_parameters
from tests.acceptance.laptop import Laptop
from tests.acceptance.local import LocalCluster
from tests.spools import write_run

RUNS, STEPS, PARAMETERS = 1000, 1000, 30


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
