"""The relay against a real Prometheus. No lab is needed."""

import base64
import json
import os
import shutil
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from provision.config.configuration import read_configuration
from provision.core.errors import ProvisionError, TemporaryError
from provision.metrics import history, rewinding, sending, series
from provision.metrics.cache import SpoolCache
from provision.metrics.destinations import destinations, own_prometheus
from provision.metrics.fetching import fetch
from provision.metrics.remote_write import Destination
from provision.metrics.servers import prometheus
from provision.ssh.remote import LocalRemote
from tests.lab.machines import wait_until
from tests.spools import write_run

UTILIZATION = 'provision_gpu_utilization_ratio{gpu="0"}'


@pytest.fixture
def copy(tmp_path):
    return SpoolCache("c", str(tmp_path / "root"))


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "root/jobs/job-1/attempt-0/spool"
    path.mkdir(parents=True)
    return path


def line(ago_s, now=None, **values):
    record = {
        "format": 1,
        "time_ms": int(((now or time.time()) - ago_s) * 1000),
        "node": "n",
        "source": "log",
    }
    return json.dumps(record | {"values": values}) + "\n"


def query(url, expression):
    return requests.get(f"{url}/api/v1/query", {"query": expression}, timeout=30).json()["data"]["result"]


def count(url, selector=UTILIZATION):
    return sum(int(each["value"][1]) for each in query(url, f"count_over_time({selector}[9d])"))


def relay(copy, url):
    fetch(copy, LocalRemote())
    sending.send(copy, own_prometheus(url))
    found = query(url, "provision_training_metric[9d]")
    return {each["metric"]["name"]: [value for _, value in each["values"]] for each in found}


def test_late_torn_and_bad_lines_cost_only_themselves(copy, folder, url):
    odd, now, path = 'train/loss "é"\n\\', time.time(), folder / "training-a.jsonl"
    last = line(1, loss=4)
    lines = [
        line(5, loss=1),
        "not json\n",
        line(4, now, loss=2),
        line(4, now, loss=99),
        line(3, loss="nan", x=[]),
    ]
    path.write_text(
        "".join([*lines, "[1]\n", "x" * (2 << 20), "\n", last[:20], line(3, **{odd: 7}), last[:30]])
    )
    assert relay(copy, url) == {"loss": ["1", "2", "NaN"], odd: ["7"]}
    with path.open("a") as file:
        file.write(
            last[30:] + line(3 * 86400, loss=0) + line(200 * 86400, loss=-1) + "\0\0\0\n" + line(0, loss=5)
        )
    assert relay(copy, url)["loss"] == ["0", "1", "2", "NaN", "4"]  # the NULs may yet turn into data
    os.utime(path, (0, 0))
    assert relay(copy, url)["loss"] == ["0", "1", "2", "NaN", "4", "5"]


def test_a_node_whose_clock_runs_ahead_does_not_block_the_rest(copy, folder, url):
    (folder / "training-a.jsonl").write_text(line(-3 * 3600, ahead=1))
    (folder / "training-b.jsonl").write_text(line(0, loss=2))
    assert relay(copy, url) == {"ahead": ["1"], "loss": ["2"]}


def test_what_prometheus_drops_at_a_restart_is_sent_again(copy, folder, url, program):
    """By itself it keeps 39 of these: the series has left its memory and come back, and then gets late samples."""

    def add(*lines):
        with (folder / "training-a.jsonl").open("a") as file:
            file.writelines(lines)
        return len(relay(copy, url)["loss"])

    add(line(20_000, loss=1))
    add(line(20_001, loss=1), line(10, other=1))
    wait_until(lambda: rewinding.log_segments(prometheus.data_folder())[0], "a compaction", 180)
    add(line(5, loss=2))
    url = prometheus.start(program)
    assert add(*(line(3000 - at, loss=at) for at in range(100))) == 103
    url = prometheus.start(program)
    assert add() == 103


