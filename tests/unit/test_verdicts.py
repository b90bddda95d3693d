"""Reports, and the parts of health that need no cluster."""

import csv
import io
import math
import threading
import time
from datetime import datetime, timedelta

import pytest
from apscheduler.schedulers.background import BackgroundScheduler

from provision.config.configuration import Configuration
from provision.config.schedule import trigger_for
from provision.daemon.schedule import HealthSchedule
from provision.daemon.watches import Watch
from provision.health.check import Check
from provision.health.checks.job import check_jobs
from provision.health.checks.scheduler import maintenance
from provision.health.journal import Journal
from provision.metrics.cache import MetricStream, SpoolCache
from provision.metrics.exporting import write_csv
from provision.metrics.reports.report import Report
from provision.metrics.snapshot import ClusterSnapshot
from provision.schedulers.slurm.sinfo import parse_maintenance
from provision_agent.faults import faults_of
from provision_agent.spool import TrainingSpool
from tests.lab.machines import wait_until
from tests.reports import job_of, report_of
from tests.spools import write_run


@pytest.mark.parametrize(
    ("run", "verdict", "change"),
    [
        ({"gpus": [0.9]}, "nothing_to_change", None),
        ({"gpus": [0], "seconds": 10}, None, None),
        ({"gpus": [0], "state": "RUNNING"}, None, None),
        ({"gpus": [0]}, "gpu_never_used", "--gpus 0"),
        ({"gpus": [0.9, 0, 0, 0]}, "idle_gpus", "--gpus 1"),
        ({"gpus": [0.2], "cpus_busy": 7.9}, "starved_by_data_loading", "--cpus 16"),
        ({"gpus": [0.9], "memory_gib": 5}, "memory_over_requested", "--mem 7G"),
        (
            {"gpus": [0.9], "state": "RUNNING", "extra": {"training_remaining_seconds": 29_000}},
            "will_not_finish",
            "--time 10h",
        ),
    ],
)
def test_each_verdict(tmp_path, run, verdict, change):
    found = report_of(tmp_path, "a", **{"seconds": 120, "memory_gib": 40, **run})
    assert found.verdict == verdict
    assert f" {change} " in found.submit_line if change else found.submit_line is None


def test_divergence_and_names_that_a_spreadsheet_would_run(tmp_path):
    losses = [
        {"step": step, "loss": loss, "=cmd|x": -1}
        for step, loss in enumerate([1, math.nan, 2, math.inf, math.nan])
    ]
    (tmp_path / "a@0").mkdir()
    TrainingSpool("a@0", "log").write((1e9, values, {}) for values in losses)
    assert "at step 3" in Report.of("lab", job_of("a"), [MetricStream(tmp_path / "a@0")]).summary
    write_csv([MetricStream(tmp_path / "a@0")], False, text := io.StringIO())
    assert [line.rpartition(",")[2] for line in text.getvalue().splitlines()[:2]] == ["'=cmd|x", "-1"]


def test_a_value_named_like_a_column_keeps_its_own(tmp_path):
    (tmp_path / "a@0").mkdir()
    TrainingSpool("a@0", "log").write([(1e9, {"rank": 16}, {})])
    write_csv([MetricStream(tmp_path / "a@0")], False, text := io.StringIO())
    (row,) = csv.DictReader(text.getvalue().splitlines())
    assert (row["rank"], row["rank (value)"]) == ("0", "16")


@pytest.mark.parametrize(
    ("seconds", "ended_ago", "extra", "troubles"),
    [
        (300, 0, {}, []),  # starting up
        (3600, 0, {"training_silence_seconds": 1500, "training_longest_pause_seconds": 5}, []),  # evaluating
        (
            3600,
            0,
            {"training_silence_seconds": 5000, "training_longest_pause_seconds": 1800},
            [],
        ),  # as it has before
        (3600, 0, {"training_silence_seconds": 5000, "training_longest_pause_seconds": 5}, ["job_stalled"]),
        (3600, 400, {}, []),  # the file system lags
        (3600, 8 * 3600, {}, ["job_agent"]),
    ],
)
def test_no_false_alarm(seconds, ended_ago, extra, troubles):
    job = job_of("a", seconds, "RUNNING")
    write_run(
        SpoolCache("lab", job.layout.root).stream("a@0").folder,
        60,
        [0.9 * bool(extra)],
        ended_ago,
        extra=extra,
    )

    def found(fetched_ago):
        checks = check_jobs(
            ClusterSnapshot("lab", [job], {}, datetime.now().timestamp() - fetched_ago), Configuration()
        )
        return [check.name for check in checks if check.status != "ok"]

    assert found(0) == troubles and "job_agent" not in found(ended_ago)  # a laptop that has slept since then


