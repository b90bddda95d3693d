"""The daemon: one login for everything, kept safe, and lost gracefully."""

import json
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.acceptance.local import processes_of
from tests.lab import topology
from tests.lab.machines import on, run, wait_until


@contextmanager
def silent_link():
    """The bastion's answers vanish, as when a laptop sleeps or a VPN drops: no reset, no error."""
    on("bastion", f"ip route add blackhole {topology.LAPTOP}/32")
    try:
        yield
    finally:
        on("bastion", f"ip route delete blackhole {topology.LAPTOP}/32")


def cut_connections(user):
    """Ends this user's sessions on the bastion, by the ids that its sshd has for them."""
    on("bastion", f"kill $(ps -o pid= -u {user.name})")


def daemon_of(laptop):
    return psutil.Process(laptop.json("status")["daemon"]["pid"])


def log_in_with_code(laptop, user, cluster):
    laptop.answering(["login", cluster], ("One-time password", user.totp(time.time())))


@pytest.mark.long
def test_one_code_for_a_provision_ten_commands_and_a_scheduled_check(lab, veteran):
    user, before = veteran.user, len(lab.logins(veteran.user, "bastion"))
    user.write_ssh_config(f"Host bastion\n  Port {topology.TOTP}")
    arguments = ["--cluster", "login", "--proof", "cpu"]
    screen = veteran.answering(arguments, ("One-time password", user.totp(time.time())))
    assert screen.count("One-time password") == 1 and "Started the daemon" in screen
    for command in (
        ["env"],
        ["doctor"],
        ["clean", "--dry-run"],
        ["login"],
        [*arguments[:2], "--proof", "none", "--no-monitor"],
    ) * 2:
        veteran.run(*command)  # with no terminal, a prompt would be a failure

    # Metrics that appear on the cluster arrive with no command at all.
    record = {
        "format": 1,
        "time_ms": int(time.time() * 1000),
        "node": "gpu1",
        "source": "log",
        "values": {"late": 7},
    }
    spool = ".provision/jobs/mine/attempt-0/spool"
    user.run(f"mkdir -p {spool}; echo '{json.dumps(record)}' >{spool}/a.jsonl")
    wait_until(
        lambda: time.sleep(2) or (veteran.state("login")["last_check"] and veteran.query('{name="late"}')),
        "a scheduled check",
        150,
    )
    methods = [line.split()[1] for line in lab.logins(user, "bastion")[before:]]
    assert methods.count("keyboard-interactive/pam") == 1


@pytest.mark.long
def test_a_silently_dead_link_is_noticed_and_only_what_needs_no_prompt_comes_back(lab, user, laptop):
    user.write_ssh_config(f"Host guarded\n  HostName {topology.BASTION}\n  Port {topology.TOTP}")
    laptop.run("login", laptop.playbook("by-fabric", host="login", transport="fabric"))
    laptop.run("login", laptop.playbook("by-ssh", host="login", transport="ssh"))
    log_in_with_code(laptop, user, "guarded")

    def states():
        return {each["name"]: each["state"] for each in laptop.json("status")["clusters"]}

    with silent_link():
        started = time.monotonic()
        command = laptop.start("env", "--cluster", "by-fabric")
        wait_until(lambda: "connected" not in states().values(), "the dead links to be noticed", 30)
        assert command.wait(30 - (time.monotonic() - started)) == 75
    expected = {"by-fabric": "connected", "by-ssh": "connected", "guarded": "needs login"}
    wait_until(lambda: states() == expected, "the logins to come back", 90)
    assert lab.sshd_log("bastion").count(f"Partial publickey for {user.name} ") == 1
    assert "guarded needs `provision login`" in laptop.run("status").stdout
    assert "provision login" in laptop.run("env", "--cluster", "guarded", expect=77).error()
    laptop.answering(["login", "guarded"], ("One-time password", user.totp(time.time() + 60)))
    assert states()["guarded"] == "connected"


@pytest.mark.long
def test_a_refused_login_is_never_retried(lab, user, laptop):
    laptop.run("login", "bastion")
    user.authorize()
    cut_connections(user)
    wait_until(lambda: laptop.state("bastion")["state"] == "needs login", "the refusal")
    daemon_of(laptop).kill()  # not even by the next daemon
    laptop.run("daemon", "start", "--no-monitor")
    time.sleep(8)
    assert lab.sshd_log("bastion").count(f"Failed publickey for {user.name} ") == 1
    assert laptop.state("bastion")["state"] == "needs login"


def test_another_local_user_cannot_use_it(laptop):
    laptop.run("login", "bastion")
    address_file = laptop.home / "state/daemon/daemon.json"
    address = json.loads(address_file.read_text())["address"]
    assert address_file.stat().st_mode & 0o077 == 0
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})"
    run("/usr/bin/python3", "-c", connect)
    assert (
        "PermissionError"
        in run("/usr/bin/python3", "-c", connect, user=65534, group=65534, cwd="/", check=False).stderr
    )
    assert laptop.state("bastion")["state"] == "connected"


@pytest.mark.long
def test_after_a_crash_it_takes_up_its_logins_and_its_prometheus(laptop):
    laptop.run("login", "bastion")
    url = laptop.json("daemon", "start")["prometheus_url"]
    crashed = daemon_of(laptop)
    prometheus, _ = processes_of(laptop.home, "prometheus")
    crashed.kill()
    assert laptop.json("daemon", "start")["prometheus_url"] == url and prometheus.is_running()
    wait_until(lambda: laptop.state("bastion")["state"] == "connected", "the login to come back")
    prometheus.kill()
    wait_until(lambda: laptop.json("status")["prometheus_url"] == url, "Prometheus to come back")


@pytest.mark.parametrize(
    ("older", "prompted", "is_replaced"),
    [
        ({"version": "0.0.1"}, False, True),
        ({"version": "0.0.1"}, True, False),
        ({"protocol": 0}, False, True),
    ],
)
def test_an_upgrade_replaces_it_unless_that_would_cost_a_second_factor(
    user, laptop, older, prompted, is_replaced
):
    if prompted:
        user.write_ssh_config(f"Port {topology.TOTP}")
        log_in_with_code(laptop, user, "bastion")
    laptop.run("login", "bastion")
    old, address_file = daemon_of(laptop), laptop.home / "state/daemon/daemon.json"
    address_file.write_text(json.dumps(json.loads(address_file.read_text()) | older))
    laptop.run("doctor", "bastion")
    assert (daemon_of(laptop).pid != old.pid) == is_replaced
    assert not is_replaced or not psutil.wait_procs([old], timeout=10)[1]


def test_commands_work_without_it(laptop):
    assert laptop.json("doctor", "login", "--no-daemon")["ok"]
    assert not laptop.json("status")["daemon"]["running"]
    (laptop.home / "state/daemon").write_text("a file, where the daemon needs a folder")
    assert "going on without the daemon" in laptop.run("doctor", "login").stderr
    (laptop.home / "state/daemon").unlink()
