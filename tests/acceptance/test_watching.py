"""Watching goes on whenever a daemon next runs. No lab is needed."""

# ruff: noqa: F811 - fixtures that are imported

import time

import psutil
import pytest

from provision.core import records
from tests.acceptance.local import here, losses, messages_to, processes_of  # noqa: F401
from tests.lab.machines import wait_until


def stop(laptop):
    laptop.run("daemon", "stop")


def crash(laptop):
    psutil.Process(laptop.json("status")["daemon"]["pid"]).kill()


def reboot(laptop):
    crash(laptop)
    for process in processes_of(laptop.home, "prometheus"):
        process.kill()


def checked_at(laptop):
    (journal,) = laptop.home.glob("state/health/*.json")
    return records.load(journal)["ran"].get("job", 0)


@pytest.mark.parametrize("end", [stop, crash, reboot])
def test_an_unfinished_job_is_relayed_checked_and_reported_again(here, end):
    laptop = here.laptop
    with messages_to(laptop) as titles:
        job = here.submit()
        wait_until(lambda: losses(laptop, job) == ["1"], "the first loss")
        end(laptop)
        assert laptop.json("status")["problems"] == [
            "here is not being watched: run `provision daemon start`"
        ]
        assert not here.is_watched()
        restarted_at = time.time()
        assert laptop.json("daemon", "start")["problems"] == [] and here.is_watched()
        wait_until(lambda: checked_at(laptop) > restarted_at, "a health check")
        here.release()
        wait_until(lambda: losses(laptop, job) == ["1", "2"] and titles, "the second loss, and the message")
        assert titles == [f"here: {job} finished"]


def test_any_command_that_starts_the_daemon_brings_prometheus_back_too(here):
    job = here.submit()
    stop(here.laptop)
    here.release()
    here.laptop.run("tunnel", "1", "--cluster", here.name)
    wait_until(lambda: losses(here.laptop, job) == ["1", "2"], "the losses")


def test_a_job_that_ended_long_before_any_daemon_ran_is_reported_once_and_then_let_go(here):
    laptop = here.laptop
    with messages_to(laptop) as titles:
        job = here.submit("--no-daemon")
        here.finish(job, hours_ago=5)
        assert not laptop.json("status")["daemon"]["running"]
        laptop.run("daemon", "start")
        wait_until(lambda: losses(laptop, job) == ["1", "2"] and titles, "the losses, and the message")
        wait_until(lambda: not here.is_watched(), "the watch to end")
        stop(laptop)
        assert laptop.json("status")["problems"] == []
        later = here.submit(script="exit 3")
        wait_until(lambda: len(titles) > 1, "the next job's message")
        assert titles == [f"here: {job} finished", f"here: {later} failed"]


def test_a_running_daemon_takes_up_a_job_that_was_submitted_without_it(here):
    here.laptop.run("daemon", "start")
    job = here.submit("--no-daemon")
    wait_until(lambda: losses(here.laptop, job) == ["1"], "the loss")


def test_a_standing_agent_is_watched_again(here):
    laptop, heartbeat = here.laptop, 'max(provision_agent_heartbeat_timestamp_seconds{cluster="here"})'
    laptop.run("agent", "start", "--cluster", here.name, "--interval", "1s")
    try:
        wait_until(lambda: laptop.query(heartbeat), "a reading")
        stop(laptop)
        laptop.run("daemon", "start")
        now = time.time()
        wait_until(lambda: laptop.query(f"{heartbeat} > {now + 5}"), "a new reading")
        assert here.is_watched()
    finally:
        laptop.run("agent", "stop", "--cluster", here.name)


def test_a_job_with_no_monitor_is_not_watched_and_keeps_no_watch_open(here):
    laptop = here.laptop
    here.submit("--no-monitor", script="until [ -e {}-too ] || [ ! -d $PROVISION_SPOOL ]; do sleep 0.2; done")
    try:
        laptop.run("tunnel", "1", "--cluster", here.name)
        time.sleep(5)
        assert not here.is_watched() and laptop.json("status")["prometheus_url"] is None
        assert not [*laptop.home.glob("state/health/*"), *laptop.home.glob("state/spool/*")]
        stop(laptop)
        here.finish(job := here.submit("--no-daemon"), hours_ago=1)
        laptop.run("daemon", "start")
        wait_until(lambda: losses(laptop, job) and not here.is_watched(), "the watch to end")
    finally:
        (laptop.folder / "go-too").touch()


def test_a_daemon_with_no_monitor_watches_without_prometheus(here):
    laptop = here.laptop
    with messages_to(laptop) as titles:
        job = here.submit()
        reboot(laptop)
        here.finish(job)
        laptop.run("daemon", "start", "--no-monitor")
        wait_until(lambda: titles, "the message")
        assert not processes_of(laptop.home, "prometheus")
        laptop.run("daemon", "start")
        wait_until(lambda: losses(laptop, job) == ["1", "2"], "the losses")


@pytest.mark.parametrize("ended_by", ["stop", "a week"])
def test_an_idle_cluster_is_watched_through_a_crash_but_not_for_ever(here, ended_by):
    laptop = here.laptop
    laptop.start("health", "--cluster", here.name).communicate(timeout=300)
    (path,) = laptop.home.glob("state/watches/*.json")
    wait_until(lambda: not records.load(path)["has_work"], "the first look")
    crash(laptop)
    assert laptop.json("status")["problems"] == []
    laptop.run("daemon", "start", "--no-monitor")
    assert here.is_watched()
    if ended_by == "stop":
        stop(laptop)
        laptop.run("daemon", "start", "--no-monitor")
    else:
        here.age_watch(8 * 86400, "active_at")
    assert not here.is_watched()
