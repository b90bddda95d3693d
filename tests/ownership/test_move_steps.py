"""A move is stopped before and after each of its steps. The job runs exactly once, whatever happens next."""

from contextlib import contextmanager, suppress

import pytest

from provision.core.errors import TemporaryError
from provision.jobs import handover, launch
from provision.jobs.handover import JobCopy
from provision.moves import journal
from provision.schedulers.direct.scheduler import Direct
from provision.ssh.remote import LocalRemote
from provision.ssh.script import quote
from tests.lab.machines import wait_until
from tests.ownership.several import run_out_timers, several  # noqa: F401
from tests.trust.conftest import put

# ruff: noqa: F811

STEPS = ["hold", "launch", "give_up", "admit", "close_behind"]
STOPS = [(when, step) for step in STEPS for when in ("before", "after")]


class Killed(BaseException):
    pass


@contextmanager
def stopped(when, step, error=Killed, meanwhile=lambda: None):
    owner, reached = launch if step == "launch" else JobCopy, []
    real = getattr(owner, step)

    def stop(*arguments):
        if when == "after":
            real(*arguments)
        reached.append(step)
        meanwhile()
        if error:
            raise error
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch, suppress(Killed, TemporaryError):
        patch.setattr(owner, step, stop)
        yield
    assert reached


def finished_on(several, job):
    cluster = several("wait", "--json", job, "--timeout", "40s").json["cluster"]
    several.until_quiet()
    assert several.ran_on == [cluster]
    assert [(each["job"], each["cluster"]) for each in several("jobs", "--json").json["jobs"]] == [
        (job, cluster)
    ]
    return cluster


def until_moved(several, job):
    def has_moved():
        several.restart_daemon()
        several.tend()
        return any(f"{job} moved to b" in each for each in several.messages)

    wait_until(has_moved, "the move", 30)


@pytest.mark.parametrize(("when", "step"), STOPS)
def test_the_next_daemon_completes_it(several, when, step):
    job = several.stuck()
    with stopped(when, step):
        several.tend()
    assert journal.load(job).move
    until_moved(several, job)
    assert finished_on(several, job) == "b"


@pytest.mark.parametrize("step", STEPS)
def test_an_answer_that_is_lost_doubles_nothing(several, step):
    job = several.stuck()
    with stopped("after", step, TemporaryError("the link was cut", "wait")):
        several.tend()
    until_moved(several, job)
    assert finished_on(several, job) == "b"


@pytest.mark.parametrize("step", STEPS)
def test_the_laptop_stays_away_until_every_timer_has_run_out(several, step):
    job = several.stuck()
    with stopped("after", step):
        several.tend()
    run_out_timers(several.roots["b"], several.roots["a"])
    several.free("a")
    several.until_quiet()
    assert several.ran_on == {"hold": ["a"], "launch": ["a"], "give_up": []}.get(step, ["b"])
    if step == "give_up":  # neither cluster can know that the other will not run it
        assert several("jobs", "--json", job).json["jobs"][0]["reason"] == "it is being moved to b"
    several.restart_daemon()
    several.tend()
    finished_on(several, job)


@pytest.mark.parametrize("step", STEPS[:3])
def test_a_job_that_starts_during_the_move_stays(several, step):
    def start():
        several.free("a")
        wait_until(lambda: several.ran_on, "it to start")

    job = several.stuck()
    with stopped("before", step, None, start):
        several.tend()
    assert finished_on(several, job) == "a"
    several.tend()
    assert not journal.load(job)


@pytest.mark.parametrize("step", STEPS[:4])
def test_cancel_ends_it_at_any_step(several, step):
    job = several.stuck(script="sleep 60")
    with stopped("after", step):
        several.tend()
    assert several("cancel", "--json", job).json["state"] == "CANCELLED"
    several.restart_daemon()
    several.tend(), several.tend()
    several.until_quiet()
    assert several("jobs", "--json", job).json["jobs"][0]["state"] == "CANCELLED"
    assert not journal.load(job) and len(several.ran_on) <= (step in ("give_up", "admit"))


def test_any_command_completes_a_move_past_its_point_of_no_return(several):
    job = several.stuck()
    with stopped("after", "give_up"):
        several.tend()
    journal.load(job).forget()
    assert finished_on(several, job) == "b"


def test_a_job_with_no_copy_left_can_be_cancelled(several):
    job = several.stuck()
    with stopped("after", "give_up"):
        several.tend()
    run_out_timers(several.roots["b"], several.roots["a"])
    several.until_quiet()
    assert several("cancel", "--json", job).json["state"] == "CANCELLED"
    several.restart_daemon()
    several.tend()
    assert not journal.load(job) and not several.ran_on


@pytest.mark.parametrize(
    ("steps", "told"),
    [(["hold"], "hold release"), (["hold", "give_up"], "hold cancel"), (["arrive"], "cancel")],
)
def test_the_timer_tells_the_scheduler(tmp_path, monkeypatch, steps, told):
    folder, calls = tmp_path / "it's a $(job)", tmp_path / "calls"
    put(folder / "scheduler-id", "12[].pbs")
    for verb in ("hold", "release", "cancel"):
        line = staticmethod(lambda number, *_, verb=verb: f"echo {verb} {quote(number)} >>{calls}")
        monkeypatch.setattr(Direct, f"{verb}_script", line)
    monkeypatch.setattr(handover, "HOLD_S", 2)
    monkeypatch.setattr(handover, "ARRIVAL_S", 1)
    copy = JobCopy(LocalRemote(), str(folder), Direct, "token")
    if "arrive" in steps:
        put(folder / "arriving", copy.arrival_files["arriving"])
        copy.remote.run(copy.arrival_script).check("start the timer")
    assert all(copy.hold() if step == "hold" else copy.give_up("b") for step in steps if step != "arrive")
    wait_until(lambda: not (folder / "held").exists(), "the timer", 15)
    assert calls.read_text().splitlines() == [f"{verb} 12[].pbs" for verb in told.split()]
    assert not copy.give_up("c") and copy.admit() != "admitted"
