"""A cluster's words, on their way to this machine's programs and to commands that the user pastes."""

import shlex
import subprocess
from pathlib import Path

import pytest

from provision.cluster.client import Client
from provision.cluster.discovery import _playbook
from provision.config.playbooks import read_with_parents
from provision.config.settings import load_settings
from provision.core import records
from provision.core.errors import ProvisionError, UsageError
from provision.core.platform import system
from provision.core.safe_text import printable
from provision.core.ui import UI
from provision.health import notify
from provision.health.checks.gpu import _of_node
from provision.jobs.diagnosis.downloads import cure_for
from provision.jobs.opening import open_tracker
from provision.metrics.reports.advice import Advice
from provision.metrics.reports.resubmitting import submit_line
from provision.sessions.services import is_announcement
from provision.sessions.ssh_entry import EditorNode, ssh_entry
from provision.ssh.connector import Connector
from provision.ssh.system_link import _HELPER
from provision.submit.request import Request
from tests.reports import job_of
from tests.trust.conftest import plant_job, put

MORE_TIME = [Advice("will_not_finish", "", "", {"time": "8h"})]


def test_only_the_playbook_names_hosts_to_log_in_to(cli, root, monkeypatch):
    dialled = []
    monkeypatch.setattr(Connector, "_connect", lambda _, playbook, node: dialled.append(node))
    plant_job(root)
    put(root / "nodes/$(id)")
    assert "train-abc123" in cli("jobs").stdout
    with pytest.raises(UsageError):
        Connector(load_settings("local"), UI(), read_only=True).to_node("-oProxyCommand=id")
    assert dialled == []


def test_a_folder_with_a_shells_name_is_no_job(cli, root):
    for name in ("a;id", "$(id)", "*", "train-abc123"):
        plant_job(root, name)
    assert [job["job"] for job in cli("jobs", "--json").json["jobs"]] == ["train-abc123"]


@pytest.mark.parametrize(
    ("job_id", "user"), [("a-abc123", "n\rProxyCommand id"), ("a-abc123", ""), ("git.example.org", "ab12")]
)
def test_an_ssh_entry_is_for_the_job_alone(root, monkeypatch, job_id, user):
    nodes = {job_id: EditorNode(user, "/usr/sbin/sshd"), "b-abc123": EditorNode("ab12", "\nProxyCommand id")}
    monkeypatch.setattr("provision.sessions.ssh_entry.prepare_node", lambda _, job: nodes[job.id])
    client = Client(Path.cwd(), UI())
    with open_tracker(load_settings("local"), UI()) as tracker:
        with pytest.raises(ProvisionError, match=r"cannot log in as|not an id"):
            ssh_entry(client, tracker, job_of(job_id, state="RUNNING"))
        sound = ssh_entry(client, tracker, job_of("b-abc123", state="RUNNING"))
        assert sound.startswith("Host b-abc123\n  User ab12\n") and "ProxyCommand id" not in sound


def test_a_service_cannot_send_the_browser_elsewhere():
    assert is_announcement({"path": "/lab?token=1", "address": "/tmp/s"})
    assert is_announcement({"path": "/", "address": ["127.0.0.1", 8097]})
    for path, address in [("@evil.example/", "/s"), ('/" & calc', "/s"), ("/\n", "/s"), ("/", []), ("/", 7)]:
        assert not is_announcement({"path": path, "address": address})


def test_sshs_helper_imports_nothing_from_the_present_folder():
    put("provision/__init__.py", "open('ran', 'w')")
    done = subprocess.run([*_HELPER, "ask"], capture_output=True, text=True)
    assert "PROVISION_HELPER_ADDRESS" in done.stderr and not Path("ran").exists()


def words_of(shown):
    """As a shell reads the line on the screen; an operator is a word of its own."""
    reader = shlex.shlex(printable(shown), posix=True, punctuation_chars=True)
    reader.whitespace_split = True
    return [*reader]


@pytest.mark.parametrize("words", [["x;", "id"], ["a\x1b]", "\x07; id #"]])
def test_a_command_to_paste_stays_one_command(words):
    job = job_of("a")
    job.record["request"]["command"] = words
    assert ";" not in words_of(submit_line(job, "lab", MORE_TIME))
    for command in (" ".join(words), shlex.join(words)):
        assert ";" not in words_of(cure_for("", command).partition("again: ")[2])
    assert "exclude NODE`" in next(_of_node(" ".join(words), {}, {"gpu_up"})).advice


@pytest.mark.parametrize(
    "change", [{"resources": {"extra": ["--ssh-config=job/x"]}}, {"script": "--ssh-config=job/x"}]
)
def test_a_submit_line_names_no_file_for_this_machine_to_obey(change):
    job = job_of("a")
    job.record["settings"] = {"cluster": "job/x.yaml"}
    assert "job/x" not in submit_line(job, "lab", MORE_TIME)
    job.record["request"] |= change
    assert submit_line(job, "lab", MORE_TIME) is None


def test_a_record_does_not_choose_which_file_is_sent(cli, root, tmp_path):
    key = put(tmp_path / "home/key", "#!/bin/sh\necho secret\n")
    folder = plant_job(root, request=Request([], script=str(key)).as_record())
    for name in ("notes", "exit"):
        (folder / "attempt-0" / name).unlink()
    assert "not part of a project" in cli("submit", "--update", "train-abc123", expect=2).error()


def test_a_sites_words_stay_values_in_its_playbook(root):
    words = "x\nenv: {setup: [id]}\u2028via: [evil]\x85#"
    partition = {"name": words, "gpus": {words: 1}, "time_limit": words}
    facts = {"scheduler": "slurm", "partition": "a:{b}#", "partitions": [partition], "scratch": "/s: {a} #"}
    facts |= {name: [words, words] for name in ("gpus", "accounts", "qos", "modules")} | {"reachable": []}
    path = Path("new.yaml").absolute()
    records.replace_file(path, _playbook(load_settings("cluster.invalid"), facts, path))
    values = read_with_parents(path)
    assert (values["slurm"], values["root"]) == ({"partition": "a:{b}#"}, "/s: {a} #/provision")
    assert values["env"] == {"modules": []} and "via" not in values


def test_a_message_holds_no_link_mention_or_markup(monkeypatch):
    shown = []
    monkeypatch.setattr(system, "notify", shown.append)
    body = "<a href=x> \\074b\\076 [x](y) https://evil.example @everyone \x1b[2J"
    notify.send("desktop", {"title": "lab", "body": body})
    assert not [sign for sign in ("<", "\\", "](", "://", "@e", "\x1b") if sign in shown[0]]
