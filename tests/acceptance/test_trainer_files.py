"""Real trainers as jobs on this machine, with no lab: what is exported is what each of them logged."""

import csv
import io
import json
import math
import os
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from provision.metrics import spool
from provision.metrics.series import SeriesEncoder
from tests.acceptance.laptop import Laptop
from tests.lab.machines import wait_until
from tests.ownership.conftest import GIT

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("trainers"),
    pytest.mark.skipif(sys.platform != "linux", reason="the agent reads /proc"),
]
TRAINERS = Path(__file__).parents[1] / "trainers"
OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "true",
}
SETTINGS = {"MLFLOW_ALLOW_FILE_STORE": "true", "KERAS_BACKEND": "torch", "OMP_NUM_THREADS": "1"}
# The first attempt has itself warned, as it would be at its time limit, and so is queued again.
REQUEUED = """
trap 'exit 0' USR1
if [ "$PROVISION_RESTARTS" = 0 ]; then {}; kill -USR1 $PPID; while :; do sleep 0.1; done; fi
{}
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """TRAINERS_PYTHON names one that has them already."""
    if given := os.environ.get("TRAINERS_PYTHON"):
        yield Path(given)
        return
    folder = tmp_path_factory.mktemp("trainers")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "-r", TRAINERS / "requirements.txt"], check=True)
    yield folder / "bin/python"
    shutil.rmtree(folder)


class Machine:
    def __init__(self, laptop, python):
        self.laptop, self._path = laptop, python.parent
        self._truth = laptop.folder / "truth"
        laptop.playbook("here", transport="local", scheduler="local", compute_internet=False)

    def submit(self, script, *flags):
        variables = OFFLINE | SETTINGS | {"TRUTH": self._truth, "PATH": f"{self._path}:{os.defpath}"}
        exports = "".join(f"export {name}='{value}'\n" for name, value in variables.items())
        exports = f"jobs_path=$PATH\n{exports}"
        words = ["--no-env", "--no-monitor", "--gpus", "0", "--cpus", "1", *flags]
        return self.laptop.json("submit", "--cluster", "here", *words, "--", "sh", "-c", exports + script)[
            "job"
        ]

    def finish(self, job):
        def has_ended():
            notes = sorted(self.folder(job).glob("attempt-*/notes"))
            return notes and notes[-1].with_name("exit").exists() and "REQUEUED" not in notes[-1].read_text()

        wait_until(has_ended, f"{job} to end", 600)
        return job

    def run(self, script, *flags):
        return self.finish(self.submit(script, *flags))

    def folder(self, job):
        return self.laptop.home / "local/jobs" / job

    def touch(self, name):
        (self.laptop.folder / "home" / name).touch()

    def truth(self):
        """By name and step, since the last call. Of a step that was done twice, the second time."""
        found = defaultdict(dict)
        for step, values in map(json.loads, self._truth.read_text().splitlines()):
            for name, value in values.items():
                found[name][step] = value
        self._truth.unlink()
        return {name: sorted(points.items()) for name, points in found.items() if name != "epoch"}

    def exported(self, job):
        """Having checked that the CSV has the same."""
        document = self.laptop.json("metrics", "export", job)
        rows = [*csv.DictReader(io.StringIO(self.laptop.run("metrics", "export", job).stdout))]
        found = {}
        for name in document["series"].keys() - {"step", "step_in_epoch", "epoch"}:
            found[name] = [*zip(document["steps"][name], map(float, document["series"][name]), strict=True)]
            assert repr([float(row[name]) for row in rows if row[name]]) == repr(
                [each for _, each in found[name]]
            )
            assert [float(row["step"]) for row in rows if row[name]] == document["steps"][name]
        return found

    def records(self, job, source="*"):
        paths = sorted(self.folder(job).glob(f"attempt-*/spool/training-{source}-*"))
        return [record for path in paths for record in spool.records_in(path.read_bytes())]

    def spooled(self, job, source):
        """What one reader found, whether or not it is the best."""
        found = defaultdict(dict)
        for record in self.records(job, source):
            for name in record["values"].keys() - {"step", "epoch"}:
                found[name][record["values"]["step"]] = float(record["values"][name])
        return {name: sorted(points.items()) for name, points in found.items()}

    def series(self, job):
        """The names and sources that the relay would send, however it cut the records into batches."""
        encoder = SeriesEncoder({}, [])
        for record in self.records(job):
            encoder.batch([record], 0, 1 << 60)
        return sorted((each["name"], each["source"]) for each in encoder.known.values())

    def top(self):
        return self.laptop.json("top")["clusters"][0]["jobs"][0]


@pytest.fixture
def machine(tmp_path, python):
    laptop = Laptop(tmp_path / "laptop")
    laptop.environment["PROVISION_NO_DAEMON"] = "1"
    laptop.work_in("project")
    for path in TRAINERS.glob("*.py"):
        shutil.copy(path, laptop.cwd)
    yield Machine(laptop, python)
    for job in laptop.json("jobs")["jobs"]:
        if job["state"] == "RUNNING":
            laptop.run("cancel", job["job"], "--yes")


def assert_same(found, logged, digits=17):
    for name, points in logged.items():
        assert [step for step, _ in found[name]] == [step for step, _ in points], name
        expected = pytest.approx([value for _, value in points], rel=10.0 ** (1 - digits), abs=0, nan_ok=True)
        assert [value for _, value in found[name]] == expected, name


def test_lightning_with_three_loggers_and_a_bar_resumed_from_an_earlier_checkpoint(machine):
    machine.laptop.write("lightning_logs/version_0/metrics.csv", "step,train/loss,stale\n4,9,9\n")
    job = machine.run("python fit_lightning.py resumed")
    logged = machine.truth()
    assert [step for step, _ in logged["train/loss"]] == [*range(4, 80, 5)]
    assert machine.exported(job) == logged
    assert [machine.spooled(job, source) for source in ("lightning", "mlflow", "wandb")] == [logged] * 3
    assert [pair for pair in machine.series(job) if "loss" in pair[0]] == [
        ("train/loss", "lightning"),
        ("val_loss", "lightning"),
    ]
    last = {name: points[-1][1] for name, points in logged.items()} | {"epoch": 3, "step": 79}
    assert machine.laptop.json("jobs", job)["jobs"][0]["results"] == last
    assert machine.laptop.json("report", job)["last"].items() >= last.items()


def test_a_default_lightning_trainer_shows_its_time_remaining_and_is_stopped_at_its_nan(machine):
    job = machine.submit("python fit_lightning.py default", "--stop-if-diverged")
    wait_until((machine.folder(job) / "attempt-0/lightning.json").exists, "training", 600)
    shown = wait_until(
        lambda: (top := machine.top())["remaining_seconds"] and top["loss"] and top, "an estimate", 120
    )
    assert shown["loss_name"] == "train/loss" and shown["last"]["step"] % 50 == 49
    assert shown["progress_ratio"] * 20_000 == pytest.approx(shown["last"]["step"], abs=500)
    assert shown["remaining_seconds"] > 20_000 * 0.03 * 0.8 and not shown["notices"]
    assert " train/loss " in machine.laptop.run("top").stdout
    machine.touch("diverge")
    machine.finish(job)
    assert "stopped by your rule: its loss" in (log := machine.laptop.run("logs", job).stdout)
    assert "entry point" not in log and machine.laptop.json("report", job)["verdict"] == "diverged"


def test_hugging_face_requeued_after_its_checkpoint_and_then_resumed_in_another_job(machine):
    first, second = "python fit_hugging_face.py 100 65 none", "python fit_hugging_face.py 100 -1 none"
    job = machine.run(REQUEUED.format(first, second), "--requeue", "1")
    logged, exported = machine.truth(), machine.exported(job)
    assert [step for step, _ in logged["eval_loss"]] == [20, 40, 60, 80, 100]
    summary = {name: logged.pop(name) for name in [*logged] if name.startswith(("train_", "total_"))}
    assert_same(exported, logged)  # the summary comes after the last checkpoint, and so is only printed
    assert_same(exported, {"train_loss": summary["train_loss"]}, digits=4)
    assert len(names := [name for name, _ in machine.series(job)]) == len({*names}) and "loss" in names

    later = machine.run("python fit_hugging_face.py 160 135 none", "--from", job)
    logged, exported = machine.truth(), machine.exported(later)
    assert [step for step, _ in logged["loss"]] == [110, 120, 130] and exported.keys() == logged.keys()
    assert_same(exported, logged, digits=4)
    assert exported["loss"][:2] == logged["loss"][:2]  # up to its checkpoint
    assert machine.laptop.json("jobs", later)["jobs"][0]["results"]["loss"] == exported["loss"][-1][1]


def test_hugging_face_with_wandb_gives_each_quantity_once(machine):
    job = machine.run("python fit_hugging_face.py 40 -1 wandb")
    logged, exported = machine.truth(), machine.exported(job)
    assert (exported["train/loss"], exported["eval/loss"]) == (logged["loss"], logged["eval_loss"])
    assert sorted(name for name in exported if "loss" in name) == ["eval/loss", "train/loss", "train_loss"]
    assert [name for name, _ in machine.series(job) if "loss" in name] == [
        "eval/loss",
        "train/loss",
        "train_loss",
    ]


def test_wandb_offline_is_live_outside_the_jobs_folder_and_resumed(machine):
    first = "WANDB_DIR=$HOME WANDB_X_TRANSACTION_LOG_FLUSH_INTERVAL=1 python log_to_wandb.py 0 600"
    job = machine.submit(REQUEUED.format(first, "python log_to_wandb.py 500 700"), "--requeue", "1")
    # wandb keeps the last of the 300 open, until a later step or the end.
    wait_until(lambda: len(machine.spooled(job, "wandb").get("train/loss", [])) == 299, "its steps", 300)
    shown = machine.top()
    assert (shown["state"], shown["last"].keys()) == ("RUNNING", {"step", "train/loss", "val.score"})
    assert (shown["last"]["step"], shown["loss_name"]) == (596, "train/loss")
    machine.touch("go")
    exported = machine.exported(machine.finish(job))
    assert exported == machine.truth() and exported["val.score"][2] == (4, math.inf)
    assert len(exported["train/loss"]) == 350


def test_tasks_that_share_a_folder_read_only_their_own_wandb_runs(machine):
    machine.touch("go")
    script = "WANDB_RUN_ID=$PROVISION_TASK python log_to_wandb.py ${PROVISION_TASK}0 ${PROVISION_TASK}4"
    job = machine.submit(script, "--array", "1-2")
    for task in (1, 2):
        exported = machine.exported(machine.finish(f"{job}_{task}"))
        assert [step for step, _ in exported["train/loss"]] == [10 * task, 10 * task + 2]


def test_one_job_is_one_wandb_run_and_pull_says_how_to_sync_it(machine, python):
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Work"]):
        subprocess.run([*GIT, *words], cwd=machine.laptop.cwd, check=True)
    logs = "PATH=${jobs_path%%:*}:$PATH python -c \"import wandb; wandb.init().log({'loss': 1}); wandb.finish()\""
    job = machine.run(REQUEUED.format(logs, logs), "--requeue", "1")
    folds = machine.run(REQUEUED.format(f"{logs}; {logs}", logs), "--requeue", "1")
    commands = [shlex.split(machine.laptop.json("pull", each)["wandb_sync"]) for each in (job, folds)]
    ids = [[folder.rpartition("-")[2] for folder in command[2:]] for command in commands]
    assert [(len(each), len({*each})) for each in ids] == [(2, 1), (3, 3)]
    recorded = next(Path(commands[0][2]).glob("run-*.wandb")).read_bytes()
    assert machine.laptop.json("jobs", job)["jobs"][0]["provenance"]["commit"].encode() in recorded
    # A dry run reads the files, and needs no account.
    variables = machine.laptop.environment | {"WANDB_ERROR_REPORTING": "false"}
    planned = [python.with_name("wandb"), *commands[0][1:], "--dry-run"]
    said = subprocess.run(planned, env=variables, capture_output=True, text=True, check=True, timeout=120)
    assert "Would sync 2 run" in said.stdout + said.stderr


def test_log_waits_for_no_gpu_tensor(machine):
    job = machine.run("python log_gpu_tensors.py")
    assert machine.exported(job) == {"loss": [(0, 4), (1, 3), (3, 2), (4, 1)]}
    assert machine.laptop.json("jobs", job)["jobs"][0]["state"] == "COMPLETED"


def test_log_inside_compiled_code_is_left_to_python(machine):
    job = machine.run("python log_compiled.py cpu aot_eager")
    assert machine.laptop.run("logs", job).stdout == "done\n"
    assert machine.exported(job) == {
        "loss": [(step, 2 * step + 10) for step in range(12)],
        "batch": [(step, 2) for step in range(12)],
    }


def test_mlflow(machine):
    exported, logged = machine.exported(machine.run("python log_to_mlflow.py")), machine.truth()
    assert exported.keys() == logged.keys() == {"loss", "val/top 1"}
    assert_same(exported, logged)


def test_keras_resumed_from_its_initial_epoch(machine):
    exported, logged = machine.exported(machine.run("python fit_keras.py 1")), machine.truth()
    assert [step for step, _ in logged["loss"]] == [8, 16, 24, 32, 40] and exported.keys() == logged.keys()
    for name, points in logged.items():  # its bar also shows the mean so far, within an epoch
        ends = [(step, value) for step, value in exported[name] if step % 8 == 0]
        assert ends == [(step, pytest.approx(value, abs=6e-5)) for step, value in points], name
