"""Starting up, installing, and running again."""

import json
import os
import subprocess
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measuring import lab_laptop, report, seconds
from provision.environments.payloads import examine
from tests.acceptance.laptop import COMMAND
from tests.lab import mirror
from tests.lab.machines import run

INSTALLER = "Miniconda3-latest-Linux-x86_64.sh"
HERE = Path(__file__).parent
ARGUMENTS = ("--cluster", "lab", "--proof", "cpu")


def help_text():
    fab = Path(COMMAND).with_name("fab")
    ours, theirs = (seconds(lambda each=each: run(each, "--help"), repeats=21) for each in (COMMAND, fab))
    report("provision --help", ours, "fab --help", theirs)


def install(pairs=5):
    """The sides take turns, since the speed of the package cache drifts."""
    ours, our_cpu, theirs, their_cpu = zip(*(_install_both_ways() for _ in range(pairs)), strict=True)
    report("empty home to proven environment", median(ours), "the same steps by hand", median(theirs))
    print("  each pair's ratio:", *(f"{a / b:.3f}" for a, b in zip(ours, theirs, strict=True)))
    report("the machine's CPU time meanwhile", median(our_cpu), "by hand", median(their_cpu))


def _wall_and_cpu_seconds(action):
    def busy():
        times = psutil.cpu_times()
        return times.user + times.nice + times.system

    before = busy()
    return seconds(action), busy() - before


def _install_both_ways():
    """Both sides get the same installer and the same torch, and each starts from an empty home."""
    with lab_laptop() as laptop:
        miniconda = mirror.serve_installer("miniconda", INSTALLER)
        laptop.playbook("lab", host="login", mirrors={"miniconda": miniconda})
        ours = _wall_and_cpu_seconds(lambda: laptop.run(*ARGUMENTS, "--no-monitor"))
        build = laptop.json(*ARGUMENTS, "--no-monitor")["build"]

    with lab_laptop() as laptop:
        miniconda = mirror.serve_installer("miniconda", INSTALLER)  # the lab may be a new one
        values = f"INSTALLER={miniconda}/{INSTALLER} TORCH={build['torch']} PYTHON={build['python']}"
        by_hand = f"{values}\n{(HERE / 'by_hand.sh').read_text()}"
        theirs = _wall_and_cpu_seconds(
            lambda: run("ssh", "-F", laptop.user.ssh_config, "login", "bash -ls", input=by_hand)
        )
    return *ours, *theirs


def rerun():
    """Both sides have their login held from the run before."""
    with lab_laptop() as laptop:
        laptop.playbook("lab", host="login")
        document = laptop.json(*ARGUMENTS)
        ours = seconds(lambda: laptop.run(*ARGUMENTS), repeats=7)
        values = {"env": document["env"], "env_python": document["env_python"], "examine": examine.__file__}
        playbook = [Path(COMMAND).with_name("ansible-playbook"), "-i", "login,", "-e", json.dumps(values)]
        playbook += ["--ssh-common-args", f"-F {laptop.user.ssh_config}", HERE / "same_checks.yaml"]
        # The lab has no SFTP, and Ansible should lose no time in finding that out.
        settings = {"ANSIBLE_SSH_TRANSFER_METHOD": "piped", "ANSIBLE_HOME": str(laptop.folder / "ansible")}
        settings |= {"ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3"}
        for peer, tuning in (("Ansible", {}), ("Ansible with pipelining", {"ANSIBLE_PIPELINING": "1"})):
            options = {"env": os.environ | settings | tuning, "stdin": subprocess.DEVNULL}
            run(*playbook, **options)
            theirs = seconds(lambda options=options: run(*playbook, **options), repeats=3)
            report("a run that changes nothing", ours, peer, theirs)
