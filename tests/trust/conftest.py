"""This machine as the cluster, with job folders made by hand."""

import time
from pathlib import Path

import pytest

from provision.core import records
from provision.submit.request import Request
from tests.unit.conftest import cli  # noqa: F401


@pytest.fixture
def root(tmp_path, monkeypatch):
    """The cluster's root. The user stands in a project called `lab`."""
    for name in ("home", "lab", "provision-home/local"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "lab/provision.yaml").write_text("cluster: local\n")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PROVISION_NO_DAEMON", "1")
    monkeypatch.chdir(tmp_path / "lab")
    return tmp_path / "provision-home/local"


def put(path, text="theirs"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


def plant_job(root, job_id="train-abc123", log="", status=0, notes=None, **changes):
    """One that has ended."""
    folder, now = root / "jobs" / job_id, int(time.time())
    record = dict.fromkeys(("node", "array", "env", "snapshot", "script_folder"))
    record |= {
        "kind": "user",
        "name": "train",
        "cluster": "local",
        "created": now - 60,
        "scheduler": "direct",
    }
    record |= {"command": "python train.py", "gpus": 0, "options": {}, "project": "lab", "subfolder": "."}
    record |= dict.fromkeys(("log", "error_log"), str(put(folder / "output.log", log)))
    put(folder / "job.json", records.encode(record | {"request": Request(["python"]).as_record()} | changes))
    notes = {"began": now - 50, "ended": now - 10, "node": "gpu1", "host": "gpu1"} | (notes or {})
    put(folder / "attempt-0/notes", "".join(f"{name}={value}\n" for name, value in notes.items()))
    put(folder / "attempt-0/exit", f"{status}\n")
    (folder / "work").mkdir()
    return folder


def files_in(folder):
    """Without a project's marker."""
    names = (str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(name for name in names if name not in (".provision/.gitignore", ".provision/project.json"))
