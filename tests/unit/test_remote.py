"""Scripts, jobs and uploads, over a real shell on this machine."""

import os
import subprocess
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provision.cluster.cluster import read_cluster
from provision.config.settings import load_settings
from provision.core.errors import TemporaryError, UsageError
from provision.core.threads import poll
from provision.core.ui import UI
from provision.environments.activation import expanding
from provision.jobs.setup import SetupRequest, small
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh import idle_shells, ssh_config
from provision.ssh.connector import Connector
from provision.ssh.remote import LocalRemote
from provision.ssh.script import Markers, quote
from provision.transfer import upload

remote = LocalRemote()
texts = st.text(st.sampled_from("a '\"\\$`!\n*~{};&|#-é"), max_size=12)


@settings(max_examples=40)
@given(texts, st.lists(texts, max_size=3))
def test_values_stay_text(word, words):
    body = f'WORD={quote(word)} LIST={quote(words)}; eval "set -- $LIST"; printf "<%s>" "$WORD" "$@"'
    assert remote.run(body).text == "".join(f"<{each}>" for each in [word, *words])


@settings(max_examples=40)
@given(texts.filter(lambda text: "$" not in text and not text.startswith("~")))
def test_in_a_variable_only_names_are_filled_in(text):
    assert remote.run(f"X=1; printf %s {expanding(text + '${X}$(id)$$', 'me')}").text == f"{text}1$(id)$"


def test_a_script_cut_short_runs_nothing(tmp_path):
    whole = Markers().wrap("touch first\ntouch second", reads_input=False)
    for cut in (whole.index(b"touch second"), len(whole) - 30, len(whole) - 2):
        subprocess.run(["sh", "-s"], input=whole[:cut], capture_output=True)
    assert not [*tmp_path.iterdir()]


class Reusing(LocalRemote):
    def __init__(self):
        self.idle_shells, self.opened = idle_shells.IdleShells(), []

    def stream(self):
        self.opened.append(super().stream())
        return self.opened[-1]


def test_scripts_share_a_shell_and_leave_nothing_in_it(monkeypatch):
    monkeypatch.setattr(idle_shells, "IDLE_S", 60)
    monkeypatch.setattr(idle_shells, "LIFE_S", 60)
    shared, look = Reusing(), "pwd; umask; env; cat; echo ${left-}"
    first = shared.run(look).text
    assert shared.run("export left=1; cd /; umask 777; trap '' HUP; exit 3").status == 3
    assert (shared.run(look).text, len(shared.opened)) == (first, 1)

    shared.run("exit 1", stdin=b"touch unread\n")
    assert poll(lambda: len(shared.opened) == 2, bool, 30, 0.01)  # the next has started unasked
    assert shared.run("sleep 0.1; ls").text == "" and len(shared.opened) == 2
    with pytest.raises(TemporaryError, match="no answer within"):
        shared.run("sleep 1; echo late", timeout=0.1)
    assert shared.run("echo fresh").text == "fresh\n" and len(shared.opened) == 3
    assert shared.run("cat", stdin=b"input").text == "input"


@pytest.mark.parametrize("limit", ["IDLE_S", "LIFE_S"])
def test_a_shell_is_not_held_for_long(monkeypatch, limit):
    monkeypatch.setattr(idle_shells, "IDLE_S", 600)
    monkeypatch.setattr(idle_shells, limit, 0)
    (shared := Reusing()).run("true")
    assert not poll(lambda: shared.opened[0].is_running, lambda is_running: not is_running, 30, 0.01)


def test_a_deadline_and_a_lost_end_marker():
    with pytest.raises(TemporaryError, match="no answer within"):
        remote.run("sleep 30", timeout=0.2)
    with pytest.raises(TemporaryError, match="was cut"):
        remote.run("echo partial; kill -KILL 0")


def test_jump_hosts_are_dialled_in_sshs_order(write):
    text = "Host gpu\n ProxyJump me@gw,head:2222\nHost gw\n ProxyJump edge # first\n"
    text += "Host edge\n ProxyJump none\nHost head\n ProxyJump ignored\n"
    chain = ssh_config.chain_to("gpu", "you", write("config", text))
    assert [(hop.alias, hop.port) for hop in chain] == [("edge", 22), ("gw", 22), ("head", 2222), ("gpu", 22)]
    assert (chain[1].user, chain[3].user) == ("me", "you")


