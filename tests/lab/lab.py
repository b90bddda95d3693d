"""What tests do with a running lab: make users, act as them, and read the servers' logs."""

import hmac
import os
import secrets
import shlex
import shutil
from dataclasses import dataclass
from typing import ClassVar

from filelock import FileLock

from tests.lab import slurm, sshd
from tests.lab.machines import file_on, on, run, wait_until
from tests.lab.topology import BASTION, HOSTS, STATE

BASHRC = "echo 'Welcome to the lab'\n"  # as on many sites, even a shell that only runs a command prints it
_BEGIN = "lab-output-begins\n"


@dataclass
class User:
    uid: int
    password: str
    totp_secret: bytes

    @property
    def name(self):
        return f"user{self.uid}"

    @property
    def laptop(self):
        return STATE / "laptop" / self.name

    @property
    def key(self):
        return self.laptop / "key"

    @property
    def known_hosts(self):
        return self.laptop / "known_hosts"

    @property
    def ssh_config(self):
        return self.laptop / "config"

    @property
    def home(self):
        """As seen from outside the lab."""
        return STATE / "home" / self.name

    def write_ssh_config(self, first=""):
        """In ssh_config the first value wins, so `first` overrides the usual."""
        self.ssh_config.write_text(
            f"{first}\n"
            f"Host bastion\n  HostName {BASTION}\n"
            "Host gate login bare\n  ProxyJump bastion\n"
            f"Host *\n  User {self.name}\n  IdentityFile {self.key}\n  UserKnownHostsFile {self.known_hosts}\n"
            "  GlobalKnownHostsFile /dev/null\n"
        )

    def files_at_home(self):
        """The names of all that the account did not come with. Its .bashrc counts once it has been changed."""
        names, bashrc = {path.name for path in self.home.iterdir()}, self.home / ".bashrc"
        is_untouched = bashrc.exists() and bashrc.read_text() == BASHRC
        return sorted(names - {".bashrc"} if is_untouched else names | {".bashrc"})

    def empty_home(self):
        for path in self.home.iterdir():
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)

    def authorize(self, *keys):
        (sshd.KEYS / "authorized" / self.name).write_text("".join(f"{sshd.public(key)}\n" for key in keys))

    def run(self, script, host="login", **options):
        """In a login shell, by the system's ssh. What the shell's start-up files print is left out."""
        command = ["ssh", "-F", self.laptop / "plain-config", "-o", "BatchMode=yes", host, "bash -ls"]
        done = run(*command, input=f"echo {_BEGIN}{script}", **options)
        done.stdout = done.stdout.partition(_BEGIN)[2]
        return done

    def totp(self, moment):
        digest = hmac.digest(self.totp_secret, int(moment // 30).to_bytes(8, "big"), "sha1")
        start = digest[-1] & 0xF
        return f"{int.from_bytes(digest[start : start + 4], 'big') & 0x7FFFFFFF:010}"[-6:]


def _put_line(path, name, line):
    """In place of any that an earlier account of that name had."""
    text = path.read_text()
    if name in text:
        path.write_text("".join(each for each in text.splitlines(keepends=True) if name not in each))
    with path.open("a") as file:
        file.write(f"{line}\n")


class Lab:
    users: ClassVar[list[User]] = []  # those that this process has added and not removed

    def add_user(self, shell="/bin/bash", uid=None):
        """Unprivileged, with nothing at home but a .bashrc that prints a line."""
        with FileLock(STATE / "users.lock"):
            user = self._add_user(shell, uid or 2000 + len(list((STATE / "laptop").iterdir())))
        self.users.append(user)
        return user

    def remove_user(self, user):
        """With their jobs, processes and files, so that the next test finds the cluster idle."""
        self.users.remove(user)
        on("login", f"scancel --user={user.name}")
        for host in HOSTS:
            on(host, f"while pids=$(pgrep -u {user.uid} -r RSD); do kill -9 $pids || :; done")
        wait_until(
            lambda: not on("login", f"squeue -h -a -u {user.name}").stdout, f"{user.name}'s jobs to end"
        )
        slurm.forget(user)
        for folder in (user.home, STATE / "scratch" / user.name):
            run("rm", "-rf", "--one-file-system", folder, check=False)

    def _add_user(self, shell, uid):
        user = User(uid, secrets.token_hex(8), os.urandom(20))
        for folder in (user.home, STATE / "scratch" / user.name):
            folder.mkdir(exist_ok=True)
            os.chown(folder, uid, uid)
        (user.home / ".bashrc").write_text(BASHRC)
        os.chown(user.home / ".bashrc", uid, uid)
        lines = {
            "/etc/passwd": f"{user.name}:x:{uid}:{uid}::/home/{user.name}:{shell}",
            "/etc/group": f"{user.name}:x:{uid}:",
            "/etc/shadow": f"{user.name}:*:19000::::::",
            "/etc/users.oath": f"HOTP/T30/6 {user.name} - {user.totp_secret.hex()}",
        }
        for host in HOSTS:
            for path, line in lines.items():
                _put_line(file_on(host, path), user.name, line)
        shutil.rmtree(user.laptop, ignore_errors=True)
        user.laptop.mkdir()
        user.authorize(sshd.make_key(user.key))
        user.known_hosts.write_text(sshd.known_hosts())
        user.write_ssh_config()
        (user.laptop / "plain-config").write_text(user.ssh_config.read_text())
        return user

    def set_password(self, user, host):
        on(host, f"echo {user.name}:{user.password} | chpasswd -c SHA512")

    def kerberos_ticket(self, user):
        """The variables that give a process the user's ticket."""
        on("bastion", shlex.join(["kadmin.local", "-q", f"addprinc -pw {user.password} {user.name}"]))
        variables = {
            "KRB5_CONFIG": str(STATE / "laptop/krb5.conf"),
            "KRB5CCNAME": f"FILE:{user.laptop}/ticket",
        }
        run("kinit", user.name, input=user.password, env=os.environ | variables)
        return variables

    def sshd_log(self, host):
        return (HOSTS[host].folder / "log" / "sshd.log").read_text()

    def logins(self, user, host):
        """How the host let this user in, each time."""
        lines = self.sshd_log(host).splitlines()
        return [line for line in lines if line.startswith("Accepted") and f" for {user.name} " in line]

    def commands_run(self, user, host="login"):
        return self.sshd_log(host).count(f"Starting session: command for {user.name} ")

    def jobs(self, user):
        return on("login", f"squeue -h -t all -u {user.name} -o %j").stdout.split()
