"""The relay and the ways to obtain Prometheus, against a real one. No lab is needed."""

import json
import os
import shutil
import tarfile
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import requests

from provision.dialogue import Dialogue
from provision.errors import ProvisionError
from provision.laptop import downloads, system
from provision.monitoring import prometheus, prometheus_binary
from provision.monitoring.relay import Relay
from provision.remote.base import LocalRemote
from provision.sources import PROMETHEUS_FOLDER, PROMETHEUS_VERSION


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROVISION_HOME", str(tmp_path_factory.mktemp("prometheus")))
        return prometheus_binary.obtain(PROMETHEUS_FOLDER, None, Dialogue())[0]


@pytest.fixture
def url(program):
    yield prometheus.start(program)
    prometheus.stop()


@pytest.fixture
def spool(tmp_path):
    path = tmp_path / "root/jobs/job-1/attempt-0/spool/training-n-1.jsonl"
    path.parent.mkdir(parents=True)
    return path


def line(ago_s, value, name="loss", now=time.time()):  # noqa: B008
    sample = ["provision_training_metric", {"name": name}, value]
    return (
        json.dumps({"format": 1, "time_ms": int((now - ago_s) * 1000), "node": "n", "samples": [sample]})
        + "\n"
    )


def relay_and_read(spool, url):
    Relay("c", str(spool.parents[4])).run(LocalRemote(), url)
    answer = requests.get(f"{url}/api/v1/query", {"query": '{cluster="c"}[15d]'}, timeout=30).json()
    return {
        each["metric"]["name"]: [value for _, value in each["values"]] for each in answer["data"]["result"]
    }


def test_late_torn_and_bad_lines_cost_only_themselves(spool, url):
    odd = 'train/loss "é"\n\\'
    last = line(1, 4)
    spool.write_text(
        line(5, 1) + "not json\n" + line(4, 2) + line(4, 99) + line(3, "nan") + line(3, 7, odd) + last[:30]
    )
    assert relay_and_read(spool, url) == {"loss": ["1", "2", "NaN"], odd: ["7"]}
    with spool.open("a") as file:
        file.write(last[30:] + line(3 * 86400, 0) + line(30 * 86400, -1) + "\0\0\0\n" + line(0, 5))
    assert relay_and_read(spool, url)["loss"] == [
        "0",
        "1",
        "2",
        "NaN",
        "4",
    ]  # the NULs may yet turn into data
    os.utime(spool, (0, 0))
    assert relay_and_read(spool, url)["loss"] == ["0", "1", "2", "NaN", "4", "5"]


def test_a_node_whose_clock_runs_ahead_does_not_block_the_rest(spool, url):
    spool.write_text(line(-3 * 3600, 1, "ahead"))
    spool.with_name("other.jsonl").write_text(line(0, 2))
    assert relay_and_read(spool, url) == {"ahead": ["1"], "loss": ["2"]}


def test_the_copy_outlives_both_the_cluster_and_prometheuss_data(spool, url, program):
    spool.write_text(line(1, 1))
    assert relay_and_read(spool, url) == {"loss": ["1"]}
    prometheus.stop()
    shutil.rmtree(prometheus.data_folder())
    spool.unlink()
    assert relay_and_read(spool, prometheus.start(program)) == {"loss": ["1"]}


def test_its_web_page_loads(url):
    page = requests.get(f"{url}/graph", timeout=30)
    assert page.ok and "<html" in page.text


@pytest.fixture
def release(tmp_path, program):
    """A release folder laid out like the publisher's, around a real Prometheus."""
    stem, folder = f"prometheus-{PROMETHEUS_VERSION}.{system.go_platform()}", tmp_path / "release"
    folder.mkdir()
    with tarfile.open(folder / f"{stem}.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(program, f"{stem}/prometheus")
    checksum = downloads.sha256_of(folder / f"{stem}.tar.gz")
    (folder / "sha256sums.txt").write_text(f"{'0' * 64}  other.zip\n{checksum}  {stem}.tar.gz\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_path_comes_first_unless_too_old_and_then_the_archive(release, program, tmp_path):
    assert prometheus_binary.obtain(release[1], str(program.parent), Dialogue()) == (program, "PATH")
    (tmp_path / "prometheus").write_text("#!/bin/sh\necho 'prometheus, version 2.34.0'\n")
    (tmp_path / "prometheus").chmod(0o755)
    assert prometheus_binary.obtain(release[1], str(tmp_path), Dialogue())[1] == "its publisher's archive"
    assert prometheus_binary.obtain(release[1], str(tmp_path), Dialogue())[1] == "an earlier download"


def test_an_archive_that_fails_its_checksum_is_never_run(release, tmp_path, monkeypatch):
    with next(release[0].glob("*.tar.gz")).open("ab") as archive:
        archive.write(b"tampered")
    monkeypatch.setenv("PATH", str(tmp_path))  # and no apt to fall back on
    with pytest.raises(ProvisionError, match="does not match its publisher's checksum"):
        prometheus_binary.obtain(release[1], None, Dialogue())