@pytest.mark.parametrize(
    ("text", "cause"), [("Host *\n ProxyJump a\nHost a\n", "circle|loop"), ("Hostnme x\n", "line 1")]
)
def test_a_bad_ssh_configuration(write, text, cause):
    with pytest.raises(UsageError, match=cause):
        ssh_config.chain_to("gpu", None, write("config", text))


def test_an_upload_resumes_and_is_checked(write, tmp_path, monkeypatch):
    monkeypatch.setattr(upload, "PIECE_MIB", 1)
    file, folder = write("big.whl", os.urandom(3_500_000)), str(tmp_path / "far")

    class Counting(LocalRemote):
        def __init__(self, pieces):
            self.pieces = pieces

        def run(self, body, timeout=60, stdin=None):
            self.pieces -= stdin is not None
            if self.pieces < 0:
                raise TemporaryError("cut", "")
            return super().run(body, timeout, stdin)

    with pytest.raises(TemporaryError):
        upload.upload(Counting(2), [file], folder, UI())
    (part,) = tmp_path.glob("far/*/*")
    (target,) = upload.upload(Counting(2), [file], folder, UI())
    assert (tmp_path / target).read_bytes() == file.read_bytes()
    assert upload.upload(Counting(0), [file], folder, UI()) == [target]

    (tmp_path / target).unlink()
    part.write_bytes(bytes(2 << 20))
    with pytest.raises(Exception, match="damaged"):
        upload.upload(remote, [file], folder, UI())
    assert not [*tmp_path.glob("far/*/*")]


def test_an_upload_that_another_command_finishes_first_succeeds(write, tmp_path):
    class Overtaken(LocalRemote):
        def run(self, body, timeout=60, stdin=None):
            rival = 'chmod() { mv "$2" "${2%.part}" && command chmod "$@"; }'
            return super().run(f"{rival}\n{body}", timeout, stdin)

    (target,) = upload.upload(Overtaken(), [write("tool", "whole")], str(tmp_path / "far"), UI())
    assert (tmp_path / target).read_text() == "whole"


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # jobs start a login shell
    settings = load_settings("local", {"root": str(tmp_path / "root")})
    return lambda: read_cluster(settings, Connector(settings, UI(), read_only=True), remote, UI())


def test_a_key_makes_two_submits_one_job_and_a_doubled_start_runs_once(cluster, tmp_path):
    request = SetupRequest("probe", "key", "echo ran >>../../count; echo why; exit 3", small(1))
    views = [cluster(), cluster()]
    for each in views:
        each.setup_jobs.ensure(request, each.scheduler, lambda job: True)
    first, second = (each.setup_jobs.wait(["key"], 0)["key"] for each in views)
    assert (first.id, first.status.exit_code, first.log_tail.splitlines()[-1]) == (second.id, 3, "why")
    subprocess.run(
        ["bash", tmp_path / "root/jobs" / first.id / "run.sh"], capture_output=True, start_new_session=True
    )
    assert (tmp_path / "root/count").read_text() == "ran\n"


def test_a_killed_job_is_lost_and_takes_its_children_with_it(cluster, tmp_path):
    command = "kill -KILL $$; while :; do echo alive >>../../beats; sleep 0.1; done"
    view = cluster()
    job = view.setup_jobs.run(SetupRequest("install", "key", command, small(1)), view.scheduler, 0)
    assert (job.state, job.has_exited) == ("NODE_FAIL", False)
    time.sleep(1.5)
    beats = (tmp_path / "root/beats").read_text()
    time.sleep(0.3)
    assert (tmp_path / "root/beats").read_text() == beats


@pytest.mark.parametrize("numbers", [[], [0], [0, 1], [2], [0, 2], [0, 9, 11]])
def test_the_latest_attempt_is_found_past_launches_that_failed(tmp_path, numbers):
    for number in numbers:
        (tmp_path / f"attempt-{number}").mkdir()
    output = remote.run(f"{ATTEMPT_FUNCTIONS}\nsection latest; latest_attempt {quote(str(tmp_path))}")
    assert output.section("latest") == f"{tmp_path}/attempt-{max(numbers, default=0)}"