def test_each_xid_counts_as_it_should():
    def status(xid):
        return [
            fault[:2] for fault in faults_of([("gpu_xid_errors_total", {"gpu": "0", "xid": str(xid)}, 1)])
        ]

    assert [xid for xid in range(200) if status(xid) == [("gpu_xid", "critical")]] == [
        48,
        64,
        74,
        79,
        95,
        119,
        120,
        140,
    ]
    assert [xid for xid in range(200) if status(xid) == [("gpu_xid", "warn")]] == [62, 63, 92, 94]
    assert [xid for xid in range(200) if status(xid) == [("job_xid", "warn")]] == [13, 31, 43]
    assert faults_of([("job_gpus", {}, 4), ("job_visible_gpus", {}, 3)])[0].check == "gpu_present"


def test_a_change_is_told_once_even_through_a_spell_of_not_knowing():
    journal, bad = Journal("lab"), Check("gpu_ecc", "critical", "errors", "leave", "n")
    unknown, sound = Check("gpu", "unknown", "no answer"), Check("gpu_ecc", "ok", "none", node="n")
    for check in (sound, bad, bad, unknown, bad, sound, sound):
        journal.note_checks("gpu", [check])
    assert [each["title"] for each in journal.read()["outbox"]] == [
        "lab: gpu_ecc n is critical",
        "lab: gpu_ecc n has recovered",
    ]
    assert journal.latest() == [sound]


def test_missed_runs_become_one_and_a_hung_check_delays_no_other(monkeypatch):
    scheduler, runs, release = BackgroundScheduler(timezone="UTC"), [], threading.Event()
    schedule, names = HealthSchedule(scheduler), [*(f"hung{number}" for number in range(20)), "sound"]
    for name in names:
        with Journal(name).changing() as state:
            state["ran"]["cluster"] = time.time() - 8.4 * 3600
    monkeypatch.setattr(schedule, "_tell", lambda watch: None)
    monkeypatch.setattr(
        schedule,
        "_check",
        lambda watch, _: runs.append(watch.name) or "hung" not in watch.name or release.wait(),
    )
    scheduler.start()
    try:
        schedule.tick(
            [Watch({"name": name}, None) for name in names], Configuration(health={"cluster": "1h"})
        )
        wait_until(lambda: len(runs) >= len(names), "every cluster's check", 5)
        time.sleep(0.2)
        assert sorted(runs) == sorted(names)
        assert scheduler.get_job("sound cluster").next_run_time.timestamp() - time.time() == pytest.approx(
            2160, abs=30
        )
    finally:
        release.set()
        scheduler.shutdown()


def test_maintenance_and_timetables(cli, write):
    line = "ReservationName=m StartTime=5000 EndTime=9000 Nodes=n[1-4] Flags={},SPEC_NODES"
    assert [
        maintenance(parse_maintenance(line.format(flag)), now).status
        for flag, now in (("MAINT", 0), ("MAINT", 9001), ("DAILY", 0))
    ] == ["warn", "ok", "ok"]
    friday = datetime(2027, 1, 1).astimezone()
    assert [
        trigger_for(f"0 9 * * {day}").get_next_fire_time(None, friday).day
        for day in ("0", "1-4", "sat", "sun-thu")
    ] == [3, 4, 2, 3]
    assert trigger_for("0 9 * * sat-sun").get_next_fire_time(None, friday + timedelta(days=1.5)).day == 3
    assert trigger_for("0 9 20 * 1").get_next_fire_time(None, friday).day == 4
    for text, cause in (
        ("health: {gpu: often}", "not a duration"),
        ("notify: ftp.example", "cannot use the address"),
    ):
        write("provision-home/config.yaml", text)
        assert cause in cli("health", "notify", expect=2).error()
