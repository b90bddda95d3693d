"""An editor on the GPU: the ssh entry, the edits that come back, and `open code`."""

import os
import socket
import subprocess
import time
from pathlib import Path

import pexpect
import pytest

from tests.acceptance.test_interactive import PLAIN, answers, get, listening_ports, typed
from tests.acceptance.test_views import browser  # noqa: F401
from tests.lab import topology
from tests.lab.machines import file_on, on, run, wait_until


class Entry:
    """The system's ssh, with nothing but what provision wrote."""

    def __init__(self, job, config):
        self.job, self.options = job, ["-F", str(config), "-o", "BatchMode=yes"]

    @classmethod
    def printed(cls, laptop, *flags):
        opened = laptop.json("shell", "--ssh-entry", *flags)
        (laptop.folder / "entry").write_text(opened["ssh_entry"])
        return cls(opened["job"], laptop.folder / "entry")

    def ssh(self, command, *options, **more):
        return run("ssh", *self.options, *options, self.job, command, timeout=90, **more)

    def sftp(self, commands):
        return run("sftp", *self.options, "-b", "-", self.job, input=commands, timeout=90)


def holds(path, text):
    return path.exists() and path.read_text() == text


@pytest.fixture
def project(laptop):
    laptop.work_in("my project")
    laptop.write("train.py", "first\n")
    return laptop.cwd


def test_the_entry_leads_into_the_job(anywhere, project, tmp_path):
    laptop, user = anywhere.laptop, anywhere.user
    user.write_ssh_config(f"Host login bare\n  Port {topology.NO_FORWARDING}")
    user.run(
        "echo 'case $- in *i*) CUDA_VISIBLE_DEVICES=9 PATH=/other:$PATH; esac' >>.bashrc", anywhere.cluster
    )
    laptop.environment["TOKEN"] = secret = "two\nlines $x 'q'"
    entry = Entry.printed(laptop, "--cluster", anywhere.cluster, *PLAIN, "--secret", "TOKEN")
    node = anywhere.show(entry.job)["node"] if anywhere.cluster == "login" else "bare"

    said = entry.ssh(
        'echo $(uname -n) $CUDA_VISIBLE_DEVICES $PROVISION_JOB $(ls) ~ "$TOKEN"; exit 3', check=False
    )
    expected = f"{node} 0 {entry.job} train.py /home/{user.name} {secret}\n"
    assert (said.stdout, said.stderr, said.returncode) == (expected, "", 3)

    terminal = pexpect.spawn("ssh", [*entry.options, entry.job], encoding="utf-8", timeout=60)
    terminal.expect(r"\$ $")
    typed(terminal, "echo gpu=$CUDA_VISIBLE_DEVICES first=${PATH%%:*}.", r"gpu=0 first=(?!/other)/\S+\.")
    typed(terminal, "sh -c 'echo sleep$0; exec sleep 100' ing", "sleeping")
    terminal.sendintr()
    typed(terminal, "echo status=$?", "status=130")
    assert node == "bare" or "provision" in on("login", "squeue -hs -o %j").stdout
    assert not listening_ports(node, user)

    (tmp_path / "blob").write_bytes(blob := os.urandom(3 << 20))
    entry.sftp(f"put {tmp_path}/blob blob\nget blob {tmp_path}/back\n")
    assert (tmp_path / "back").read_bytes() == blob
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = [f"-L{port}:127.0.0.1:8124", entry.job, "exec python3 -m http.server -b 127.0.0.1 8124"]
    forwarding = subprocess.Popen(["ssh", *entry.options, *server], stdin=subprocess.DEVNULL)
    try:
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/"), "the forwarded port")
        assert get(f"http://127.0.0.1:{port}/blob").content == blob
        laptop.run("cancel", entry.job)
        terminal.expect(pexpect.EOF)
        forwarding.wait(60)
    finally:
        forwarding.kill()
    wait_until(lambda: not listening_ports(node, user), "what was started through the entry to end")
    assert "only a running job can be entered" in entry.ssh("true", check=False).stderr


def test_the_entry_needs_no_second_code_and_takes_only_its_own_keys(on_slurm, project, tmp_path):
    laptop, user = on_slurm.laptop, on_slurm.user
    user.write_ssh_config(f"Host bastion\n  Port {topology.TOTP}")
    laptop.answering(["login", "login"], ("One-time password.*: ", user.totp(time.time())))
    entry = Entry.printed(laptop, "--cluster", "login", *PLAIN)
    assert entry.ssh("uname -n").stdout == "gpu1\n"

    (tmp_path / "hosts").write_text(f"{entry.job} {Path(f'{user.key}.pub').read_text()}")
    wrong_host = entry.ssh("true", "-o", f"UserKnownHostsFile={tmp_path}/hosts", check=False)
    assert "Host key verification failed" in wrong_host.stderr
    lines = (laptop.folder / "entry").read_text().splitlines()
    (tmp_path / "other").write_text("\n".join(line for line in lines if "IdentityFile" not in line))
    wrong_key = Entry(entry.job, tmp_path / "other").ssh("true", "-i", user.key, check=False)
    assert "Permission denied (publickey)" in wrong_key.stderr
    wait_until(
        lambda: not [*file_on("gpu1", "/tmp").glob("provision-*/host_key")], "the keys to leave the node"
    )

    laptop.run("daemon", "stop")
    assert "provision login" in entry.ssh("true", check=False).stderr


