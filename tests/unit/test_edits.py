"""Which edits come back from a project's folder, with this machine as the cluster."""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from provision.config.settings import load_settings
from provision.core import records
from provision.core.errors import TemporaryError, UsageError
from provision.core.ui import UI
from provision.projects.checkout import known_id
from provision.sessions import desktop, services, ssh_proxy
from provision.sessions.ssh_entry import entries_folder
from provision.ssh.remote import LocalRemote
from provision.transfer import editors, sides
from provision.transfer.edits import Edits
from tests.trust.conftest import files_in, put, root  # noqa: F401

RUN = ["run", "--no-env", "--no-monitor", "--", "true"]
SUBMIT = ["submit", "--no-env", "--no-monitor", "--gpus", "0", "--dry-run", "--json", "--", "true"]


@pytest.fixture
def there(cli, root):  # noqa: F811
    subprocess.run(["git", "init", "-q"], check=True)
    for name in ("train.py", "pkg/net.py"):
        put(name, "first")
    put(".gitignore", "scratch/\nlocal_*\n")
    assert cli(*RUN).status == 0
    return root / "projects/lab"


@pytest.fixture
def editor(there, root):  # noqa: F811
    """One whose job has just ended."""
    checkout = known_id(load_settings("local").checkout)
    editor = editors.Editor("code-abc123", f"{root}/gone", "local", str(root), None, "lab", checkout, None)
    editor.save()
    return editor


def pull(editor):
    return editor.pull(LocalRemote(), editor.settings(), UI())


def test_edits_and_new_source_files_come_back_and_nothing_else(there, editor):
    wanted = ["new/deep/loss.py", "pkg/net.py", "pkg/new.py", "requirements.txt"]
    others = [
        "model.pt",
        "results.json",
        "new/table.json",
        "outputs/1/config.yaml",
        "scratch/a.py",
        "local_a.py",
    ]
    others += ["clone/.git/HEAD", "clone/a.py", "env/pyvenv.cfg", "env/a.py", "secrets.yaml", ".vscode/a.py"]
    for name in (*wanted, *others):
        put(there / name, "edited")
    (there / "link.py").symlink_to("train.py")
    assert pull(editor).pulled == wanted
    assert [name for name in files_in(".") if Path(name).read_bytes() == b"edited"] == wanted
    assert editors.known_editors() == []


def test_a_trial_runs_files_do_not_become_code(there, editor):
    put(there / "baseline/args.yaml"), put(there / "multirun/1/0/.hydra/config.yaml")
    assert pull(editor).pulled == []
    for name in ("metrics.json", "hparams.yaml", "notes.md", "last.ckpt", "train.py", "code/pkg/net.py"):
        put(there / "baseline" / name), put(there / "outputs" / name)
    put(there / "metrics.json"), put(there / "pkg/test_predictions.txt")
    assert pull(editor) == Edits()


def test_code_comes_back_whatever_its_folder_is_called(there, editor):
    wanted = ["conf/config.yaml", "conf/experiments/big.yaml", "experiments/b/train.py", "pkg/chat.jinja"]
    wanted += ["pkg/logs/__init__.py", "pkg/logs/net.py", "sweeps/lr.yaml", "tok/tok.py", "tok/vocab.json"]
    for name in (*wanted, "experiments/1/config.yaml", "experiments/1/model.pt"):
        put(there / name)
    assert pull(editor).pulled == wanted


def test_a_trial_run_does_not_replace_this_machines_results(cli, there, editor):
    results = ["figs/table.csv", "results.json", "results/acc.txt"]
    for name in (*results, "vocab.json"):
        put(name, "real")
    cli(*RUN)
    for name in (*results, "vocab.json"):
        put(there / name, "a trial's")
    assert pull(editor) == Edits(["vocab.json"], results)
    assert {Path(name).read_text() for name in results} == {"real"}
    assert "results.json" in cli(*SUBMIT).json["warnings"][0]


def test_a_script_that_was_pulled_by_name_is_followed(cli, there, editor):
    put(there / "runs/a/train.py", "first")
    cli("pull", "runs")
    put(there / "runs/a/train.py", "second")
    assert pull(editor).pulled == ["runs/a/train.py"]


def test_a_conflict_keeps_both_sides_until_the_user_chooses(cli, there, editor):
    put("train.py", "mine"), put("new.py", "mine")
    put(there / "train.py", "theirs"), put(there / "new.py", "theirs")
    os.utime(there / "new.py", (1, 1))
    edits = pull(editor)
    assert edits.left == edits.conflicts == ["new.py", "train.py"]
    for name in ("new.py", "train.py"):
        assert (Path(name).read_text(), (there / name).read_text()) == ("mine", "theirs")
    assert "train.py: changed both here and on the cluster" in cli(*SUBMIT).json["warnings"][0]
    cli("push", "--overwrite", "train.py"), cli("pull", "--overwrite", "new.py")
    assert cli(*SUBMIT).json["warnings"] == []


