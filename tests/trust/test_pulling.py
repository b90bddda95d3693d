"""What a cluster can make `pull` write, and where."""

import os
from pathlib import Path

import pytest

from provision.core.platform import system
from provision.ssh.helpers.tree import part_of
from provision.transfer.sides import RemoteFiles
from provision_agent.supervisor.work_folder import looks_like_output
from tests.trust.conftest import files_in, plant_job, put

ACTING = [
    ".git/hooks/pre-commit",
    "a/.GIT/config",
    "b/.g\u200cit/config",
    "c/GIT~1/config",
    "d/.git",
    "bare/HEAD",
    "e/provision.yaml",
    ".vscode/tasks.json",
    "__pycache__/train.cpython-312.pyc",
    "env/lib/start.pth",
]


@pytest.fixture
def there(root):
    (folder := root / "projects/lab").mkdir(parents=True)
    return folder


@pytest.fixture
def lie_about(monkeypatch):
    def lie(path, answer):
        honest = RemoteFiles.locate
        monkeypatch.setattr(
            RemoteFiles, "locate", lambda side, asked: answer if asked == path else honest(side, asked)
        )

    return lie


def test_what_would_run_by_itself_comes_only_by_name(cli, there):
    for name in (*ACTING, "provision.yaml", "head/weights.pt", ".hydra/config.yaml"):
        put(there / name)
    (there / "hooks").symlink_to(".git/hooks")
    put("env/pyvenv.cfg", "mine")
    assert "could run it unasked" in cli("pull", ".", "--overwrite", "--delete").stderr
    assert files_in(".") == [".hydra/config.yaml", "env/pyvenv.cfg", "head/weights.pt", "provision.yaml"]
    assert Path("provision.yaml").read_text() == "cluster: local\n" and not Path("hooks").is_symlink()
    cli("pull", ".", "--include", "*.github")
    assert not Path(".git").exists()
    cli("pull", ".", "--include", ".git")
    cli("pull", "e/provision.yaml")
    assert {".git/hooks/pre-commit", "e/provision.yaml"} <= {*files_in(".")}


def test_the_homes_settings_and_our_own_are_left_alone(cli, there, tmp_path):
    for name in ("home/.bashrc", "home/Library/LaunchAgents/x", "home/notes", "provision-home/config.yaml"):
        put(there / "all" / name)
    cli("pull", "all/", f"{tmp_path}/")
    assert files_in(tmp_path / "home") == ["notes"] and not (tmp_path / "provision-home/config.yaml").exists()


def test_a_link_from_one_pull_does_not_lead_the_next_elsewhere(cli, there, tmp_path):
    put("src/train.py", "mine")
    (there / "results").symlink_to("src")
    cli("pull", ".")
    (there / "results").unlink()
    for name in ("results/train.py", "big/model.pt"):
        put(there / name)
    for words in (["results"], ["results/train.py"], ["big/", "results/deeper"]):
        assert "a link that came from a cluster" in cli("pull", *words, "--overwrite", expect=2).error()
    assert files_in("src") == ["train.py"] and Path("src/train.py").read_text() == "mine"
    (tmp_path / "disk").mkdir()
    Path("big").symlink_to("../disk")
    cli("pull", "big")
    assert files_in(tmp_path / "disk") == ["model.pt"]


@pytest.mark.parametrize("word", ["results", "$RESULTS"])
def test_the_cluster_does_not_choose_the_place_in_the_project(cli, there, lie_about, word):
    put(there / "src/train.py")
    lie_about(word, f"{there}/src")
    cli("pull", word)
    assert files_in(".") == sorted(["provision.yaml", f"{word}/train.py"])


def test_a_full_path_into_the_project_keeps_its_place(cli, there):
    cli("pull", put(there / "a/b.txt"))
    assert "a/b.txt" in files_in(".")


def test_the_cluster_does_not_choose_a_hidden_name_in_the_destination(cli, there, lie_about):
    lie_about("$RESULTS", str(put(there / ".bashrc")))
    assert "is called '.bashrc'" in cli("pull", "$RESULTS", ".", expect=2).error()


def test_a_jobs_id_and_log_do_not_choose_the_place(cli, root):
    put(plant_job(root, "torch") / "work/__init__.py")
    assert "not an id that provision gives" in cli("pull", "torch", expect=2).error()
    folder = plant_job(root, notes={"log": put(root / "provision.yaml")})
    put(folder / "work/model.pt").chmod(0o6777)
    Path("train-abc123").mkdir()
    Path("train-abc123/.gitignore").symlink_to("../provision.yaml")
    cli("pull", "train-abc123")
    assert "provision.yaml" not in files_in("train-abc123") and not Path("torch").exists()
    assert Path("provision.yaml").read_text() == "cluster: local\n"
    assert Path("train-abc123/model.pt").stat().st_mode & 0o7000 == 0


def test_names_that_another_disk_would_misread(cli, there, monkeypatch):
    monkeypatch.setattr(system, "WINDOWS", True)
    misread = ["..\\x", "C:x", "x:stream", "NUL", "con .txt", "CONOUT$", "com¹", "x.", "x ", "PROGRA~1"]
    assert [name for name in [*misread, "console.log"] if system.is_file_name(name)] == ["console.log"]
    monkeypatch.setattr(system, "WINDOWS", False)
    monkeypatch.setattr(system, "MACOS", True)
    put(there / "d/A/x")
    put(there / "d/a/y")
    assert "cannot hold a file of that name" in cli("pull", "d", expect=1).error()
    assert files_in("d") == ["A/x"]


def test_a_listing_cannot_name_the_file_in_which_another_waits(cli, there, monkeypatch):
    part = os.fsdecode(part_of("big"))
    monkeypatch.setattr(RemoteFiles, "rows", _also_listing([part, "link", 0, 0, "provision.yaml"]))
    assert part in cli("pull", ".", expect=1).error() and not Path(part).is_symlink()


def _also_listing(row, honest=RemoteFiles.rows):
    return lambda side, task, *more: [*honest(side, task, *more), *([row] if task == "walk" else [])]


@pytest.mark.parametrize("flags", [[], ["--follow-links"]])
def test_a_data_set_is_neither_pulled_nor_deleted_with_the_project(cli, there, tmp_path, flags):
    put("provision.yaml", "cluster: local\ndatasets: {data/big: /big, small: small, unlinked: /u}\n")
    for name in ("data/big/mine", "unlinked/mine", "stale", there / "small/1", there / "data/notes"):
        put(name)
    (there / "data/big").symlink_to(put(tmp_path / "big/1").parent)
    cli("pull", ".", "--delete", "--yes", *flags)
    assert files_in(".") == ["data/big/mine", "data/notes", "provision.yaml", "unlinked/mine"]
    cli("pull", "data/", ".", "--delete")
    cli("pull", "small")
    assert {"data/big/mine", "unlinked/mine", "small/1"} <= {*files_in(".")}


def test_only_logs_count_as_logs():
    names = ["catalog", "blog", "dialogs", "log", "logs", "lightning_logs", "train.log"]
    assert [*filter(looks_like_output, names)] == names[3:]
