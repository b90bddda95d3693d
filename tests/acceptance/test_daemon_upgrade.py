"""What the release with open ports left running, or left behind. That release itself is run. No lab is needed."""

# ruff: noqa: F811 - fixtures that are imported

import time

import psutil
import pytest

from provision.core import records
from tests.acceptance.local import (  # noqa: F401
    NOBODY,
    before_upgrade,
    curl,
    far_end,
    here,
    losses,
    messages_to,
    open_release,
    processes_of,
)
from tests.acceptance.test_grafana import stand_in
from tests.lab.machines import wait_until

QUERY = "/api/v1/query?query=vector(42)"


@pytest.mark.parametrize("daemon_crashed", [False, True])
def test_what_runs_open_is_closed_at_the_same_addresses_with_its_data(
    here, open_release, far_end, write, tmp_path, daemon_crashed
):
    laptop = here.laptop
    write("grafana/conf/defaults.ini", "")
    write("grafana/bin/grafana", stand_in()).chmod(0o755)
    laptop.environment["PATH"] = f"{tmp_path}/grafana/bin:{laptop.environment['PATH']}"
    with before_upgrade(laptop, open_release):
        job = here.submit()
        tunnel = laptop.json("tunnel", far_end[0], "--cluster", here.name)["url"]
        laptop.run("dashboard", job, "--no-browser")
        wait_until(lambda: losses(laptop, job) == ["1"], "the first loss")
        before = laptop.json("status")
    urls = [before["prometheus_url"] + QUERY, before["grafana_url"] + "/api/health", tunnel]
    assert [curl(url, uid=NOBODY)[0] for url in urls] == [200] * 3
    kept = [laptop.write(f"../provision/state/{name}/data/kept", "") for name in ("prometheus", "grafana")]
    if daemon_crashed:
        psutil.Process(before["daemon"]["pid"]).kill()
        problems = laptop.json("status", "--no-daemon")["problems"]
        assert [each.split()[0] for each in problems if "open to other users" in each] == [
            "Prometheus",
            "Grafana",
        ]

    after = laptop.json("status")

    assert after["daemon"]["pid"] != before["daemon"]["pid"] and after["problems"] == []
    assert all(after[key] == before[key] for key in ("prometheus_url", "grafana_url"))
    assert [curl(url, uid=NOBODY)[0] for url in urls] == [401, 403, 0]
    assert [curl(url)[0] for url in urls] == [200] * 3
    assert losses(laptop, job) == ["1"] and all(path.exists() for path in kept)
    here.release()
    wait_until(lambda: losses(laptop, job) == ["1", "2"], "the second loss")


def test_jobs_whose_watches_it_deleted_are_watched_again(here, open_release):
    laptop = here.laptop
    with messages_to(laptop) as titles:
        with before_upgrade(laptop, open_release):
            told = here.submit(script="true")
            wait_until(lambda: titles, "the first job's message", 90)
            job = here.submit()
            laptop.run("daemon", "stop")
        assert not (laptop.home / "state/daemon/logins.json").exists()
        here.finish(job)
        laptop.run("jobs", "--cluster", here.name)  # it rewrites the cluster's record
        laptop.run("daemon", "start")
        wait_until(lambda: losses(laptop, job) == ["1", "2"] and titles[1:], "the losses, and the message")
        assert titles == [f"here: {told} finished", f"here: {job} finished"]


def test_its_jobs_with_no_monitor_stay_unwatched(here, open_release):
    laptop = here.laptop
    with messages_to(laptop) as titles:
        with before_upgrade(laptop, open_release):
            here.finish(here.submit("--no-monitor"))
        laptop.run("tunnel", "1", "--cluster", here.name)
        (path,) = wait_until(lambda: [*laptop.home.glob("state/watches/*.json")], "the import")
        wait_until(lambda: not records.load(path)["has_work"], "one look at the jobs")
        time.sleep(3)
        assert not here.is_watched() and not titles and not processes_of(laptop.home, "prometheus")
        assert not [*laptop.home.glob("state/spool/*")]