def test_a_restart_goes_back_no_further_than_the_last_compaction(copy, folder, url, monkeypatch):
    def send_one(loss, segments):
        with (folder / "training-a.jsonl").open("a") as file:
            file.write(line(10 - loss, loss=loss))
        fetch(copy, LocalRemote())
        sending.send(copy, replace(own_prometheus(url), log_segments=lambda: segments))

    def sent_again(segments):
        rewinding.rewind(prometheus.cursors_folder(), segments)
        batches = []
        monkeypatch.setattr(Destination, "send", lambda _, batch, now_ms: batches.append(batch) or 0)
        sending.send(copy, replace(own_prometheus(url), log_segments=lambda: segments))
        return sum(len(samples) for batch in batches for samples in batch.values())

    send_one(1, [0]), send_one(2, [1]), send_one(3, [1, 2])
    assert sent_again([1, 2]) == 2 and sent_again([3]) == 0


def test_live_data_goes_before_three_days_of_backlog_and_nothing_goes_twice(copy, folder, url, program):
    readings = write_run(folder, 3 * 86400, interval=60)
    fetch(copy, LocalRemote())
    assert sending.send(copy, own_prometheus(url), budget_s=0).is_behind
    assert query(url, UTILIZATION) and count(url) < readings / 10
    prometheus.stop()
    with pytest.raises(TemporaryError):
        sending.send(copy, own_prometheus(url))
    url = prometheus.start(program)
    relay(copy, url)
    assert count(url) == readings
    prometheus.stop()  # and the copy outlives both the cluster and Prometheus's data
    for lost in (prometheus.data_folder(), folder):
        shutil.rmtree(lost)
    relay(copy, url := prometheus.start(program))
    assert count(url) == readings


def test_a_server_with_no_window_gets_the_oldest_first(copy, folder, program, monkeypatch):
    monkeypatch.setattr(prometheus, "_CONFIG", "")
    url = prometheus.start(program)
    try:
        readings = sum(write_run(folder, 5 * 3600, interval=60, node=node) for node in ("a", "b"))
        fetch(copy, LocalRemote())
        strict = replace(own_prometheus(url), window_s=0)
        assert sending.send(copy, strict).refused == 0 and count(url) == readings
        shutil.rmtree(strict.cursors)  # what it can no longer take must not hold up what is new
        (folder / "training-a.jsonl").write_text(line(0, loss=2))
        fetch(copy, LocalRemote())
        assert sending.send(copy, strict).refused and query(url, "provision_training_metric")
    finally:
        prometheus.stop()


def test_series_end_with_their_job_and_are_capped(copy, folder, url, monkeypatch):
    monkeypatch.setattr(series.SeriesEncoder.__init__, "__defaults__", (10,))
    (folder / "training-a.jsonl").write_text(line(100, **{f"m{n}": n for n in range(12)}))
    assert len(relay(copy, url)) == 10 and len(query(url, "provision_training_metric")) == 10
    assert query(url, "provision_relay_dropped_series")[0]["value"][1] == "2"
    assert history.dropped_series(copy.of_job("job-1")) == 2
    (folder.parent / "exit").touch()
    os.utime(folder.parent / "exit", (time.time() - 90,) * 2)
    assert len(relay(copy, url)) == 10 and not query(url, '{job_id="job-1"}')


def test_a_labs_server_is_sent_its_credentials(copy, folder, url, write):
    class Guard(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            given = self.headers["Authorization"], self.headers["X-Scope-OrgID"]
            is_known = given == (f"Basic {base64.b64encode(b'me:right').decode()}", "lab")
            self.send_response(
                requests.post(f"{url}/api/v1/write", body, timeout=30).status_code if is_known else 401
            )
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Guard) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        entry = {"url": f"http://127.0.0.1:{server.server_port}/push", "headers": {"X-Scope-OrgID": "lab"}}
        entry |= {"username": "me", "password_file": str(write("password", "wrong\n"))}
        write("provision-home/config.yaml", json.dumps({"remote_write": entry}))
        (folder / "training-a.jsonl").write_text(line(0, loss=2))
        fetch(copy, LocalRemote())
        with pytest.raises(ProvisionError, match="answered 401"):
            sending.send(copy, destinations(read_configuration())[1])
        write("password", "right\n")
        sending.send(copy, destinations(read_configuration())[1])
        server.shutdown()
    assert count(url, "provision_training_metric") == 1