def test_a_file_edited_through_the_entry_reaches_the_laptop(on_slurm, project, tmp_path):
    laptop = on_slurm.laptop
    laptop.write("both.py", "first\n")
    entry = Entry.printed(laptop, "--cluster", "login", *PLAIN)

    editor = subprocess.Popen(["ssh", *entry.options, entry.job], stdin=subprocess.PIPE, text=True)
    try:
        editor.stdin.write("echo second >train.py; mkdir models; echo new >models/net.py\n")
        editor.stdin.flush()
        wait_until(lambda: holds(project / "models/net.py", "new\n"), "an edit to come while connected")
        assert holds(project / "train.py", "second\n")
    finally:
        editor.communicate(timeout=60)
    (tmp_path / "saved").write_text("third\n")
    entry.sftp(f"put {tmp_path}/saved train.py\n")
    wait_until(lambda: holds(project / "train.py", "third\n"), "an edit by sftp to come")

    laptop.write("both.py", "the laptop's\n")
    assert "conflict in both.py" in entry.ssh("echo theirs >both.py").stderr
    assert entry.ssh("cat both.py").stdout == "theirs\n" and holds(project / "both.py", "the laptop's\n")
    submitted = laptop.json(*on_slurm.arguments("--gpus", "0", "--", "cat", "train.py", "both.py"))
    assert ["conflict in both.py" in each for each in submitted["warnings"]] == [True]
    assert on_slurm.output(submitted["job"]) == "third\nthe laptop's\n"


def install_vs_code(laptop):
    """A stand-in that writes down how it was started."""
    program = laptop.folder / "bin/code"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@" >"$0.started"\n')
    program.chmod(0o755)
    laptop.environment["PATH"] = f"{program.parent}:{laptop.environment['PATH']}"
    return program.with_suffix(".started")


def test_open_code_starts_the_laptops_editor_with_consent(veteran):
    laptop = veteran
    laptop.playbook("lab", host="login", slurm={"partition": "gtx1060"})
    started = install_vs_code(laptop)
    laptop.work_in("project")
    laptop.write("train.py", "first\n")
    config = laptop.folder / "home/.ssh/config"
    config.parent.mkdir()
    config.write_text(own := "Host *\n  User somebody\n")
    flags = ["open", "code", "--cluster", "lab", "--no-monitor"]
    assert "--yes" in laptop.run(*flags, expect=2).error() and holds(config, own)
    assert not laptop.json("jobs", "--cluster", "lab")["jobs"]

    opened = laptop.json(*flags, "--yes")
    address = f"vscode-remote://ssh-remote+{opened['job']}{opened['folder']}"
    assert started.read_text().split() == ["--folder-uri", address]
    check = "import os, torch; print(os.uname()[1], os.environ['CUDA_VISIBLE_DEVICES'], torch.ones(3).sum().item())"
    entry = Entry(opened["job"], config)
    # As VS Code asks for a terminal's variables.
    assert entry.ssh(f'$SHELL -i -l -c "python -c \\"{check}\\""').stdout == "gpu1 0 3.0\n"
    entry.ssh("echo second >train.py")
    wait_until(lambda: holds(laptop.cwd / "train.py", "second\n"), "the edit to reach the laptop")
    assert laptop.json(*flags)["job"] == opened["job"]
    assert config.read_text().count("Include") == 1 and config.read_text().endswith(own)
    assert [each["name"] for each in laptop.json("open", "list")["services"]] == ["code"]
    assert laptop.json("open", "stop", "code")["stopped"] == [opened["job"]]


@pytest.fixture
def no_sshd(lab):
    on("gpu1", "chmod o-x /usr/sbin/sshd")
    yield
    on("gpu1", "chmod o+x /usr/sbin/sshd")


def test_code_server_takes_over_where_the_node_has_no_sshd(veteran, no_sshd, browser):  # noqa: F811
    laptop, user = veteran, veteran.user
    started = install_vs_code(laptop)
    user.run("echo 'case $- in *i*) CUDA_VISIBLE_DEVICES=9; esac' >>.bashrc")
    laptop.work_in("my project")
    train = laptop.write("train.py", "first\n")
    flags = ["open", "code", "--cluster", "login", *PLAIN, "--yes"]
    result = laptop.run(*flags, "--json")
    opened, base = result.json, result.json["url"].partition("?")[0]
    assert "gpu1 has no sshd program" in result.stderr and not started.exists()
    assert get(base).status_code == get(f"{base}?token=0").status_code == 403

    page = browser.new_page(viewport={"width": 1360, "height": 900})
    page.route(lambda url: not url.startswith(base), lambda route: route.abort())
    page.set_default_timeout(90_000)
    page.goto(opened["url"])
    page.get_by_role("treeitem", name="train.py").click()
    page.locator(".view-line", has_text="first").click()
    page.keyboard.press("End")
    page.keyboard.type("_and_second")
    page.keyboard.press("Control+s")
    wait_until(lambda: holds(train, "first_and_second\n"), "the edit to reach the laptop")
    page.keyboard.press("Control+Shift+`")

    def terminal_answers():
        """What is typed before its shell has started can be lost."""
        page.locator(".terminal-wrapper .xterm").click()
        page.keyboard.type("\necho $(uname -n) $CUDA_VISIBLE_DEVICES $PROVISION_JOB $XDG_DATA_HOME >~/seen\n")
        page.wait_for_timeout(1000)
        return holds(user.home / "seen", f"gpu1 0 {opened['job']}\n")

    wait_until(terminal_answers, "the terminal to have the job's variables", 120)
    page.close()

    assert not listening_ports("gpu1", user)
    assert laptop.json(*flags, "--editor", "browser")["url"] == opened["url"]
    assert "no sshd" in laptop.run("shell", "--ssh-entry", "--job", opened["job"], expect=1).error()
    laptop.run("open", "stop", "code")
    assert not answers(opened["url"])
    assert {*user.files_at_home()} <= {".provision", ".bashrc", ".bash_history", "seen"}
    assert "tools/" not in laptop.run("clean", "--cluster", "login", "--dry-run").stdout
