"""The dashboards against a real Prometheus, and the ways to obtain and start Grafana. No lab is needed."""

import io
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tarfile
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import bcrypt
import pytest
import requests
from ruamel.yaml import YAML

from provision.core.errors import ProvisionError
from provision.core.fingerprint import sha256_of
from provision.core.home import override, shipped_folder
from provision.core.platform import system
from provision.core.ui import UI
from provision.metrics import sending
from provision.metrics.cache import SpoolCache
from provision.metrics.destinations import own_prometheus
from provision.metrics.fetching import fetch
from provision.metrics.remote_write import STALE, encode_labels
from provision.metrics.servers import grafana, grafana_binary, grafana_check, grafana_settings
from provision.ssh.remote import LocalRemote
from provision_agent.catalogue import METRICS
from provision_agent.readings import Readings
from provision_agent.spool import SystemSpool, TrainingSpool
from tests.acceptance.laptop import Laptop
from tests.acceptance.local import NOBODY, as_user, command_lines, curl, processes_of, urls_of
from tests.dashboards import answers, ask, assert_every_query_has_data, dashboards
from tests.lab.machines import wait_until

REAL = grafana_binary.on_path()
OWN_LABELS = {
    "gpu_info": {"model": "A100", "driver": "550.54"},
    "gpu_throttled": {"reason": "power_cap"},
    "gpu_xid_errors_total": {"xid": "31"},
    "gpu_process_memory_bytes": {"owner": "you", "process": "python"},
    "job_info": {"job_name": "train", "project": "vision"},
}
# Not Grafana: it reads the settings and provisioning files that it is given, and answers three requests.
STAND_IN = """
import base64, configparser, json, os, pathlib, socketserver, sys, urllib.parse, urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
if sys.argv[1] == "--version":
    sys.exit(print("grafana version VERSION"))
flags = dict(each.split("=", 1) for each in sys.argv[2:])
assert sys.argv[1] == "server" and os.path.exists(flags["--homepath"] + "/conf/defaults.ini")
assert not [name for name in os.environ if name.startswith("GF_")]
ini = configparser.ConfigParser(interpolation=None)
ini.read(flags["--config"])
setting = lambda section, name: ini[section][name].strip('"')
def provisioned(kind, name):
    text = pathlib.Path(setting("paths", "provisioning"), kind, "provision.yaml").read_text()
    return os.path.expandvars(text.split(f" {name}: ")[1].split()[0]) if f" {name}: " in text else ""
basic = lambda user, password: "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
class Handler(BaseHTTPRequestHandler):
    address_string = lambda self: "client"
    def reply(self, status, body):
        is_admin = self.headers["Authorization"] == basic("admin", setting("security", "admin_password"))
        if not (is_admin or setting("auth.anonymous", "enabled") == "true" or self.path == "/api/health"):
            status, body = 401, {}
        self.send_response(status), self.end_headers(), self.wfile.write(json.dumps(body).encode())
    def do_GET(self):
        files = pathlib.Path(provisioned("dashboards", "path")).iterdir()
        known = ["health", *(json.loads(path.read_text())["uid"] for path in files)]
        self.reply(200 if self.path.split("/")[-1] in known else 404, {})
    def do_POST(self):
        (query,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["queries"]
        if "NO_PLUGIN" in os.environ or query["datasource"]["uid"] != provisioned("datasources", "uid"):
            return self.reply(404, {"message": "Plugin not registered"})
        url = provisioned("datasources", "url") + "/api/v1/query?query=" + urllib.parse.quote(query["expr"])
        login = [provisioned("datasources", name) for name in ("basicAuthUser", "basicAuthPassword")]
        request = urllib.request.Request(url, headers={"Authorization": basic(*login)})
        moment, value = json.load(urllib.request.urlopen(request))["data"]["result"][0]["value"]
        self.reply(200, {"results": {"A": {"frames": [{"data": {"values": [[moment], [float(value)]]}}]}}})
if ini["server"].get("protocol", "").strip('"') == "socket":
    socketserver.UnixStreamServer(setting("server", "socket"), Handler).serve_forever()
HTTPServer((setting("server", "http_addr"), int(setting("server", "http_port"))), Handler).serve_forever()
"""


