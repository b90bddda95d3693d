"""The ways to obtain Prometheus. No lab is needed."""

import re
import tarfile
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import requests

from provision.core.errors import ProvisionError
from provision.core.fingerprint import sha256_of
from provision.core.home import cache_folder, shipped_folder
from provision.core.platform import system
from provision.core.sources import PROMETHEUS_VERSION
from provision.core.ui import UI
from provision.daemon.servers import Servers
from provision.metrics.cache import SpoolCache
from provision.metrics.destinations import own_prometheus
from provision.metrics.sending import send
from provision.metrics.servers import prometheus, prometheus_binary
from provision.metrics.servers.server_process import version_of
from tests.acceptance.laptop import Laptop
from tests.dashboards import ask
from tests.spools import write_run


def test_its_web_page_loads(url):
    page = requests.get(f"{url}/graph", timeout=30)
    assert page.ok and "<html" in page.text


@pytest.fixture
def mirror(tmp_path):
    (folder := tmp_path / "release").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def release(mirror, program):
    """A release folder laid out like the publisher's, around a real Prometheus."""
    stem, folder = f"prometheus-{PROMETHEUS_VERSION}.{system.go_platform()}", mirror[0]
    with tarfile.open(folder / f"{stem}.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(program, f"{stem}/prometheus")
    checksum = sha256_of(folder / f"{stem}.tar.gz")
    (folder / "sha256sums.txt").write_text(f"{'0' * 64}  other.zip\n{checksum}  {stem}.tar.gz\n")
    return mirror


def test_path_comes_first_unless_too_old_and_then_the_archive(release, program, tmp_path):
    assert prometheus_binary.obtain(release[1], str(program.parent), UI()) == (program, "PATH")
    (tmp_path / "prometheus").write_text("#!/bin/sh\necho 'prometheus, version 2.34.0'\n")
    (tmp_path / "prometheus").chmod(0o755)
    assert prometheus_binary.obtain(release[1], str(tmp_path), UI())[1] == "its publisher's archive"
    assert prometheus_binary.obtain(release[1], str(tmp_path), UI())[1] == "an earlier download"


def test_an_archive_that_fails_its_checksum_is_never_run(release, tmp_path, monkeypatch):
    with next(release[0].glob("*.tar.gz")).open("ab") as archive:
        archive.write(b"tampered")
    monkeypatch.setenv("PATH", str(tmp_path))  # and no apt to fall back on
    with pytest.raises(ProvisionError, match="does not match its publisher's checksum"):
        prometheus_binary.obtain(release[1], None, UI())


def numbered(program, version, path):
    """The one real Prometheus that there is, which gives this as its version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'#!/bin/sh\n[ "$1" != --version ] || exec echo "prometheus, version {version}"\nexec {program} "$@"\n'
    )
    path.chmod(0o755)
    return path


def publish(folder, program, version):
    stem = f"prometheus-{version}.{system.go_platform()}"
    with tarfile.open(folder / f"{stem}.tar.gz", "w:gz") as archive:
        archive.add(numbered(program, version, folder / "program"), f"{stem}/prometheus")
    (folder / "sha256sums.txt").write_text(f"{sha256_of(folder / f'{stem}.tar.gz')}  {stem}.tar.gz\n")


@pytest.fixture
def earlier_download(program):
    yield numbered(program, "3.13.0", cache_folder() / "prometheus/bin/prometheus")
    prometheus.stop()


def test_a_running_older_download_is_replaced_and_keeps_its_address_and_data(
    mirror, program, earlier_download
):
    url, now = prometheus.start(earlier_download), time.time()
    cache = SpoolCache("lab", "/root")
    cache.prepare(), cache.open("j@0")
    write_run(cache.stream("j@0").folder, 60, gpus=[0])
    send(cache, own_prometheus(url))
    before, process = (
        ask(url, "query", query="provision_gpu_up[1h]", time=now),
        prometheus.SERVER.record()["process"],
    )
    publish(mirror[0], program, PROMETHEUS_VERSION)
    Servers(True).start_prometheus(UI(), mirror[1], "")
    assert version_of(earlier_download) > (3, 13)
    assert prometheus.url() == url and prometheus.SERVER.record()["process"] != process
    assert before["result"] and ask(url, "query", query="provision_gpu_up[1h]", time=now) == before


@pytest.mark.parametrize("offered", [None, "2.53.0", "3.13.2"])
def test_an_older_download_is_kept_until_a_newer_can_be_had(
    mirror, program, earlier_download, monkeypatch, offered
):
    if offered:
        publish(mirror[0], program, offered)
    assert prometheus_binary.obtain(mirror[1], "", UI()) == (earlier_download, "an earlier download")
    publish(mirror[0], program, PROMETHEUS_VERSION)
    assert prometheus_binary.obtain(mirror[1], "", UI())[1] == "an earlier download"  # not at every start
    assert version_of(earlier_download) == (3, 13)
    monkeypatch.setattr(prometheus_binary, "UPGRADE_EVERY_S", 0)
    assert prometheus_binary.obtain(mirror[1], "", UI())[1] == "its publisher's archive"


def test_a_mirror_of_an_earlier_release_still_serves(mirror, program):
    publish(mirror[0], program, "3.13.0")
    assert prometheus_binary.obtain(mirror[1], "", UI())[1] == "its publisher's archive"


def test_the_lab_server_has_the_same_release():
    compose = (shipped_folder("grafana") / "compose.yaml").read_text()
    assert re.findall(r"prom/prometheus:v(\S+)", compose) == [PROMETHEUS_VERSION]


def test_the_daemon_starts_none_where_the_configuration_turns_it_off(program, tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    laptop.environment["PATH"] += f":{program.parent}"
    laptop.write("provision/config.yaml", "prometheus: false")
    try:
        status = laptop.json("daemon", "start")
        assert status["daemon"]["pid"] and status["prometheus_url"] is None
    finally:
        laptop.close()