def test_what_changed_only_here_is_left_alone(there, editor):
    put("train.py", "mine"), Path("pkg/net.py").unlink()
    (there / "train.py").touch()
    assert pull(editor) == Edits()
    assert Path("train.py").read_text() == "mine" and not Path("pkg/net.py").exists()


def test_a_pulled_file_is_code_from_then_on(cli, there, editor):
    put(there / "a.py"), put(there / "b.py")
    pull(editor)
    put("a.py", "mine"), Path("b.py").unlink()
    assert pull(editor).pulled == []
    assert "warning" not in cli(*RUN).stderr
    assert (there / "a.py").read_text() == "mine" and not (there / "b.py").exists()


def test_a_submit_names_the_edits_that_it_ignores(cli, there, editor):
    put(there / "provision.yaml", "cluster: other\n"), (there / "train.py").unlink()
    pull(editor)
    edited, deleted = cli(*SUBMIT).json["warnings"]
    assert "`provision pull provision.yaml`" in edited and "still gets train.py" in deleted
    assert Path("provision.yaml").read_text() == "cluster: local\n" and Path("train.py").exists()


def test_a_submit_to_another_cluster_names_them_too(cli, there, editor, tmp_path):
    other = put(tmp_path / "other.yaml", f"{{transport: local, scheduler: ssh, root: {tmp_path}/other}}")
    put(there / "train.py", "edited")
    (warning,) = cli("submit", "--cluster", str(other), *SUBMIT[1:]).json["warnings"]
    assert "`provision pull train.py --cluster local`" in warning


def test_a_connection_that_ends_with_its_job_pulls_the_last_edits(cli, there, editor, monkeypatch):
    job = cli(*(word for word in SUBMIT if word != "--dry-run")).json["job"]
    cli("wait", job)
    replace(editor, job=job).save()
    entry = dict.fromkeys(["no_daemon", "ssh_config", "user", "via", "sshd"])
    records.save(
        entries_folder() / job / "entry.json", entry | {"workdir": str(Path.cwd()), "cluster": "local"}
    )

    def cut(*_):
        put(there / "train.py", "last words")
        raise TemporaryError("the connection to gpu1 was cut", "run this again: it resumes")

    monkeypatch.setattr(ssh_proxy, "_serve", cut)
    with pytest.raises(UsageError, match="has ended as COMPLETED"):
        ssh_proxy.connect(job)
    assert Path("train.py").read_text() == "last words"


def test_a_project_that_had_no_editor_is_not_looked_at(cli, there, monkeypatch):
    looks = []
    monkeypatch.setattr(sides, "open_transfer", lambda *arguments, **_: looks.append(arguments))
    put(there / "train.py", "edited")
    assert cli(*SUBMIT).json["warnings"] == [] and looks == []


def test_the_clusters_record_reaches_no_other_file(there, editor):
    names = ["../outside.py", ".git/config", ".env", "local_settings.py"]
    record = json.loads((path := there.with_name(".lab.record")).read_text())
    for name in names:
        status = put(name, "mine").stat() if name != ".git/config" else Path(name).stat()
        record["code"][name] = [status.st_size, status.st_mtime_ns, ""]
        put(there / name, "from the cluster")
    path.write_text(json.dumps(record))
    assert pull(editor).pulled == []
    assert "from the cluster" not in [Path(name).read_text() for name in names]


def test_stopping_the_editor_spares_another_projects(monkeypatch):
    about = {"role": "shell", "record": {"command": services.EDITOR_LABEL}, "is_over": False}
    jobs = [SimpleNamespace(id=name, is_ours=name == "ours", **about) for name in ("ours", "theirs")]
    tracker = SimpleNamespace(read=lambda recent: jobs, ui=UI())
    monkeypatch.setattr(services, "cancel", lambda _, job: job.id)
    monkeypatch.setattr(services.tunnels, "close_tunnels", lambda _: None)
    stopped = [services.stop_services(tracker, word) for word in ("code", "theirs", "all")]
    assert stopped == [["ours"], ["theirs"], ["ours", "theirs"]]


class Agreeing(UI):
    def ask(self, kind, text):
        return "yes"


def test_the_include_goes_first_in_a_linked_config_and_only_with_consent(root):  # noqa: F811
    real = put(Path.home() / "dotfiles/ssh", own := "Host a\r\n  User b\r\n")
    real.chmod(0o640)
    (Path.home() / ".ssh").mkdir()
    (link := Path.home() / ".ssh/config").symlink_to(real)
    editor = desktop.DesktopEditor("cursor", "cursor")
    with pytest.raises(UsageError):
        desktop.ensure_include(editor, UI())
    assert real.read_bytes() == own.encode()
    desktop.ensure_include(editor, Agreeing())
    desktop.ensure_include(editor, UI())
    first, _, rest = real.read_bytes().partition(b"\n\n")
    assert first.startswith(b"Include ") and rest == own.encode()
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640


def test_an_editor_that_is_named_must_be_there(tmp_path, monkeypatch):
    put(tmp_path / "bin/cursor", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert desktop.find_editor(None).title == "Cursor" and desktop.find_editor("browser") is None
    with pytest.raises(UsageError, match="no `code`"):
        desktop.find_editor("code")
