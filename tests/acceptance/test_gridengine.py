"""What is particular to Grid Engine, against a real one."""

import pytest

from tests.acceptance.jobs import Submitter
from tests.lab import gridengine
from tests.lab.machines import wait_until


@pytest.fixture
def cell(lab, gpus):
    for node in gridengine.NODES:
        gpus.set_card(node, utilization=0, used_mib=4)
    with gridengine.in_place_of_slurm():
        yield


def test_it_never_starts_on_or_reports_a_gpu_that_someone_else_uses(cell, laptop, gpus):
    site = Submitter(laptop, "login")
    site.user.run("echo 'export CUDA_VISIBLE_DEVICES=1' >>.profile")
    gpus.set_processes("gpu2", {1: 1})
    job = site.shell("echo gpu=$CUDA_VISIBLE_DEVICES; sleep 3", "--gpu-memory", "24G")
    assert site.output(job) == "gpu=0\n"
    readings = site.user.run(f"cat .provision/jobs/{job}/attempt-0/spool/system-*").stdout
    assert "GPU-gpu2-0" in readings and "GPU-gpu2-1" not in readings
    both = site.shell("echo gpu=$CUDA_VISIBLE_DEVICES", "--gpus", "2", "--partition", "a100.q")
    site.until_printed(both, "waiting for 2 of this node's GPUs")
    gpus.set_processes("gpu2", {})
    assert site.output(both).endswith("gpu=0,1\n")
    gpus.set_processes("gpu2", {1: 1})
    assigned = site.shell("echo gpu=$CUDA_VISIBLE_DEVICES", "--node", "gpu2", "--qsub", "-v SGE_HGR_gpu=gpu1")
    assert site.output(assigned) == "gpu=1\n"


def test_it_leaves_a_faulty_gpu_for_a_sound_one_if_there_is_one(cell, laptop, gpus):
    site = Submitter(laptop, "login")
    gpus.set_extras("gpu2", {"1.ecc": 3})
    log = site.output(site.shell("echo ran on $CUDA_VISIBLE_DEVICES", "--node", "gpu2"))
    assert "moving off gpu2: GPU 1 has had 3 uncorrected" in log
    assert log.count("ran on") == 1 and log.endswith("ran on 0\n")
    log = site.output(site.shell("echo ran on $CUDA_VISIBLE_DEVICES", "--node", "gpu2", "--gpus", "2"))
    assert log.endswith("nowhere else to go, so it runs here\nran on 0,1\n") and "moving off" not in log


def test_what_it_cannot_do_is_refused_and_a_lost_answer_doubles_no_job(cell, laptop):
    site = Submitter(laptop, "login")
    laptop.work_in("project")
    laptop.write("slurm.sh", "#!/bin/bash\n#SBATCH --gres=gpu:2\ntrue\n")
    for words, cause in {
        ("--gpus", "9", "--", "true"): "has 9 GPUs: the most is 2",
        ("--nodes", "2", "--", "true"): "--nodes does not work under Grid Engine",
        ("--qsub", "-l nonsense=1", "--", "true"): 'unknown resource "nonsense"',
        ("--dry-run", "--qsub", "-l mem=900G", "--", "true"): "no suitable queues",
        ("slurm.sh",): "#SBATCH lines, and this cluster has Grid Engine",
    }.items():
        assert cause in laptop.run(*site.arguments(*words), expect=2).error()
    assert laptop.json("jobs", "--cluster", "login")["jobs"] == []
    laptop.write("stops.sh", "#!/bin/bash\nexit 100\n")
    stopped = site.submit("stops.sh")
    wait_until(lambda: "holds up" in (site.show(stopped)["reason"] or ""), "its error state")
    laptop.run("cancel", stopped)
    assert (site.show(stopped)["state"], site.show(stopped)["reason"]) == ("FAILED", None)
    site.wrap(
        "qsub",
        '/usr/lib/gridengine/qsub "$@" >/dev/null; echo "failed receiving gdi request response"; exit 1',
    )
    site.user.run("echo 'PATH=$HOME/bin:$PATH' >.profile")
    laptop.environment["TOKEN"] = "hush"
    job = site.shell("true", "--qsub=-h", "--secret", "TOKEN")
    assert len(site.user.run("qstat | grep hqw").stdout.splitlines()) == 1
    site.user.run("qdel -u $USER")
    wait_until(lambda: site.show(job)["state"] == "CANCELLED", "it to be missed")
    assert site.user.run("grep -rl hush .provision", check=False).stdout == ""