@pytest.fixture(autouse=True)
def no_publisher(monkeypatch):
    """A port of our own that refuses, in the publisher's place."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(
            grafana_binary, "STABLE_RELEASE", f"http://127.0.0.1:{closed.getsockname()[1]}/stable"
        )
        yield
    grafana.stop()


def write_job(folder, start, seconds, nodes):
    """Every metric of the agent: counters rise by 2 each second, ratios are a half, and the rest are 1."""
    folder.mkdir(parents=True)
    for node in nodes:
        spool = SystemSpool(str(folder), node)
        for elapsed in range(0, seconds + 1, 5):
            readings = Readings()
            for name in METRICS.keys() - {"training_metric"}:
                if name.startswith(("cluster_", "health_")):  # the laptop's own
                    continue
                value = 2 * elapsed if name.endswith("_total") else 0.5 if name.endswith("_ratio") else 1
                if "timestamp" in name:
                    value = start + elapsed * ("heartbeat" in name)
                cards = [{"gpu": each, "uuid": f"GPU-{node}-{each}"} for each in "01"]
                for labels in cards if name.startswith("gpu_") else [{}]:
                    readings.add(name, value, tuple((labels | OWN_LABELS.get(name, {})).items()))
            spool.write(readings.tables(), start + elapsed)
    steps = [(start + step, {"step": step, "loss": 1 / step}, {}) for step in range(1, seconds + 1)]
    TrainingSpool(str(folder), "printed").write(steps)


def test_every_query_has_data_for_a_job_that_has_ended(url, tmp_path):
    start, destination = int(time.time()) - 600, own_prometheus(url)
    for job, nodes in {"job-1": ["a", "b"], "job-2": ["a"]}.items():  # two agents see the GPUs of node a
        write_job(tmp_path / f"root/jobs/{job}/attempt-0/spool", start, 70, nodes)
    fetch(copy := SpoolCache("c.edu", str(tmp_path / "root")), LocalRemote())
    sending.send(copy, destination)
    ended = {
        encode_labels(each): [((start + 100) * 1000, STALE)]
        for each in ask(url, "series", **{"match[]": '{job_id!=""}'})
    }
    assert destination.send(ended, int(time.time() * 1000)) == 0
    with pytest.raises(AssertionError, match="Free GPUs"):
        assert_every_query_has_data(url, "c.edu", "job-1")
    laptop = [
        ("health_status", {"check": "quota"}, 1),
        ("health_status", {"check": "gpu_ecc", "node": "a"}, 2),
        ("health_status", {"check": "purge"}, -1),
        ("cluster_gpus", {"partition": "gpu"}, 8),
        ("cluster_free_gpus", {"partition": "gpu"}, 4),
        ("cluster_jobs", {"state": "RUNNING"}, 2),
    ]
    batch = {
        encode_labels({"__name__": f"provision_{name}", "cluster": "c.edu", **labels}): [
            ((start + 500) * 1000, struct.pack("<d", value))
        ]
        for name, labels, value in laptop
    }
    destination.send(batch, int(time.time() * 1000))
    found = assert_every_query_has_data(url, "c.edu", "job-1")

    def latest(*key):
        return [numbers[-1] for _, numbers in found[key]]

    assert [latest("clusters", title, "A") for title in ("Jobs", "Critical", "Warnings")] == [[2], [1], [1]]
    assert latest("job", "Step", "A") == latest("job", "Run time", "A") == [70]
    assert latest("job", "Power", "A") == latest("nodes", "Power", "A") == [1] * 4
    assert [max(numbers) for _, numbers in found["job", "CPUs", "A"]] == [pytest.approx(2, rel=0.1)] * 2
    ((_, steps),), ((_, losses),) = (found["runs", "$metric against the step", each] for each in "AB")
    assert len(steps) == len(losses) > 10 and steps == sorted(steps) and losses == sorted(losses)[::-1]
    with pytest.raises(AssertionError, match="nothing of job-3"):
        answers(url, "c.edu", "job-3")


def stand_in(version="13.3.2"):
    return f"#!{sys.executable}\n{STAND_IN.replace('VERSION', version)}"


@pytest.fixture
def without_grafana(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    monkeypatch.setattr(grafana_binary, "PACKAGED_PLUGINS", tmp_path / "nothing")


@pytest.fixture
def publish(tmp_path, without_grafana):
    """Serves an archive, its checksum, and a list of packages like the publisher's. Returns the archive's URL."""
    folder = tmp_path / "served"
    folder.mkdir()
    path = folder / f"grafana_13.3.2_1_{system.go_platform().replace('-', '_')}.tar.gz"

    def publish(*more, version="13.3.2"):
        files = {
            "bin/grafana": stand_in(version),
            "conf/defaults.ini": "",
            "data/plugins-bundled/prometheus/a": "",
        }
        with tarfile.open(path, "w:gz") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(f"grafana-13.3.2/{name}")
                member.size, member.mode = len(text), 0o755
                archive.addfile(member, io.BytesIO(text.encode()))
            for member in more:
                archive.addfile(member, io.BytesIO())
        checksum, url = sha256_of(path), f"http://127.0.0.1:{server.server_port}/{path.name}"
        (folder / f"{path.name}.sha256").write_text(f"{checksum}\n")
        packages = [
            {"url": url.replace(".tar.gz", ".deb"), "sha256": "0" * 64},
            {"url": url, "sha256": checksum},
        ]
        (folder / "stable").write_text(json.dumps({"packages": packages}))
        return url

    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()


def test_it_is_downloaded_started_adopted_and_follows_prometheus(url, publish, monkeypatch, tmp_path):
    monkeypatch.setattr(grafana_binary, "STABLE_RELEASE", publish().rpartition("/")[0] + "/stable")
    monkeypatch.setenv("GF_SERVER_HTTP_PORT", "1")
    assert grafana.url() is None
    address = grafana.ensure(url, None, UI())
    folder, password = grafana.password_file().parent, grafana.password_file().read_text().strip()
    process, settings = (folder / "process.json").read_text(), (folder / "grafana.ini").read_text()
    assert (
        address == grafana.url() and len(password) >= 32 and f'admin_password = """{password}"""' in settings
    )
    assert {path.stat().st_mode & 0o077 for path in (grafana.password_file(), folder / "grafana.ini")} == {0}
    assert 'grafana/data/plugins-bundled"""' in settings and 'preinstall_disabled = """true"""' in settings
    (tmp_path / "served" / "stable").unlink()
    assert grafana.ensure(url, None, UI()) == address and (folder / "process.json").read_text() == process
    assert grafana.ensure(url.replace("127.0.0.1", "localhost"), None, UI()) == address
    assert (folder / "process.json").read_text() != process
    assert grafana.password_file().read_text().strip() == password
    assert (grafana.stop(), grafana.stop(), grafana.url()) == (True, False, None)

    monkeypatch.setenv("NO_PLUGIN", "1")
    monkeypatch.setattr(grafana_check, "PATIENCE_S", 0)
    with pytest.raises(ProvisionError, match=r"cannot query Prometheus.*Plugin not registered"):
        grafana.ensure(url, None, UI())
    assert grafana.url() is None


