"""Watching again over SSH: what the daemon logs in to by itself, what it never tries, and when it logs out."""

# ruff: noqa: F811 - fixtures that are imported

import subprocess
import time
from contextlib import contextmanager, nullcontext

import psutil
import pytest

from provision.core import records
from tests.acceptance.local import (  # noqa: F401
    TWO_LOSSES,
    before_upgrade,
    losses,
    messages_to,
    open_release,
)
from tests.lab import sshd, topology
from tests.lab.machines import wait_until

SCRIPT = ["--gpus", "0", "--", "sh", "-c", TWO_LOSSES.format("~/go")]


def attempts(lab, user, host):
    """All that its sshd has logged about letting this user in."""
    words = ("Accepted", "Failed", "Partial", "Postponed", "authenticating user")
    lines = lab.sshd_log(host).splitlines()
    return [line for line in lines if f" {user.name} " in line and any(word in line for word in words)]


def connections(laptop):
    daemon = psutil.Process(laptop.json("status")["daemon"]["pid"])
    return [
        each for each in daemon.net_connections("tcp") if each.raddr and each.raddr.ip == topology.BASTION
    ]


def until_state(laptop, cluster, state):
    wait_until(lambda: laptop.state(cluster)["state"] == state, f"{cluster} to be {state}")


def last_job(laptop):
    (record,) = laptop.home.glob("state/clusters/*.json")
    return records.load(record)["jobs"][-1]


@contextmanager
def ssh_agent(user, path):
    with subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(path.exists, "the ssh agent")
            subprocess.run(["ssh-add", "-q", user.key], env={"SSH_AUTH_SOCK": str(path)}, check=True)
            yield str(path)
        finally:
            agent.terminate()


@pytest.mark.parametrize("release", ["this", "open"])
def test_it_logs_in_for_an_unfinished_job_and_out_when_nothing_is_left(
    lab, monitored, on_slurm, open_release, release
):
    laptop, user = monitored, on_slurm.user
    with messages_to(laptop) as titles:
        with before_upgrade(laptop, open_release) if release == "open" else nullcontext():
            job = on_slurm.monitor().submit(*SCRIPT)
            laptop.run("daemon", "stop")
        laptop.run("daemon", "start")
        wait_until(lambda: losses(laptop, job) == ["1"], "the first loss")
        assert laptop.state("login")["watched"] and connections(laptop)
        on_slurm.release("go")
        wait_until(
            lambda: losses(laptop, job) == ["1", "2"] and titles, "the second loss, and the message", 120
        )
        assert titles == [f"login: {job} finished"]
    laptop.run("daemon", "stop")
    user.run(f"touch -d -1hour .provision/jobs/{job}/attempt-0/exit")  # its last lines have had time to show
    (note,) = laptop.home.glob(f"state/spool/*/units/{job}@0/unit.json")
    records.save(note, records.load(note) | {"ended_ms": None})
    laptop.run("daemon", "start")
    until_state(laptop, "login", "not connected")
    wait_until(lambda: not connections(laptop), "the login to be closed")
    before = attempts(lab, user, "bastion")
    laptop.run("daemon", "stop")
    laptop.run("daemon", "start")
    time.sleep(5)
    assert attempts(lab, user, "bastion") == before


@pytest.mark.parametrize("flags", [[], ["--no-daemon"]], ids=["daemon", "no-daemon"])
def test_a_login_that_takes_a_code_is_never_tried_and_resumes_with_login(lab, monitored, on_slurm, flags):
    laptop, user = monitored, on_slurm.user
    user.write_ssh_config(f"Host bastion\n  Port {topology.TOTP}")
    laptop.answering(
        on_slurm.monitor().arguments(*flags, *SCRIPT), ("One-time password", user.totp(time.time()))
    )
    before = attempts(lab, user, "bastion")
    for _ in range(2):
        laptop.run("daemon", "stop")
        laptop.run("daemon", "start")
        until_state(laptop, "login", "needs login")
    assert (
        not laptop.state("login")["watched"]
        and "login needs `provision login`" in laptop.run("status").stdout
    )
    assert attempts(lab, user, "bastion") == before
    on_slurm.release("go")
    laptop.answering(["login", "login"], ("One-time password", user.totp(time.time() + 60)))
    wait_until(lambda: losses(laptop, last_job(laptop)) == ["1", "2"], "the losses")
    assert laptop.state("login")["watched"]


def test_a_refused_login_is_not_retried_after_a_stop_and_a_new_key_resumes_it(lab, monitored, on_slurm):
    laptop, user = monitored, on_slurm.user
    job = on_slurm.monitor().submit(*SCRIPT)
    user.authorize()
    for _ in range(2):
        laptop.run("daemon", "stop")
        laptop.run("daemon", "start")
        until_state(laptop, "login", "needs login")
    time.sleep(5)
    assert lab.sshd_log("bastion").count(f"Failed publickey for {user.name} ") == 1
    user.authorize(key := sshd.make_key(user.laptop / "new-key"))
    user.write_ssh_config(f"IdentityFile {key}")
    on_slurm.release("go")
    laptop.run("login", "login")
    wait_until(lambda: losses(laptop, job) == ["1", "2"], "the losses")


