"""Beside srunx, which also syncs a project and submits it over SSH. It needs a Python 3.12 or later on PATH."""

import itertools
import os
import re
import shutil
import statistics
from contextlib import contextmanager
from functools import partial

from benchmarks.jobs import write_project
from benchmarks.measuring import in_turns, lab_laptop, report, seconds
from tests.acceptance.projects import uv
from tests.lab.machines import on, run, wait_until
from tests.lab.topology import HOSTS

RELEASE, SFTP_PORT, FIRST_JOBS = "srunx==5.0.0", 2299, 3
FIRST_SCRIPT = '#!/bin/bash\n#SBATCH --gres=gpu:1\ntouch "$HOME/ran"\n'


def submit():
    """provision also builds an environment with torch for a first job, unless it is told not to. srunx builds none."""
    _compare([], "with an environment")
    _compare(["--no-env"], "with --no-env")


def _compare(flags, title):
    firsts = []
    for turn in range(FIRST_JOBS):
        config = f"Host login\n  HostName {HOSTS['login'].address}\n  Port {SFTP_PORT}\n  HostKeyAlias login"
        with lab_laptop(config, packages=["rsync"]) as laptop, _sshd_with_sftp():
            write_project(laptop)
            laptop.write("first.sh", FIRST_SCRIPT)
            sides = [partial(laptop.run, "submit", "--cluster", "login", *flags), _srunx_for(laptop)]
            firsts.append([seconds(partial(_first_job, laptop, side)) for side in sides])
            if turn == 0:
                edits = itertools.count()
                repeats = in_turns(
                    *(partial(_after_an_edit, laptop, edits, each) for each in sides), repeats=7
                )
            laptop.user.run("scancel --me")
    ours, theirs = map(statistics.median, zip(*firsts, strict=True))
    report(f"from an empty home until the first job has run, {title}", ours, RELEASE, theirs)
    report(f"submit after a one-line edit, {title}", repeats[0], RELEASE, repeats[1])


def _first_job(laptop, submit_script):
    submit_script("first.sh")
    wait_until((laptop.user.home / "ran").exists, "the job to run")
    (laptop.user.home / "ran").unlink()


def _after_an_edit(laptop, edits, submit_script):
    laptop.write("train.py", f"print({next(edits)})\n")
    submit_script("job.sh")


@contextmanager
def _sshd_with_sftp():
    """srunx needs it, and the lab's own servers have none."""
    options = f"-p {SFTP_PORT} -o 'Subsystem sftp internal-sftp' -o PidFile=/run/sftp.pid"
    on("login", f"/usr/sbin/sshd -f /etc/ssh/sshd.conf {options}")
    try:
        yield
    finally:
        on("login", "kill $(cat /run/sftp.pid)")


def _srunx_for(laptop):
    """It reads ~/.ssh, and runs the `ssh` on PATH for rsync."""
    tools, ssh = laptop.folder / "srunx", laptop.folder / "home/.ssh"
    uv(laptop.folder, "venv", "--python", ">=3.12", "--no-python-downloads", tools)
    uv(laptop.folder, "pip", "install", "--compile-bytecode", "--python", tools, RELEASE)
    _write_plain_config(laptop.user, ssh)
    (tools / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {ssh}/config "$@"\n')
    (tools / "bin/ssh").chmod(0o755)
    environment = laptop.environment | {"PATH": f"{tools}/bin:{os.environ['PATH']}"}
    srunx = partial(run, tools / "bin/srunx", env=environment, cwd=laptop.cwd)
    srunx("ssh", "add", "--profile", "lab", "--ssh-host", "login")
    folders = ["--local", laptop.cwd, "--remote", f"/home/{laptop.user.name}/project"]
    srunx("ssh", "mount", "add", "--profile", "lab", "--mount", "project", *folders)
    return lambda script: srunx("sbatch", script, "--profile", "lab")


def _write_plain_config(user, folder):
    """It wants all of a host's settings in one block, and its key under its address."""
    keys = {line.partition(",")[0]: line.partition(" ")[2] for line in user.known_hosts.open()}
    blocks, known = [], []
    for name, jump in (("bastion", ""), ("login", "  ProxyJump bastion\n")):
        said = run("ssh", "-GF", user.ssh_config, name).stdout
        host, port = (re.search(f"(?m)^{key} (.*)", said)[1] for key in ("hostname", "port"))
        blocks += [f"Host {name}\n  HostName {host}\n  Port {port}\n  User {user.name}\n{jump}"]
        blocks += [f"  IdentityFile {user.key}\n"]
        known += [f"[{host}]:{port} {keys[name]}"]
    folder.mkdir()
    (folder / "config").write_text(f"{''.join(blocks)}Host *\n  UserKnownHostsFile {folder}/known_hosts\n")
    (folder / "known_hosts").write_text("".join(known))
