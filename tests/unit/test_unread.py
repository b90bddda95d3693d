"""Real jobs on this machine whose agent does not get to the end of the log: every value arrives all the same."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from provision.metrics import spool
from provision_agent.supervisor.agent_process import STOP_WAIT_S, AgentProcess
from provision_agent.supervisor.attempt import Attempt
from provision_agent.training import unread
from provision_agent.training.printed.reader import PrintedReader
from provision_agent.training.reader import Tail
from tests.acceptance.laptop import Laptop
from tests.conftest import skip_or_fail
from tests.lab import volumes
from tests.lab.machines import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the agent reads /proc")
PROSE = "yes 'INFO the loader has opened another shard of the corpus' | head -c {}"
WAIT = 'until [ -e "$HOME/go" ]; do sleep 0.1; done'


@pytest.fixture
def laptop(tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    laptop.environment["PROVISION_NO_DAEMON"] = "1"
    laptop.work_in("project")
    laptop.playbook("here", transport="local", scheduler="local", compute_internet=False)
    yield laptop
    (laptop.folder / "home/go").touch()


def submit(laptop, script):
    flags = ["--cluster", "here", "--no-env", "--no-monitor", "--gpus", "0", "--cpus", "1"]
    job = laptop.json("submit", *flags, "--", "sh", "-c", script)["job"]
    return job, laptop.home / "local/jobs" / job / "attempt-0"


def recorded(attempt):
    files = attempt.glob("spool/training-printed*")
    return [record["values"] for path in files for record in spool.records_in(path.read_bytes())]


def frozen_after_one_value(laptop, then="echo val_acc=0.90"):
    """Its agent stops for good, as one on a stalled file system does."""
    job, attempt = submit(laptop, f"echo val_acc=0.50; {WAIT}; {then}")
    wait_until(lambda: recorded(attempt), "the first value")
    os.kill(json.loads((attempt / "unread").read_bytes().splitlines()[-1])["pid"], signal.SIGSTOP)
    (laptop.folder / "home/go").touch()
    wait_until((attempt / "exit").exists, "its end")
    return job, attempt


def test_a_value_after_megabytes_of_prose_is_the_result(laptop):
    job, attempt = submit(laptop, f"echo val_acc=0.50; {PROSE.format(6_000_000)}; echo; echo val_acc=0.90")
    wait_until((attempt / "exit").exists, "its end")
    assert laptop.json("jobs", job)["jobs"][0]["results"] == {"val_acc": 0.9}
    assert laptop.json("metrics", "export", job)["series"] == {"val_acc": [0.5, 0.9]}
    assert not [*attempt.glob("unread*")]


def test_more_values_than_the_agent_has_time_for_arrive_once_each(laptop):
    job, attempt = submit(laptop, "seq 150000 | sed 's/.*/step=& loss=&.5/'")
    wait_until((attempt / "exit").exists, "its end")
    assert laptop.json("metrics", "export", job)["series"]["loss"] == [n + 1.5 for n in range(150_000)]


ROWS = 400_000
FLOODS = {
    "lightning": f"mkdir version_0; (echo step,loss; seq {ROWS} | sed 's/.*/&,&.5/') >rows;"
    " mv rows version_0/metrics.csv",
    "mlflow": "run=mlruns/0/0123456789abcdef0123456789abcdef; mkdir -p $run/metrics; touch $run/meta.yaml;"
    f' seq {ROWS} | sed "s/.*/$(date +%s)999 &.5 &/" >rows; mv rows $run/metrics/loss',
}


@pytest.mark.parametrize("script", FLOODS.values(), ids=FLOODS)
def test_so_do_those_in_a_trainers_file(laptop, script):
    job, attempt = submit(laptop, script)
    wait_until((attempt / "exit").exists, "its end")
    assert laptop.json("metrics", "export", job)["series"]["loss"] == [n + 1.5 for n in range(ROWS)]
    assert not [*attempt.glob("unread*")]


@pytest.mark.parametrize("command", [("jobs",), ("metrics", "export")])
def test_what_a_killed_agent_left_is_read_when_it_is_asked_for(laptop, command):
    job, attempt = frozen_after_one_value(laptop)
    assert recorded(attempt) == [{"val_acc": 0.5}]
    assert "0.9" in laptop.run(*command, job).stdout
    assert recorded(attempt) == [{"val_acc": 0.5}, {"val_acc": 0.9}]


def test_so_is_what_reached_trainers_files(laptop):
    state = '{"log_history": [{"step": 1, "eval_f1": 0.1}%s]}'
    laptop.write("first", state % "")
    laptop.write("second", state % ', {"step": 2, "eval_f1": 0.2}')
    job, attempt = submit(
        laptop,
        "mkdir version_0; printf 'step,loss\\n1,0.5\\n' >version_0/metrics.csv; cat first >trainer_state.json;"
        f" {WAIT}; echo 2,0.25 >>version_0/metrics.csv; cat second >trainer_state.json",
    )
    wait_until(lambda: [*attempt.glob("spool/training-huggingface*")], "the first values")
    os.kill(json.loads((attempt / "unread").read_bytes().splitlines()[-1])["pid"], signal.SIGSTOP)
    (laptop.folder / "home/go").touch()
    wait_until((attempt / "exit").exists, "its end")
    (later := attempt.with_name("work") / "version_1").mkdir()  # as the next attempt would
    (later / "metrics.csv").write_text("step,loss\n3,9\n")
    os.utime(later / "metrics.csv", (time.time() + 1,) * 2)
    series = laptop.json("metrics", "export", job)["series"]
    assert (series["loss"], series["eval_f1"]) == ([0.5, 0.25], [0.1, 0.2])
    assert not [*attempt.glob("unread*")]


def test_a_log_that_has_gone_is_said_to_be_unread(laptop):
    job, attempt = frozen_after_one_value(laptop)
    Path(dict(line.split("=", 1) for line in (attempt / "notes").read_text().splitlines())["log"]).unlink()
    for command in (("jobs",), ("metrics", "export")):
        assert f"the last values of {job} may be missing" in laptop.run(*command, job).stderr


def test_a_full_disk_only_puts_off_the_reading(laptop):
    if os.geteuid():
        skip_or_fail("mounting a small disk needs root")
    with volumes.mounted(laptop.home / "local") as disk:
        job, _ = frozen_after_one_value(laptop, "seq 200 | sed 's/.*/val_acc=&.5/'")
        volumes.fill(disk)
        for command in (("jobs",), ("metrics", "export")):
            assert f"the last values of {job} may be missing" in laptop.run(*command, job).stderr
        volumes.make_room(disk)
        exported = laptop.run("metrics", "export", job, "--json")
        assert exported.json["series"] == {"val_acc": [n + 0.5 for n in range(201)]}
        assert "missing" not in exported.stderr + laptop.run("jobs", job).stderr


def test_a_disk_that_is_full_for_all_of_the_agents_life_loses_no_value(laptop):
    if os.geteuid():
        skip_or_fail("mounting a small disk needs root")
    agent = '-f "m provision_agent .*$PROVISION_JOB"'
    with volumes.mounted(laptop.home / "local") as disk:
        saves = "mkdir version_0; printf 'step,loss\\n1,2.5\\n' >version_0/metrics.csv"
        script = f"pkill -STOP {agent}; {saves}; echo val_acc=0.5; {WAIT}; pkill -CONT {agent}"
        job, attempt = submit(laptop, script)
        log = attempt.with_name("output.log")
        wait_until(lambda: log.exists() and "val_acc" in log.read_text(), "the value")
        volumes.fill(disk)
        (laptop.folder / "home/go").touch()
        wait_until((attempt / "exit").exists, "its end")
        volumes.make_room(disk)
        series = laptop.json("metrics", "export", job)["series"]
        assert series == {"loss": [2.5], "step": [1], "val_acc": [0.5]}


def test_an_agent_that_is_killed_while_it_is_waited_for_loses_no_value(laptop):
    find = 'pgrep -f "m provision_agent .*$PROVISION_JOB"'
    job, attempt = submit(laptop, f"kill -STOP $({find} | tee ~/agent); echo val_acc=0.5")
    log = attempt.with_name("output.log")
    wait_until(lambda: log.exists() and "val_acc" in log.read_text(), "the value")
    time.sleep(1)  # the supervisor waits for five
    os.kill(int((laptop.folder / "home/agent").read_text().split()[0]), signal.SIGKILL)
    wait_until((attempt / "exit").exists, "its end")
    assert laptop.json("metrics", "export", job)["series"] == {"val_acc": [0.5]}


def test_an_agent_that_starts_long_after_a_short_job_has_ended_loses_no_value(tmp_path, monkeypatch):
    """Python's start is held up, as on a busy file system."""
    attempt, log = Attempt(str(tmp_path), 0), tmp_path / "log"
    attempt.claim()
    log.write_text("loss=0.5\n")
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\nsleep {STOP_WAIT_S + 1}; exec "{sys.executable}" "$@"'
    )
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    settings = SimpleNamespace(
        agent={"gpus": 0, "interval_s": 5}, agent_folder=str(Path(unread.__file__).parents[2])
    )
    variables = {"PROVISION_SPOOL": attempt / "spool"}
    AgentProcess(settings, attempt, variables, "agent", [str(tmp_path), str(log), "0"]).stop()
    assert recorded(Path(attempt.path)) == [{"loss": 0.5}]