def test_the_ssh_agent_may_have_moved(monitored, on_slurm, tmp_path_factory):
    laptop, user, sockets = monitored, on_slurm.user, tmp_path_factory.mktemp("a")
    with ssh_agent(user, sockets / "1") as first, ssh_agent(user, sockets / "2") as second:
        user.key.rename(user.laptop / "aside")
        try:
            laptop.environment["SSH_AUTH_SOCK"] = first
            on_slurm.monitor().submit(*SCRIPT)
            laptop.run("daemon", "stop")
            (sockets / "1").unlink()
            laptop.environment["SSH_AUTH_SOCK"] = second
            laptop.run("daemon", "start")
            until_state(laptop, "login", "connected")
        finally:
            (user.laptop / "aside").rename(user.key)


def test_a_node_with_its_own_home_and_password_holds_up_no_other(lab, monitored, on_bare):
    laptop, user = monitored, on_bare.user
    lab.set_password(user, "gpu2")
    user.write_ssh_config(f"Host gpu2\n  Port {topology.PASSWORD}")
    keys = {"host": "login", "scheduler": "ssh", "nodes": "gpu[1-2]", "root": "/tmp/{user}/provision"}
    on_bare.monitor().cluster = laptop.playbook("pool", **keys)
    laptop.answering(on_bare.arguments("--node", "gpu2", *SCRIPT), ("assword: ", user.password))
    guarded, plain = last_job(laptop), on_bare.submit("--node", "gpu1", *SCRIPT)
    laptop.run("daemon", "stop")
    before = attempts(lab, user, "gpu2")
    on_bare.release("go")
    laptop.run("daemon", "start")
    wait_until(lambda: losses(laptop, plain) == ["1", "2"], "the losses of the node that takes a key")
    state = laptop.state("pool")
    assert state["state"] == "needs login" and "gpu2" in state["detail"] and not state["watched"]
    assert attempts(lab, user, "gpu2") == before
    laptop.answering(["login", "pool"], ("assword: ", user.password))
    wait_until(lambda: losses(laptop, guarded) == ["1", "2"], "the losses of the other")
    assert laptop.state("pool")["watched"]


def test_the_open_release_s_daemon_gives_way_even_with_a_second_factor(
    lab, monitored, on_slurm, open_release
):
    laptop, user = monitored, on_slurm.user
    user.write_ssh_config(f"Host bastion\n  Port {topology.TOTP}")
    with before_upgrade(laptop, open_release):
        laptop.answering(on_slurm.monitor().arguments(*SCRIPT), ("One-time password", user.totp(time.time())))
        old, before = laptop.json("status")["daemon"]["pid"], attempts(lab, user, "bastion")
    until_state(laptop, "login", "needs login")
    assert laptop.json("status")["daemon"]["pid"] != old and attempts(lab, user, "bastion") == before


def test_a_password_that_the_open_release_forgot_about_is_never_guessed(
    lab, monitored, on_slurm, open_release
):
    laptop, user = monitored, on_slurm.user
    lab.set_password(user, "login")
    user.write_ssh_config(f"Host login\n  Port {topology.PAM_PASSWORD}")
    with before_upgrade(laptop, open_release):
        laptop.answering(on_slurm.monitor().arguments(*SCRIPT), ("assword: ", user.password))
        laptop.run("daemon", "stop")
    before, logins = len(attempts(lab, user, "login")), len(lab.logins(user, "bastion"))
    for _ in range(2):
        laptop.run("daemon", "start")
        until_state(laptop, "login", "needs login")
        laptop.run("daemon", "stop")
    assert len(lab.logins(user, "bastion")) == logins + 1
    assert not [line for line in attempts(lab, user, "login")[before:] if "keyboard-interactive" in line]


def test_a_user_name_that_the_open_release_did_not_keep_is_never_guessed(
    lab, monitored, on_slurm, open_release
):
    laptop, user, other = monitored, on_slurm.user, lab.add_user()
    user.write_ssh_config(f"Host login\n  User {other.name}")
    with before_upgrade(laptop, open_release):
        job = on_slurm.monitor().submit("--user", user.name, *SCRIPT)
        laptop.run("daemon", "stop")
    laptop.run("daemon", "start")
    until_state(laptop, "login", "needs login")
    on_slurm.release("go")
    laptop.run("login", "login", "--user", user.name)
    wait_until(lambda: losses(laptop, job) == ["1", "2"], "the losses")
    assert not attempts(lab, other, "login")
