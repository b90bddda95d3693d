"""If ssh gets in, so does provision: every way in, against real sshd."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import paramiko
import pytest
from paramiko.common import cMSG_CHANNEL_EOF

from provision.config.schema import Playbook
from provision.core.ui import UI
from provision.ssh.login import Links
from provision.ssh.route import route_to
from provision.ssh.ssh_remote import SshRemote
from tests.acceptance.laptop import COMMAND
from tests.lab import sshd, topology
from tests.lab.machines import run, wait_until
from tests.lab.topology import BASTION, HOSTS

both_transports = pytest.mark.parametrize("transport", ["fabric", "ssh"])
DOCTOR = ["doctor", "lab"]


def methods(lab, user, host):
    return [line.split()[1] for line in lab.logins(user, host)]


@both_transports
@pytest.mark.parametrize("route", ["via", "ProxyJump"])
def test_two_bastions_in_the_right_order(lab, user, laptop, route, transport):
    if route == "ProxyJump":
        user.write_ssh_config("Host login\n  ProxyJump bastion,gate")
    laptop.playbook(
        "lab", host="login", transport=transport, via=["bastion", "gate"] if route == "via" else []
    )
    checks = laptop.json(*DOCTOR)["checks"]
    assert [check["host"] for check in checks if check["name"] == "login"] == ["bastion", "gate", "login"]
    assert f"from {HOSTS['bastion'].bridge} " in lab.logins(user, "gate")[0]
    assert f"from {HOSTS['gate'].address} " in lab.logins(user, "login")[0]


def test_include_match_and_proxycommand(user, laptop):
    included = laptop.write(
        "included",
        "Match originalhost alias # a comment\n  HostName login\n"
        f"  ProxyCommand ssh -F {user.ssh_config} -W %h:%p bastion\n",
    )
    user.write_ssh_config(f"Include {included}")
    assert laptop.json("doctor", "alias")["ok"]


@both_transports
def test_a_bastion_that_forwards_nothing(user, laptop, transport):
    user.write_ssh_config(f"Host bastion\n  Port {topology.NO_FORWARDING}")
    (user.home / ".bashrc").write_text("echo Welcome; printf 'no newline'")
    laptop.playbook("lab", host="login", transport=transport)
    assert "relaying through a command" in laptop.run(*DOCTOR).stderr
    laptop.playbook("strict", host="bare", transport=transport, via_mode="tunnel")
    assert "bastion does not forward" in laptop.run("doctor", "strict", expect=1).error()


def test_credentials_that_live_on_the_bastion(lab, user, laptop):
    user.run(
        "mkdir .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; ssh-keyscan login >.ssh/known_hosts",
        "bastion",
    )
    user.authorize(user.key, user.home / ".ssh/id_ed25519")
    assert laptop.json("doctor", laptop.playbook("lab", host="login", via_mode="ssh"))["ok"]
    inner_key = run("ssh-keygen", "-lf", user.home / ".ssh/id_ed25519.pub").stdout.split()[1]
    assert {line.split()[-1] for line in lab.logins(user, "login")} == {inner_key}


@pytest.mark.parametrize(
    ("shell", "rc"),
    [("bash", ".bashrc"), ("tcsh", ".tcshrc"), ("zsh", ".zshenv"), ("fish", ".config/fish/config.fish")],
)
def test_each_shell_with_a_chatty_rc_file_and_no_sftp(lab, shell, rc):
    user = lab.add_user(f"/usr/bin/{shell}")
    (user.home / rc).parent.mkdir(parents=True, exist_ok=True)
    (user.home / rc).write_text("echo 'Welcome! 12345'\n/usr/bin/printf 'no newline'\n")
    awkward = 'it\'s a "name" with $HOME `id` ! \\ 12_[1-3]\nand a second line'
    links = Links()
    try:
        remote = SshRemote(links.log_in(route_to(Playbook(host=["login"]), user.ssh_config), UI()))
        remote.put(f"/home/{user.name}/{awkward}", {"data": bytes(range(256))})
        assert (user.home / awkward / "data").read_bytes() == bytes(range(256))
        output = remote.run(
            "load_login_environment 'module load python/system' && command -v python3; echo no >&2; exit 3"
        )
        assert (output.status, output.text, output.stderr) == (
            3,
            "/srv/lab/software/python/bin/python3\n",
            "no",
        )
    finally:
        links.close()


@both_transports
def test_more_commands_at_once_than_sshd_has_channels(lab, user, transport):
    links = Links()
    try:
        route = route_to(Playbook(host=["login"], transport=transport), user.ssh_config)
        remote = SshRemote(links.log_in(route, UI()))
        with ThreadPoolExecutor(25) as pool:
            answers = pool.map(lambda number: remote.run(f"sleep 0.3; echo {number}").text, range(25))
        assert [*map(int, answers)] == [*range(25)]
        assert len(lab.logins(user, "login")) == 1
    finally:
        links.close()


def test_a_command_that_ends_while_its_input_is_being_closed_keeps_the_login(user, monkeypatch):
    send = paramiko.Transport._send_user_message

    def send_eof_late(transport, message):
        if message.asbytes().startswith(cMSG_CHANNEL_EOF):
            time.sleep(3)
        send(transport, message)

    with closing(Links()) as links:
        remote = SshRemote(links.log_in(route_to(Playbook(host=["login"]), user.ssh_config), UI()))
        with monkeypatch.context() as patch:
            patch.setattr(paramiko.Transport, "_send_user_message", send_eof_late)
            channel = remote.stream()
            channel.send(b"sleep 0.5; exit\n")
            channel.close_input()
        assert remote.run("echo still here").text.strip() == "still here"


def test_alternative_login_nodes_share_one_bastion_login(lab, user, laptop):
    checks = laptop.json("doctor", laptop.playbook("lab", host=["mlp1", "login"], via=["bastion"]))["checks"]
    assert checks[-1]["host"] == "login" and len(lab.logins(user, "bastion")) == 1


def test_the_bastion_is_used_only_off_campus(lab, user, laptop):
    laptop.playbook("near", host=BASTION, via=["gate"], try_direct=True)
    laptop.playbook("far", host=HOSTS["login"].address, via=["bastion"], try_direct=True)
    assert laptop.json("doctor", "near")["ok"] and not lab.logins(user, "gate")
    assert laptop.json("doctor", "far")["ok"] and lab.logins(user, "login")


def test_on_the_login_node_itself_there_is_no_ssh(lab, laptop):
    laptop.playbook("lab", host=HOSTS["login"].address, scheduler="ssh")
    as_login_node = [
        "ip",
        "netns",
        "exec",
        HOSTS["login"].namespace,
        COMMAND,
        *DOCTOR,
        "--ssh-config",
        "/dev/null",
    ]
    before = lab.sshd_log("login")
    assert "no SSH is needed" in run(*as_login_node, env=laptop.environment).stderr
    assert lab.sshd_log("login").count("Connection from") == before.count("Connection from")


@both_transports
def test_an_unknown_host_key_is_shown_and_asked_about(user, laptop, transport):
    user.known_hosts.write_text("")
    laptop.playbook("lab", host="bastion", transport=transport)
    fingerprint = run("ssh-keygen", "-lf", sshd.KEYS / "bastion.pub").stdout.split()[1]
    assert fingerprint in laptop.run(*DOCTOR, expect=77).error()
    laptop.answering(DOCTOR, ("Trust it", "no"), expect=77)
    assert fingerprint in laptop.answering([*DOCTOR, "--no-daemon"], ("Trust it", "yes"))
    assert laptop.json(*DOCTOR)["ok"] and user.known_hosts.read_text() == ""


def test_yes_accepts_a_new_key_unless_the_configuration_forbids_it(user, laptop):
    user.known_hosts.write_text("")
    user.write_ssh_config("Host login\n  StrictHostKeyChecking yes")
    assert laptop.json("doctor", "bare", "--yes")["ok"]
    assert "host key of login is not known" in laptop.run("doctor", "login", "--yes", expect=77).error()


def test_hashed_wildcard_and_second_keys_in_known_hosts(user, laptop, tmp_path):
    other, key = sshd.public(sshd.make_key(tmp_path / "other")), lambda name: sshd.public(sshd.KEYS / name)
    user.known_hosts.write_text(f"{BASTION} {key('bastion-rsa')}\n")
    run("ssh-keygen", "-H", "-f", user.known_hosts)
    with user.known_hosts.open("a") as file:
        file.write(f"@revoked * {other}\nlog* {key('gate')}\nl?gin,!gate {key('login')}\n")
    assert laptop.json("doctor", laptop.playbook("lab", host="login", transport="fabric"))["ok"]


@both_transports
def test_a_revoked_host_key(user, laptop, transport):
    user.known_hosts.write_text(f"{sshd.known_hosts()}@revoked * {sshd.public(sshd.KEYS / 'login')}\n")
    laptop.playbook("lab", host="login", transport=transport)
    assert "login is marked as revoked" in laptop.run(*DOCTOR, "--yes", expect=1).error()


def test_a_host_certified_by_an_authority(user, laptop):
    user.known_hosts.write_text(f"@cert-authority * {sshd.public(sshd.KEYS / 'authority')}\n")
    user.write_ssh_config(f"Port {topology.CERTIFIED_HOST}")
    assert laptop.json("doctor", "login")["ok"]


def test_a_user_certificate_and_its_expiry(lab, user, laptop):
    user.authorize()
    certificate = user.laptop / "today.pub"
    user.write_ssh_config(f"CertificateFile {certificate}\nIdentitiesOnly yes")

    def sign(validity):
        run(
            "ssh-keygen",
            "-q",
            "-s",
            sshd.KEYS / "authority",
            "-I",
            "me",
            "-n",
            user.name,
            "-V",
            validity,
            f"{user.key}.pub",
        )
        (user.laptop / "key-cert.pub").replace(certificate)

    laptop.playbook("lab", host="login", transport="fabric")
    sign("-2d:-1d")
    assert f"{certificate} has expired" in laptop.run(*DOCTOR, expect=77).error()
    sign("-1m:+1h")
    assert laptop.json(*DOCTOR)["ok"] and "ED25519-CERT" in lab.logins(user, "login")[0]


@pytest.fixture
def agent(laptop, tmp_path_factory):
    address = tmp_path_factory.mktemp("a") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", address], stdout=subprocess.DEVNULL) as process:
        wait_until(address.exists, "ssh-agent")
        yield {"SSH_AUTH_SOCK": str(address)}
        process.terminate()


def test_a_key_in_the_commands_agent_and_identities_only(lab, user, laptop, agent, tmp_path):
    held = sshd.make_key(tmp_path / "held", "rsa")
    run("ssh-add", held, env=laptop.environment | agent)
    user.authorize(held)
    laptop.run("daemon", "start", "--no-monitor")  # before there is an agent to inherit
    laptop.environment |= agent
    user.write_ssh_config("Host login\n  IdentitiesOnly yes")
    assert "login refused the login" in laptop.run("doctor", "login", expect=77).error()
    assert laptop.json("doctor", "bare")["ok"] and " RSA " in lab.logins(user, "bare")[0]


def test_a_passphrase_is_asked_once_for_all_hops_and_never_shown(user, laptop):
    run("ssh-keygen", "-q", "-p", "-P", "", "-N", "open sesame", "-f", user.key)
    (user.laptop / "key.pub").unlink()
    assert "needs its passphrase" in laptop.run("doctor", "login", expect=77).error()
    screen = laptop.answering(["doctor", "login"], ("Passphrase", "wrong"), ("Passphrase", "open sesame"))
    assert "open sesame" not in screen


@both_transports
@pytest.mark.parametrize("port", [topology.PASSWORD, topology.PAM_PASSWORD])
def test_a_password_on_an_inner_hop(lab, user, laptop, port, transport):
    lab.set_password(user, "login")
    user.write_ssh_config(f"Host login\n  Port {port}")
    laptop.playbook("lab", host="login", transport=transport)
    assert "provision login" in laptop.run(*DOCTOR, expect=77).error()
    laptop.answering(DOCTOR, ("assword: ", "wrong"), expect=77)
    assert user.password not in laptop.answering(DOCTOR, ("assword: ", user.password))
    assert not run("grep", "-r", user.password, laptop.folder, check=False).stdout


@both_transports
def test_a_second_factor_on_both_hops(lab, user, laptop, transport):
    user.write_ssh_config(f"Port {topology.TOTP}")
    code = ("One-time password[^\r]*: ", user.totp(time.time()))
    screen = laptop.answering(
        ["login", laptop.playbook("lab", host="login", transport=transport)], code, code
    )
    assert code[1] not in screen
    assert laptop.json(*DOCTOR)["ok"]
    assert methods(lab, user, "bastion") == methods(lab, user, "login") == ["keyboard-interactive/pam"]


def test_kerberos_behind_a_second_factor_costs_one_prompt(lab, user, laptop):
    user.write_ssh_config(
        f"Host bastion\n  Port {topology.TOTP}\nHost login\n  Port {topology.KERBEROS}\n  GSSAPIAuthentication yes"
    )
    laptop.environment["KRB5CCNAME"] = "FILE:/nonexistent"
    assert "kinit" in laptop.answering(["login", "login"], ("One-time", user.totp(time.time())), expect=77)
    laptop.environment |= lab.kerberos_ticket(user)
    assert "Kerberos" in laptop.run("login", "login").stderr
    assert laptop.json("doctor", "login")["ok"]
    assert (methods(lab, user, "login"), len(lab.logins(user, "bastion"))) == (["gssapi-with-mic"], 1)


def test_an_old_server_is_left_to_the_systems_ssh(user, laptop):
    user.write_ssh_config(f"Host bastion\n  Port {topology.OLD_SERVER}")
    assert "Using the system's ssh for bastion" in laptop.run("doctor", "login").stderr


def test_a_live_control_master_needs_no_login(lab, user, laptop, tmp_path_factory):
    socket = tmp_path_factory.mktemp("m") / "s"
    user.write_ssh_config(f"Host login\n  ControlPath {socket}")
    with subprocess.Popen(["ssh", "-F", user.ssh_config, "-MN", "login"], stdin=subprocess.DEVNULL) as master:
        try:
            wait_until(socket.exists, "the master")
            user.authorize()
            assert laptop.json("doctor", "login")["ok"]
            laptop.close()
            assert master.poll() is None and len(lab.logins(user, "bastion")) == 1
        finally:
            master.terminate()
