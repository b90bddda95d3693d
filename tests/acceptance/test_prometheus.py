"""The ways to obtain Prometheus. No lab is needed."""

import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import requests

from provision.core.errors import ProvisionError
from provision.core.fingerprint import sha256_of
from provision.core.platform import system
from provision.core.sources import PROMETHEUS_VERSION
from provision.core.ui import UI
from provision.metrics.servers import prometheus_binary
from tests.acceptance.laptop import Laptop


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
    checksum = sha256_of(folder / f"{stem}.tar.gz")
    (folder / "sha256sums.txt").write_text(f"{'0' * 64}  other.zip\n{checksum}  {stem}.tar.gz\n")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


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


def test_the_daemon_starts_none_where_the_configuration_turns_it_off(program, tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    laptop.environment["PATH"] += f":{program.parent}"
    laptop.write("provision/config.yaml", "prometheus: false")
    try:
        status = laptop.json("daemon", "start")
        assert status["daemon"]["pid"] and status["prometheus_url"] is None
    finally:
        laptop.close()
