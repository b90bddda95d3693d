"""Bringing the lab up and down."""

import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock

from tests.lab import cgroups, gpus, internet, machines, slurm, sshd
from tests.lab.machines import file_on, on, run
from tests.lab.topology import CACHE, HOSTS, STATE

DEBIAN_PACKAGES = """
    busybox-static docker-registry g++ openssl
    curl fish gcc git iproute2 krb5-admin-server krb5-kdc krb5-user libc6-dev libpam-oath lmod mariadb-client-core
    mariadb-server-core munge openssh-client openssh-server procps python3 python3-dev slurm-client
    slurm-wlm-mysql-plugin slurmctld slurmd slurmdbd socat tcsh tmux util-linux zsh
""".split()  # noqa: SIM905
_ACCOUNTS = {"root": 0, "sshd": 101, "nobody": 65534}


def why_not():
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the lab needs root on Linux"
    if not shutil.which("apt-get"):
        return "the lab is made of Debian's packages, and there is no apt-get here"
    if run("unshare", "--net", "--mount", "--pid", "--fork", "true", check=False).returncode:
        return "this machine does not allow namespaces"
    return None


def is_up():
    return (STATE / "ready").exists() and all(map(machines.init_of, HOSTS))


def up():
    install_packages(DEBIAN_PACKAGES)
    down()
    try:
        for folder in ("home", "scratch", "shared/mirror", "shared/sockets", "laptop"):
            (STATE / folder).mkdir(parents=True)
        CACHE.mkdir(exist_ok=True)
        machines.share_scratch()
        machines.connect()
        for host in HOSTS.values():
            machines.boot(host)
            _furnish(host)
        for part in (gpus, sshd, internet, slurm):
            part.start()
        (STATE / "ready").touch()
    except BaseException:
        halt()
        raise


def halt():
    """Ends all that runs in it. The files and logs stay."""
    if shutil.which("ip"):
        cgroups.thaw()
        machines.destroy()
        cgroups.remove()


def down():
    halt()
    shutil.rmtree(STATE, ignore_errors=True)


def are_installed(packages):
    states = run("dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages, check=False)
    return states.stdout.split() == ["installed"] * len(packages)


def install_packages(packages):
    with FileLock("/var/lock/provision-lab-apt"), ExitStack() as undo:  # another worker may be installing too
        if are_installed(packages):
            return
        policy = Path("/usr/sbin/policy-rc.d")
        if not policy.exists():  # the packages' services are to run in the lab, not on this machine
            policy.write_text("#!/bin/sh\nexit 101\n")
            policy.chmod(0o755)
            undo.callback(policy.unlink)
        run("apt-get", "update", check=False)  # one dead third-party source need not stop us
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        run("apt-get", "install", "--yes", "--no-install-recommends", *packages, env=environment)


def _furnish(host):
    files = {
        "/etc/passwd": "".join(f"{name}:x:{n}:{n}::/root:/bin/sh\n" for name, n in _ACCOUNTS.items()),
        "/etc/group": "".join(f"{name}:x:{n}:\n" for name, n in (_ACCOUNTS | {"tty": 5}).items()),
        "/etc/shadow": "",
        "/etc/hosts": machines.hosts_file(),
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
        "/etc/environment": "",
        "/etc/resolv.conf": "",  # Apptainer reads it
        "/etc/bash.bashrc": "",
        "/etc/lmod/modulespath": "/srv/lab/modules\n",
    }
    on(host.name, "rm -rf /etc/pip.conf /etc/xdg/pip /etc/resolv.conf /etc/ld.so.conf.d/*cuda*")
    on(host.name, "find /etc/profile.d -mindepth 1 ! -name lmod.sh -delete")
    if not host.slurm:
        on(host.name, "cd /usr/bin; rm -f sbatch sinfo squeue srun scontrol scancel sacct sacctmgr")
    for path, text in files.items():
        file_on(host.name, path).write_text(text)
