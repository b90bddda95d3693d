"""This machine as the cluster, its other users, and the release before this one. None of them needs the lab."""

import json
import os
import subprocess
import sys
import tarfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from provision.core import records
from provision.core.platform import system
from tests.acceptance.laptop import COMMAND, Laptop
from tests.conftest import skip_or_fail
from tests.lab.machines import wait_until

NOBODY = 65534
OPEN_RELEASE = "2839b5b"  # the last whose ports were open to every user, and that had no watch list
# It reports a loss, and another once its file exists.
TWO_LOSSES = "echo loss=1; until [ -e {} ]; do sleep 0.2; done; echo loss=2"


def as_user(uid, *command, **options):
    if os.geteuid():
        skip_or_fail("acting as a second user needs root")
    identity = {"user": uid, "group": uid, "extra_groups": [], "cwd": "/", "env": {"PATH": os.defpath}}
    return subprocess.run(
        [*map(str, command)], capture_output=True, text=True, timeout=60, **identity, **options
    )


def curl(url, *flags, uid=None):
    """The HTTP status, which is 0 with no answer, and the body."""
    command = ["curl", "-q", "-s", "--noproxy", "*", "--max-time", "30", "-w", "%{http_code}", *flags, url]
    done = as_user(uid, *command) if uid else subprocess.run(command, capture_output=True, text=True)
    return int(done.stdout[-3:]), done.stdout[:-3]


def processes_of(home, server):
    """A server that a test started, and its proxy."""
    record = records.load(home / "state" / server / "process.json")
    return [*filter(None, (system.stamped_process(record.get(part)) for part in ("process", "proxy")))]


def urls_of(processes):
    ports = (each for process in processes for each in process.net_connections("tcp") if not each.raddr)
    return sorted(f"http://{each.laddr.ip}:{each.laddr.port}" for each in ports)


def command_lines():
    return " ".join(word for each in psutil.process_iter(["cmdline"]) for word in each.info["cmdline"] or [])


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def far_end():
    """A web server's port, and the paths that it was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"private")

    asked = []
    with serving(Handler) as port:
        yield port, asked


@contextmanager
def messages_to(laptop):
    """The titles of the messages that it sends, without how long a job took. Its checks come every few seconds."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            title = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"]
            titles.append(title.partition(" after")[0])
            self.send_response(200)
            self.end_headers()

    titles = []
    with serving(Hook) as port:
        configuration = {"notify": f"json://127.0.0.1:{port}/hook", "health": {"job": "3s"}}
        records.replace_file(laptop.home / "config.yaml", json.dumps(configuration))
        yield titles


def losses(laptop, job):
    """Those that have reached Prometheus."""
    time.sleep(1)
    if not laptop.json("status")["prometheus_url"]:
        return []
    found = laptop.query(f'provision_training_metric{{job_id="{job}", name="loss"}}[9d]')
    return [value for each in found for _, value in each["values"]]


class LocalCluster:
    def __init__(self, laptop):
        self.laptop, self.root, self._go = laptop, laptop.home / "local", laptop.folder / "go"
        self.name = laptop.playbook("here", transport="local", scheduler="local", compute_internet=False)

    def submit(self, *flags, script=TWO_LOSSES):
        words = ["--no-env", "--gpus", "0", *flags, "--", "sh", "-c", script.format(self._go)]
        return self.laptop.json("submit", "--cluster", self.name, *words)["job"]

    def release(self):
        self._go.touch()

    def finish(self, job, hours_ago=0):
        """It is seen to its end without the laptop, whose records of it are made as old too."""
        self.release()
        attempt = self.root / "jobs" / job / "attempt-0"
        wait_until((attempt / "exit").exists, f"{job} to end")
        if back := hours_ago * 3600:
            os.utime(attempt / "exit", (time.time() - back,) * 2)
            notes = dict(line.split("=", 1) for line in (attempt / "notes").read_text().splitlines())
            notes |= {name: int(notes[name]) - back for name in ("began", "ended")}
            (attempt / "notes").write_text("".join(f"{name}={value}\n" for name, value in notes.items()))
            self.age_watch(back, "since", "active_at")

    def age_watch(self, seconds, *keys):
        for path in self.laptop.home.glob("state/watches/*.json"):
            record = records.load(path)
            records.save(path, record | {key: record[key] - seconds for key in keys})

    def is_watched(self):
        return self.laptop.state(self.name)["watched"]


@pytest.fixture
def here(tmp_path, program):
    laptop = Laptop(tmp_path / "laptop")
    laptop.environment["PATH"] += f":{program.parent}"
    laptop.work_in("project")
    yield (cluster := LocalCluster(laptop))
    cluster.release()
    laptop.command = COMMAND
    laptop.close()


@pytest.fixture(scope="session")
def open_release(tmp_path_factory):
    """Its command, from this repository's history."""
    folder = tmp_path_factory.mktemp("release")
    archive = [
        "git",
        "archive",
        "-o",
        folder / "tar",
        OPEN_RELEASE,
        "controller",
        "agent",
        "playbooks",
        "grafana",
    ]
    if subprocess.run(archive, cwd=Path(__file__).parents[2]).returncode:
        skip_or_fail(f"this checkout lacks the commit {OPEN_RELEASE}")
    with tarfile.open(folder / "tar") as tar:
        tar.extractall(folder)
    path = f"{folder}/controller:{folder}/agent"
    return system.write_launcher(
        folder / "provision", ["env", f"PYTHONPATH={path}", sys.executable, "-m", "provision"]
    )


@contextmanager
def before_upgrade(laptop, release):
    laptop.command = release
    try:
        yield
    finally:
        laptop.command = COMMAND