@pytest.mark.parametrize("has_unix_sockets", [True, False], ids=["socket", "as on Windows"])
def test_another_user_gets_neither_dashboards_nor_queries(url, publish, monkeypatch, has_unix_sockets):
    monkeypatch.setattr(grafana_settings, "HAS_UNIX_SOCKETS", has_unix_sockets)
    address = grafana.ensure(url, publish(), UI())
    monkeypatch.setenv("PATH", os.defpath)
    asking = {
        "/api/dashboards/uid/provision-job": [],
        "/api/ds/query": ["--data", json.dumps(grafana_check._QUERY)],
    }
    ports = urls_of(processes_of(override(), "grafana"))
    assert address in ports and len(ports) == 2 - has_unix_sockets
    for path, flags in asking.items():
        assert curl(address + path, *flags)[0] == 200
        assert {curl(port + path, *flags, uid=NOBODY)[0] for port in ports} <= {401, 403}
    assert grafana.password_file().read_text().strip() not in command_lines()
    assert f'root_url = """{address}/"""' in (grafana.SERVER.folder / "grafana.ini").read_text()
    if has_unix_sockets:
        path = Path(grafana.SERVER.record()["backend"]["address"])
        assert "Permission denied" in as_user(NOBODY, "stat", path).stderr
        grafana.stop()
        assert not path.parent.exists()


@pytest.mark.parametrize(
    ("on_path", "program", "home"),
    [
        ("x/bin/grafana", "x/bin/grafana", "x"),
        ("brew/bin/grafana", "brew/Cellar/grafana/13/bin/grafana", "brew/Cellar/grafana/13/share/grafana"),
        ("usr/sbin/grafana", "usr/share/grafana/bin/grafana", "usr/share/grafana"),
    ],
    ids=["archive", "Homebrew", "Debian"],
)
def test_one_on_path_comes_first_unless_too_old(on_path, program, home, write, tmp_path, monkeypatch):
    write(f"{home}/conf/defaults.ini", "")
    write(program, stand_in()).chmod(0o755)
    if "sbin" in on_path:
        write(on_path, "#!/bin/sh\nexit 5\n").chmod(0o755)
    elif on_path != program:
        (tmp_path / on_path).parent.mkdir()
        (tmp_path / on_path).symlink_to(tmp_path / program)
    monkeypatch.setenv("PATH", str((tmp_path / on_path).parent))
    assert grafana_binary.obtain(None, UI()) == grafana_binary.Installation(
        tmp_path / program, tmp_path / home
    )
    write(program, stand_in("10.4.0"))
    started = time.monotonic()
    with pytest.raises(ProvisionError, match=r"no Grafana could be had: 127\.0\.0\.1 does not answer"):
        grafana_binary.obtain(None, UI())
    assert time.monotonic() - started < 3


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("*.gz", "tampered", "does not match its publisher's checksum"),
        ("*.sha256", "<html>Sign in to the network</html>", "no checksum is published"),
        ("*.sha256", None, "answered HTTP 404"),
    ],
)
def test_an_archive_that_cannot_be_checked_is_never_run(publish, tmp_path, file, content, cause):
    mirror, path = publish(), next((tmp_path / "served").glob(file))
    path.write_text(content) if content else path.unlink()
    with pytest.raises(ProvisionError, match=cause):
        grafana_binary.obtain(mirror, UI())
    assert not [*(tmp_path / "provision-home").rglob("bin")]


