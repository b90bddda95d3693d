"""Jobs that move between the lab's Slurm and its bare node. tests/ownership stops a move at every step."""

import json
import time

import pytest

from provision.jobs import handover
from provision.jobs.handover import JobCopy
from provision.moves import journal, mover
from tests.acceptance.first_install import add_playbook
from tests.acceptance.full_queue import PARTITION, fill_slurm, free_bare_node, hurry, stuck_job
from tests.acceptance.test_monitoring import counted
from tests.lab import topology
from tests.lab.machines import on, wait_until
from tests.ownership.several import connect


def test_a_job_behind_a_full_queue_finishes_elsewhere_with_no_further_command(monitored, user, gpus):
    laptop = monitored
    user.write_ssh_config(
        f"Host guarded\n  HostName {topology.BASTION}\n  Port {topology.TOTP}\n"
        f"Host down\n  HostName {topology.BASTION}\n  Port 9\n"
    )
    laptop.playbook("site", host="login")
    laptop.work_in("project")
    laptop.write("code.txt", "as submitted\n")
    laptop.environment["TOKEN"] = "hunter2"
    script = "cat code.txt; echo loss: 0.5; echo ${#TOKEN} $(hostname) >>~/ran"
    submitted = stuck_job(laptop, "site", script, flags=["--secret", "TOKEN"], others=["down", "guarded"])
    job = submitted.json["job"]
    assert "down is passed over" in submitted.stderr and "`provision login guarded`" in submitted.stderr
    assert {"down", "guarded"} < {each["name"] for each in laptop.json("status")["clusters"]}
    laptop.write("code.txt", "edited since\n")
    following = laptop.start("logs", "-f", job)
    free_bare_node()

    assert following.communicate(timeout=200)[0] == "as submitted\nloss: 0.5\n"
    ended = laptop.json("wait", job)
    assert (ended["cluster"], ended["state"], ended["moved_from"]) == ("node", "COMPLETED", ["queue"])
    wait_until(lambda: not user.run("squeue -h --me -t PD").stdout, "its old place to be given up")
    assert (user.home / "ran").read_text() == "7 bare\n"
    loss = f'provision_training_metric{{name="loss", job_id="{job}", cluster="node"}}'
    wait_until(lambda: counted(laptop, loss) == 1, "its loss", 90)


class Killed(BaseException):
    pass


def test_slurm_holds_and_releases_by_itself_and_takes_a_job_in(laptop, user, gpus, monkeypatch):
    """Two partitions under two names: both copies are then in one queue, where the same user can see them."""
    laptop.environment["PROVISION_NO_DAEMON"] = "1"
    monkeypatch.setenv("PROVISION_HOME", str(laptop.home))
    monkeypatch.setenv("PROVISION_NO_DAEMON", "1")
    monkeypatch.setattr(mover, "PATIENCE_S", 0)
    laptop.playbook("one", host="login", slurm={"partition": PARTITION})
    laptop.playbook("two", host="login", root="~/two", slurm={"partition": "gtx1060"})
    fill_slurm(user)
    blocker = user.run(
        "sbatch --parsable -p gtx1060 --gres=gpu:2 -t 400 -o /dev/null --wrap 'sleep 3600'"
    ).stdout
    wait_until(lambda: len(user.run("squeue -h --me -t R").stdout.splitlines()) == 2, "both to be full")
    words = ["--no-env", "--no-monitor", "--time", "5m", "--", "bash", "-c", "hostname >>~/ran"]
    submitted = laptop.json("submit", "--cluster", "two,one", *words)
    job, number = submitted["job"], submitted["slurm_id"]
    assert submitted["cluster"] == "one"
    user.run(f"scancel {blocker}")
    wait_until(lambda: not user.run("squeue -h -p gtx1060").stdout, "the other partition to come free")

    def tend():
        mover.Mover(connect, print).tend(journal.load_all(), lambda: ([], time.time()))

    def reason():
        return user.run(f"squeue -h -t all -j {number} -o '%T %r'").stdout.strip()

    def die(*_):
        wait_until(lambda: reason() == "PENDING BeginTime", "the hold to show", 10)
        on("login", f"kill $(pgrep -u {user.name} -f '[.]provision/jobs/{job}/timer.sh')")
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(handover, "HOLD_S", 20)
        patch.setattr(handover, "ARRIVAL_S", 8)
        patch.setattr(JobCopy, "give_up", die)
        tend()
    wait_until(lambda: "BeginTime" not in reason(), "Slurm to end the hold, with no timer")
    wait_until(lambda: not user.run("squeue -h -p gtx1060").stdout, "the new copy to lapse")
    assert reason().startswith("PENDING") and not (user.home / "ran").exists()

    tend()
    ended = laptop.json("wait", job, "--timeout", "60s")
    assert (ended["cluster"], (user.home / "ran").read_text()) == ("two", "gpu1\n")
    assert reason().startswith("CANCELLED")


@pytest.mark.parametrize("is_ready", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_it_gets_the_environment_that_is_ready_there_or_else_its_own_packages(
    veteran, first_install, gpus, is_ready
):
    user = veteran.user
    add_playbook(veteran)
    if is_ready:
        own = f"/home/{user.name}/.provision/envs/gtx1060/current"
        veteran.playbook("node", host="bare", root="~/node", env={"existing": own})
        veteran.run("--cluster", "node", "--proof", "none", "--no-monitor")
    else:
        first_install.copy_package_cache(user.home / "node")
        mirrors = json.loads((veteran.home / "playbooks/lab.yaml").read_text())["mirrors"]
        veteran.playbook("node", host="bare", root="~/node", mirrors=mirrors)
    gpus.set_card("bare", utilization=90, used_mib=30_000)
    user.run("sbatch -p gtx1060 --gres=gpu:2 -t 60 -o /dev/null --wrap 'sleep 3600'")
    wait_until(lambda: user.run("squeue -h --me -t R").stdout, "the GPUs to be taken")
    program = ["--", "python", "-c", "import sys, torch; print(torch.__version__, sys.prefix)"]
    submitted = veteran.json("submit", "--cluster", "lab,node", "--no-monitor", "--time", "5m", *program)
    assert submitted["cluster"] == "lab"
    free_bare_node()
    hurry(veteran, submitted["job"])
    assert veteran.json("wait", submitted["job"], "--timeout", "200s")["cluster"] == "node"
    version, prefix = veteran.run("logs", submitted["job"]).stdout.split()
    assert version.startswith("2.7.1") and ("/envs/gtx1060/" if is_ready else "/node/envs/rerun-") in prefix
