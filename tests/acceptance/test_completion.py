"""Pressing Tab in real shells."""

import os
import re
import shutil
from pathlib import Path

import pexpect
import pytest

from provision.core import cluster_state
from tests.acceptance.laptop import COMMAND, Laptop, snapshot
from tests.conftest import skip_or_fail
from tests.lab import lifecycle

START = {
    "bash": "bash --norc --noprofile",
    "zsh": "zsh --no-rcs --emacs",
    "fish": "fish --no-config --private",
}
TO_START_OF_LINE = "\x01"
COMPLETIONS = {
    "dashb": "dashboard",
    "env roll": "env rollback",
    "submit --stop-if-d": "submit --stop-if-diverged",
    "--proof n": "--proof none",
    "--cluster loc": "--cluster local",
    "--cluster=laby": "--cluster=labyrinth",
    "--cluster local,laby": "--cluster local,labyrinth",
    "--cluster me@ze": "--cluster me@zebra.invalid",
    "--cluster ssh://us": "--cluster ssh://used.invalid:22",
    "--cluster ./si": "--cluster ./site.yaml",
    "logs train-3": "logs train-3fa9c1",
    "submit --after train-b": "submit --after train-b71e04",
    "explain train-b": "explain train-b71e04",
    "explain slu": "explain slurm 123.out",
    "--requirements=req": "--requirements=requirements.txt",
    "submit --gpus 1 jo": "submit --gpus 1 job.sbatch",
    "submit -- python src/t": "submit -- python src/train.py",
    "push src/t": "push src/train.py",
    "logs slu": "logs slu",
}


@pytest.fixture
def used_laptop(tmp_path, monkeypatch):
    laptop = Laptop(tmp_path / "laptop")
    laptop.work_in("project")
    for name in ("site.yaml", "slurm 123.out", "requirements.txt", "job.sbatch", "src/train.py", "train.log"):
        laptop.write(name, "")
    laptop.write("../home/.ssh/config", "Host zebra.invalid\n")
    laptop.playbook("labyrinth", extends="local")
    monkeypatch.setenv("PROVISION_HOME", str(laptop.home))
    for job in ("train-3fa9c1", "train-b71e04"):
        cluster_state.remember_job("ssh://used.invalid:22", job, mail=None, checkout=None)
    return laptop


@pytest.fixture(params=START)
def shell(request, used_laptop):
    """With completion turned on by the line that the help gives."""
    name = request.param
    if not shutil.which(name):
        if lifecycle.why_not():
            skip_or_fail(f"{name} is not installed")
        lifecycle.install_packages([name])
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    environment = used_laptop.environment | {"PATH": path, "TERM": "xterm", "INPUTRC": os.devnull}
    terminal = pexpect.spawn(
        START[name], env=environment, cwd=used_laptop.cwd, encoding="utf-8", dimensions=(50, 200), timeout=60
    )
    terminal.sendline(re.search(rf"~/\S*{name}\S* +(.*)", used_laptop.run("completion", "--help").stdout)[1])
    terminal.sendline("echo ready$HOME")
    terminal.expect("ready/")
    yield terminal
    terminal.close(force=True)


def words_after(shell, keys):
    """The line is printed, not run."""
    shell.send(f"{keys}{TO_START_OF_LINE}printf '<%s>' ")
    shell.sendline("\x05 end")
    shell.expect(r"<\S*provision><(.*)><end>")
    return shell.match[1].replace("><", " ")


def test_tab_completes_and_changes_nothing(shell, used_laptop):
    before = snapshot(used_laptop.home)
    assert {typed: words_after(shell, f"provision {typed}\t") for typed in COMPLETIONS} == COMPLETIONS
    (used_laptop.folder / "home/provision").symlink_to(COMMAND)
    assert words_after(shell, "~/provision dashb\t") == "dashboard"
    assert words_after(shell, "provision dashb last" + "\x02" * len(" last") + "\t") == "dashboard last"

    shell.send("provision explain train\t\t")
    unseen = ["3fa9c1", "b71e04", r"\.log"]
    while unseen:
        unseen.pop(shell.expect(unseen))
    assert snapshot(used_laptop.home) == before