def test_an_archive_writes_nothing_outside_its_folder(publish, tmp_path):
    for name in ("grafana/../../../escaped", str(tmp_path / "escaped")):
        with pytest.raises(ProvisionError, match="unsafe path"):
            grafana_binary.obtain(publish(tarfile.TarInfo(name)), UI())
    with pytest.raises(ProvisionError, match=r"holds no Grafana of 11\.1"):
        grafana_binary.obtain(publish(version="9.5.0"), UI())
    link = tarfile.TarInfo("grafana/link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    home = grafana_binary.obtain(publish(link, tarfile.TarInfo("grafana/link/escaped")), UI()).home
    assert not (tmp_path / "escaped").exists() and not (home / "link").is_symlink()


def test_the_command_opens_it_on_the_job_and_the_daemon_stops_it(program, publish, tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    laptop.environment["PATH"] = f"{os.defpath}:{program.parent}"
    here = laptop.playbook(
        "here", transport="local", scheduler="local", compute_internet=False, mirrors={"grafana": publish()}
    )
    try:
        job = laptop.json(
            "submit", "--cluster", here, "--no-env", "--gpus", "0", "--follow", "--", "echo", "loss=0.5"
        )["job"]
        shown = laptop.json("dashboard", job)
        assert shown["url"].startswith(laptop.json("status")["grafana_url"]) and f"={job}" in shown["url"]
        assert laptop.query(f'provision_training_metric{{job_id="{job}"}}[1h]')
    finally:
        laptop.close()
    assert laptop.json("status")["grafana_url"] is None


def test_the_compose_file_is_on_loopback_with_no_default_password():
    folder = shipped_folder("grafana")
    services = YAML(typ="safe").load(folder / "compose.yaml")["services"]
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service["ports"])
        assert all((folder / each.split(":")[0]).exists() for each in service["volumes"] if each[0] == ".")
    environment = services["grafana"]["environment"]
    assert environment["GF_SECURITY_ADMIN_PASSWORD"].startswith("${GRAFANA_ADMIN_PASSWORD:?")
    assert environment["PROVISION_PROMETHEUS_PASSWORD"].startswith("${PROMETHEUS_PASSWORD:?")
    words = {word for path in folder.glob("provisioning/*/*") for word in path.read_text().split()}
    assert {word[1:] for word in words if word[0] == "$"} == {
        name for name in environment if name[:3] != "GF_"
    }


def test_the_compose_files_prometheus_asks_for_its_password(program, write, tmp_path):
    compose = YAML(typ="safe").load(shipped_folder("grafana") / "compose.yaml")
    ((mount,), flags) = (compose["services"]["prometheus"][key] for key in ("configs", "command"))
    assert f"--web.config.file={mount['target']}" in flags
    hashed = bcrypt.hashpw(b"right", bcrypt.gensalt(4)).decode()
    content = re.sub(
        r"\$\{PROMETHEUS_PASSWORD_HASH:\?.*?}", hashed, compose["configs"][mount["source"]]["content"]
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    files = [f"--config.file={write('empty.yml', '')}", f"--web.config.file={write('web.yml', content)}"]
    (source,) = YAML(typ="safe").load(shipped_folder("grafana") / "provisioning/datasources/provision.yaml")[
        "datasources"
    ]
    with subprocess.Popen([program, *files, f"--web.listen-address={address}"], cwd=tmp_path) as server:
        try:
            login = f"{source['basicAuthUser']}:right"
            wait_until(lambda: curl(f"{address}/-/ready", "--user", login)[0] == 200, "Prometheus")
            assert source["basicAuth"] and curl(f"{address}/-/ready", uid=NOBODY)[0] == 401
        finally:
            server.terminate()


@pytest.mark.skipif(not REAL, reason="there is no grafana on PATH")
def test_real_grafana_shows_the_dashboards_and_has_no_default_password(url):
    if not REAL.has_prometheus_source():
        pytest.skip("this Grafana would download its Prometheus plugin")
    address = grafana.ensure(url, None, UI())
    for dashboard in dashboards().values():
        served = requests.get(f"{address}/api/dashboards/uid/{dashboard['uid']}", timeout=30).json()
        assert served["dashboard"]["title"] == dashboard["title"] and not served["meta"]["canSave"]
    for password, is_right in ((grafana.password_file().read_text().strip(), True), ("admin", False)):
        assert (
            requests.get(f"{address}/api/admin/settings", auth=("admin", password), timeout=30).ok == is_right
        )
