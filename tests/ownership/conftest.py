"""Laptops and projects around one cluster, which is this machine: the same helpers and jobs, with no SSH."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.trust.conftest import put
from tests.unit.conftest import cli  # noqa: F401

GIT = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "protocol.file.allow=always"]


def contents(folder):
    """By name, through links, and without provision's marker or git's own files."""
    found = {}
    for path in sorted(Path(folder).iterdir()):
        if path.is_dir() and path.name not in (".provision", ".git", "__pycache__"):
            found |= {f"{path.name}/{name}": text for name, text in contents(path).items()}
        elif path.is_file():
            found[path.name] = path.read_text(errors="replace")
    return found


class Checkout:
    """A project's folder on one laptop."""

    def __init__(self, world, laptop, name):
        self.world, self.laptop = world, world.top / laptop
        self.folder = self.laptop / "home" / name
        self.folder.mkdir(parents=True, exist_ok=True)
        playbook = {"transport": "local", "scheduler": "ssh", "root": str(world.root)}
        put(self.laptop / "provision/playbooks/here.yaml", json.dumps(playbook))

    def __truediv__(self, name):
        return self.folder / name

    def write(self, **files):
        """In a name, __ stands for a slash and _ for a dot."""
        for name, text in files.items():
            put(self / name.replace("__", "/").replace("_", "."), text)
        return self

    def git(self, *words):
        self._stand_here()
        return subprocess.run([*GIT, *map(str, words)], check=True, capture_output=True, text=True).stdout

    def commit(self):
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Work"]):
            self.git(*words)
        return self

    def __call__(self, command, *words, expect=0):
        self._stand_here()
        flags = ["--no-env", "--no-monitor"] * (command in ("run", "submit"))
        return self.world.cli(command, "--cluster", "here", *flags, *words, expect=expect)

    def shell(self, script):
        return self("run", "--", "sh", "-c", script)

    def submit(self, script, *flags):
        return self("submit", "--json", *flags, "--", "sh", "-c", script).json

    def job(self, script, *flags, expect=0):
        """Once it has ended. `text` is its log."""
        job = self.submit(script, *flags)["job"]
        self("wait", job, expect=expect)
        return self("logs", "--json", job).json

    @property
    def there(self):
        return Path(self("run", "--json", "true").json["folder"])

    def _stand_here(self):
        self.world.patch.chdir(self.folder)
        self.world.patch.setenv("HOME", str(self.laptop / "home"))
        self.world.patch.setenv("PROVISION_HOME", str(self.laptop / "provision"))


class World:
    def __init__(self, top, patch, cli):  # noqa: F811
        self.top, self.root, self.patch, self.cli = top, top / "cluster", patch, cli

    def checkout(self, name, laptop="one"):
        return Checkout(self, laptop, name)


@pytest.fixture
def world(tmp_path, monkeypatch, cli):  # noqa: F811
    monkeypatch.setenv("PROVISION_NO_DAEMON", "1")
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    yield World(tmp_path, monkeypatch, cli)
    for job in tmp_path.glob("cluster/jobs/*"):
        (job / "cancelled").touch()


@pytest.fixture
def project(world):
    return world.checkout("thesis").write(train_py="v1")