def test_bytecode_that_a_full_disk_cut_short_stops_no_job(laptop):
    job, _ = submit(laptop, "echo loss=1")
    laptop.run("wait", job)
    compiled = [each for each in laptop.home.glob("local/agent/*/**/*.pyc") if each.stat().st_size > 4096]
    for path in compiled:
        os.truncate(path, 4096)
    job, _ = submit(laptop, "echo loss=2")
    laptop.run("wait", job, "--timeout", "40s")
    assert len(compiled) > 20 and laptop.json("metrics", "export", job)["series"] == {"loss": [2]}


@pytest.fixture
def attempt(tmp_path):
    """Whose agent has read a table's header and a part of its first row."""
    (folder := tmp_path / "attempt-0").joinpath("spool").mkdir(parents=True)
    (log := tmp_path / "log").write_text("step  loss\n1  0.")
    reader = PrintedReader(Tail(str(log)), [])
    assert not reader.read(is_last=False)
    unread.Bookmark(folder, []).move([reader.bookmark()], [], is_last=False)
    log.write_text("step  loss\n1  0.5\n2  0.25\n")
    return folder


def test_it_ends_where_the_next_attempt_began(attempt):
    (attempt.with_name("attempt-1")).mkdir()
    attempt.with_name("attempt-1").joinpath("notes").write_text("log_sizes=18\n")
    unread.read_on(attempt)
    assert recorded(attempt) == [{"step": 1, "loss": 0.5}]


def test_another_jobs_log_in_its_place_is_not_read(attempt):
    attempt.with_name("log").write_text("step  loss\n7  9.5\n8  9.25\n")
    command = [sys.executable, "-m", unread.__name__, attempt]
    assert b"has been overwritten" in subprocess.run(command, capture_output=True, check=False).stderr
    assert not recorded(attempt)


def test_one_reads_at_a_time_and_a_dead_one_is_not_waited_for(attempt):
    (attempt / "unread.lock").mkdir()
    unread.read_on(attempt)
    assert not recorded(attempt)
    os.utime(attempt / "unread.lock", (0, time.time() - 600))
    unread.read_on(attempt)
    assert [values["loss"] for values in recorded(attempt)] == [0.5, 0.25]
