"""A quantity that a trainer prints and also writes to a file begins one series, whichever the agent meets first."""

import os
import time

import pytest

from provision.metrics import spool
from provision.metrics.series import SeriesEncoder
from provision_agent.training import collector
from provision_agent.training.reader import Tail
from provision_agent.watch import JobAgent


class Job:
    def __init__(self, folder):
        self._spool, self._work, self._log = folder / "attempt-0/spool", folder / "work", folder / "log"
        self._spool.mkdir(parents=True)
        self._work.mkdir()
        self._log.touch()
        (self._spool.parent / "variables").touch()
        logs = [Tail(str(self._log))]
        self._agent = JobAgent(str(self._spool), {"gpus": 0}, os.getpid(), logs, str(self._work))
        self.series()
        time.sleep(0.02)  # files' times are coarser than the clock

    def print(self, line):
        with self._log.open("a") as file:
            print(line, file=file)

    def write(self, name, step=None, value=None):
        """As MLflow does. With no value, the file is only begun."""
        run = self._work / "mlruns/0" / ("a" * 32)
        (path := run / "metrics" / name).parent.mkdir(parents=True, exist_ok=True)
        (run / "meta.yaml").touch()
        with path.open("a") as file:
            file.write(f"{int(time.time() * 1000)} {value} {step}\n" if step else "")

    def series(self, is_last=False):
        """After another look. The relay may send each record as soon as it is there."""
        self._agent.between_readings(is_last)
        encoder = SeriesEncoder({}, [])
        for path in self._spool.glob("training-*"):
            for record in spool.records_in(path.read_bytes()):
                encoder.batch([record], 0, 1 << 60)
        return {(each["name"], each["source"]) for each in encoder.known.values() if each["name"] != "step"}


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVISION_SPOOL", str(tmp_path / "attempt-0/spool"))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("signal.setitimer", lambda *_: None)
    return Job(tmp_path)


def test_a_file_that_was_begun_since_the_last_search(job):
    job.write("train/loss")
    job.print("step=10 loss=0.8125")
    assert job.series() == set()
    job.write("train/loss", 10, 0.812491)
    assert job.series() == job.series(is_last=True) == {("train/loss", "mlflow")}


def test_a_name_that_is_first_printed_after_the_file_has_others(job):
    job.write("eval/loss")
    job.write("train/loss", 10, 0.812491)
    job.print("step=10 loss=0.8125")
    job.series()
    assert job.series() == {("train/loss", "mlflow")}
    job.print("step=20 eval_loss=0.9341")
    assert job.series() == {("train/loss", "mlflow")}
    job.write("eval/loss", 20, 0.934093)
    assert job.series() == job.series(is_last=True) == {("train/loss", "mlflow"), ("eval/loss", "mlflow")}


def test_a_name_that_is_only_printed_comes_after_the_wait(job, monkeypatch):
    job.write("train/loss", 10, 0.812491)
    job.print("step=10 loss=0.8125 grad_norm=1.5")
    job.series()
    assert job.series() == {("train/loss", "mlflow")}
    monkeypatch.setattr(collector, "AWAIT_FILE_S", 0)
    assert job.series() == {("train/loss", "mlflow"), ("grad_norm", "printed")}


def test_nothing_waits_where_no_trainer_has_a_file(job):
    job.print("step=10 loss=0.8125")
    assert job.series() == {("loss", "printed")}
