"""What a user can count on under any scheduler. PBS takes part where LAB_PBS names an installed one."""

import json
from contextlib import contextmanager, nullcontext

import pytest

from tests.acceptance.full_queue import free_bare_node, hurry
from tests.acceptance.jobs import ODD_ARGUMENTS, PRINT_ARGUMENTS, Submitter
from tests.lab import gridengine, pbs
from tests.lab.machines import wait_until

SITES = {"slurm": nullcontext, "bare": nullcontext, "gridengine": gridengine.in_place_of_slurm}
SITES |= {"pbs": pbs.in_place_of_slurm} if pbs.INSTALLED else {}
SCRIPTS = {
    "slurm": "#SBATCH --array=2-6:2\n#SBATCH --gres=gpu:1\n#SBATCH -t 5\necho task $SLURM_ARRAY_TASK_ID",
    "gridengine": "#$ -cwd\n#$ -t 2-6:2\n#$ -l gpu=1,h_rt=0:5:0\n#$ -o logs/\necho task $SGE_TASK_ID",
    "pbs": "#PBS -J 2-6:2\n#PBS -lselect=1:ngpus=1\n#PBS -l walltime=5:00\n"
    "cd $PBS_O_WORKDIR\necho task $PBS_ARRAY_INDEX",
}
TITLES = {"gridengine": "Grid Engine", "pbs": "PBS"}
TRAINS = """
import time, torch
for step in range(8):
    print(f"step {step} loss {float(torch.tensor(2.0) / (step + 1)):.3f}")
    time.sleep(0.5)
open("model.pt", "w").write("weights")
"""
SAVES = """
import os, signal, sys, time
if os.environ["PROVISION_RESTARTS"] == "1":
    sys.exit(print("resumed", open("saved").read()))
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(open("saved", "w").write("step 7") and 0))
time.sleep(600)
"""


@contextmanager
def at_site(name, laptop, gpus):
    for node in ("gpu1", "gpu2", "bare"):
        gpus.set_card(node, utilization=0, used_mib=4)
    laptop.work_in("project")
    laptop.write("data.txt", "one\n")
    with SITES[name]():
        site = Submitter(laptop, "bare" if name == "bare" else "login")
        site.scheduler = name
        if name == "pbs":  # it has no other way into a job
            site.user.run(pbs.SSH_TO_NODES)
            site.user.authorize(site.user.key, site.user.home / ".ssh/id_ed25519")
        yield site


@pytest.fixture(params=SITES)
def site(request, laptop, gpus):
    with at_site(request.param, laptop, gpus) as submitter:
        yield submitter


@pytest.mark.long
@pytest.mark.parametrize("name", [each for each in SITES if each in TITLES])
def test_the_quick_start_works_unchanged(name, veteran, gpus):
    with at_site(name, veteran, gpus):
        _follow_quick_start(veteran, TITLES[name])


def _follow_quick_start(laptop, title):
    laptop.playbook("site", host="login", env={"name": "gtx1060", "torch": "2.7"}, pbs={"queue": "mixed"})
    laptop.write("train.py", TRAINS)
    assert "probe" in laptop.run("--cluster", "site", "--dry-run").stdout
    done = laptop.json("--cluster", "site", "--proof", "cpu", "--no-monitor")
    assert {gpu["capability"] for gpu in done["gpus"]} == {"6.1", "8.0"} and done["proof"]["passed"]
    assert laptop.run("run", "--no-monitor", "--", "python", "-c", "print(6 * 7)").stdout == "42\n"
    submitted = laptop.run("submit", "--no-monitor", "--gpus", "1", "--follow", "--", "python", "train.py")
    assert f"as {title} job" in submitted.stderr and "step 7 loss 0.250" in submitted.stdout
    (run,) = laptop.json("runs", "--sort", "loss")["runs"]
    assert (run["state"], run["last"]["loss"]) == ("COMPLETED", 0.25)
    assert run["job"] in laptop.run("report").stdout
    laptop.run("top")
    laptop.run("pull")
    assert (laptop.cwd / run["job"] / "model.pt").read_text() == "weights"
    terminal = laptop.at_terminal("shell", "--gpus", "1", "--no-monitor")
    terminal.expect(r"\$ $")
    terminal.sendline("echo $(uname -n) gpu=$CUDA_VISIBLE_DEVICES $(command -v python); exit")
    terminal.expect(r"gpu\d gpu=1 \S+/envs/gtx1060/")
    terminal.read()
    assert terminal.wait() == 0
    checks = {check["name"]: check for check in laptop.json("health")["checks"]}
    assert (checks["scheduler"]["detail"], checks["nodes"]["detail"]) == (
        f"{title} answers",
        "2 nodes in service",
    )
    assert f"{title} would take a job on mixed" in laptop.run("doctor", "site").stdout
    assert "  queue: " in laptop.run("init", "login").stdout


def test_a_job_gets_its_arguments_and_secrets_and_what_follows_it_heeds_its_end(site):
    site.laptop.environment["TOKEN"] = "s3 'cret'"
    printing = site.submit("--name", "1 a/b", "--", "python3", "-c", PRINT_ARGUMENTS, *ODD_ARGUMENTS)
    failing = site.shell(f'{site.held_until("go")}; echo "$TOKEN" >told; exit 99', "--secret", "TOKEN")
    after, anyway = (
        site.shell("cat data.txt", flag, failing, "--gpus", "0") for flag in ("--after", "--after-any")
    )
    site.until_printed(failing, "holding")
    assert [site.show(each)["state"] for each in (failing, after, anyway)] == [
        "RUNNING",
        "PENDING",
        "PENDING",
    ]
    assert "cret" not in site.user.run("qstat -j '*'; qstat -f; scontrol show job", check=False).stdout
    site.release("go")
    assert site.finish(failing, expect=1)["exit_code"] == 99
    assert json.loads(site.output(printing)) == ODD_ARGUMENTS
    assert site.output(anyway) == "one\n"
    assert site.finish(after, expect=1)["state"] == "CANCELLED"
    found = site.user.run("grep -rl cret\\' .provision/jobs").stdout.split()
    assert found == [f".provision/jobs/{failing}/work/told"]


