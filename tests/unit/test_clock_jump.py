"""The relay's real pass over a spool on this machine, while only the laptop's clock moves."""

import sys
import time
from dataclasses import replace

import pytest

from provision.config.configuration import Configuration
from provision.health.checks.job import check_jobs
from provision.metrics.cache import SpoolCache
from provision.metrics.fetching import fetch
from provision.metrics.snapshot import ClusterSnapshot
from provision.ssh.remote import LocalRemote
from tests.reports import job_of
from tests.spools import write_run

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the cluster here is this machine's sh")
HOUR = 3600


class Laptop:
    def __init__(self, root, monkeypatch):
        job = job_of("a", 120, "RUNNING")
        self.job = replace(job, layout=replace(job.layout, root=str(root)))
        self.cache, self.spool = SpoolCache("lab", str(root)), root / "jobs/a/attempt-0/spool"
        self.spool.mkdir(parents=True)
        self._monkeypatch = monkeypatch

    def alarms(self, ahead_s):
        true_time = time.time
        with self._monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: true_time() + ahead_s)
            started = time.time()
            fetch(self.cache, LocalRemote())
            self.snapshot = ClusterSnapshot("lab", [self.job], {}, started)
            return [each.name for each in check_jobs(self.snapshot, Configuration()) if each.status != "ok"]

    @property
    def silence_s(self):
        return self.snapshot.fetched_at - self.snapshot.views_of_job(self.job)[0].heard_at


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    return Laptop(tmp_path / "root", monkeypatch)


each_jump = pytest.mark.parametrize(
    ("before", "after"), [(0, HOUR), (0, -HOUR), (-HOUR, 0), (HOUR, 9 * HOUR)]
)


@each_jump
def test_an_agent_that_reports_is_not_taken_for_silent(laptop, before, after):
    write_run(laptop.spool, 30, ended_ago=60)
    assert laptop.alarms(before) == []
    (stream,) = laptop.cache.of_job("a")
    sent = [*stream.records(stream.files("system-")[0])]
    assert laptop.alarms(after) == [] and laptop.silence_s == pytest.approx(60, abs=20)
    write_run(laptop.spool, 20)  # a new file, which gets a correction of its own
    assert laptop.alarms(after) == [] and laptop.silence_s == pytest.approx(0, abs=20)
    (stream,) = laptop.cache.of_job("a")
    assert [*stream.records(stream.files("system-")[0])] == sent  # so a resend is still identical


@each_jump
def test_one_that_is_silent_is_still_found(laptop, before, after):
    write_run(laptop.spool, 30, ended_ago=HOUR / 2)
    assert laptop.alarms(before) == laptop.alarms(after) == ["job_agent"]


def test_a_job_that_is_starting_is_not_silent_either(laptop):
    assert laptop.alarms(0) == laptop.alarms(HOUR) == []