def test_sweeps_and_a_scripts_own_array(site):
    sweep = site.submit(
        "--sweep",
        "n=5,6,7",
        "--parallel",
        "2",
        "--",
        "sh",
        "-c",
        "cd ${SLURM_SUBMIT_DIR:-${SGE_O_WORKDIR:-.}}; echo n={n} $(cat data.txt)",
    )
    script = SCRIPTS.get(site.scheduler, SCRIPTS["slurm"])
    site.laptop.write(
        "job.sh",
        f"#!/bin/bash\n{script} $(cat data.txt) gpu=${{#CUDA_VISIBLE_DEVICES}}\n[ ! -e ~/fail-$PROVISION_TASK ]\n",
    )
    site.release("fail-4")
    array = site.submit("job.sh")
    site.finish(sweep)
    assert [site.log(f"{sweep}_{task}") for task in range(3)] == [f"n={n} one\n" for n in (5, 6, 7)]
    tasks = site.finish(array, expect=1)["tasks"]
    assert [task["state"] for task in tasks] == ["COMPLETED", "FAILED", "COMPLETED"]
    assert site.log(f"{array}_6") == "task 6 one gpu=1\n"
    (site.user.home / "fail-4").unlink()
    again = site.laptop.json("rerun", array, "--failed")["job"]
    site.finish(again)
    assert site.log(f"{again}_4") == "task 4 one gpu=1\n"


def test_two_jobs_get_different_gpus_and_can_be_entered_and_cancelled(site):
    place = [] if site.scheduler == "bare" else ["--gpu-type", "gtx1060"]
    # PBS signals each process in turn, so the sleep may end first.
    command = (
        "trap 'echo saving; exit' TERM; echo gpu=$CUDA_VISIBLE_DEVICES; while :; do sleep 9 & wait; done"
    )
    running = [site.shell(command, *place) for _ in range(2)]
    for job in running:
        site.until_printed(job, "gpu=")
    seen = [site.log(job).split()[0] for job in running]
    assert sorted(seen) == ["gpu=0", "gpu=1"]
    entered = site.laptop.run("run", "--job", running[1], "--", "sh", "-c", "echo gpu=$CUDA_VISIBLE_DEVICES")
    assert entered.stdout.split() == seen[1:]
    waiting = site.shell("true", *place)
    follower = site.shell("echo followed", "--gpus", "0", "--after-any", waiting)
    assert site.show(waiting)["state"] == "PENDING" and site.show(waiting)["reason"]
    assert (
        sum(job["gpus"] for job in site.laptop.json("jobs", "--all")["queue"] if job["state"] == "RUNNING")
        == 2
    )
    free = site.laptop.json("gpus")
    assert 0 in [row["free"] for row in free["partitions"] or free["nodes"]]
    for job in (waiting, *running):
        site.laptop.run("cancel", job)
        assert site.show(job)["state"] == "CANCELLED"
    assert "saving" in site.log(running[0])
    assert site.output(follower) == "followed\n"


@pytest.mark.long
def test_a_job_goes_on_past_its_time_limit_if_it_asked_to(site):
    limit, ahead = ("1m", "50s") if site.scheduler == "slurm" else ("20s", "10s")
    site.laptop.write("train.py", SAVES)
    requeued = site.submit(
        "--time", limit, "--requeue", "2", "--warn-before", ahead, "--", "python3", "train.py"
    )
    follower = site.shell("echo followed", "--gpus", "0", "--after", requeued)
    stopped = site.shell("sleep 600", "--time", limit)
    assert site.output(follower) == "followed\n"
    assert (site.show(requeued)["state"], site.show(requeued)["restarts"]) == ("COMPLETED", 1)
    assert "resumed step 7" in site.log(requeued)
    wait_until(lambda: site.show(stopped)["state"] == "TIMEOUT", "its time limit", 180)
    assert site.laptop.json("explain", stopped)["cause"] == "time_limit"


@pytest.mark.parametrize("name", [each for each in SITES if each in TITLES])
def test_a_job_that_is_stuck_in_its_queue_moves(name, monitored, gpus):
    """test_moves.py has the same for Slurm."""
    laptop = monitored
    with at_site(name, laptop, gpus) as site:
        laptop.playbook("node", host="bare", root="~/node")
        gpus.set_card("bare", utilization=90, used_mib=30_000)
        site.until_printed(site.shell(site.held_until("go"), "--gpus", "2", "--gpu-type", "a100"), "holding")
        site.cluster = "login,node"
        job = site.shell("hostname >>~/ran", "--gpu-type", "a100")
        free_bare_node()
        hurry(laptop, job)
        assert site.finish(job)["moved_from"] == ["login"]
        wait_until(
            lambda: len(laptop.json("jobs", "--all", "--cluster", "login")["queue"]) == 1, "it to leave"
        )
        assert (site.user.home / "ran").read_text() == "bare\n"
