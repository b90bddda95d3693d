"""Kills, purges, full disks, full queues and new drivers."""

import json
import signal
import time

import pytest

from tests.lab import slurm
from tests.lab.machines import on, wait_until

QUIET = ("--no-monitor",)
ON_CPU = ("--cluster", "login", "--proof", "cpu", *QUIET)


def run_until(laptop, arguments, line):
    process = laptop.start(*arguments)
    seen = ""
    while line not in seen:
        printed = process.stderr.readline()
        assert printed, f"it ended before `{line}`:\n{seen}"
        seen += printed
    return process


def running_install(user):
    """The folder of the install that is under way, once it has begun its work."""

    def find():
        attempts = user.home.glob(".provision/jobs/install-*/attempt-0")
        alive = (each for each in attempts if (each / "result").exists() and not (each / "exit").exists())
        return next((each for each in alive if not (each / "killed").exists()), None)

    return wait_until(find, "an install to begin")


def kill_install(user):
    attempt = running_install(user)
    time.sleep(3)
    (attempt / "killed").touch()
    user.run(f"kill -KILL {(attempt / 'owner').read_text().split()[1]}")


def test_an_interrupted_run_resumes_and_two_at_once_share_one_install(provisioned, veteran):
    user, arguments = provisioned.user, [*ON_CPU, "--env", "resumed", "--json"]
    before = {*user.home.glob(".provision/jobs/install-*")}
    interrupted = run_until(veteran, arguments, "Installing torch")
    running_install(user)
    interrupted.send_signal(signal.SIGINT)
    assert interrupted.wait(10) == 130
    said = interrupted.stderr.read()
    assert "run this again to resume" in said and "cancel --installs" in said
    other = veteran.start(*arguments)
    assert veteran.run(*arguments).json["proof"]["passed"]
    assert other.wait(120) == 0, other.stderr.read()
    assert len({*user.home.glob(".provision/jobs/install-*")} - before) == 1
    assert len([*user.home.glob(".provision/envs/resumed/versions/*")]) == 1
    torch = "lib/python3.1?/site-packages/torch/lib/libtorch_cpu.so"
    (new,) = user.home.glob(f".provision/envs/resumed/current/{torch}")
    # The first install's file, so it was neither downloaded nor stored again.
    assert sum(map(new.samefile, user.home.glob(f".provision/envs/*/current/{torch}"))) > 1


def test_an_install_is_cancelled_and_leaves_nothing_half_built(provisioned, veteran):
    user, cancel = provisioned.user, ("cancel", "--installs", "--cluster", "login", "--json")
    waiting = run_until(veteran, [*ON_CPU, "--env", "unwanted"], "Installing torch")
    attempt = running_install(user)
    assert veteran.run(*cancel).json["installs"] == {attempt.parent.name: "CANCELLED"}
    assert waiting.wait(60) == 75 and "the install job was cancelled" in waiting.stderr.read()
    assert not [*user.home.glob(".provision/envs/unwanted/versions/*")]
    assert veteran.run(*cancel).json["installs"] == {}


@pytest.mark.parametrize("was_stopped", [True, False])
def test_half_a_conda_package_does_not_cost_torchs_cache(provisioned, veteran, was_stopped):
    user, cache = provisioned.user, provisioned.user.home / ".provision/package-cache"
    user.run(
        "cd .provision/package-cache && mkdir uv/.tmpCutOff && touch uv/spared && "
        + "touch conda/.unfinished && sleep 1 && " * was_stopped
        + "touch conda/pip-*/ && rm conda/pip-*/site-packages/pip/__main__.py"
    )
    result = veteran.run("--cluster", "login", "--proof", "none", *QUIET, "--env", f"half-{was_stopped:d}")
    assert ("may be damaged" in result.stderr) != was_stopped
    assert (cache / "uv/spared").exists() and not (cache / "uv/.tmpCutOff").exists()


def test_an_install_fetches_torch_itself_when_the_prefetch_is_killed(provisioned, veteran):
    user, root = provisioned.user, provisioned.user.home / ".provision"
    process = run_until(veteran, [*ON_CPU, "--env", "old", "--torch", "1.4", "--json"], "Installing torch")
    job = root / "jobs" / (root / "tickets/prefetch").readlink()
    log = job / "output.log"
    wait_until(lambda: log.exists() and "Downloading torch " in log.read_text(), "the download to begin")
    user.run(f"kill -KILL {(job / 'attempt-0/owner').read_text().split()[1]}")
    assert process.wait(300) == 0, process.stderr.read()
    assert "Prepared" not in log.read_text() and json.load(process.stdout)["proof"]["passed"]


@pytest.mark.slow
def test_a_kill_at_each_step_and_then_a_clean_run(user, laptop):
    arguments = ["--cluster", "login", "--torch", "cpu"]
    steps = [
        "Reading the site",
        "Looking at the GPUs",
        "conda",
        "Installing torch",
        "Agent",
        "Proving",
        "Sending the metrics",
    ]
    for step in steps:
        process = run_until(laptop, arguments, step)
        if step in ("conda", "Installing torch"):
            running_install(user)
        else:
            time.sleep(0.1)
        process.kill()
        process.wait()
        if step in ("conda", "Installing torch"):  # and on the cluster, as a login node's watchdog would
            kill_install(user)
    assert laptop.json(*arguments)["proof"]["passed"]
    assert laptop.json(*arguments)["changed"] is False
    assert len([*user.home.glob(".provision/envs/*/versions/*")]) == 1
    assert laptop.query('count_over_time(provision_training_metric{name="loss"}[1h])')[0]["value"][1] == "60"


def test_a_purge_of_a_file_that_import_never_reads_is_repaired(provisioned, veteran):
    arguments = [*ON_CPU, "--env", "purged"]
    prefix = veteran.json(*arguments)["env_python"].removesuffix("/bin/python")
    lost = "lib/python3.12/site-packages/nvidia/cudnn/lib/libcudnn_ops.so.9"
    provisioned.user.run(f"rm {prefix}/{lost} .provision/agent/current/provision_agent/spool.py")
    result = veteran.run(*arguments, "--json")
    assert "libcudnn_ops.so.9" in result.stderr and result.json["changed"] and result.json["proof"]["passed"]
    provisioned.user.run(
        f"{result.json['activate']}; ls $CONDA_PREFIX/{lost}; python -c 'import provision_agent'"
    )


@pytest.mark.slow
def test_a_purge_across_conda_the_cache_and_the_environment_is_repaired(user, laptop):
    arguments = [*ON_CPU, "--torch", "cpu", "--json"]
    laptop.run(*arguments)
    user.run("find .provision -type f -name '*e*' -inum +0 | awk 'NR % 7 == 0' | xargs -d '\\n' rm")
    document = laptop.run(*arguments).json
    assert document["changed"] and document["proof"]["passed"]
    assert laptop.run(*arguments).json["changed"] is False


def test_a_disk_that_fills_during_an_install(user, laptop):
    folder = f"/tmp/{user.name}"
    on("bare", f"mkdir {folder}; mount -t tmpfs -o size=10g,mode=777 tmpfs {folder}")
    try:
        process = run_until(
            laptop, ["--cluster", laptop.playbook("lab", host="bare", root=f"{folder}/p"), *QUIET], "conda"
        )
        on("bare", f"mount -o remount,size=100m {folder}")
        assert process.wait(120) == 1
        assert "the disk is full" in process.stderr.read().splitlines()[-2]
        left = on("bare", f"ls {folder}/p").stdout.split()
        assert set(left) - {"agent"} == {"jobs", "package-cache", "tickets"}  # the agent may have fitted
    finally:
        on("bare", f"umount -l {folder}")


@pytest.mark.long
def test_a_full_gpu_queue_never_blocks_the_set_up(lab, provisioned, veteran):
    user = provisioned.user
    user.run("rm -f .provision/tickets/probe-*")
    rival = lab.add_user()
    rival.run("sbatch -p gtx1060 --gres=gpu:2 -o /dev/null --wrap 'sleep 600'")
    wait_until(lambda: rival.run("squeue -h -t R --me").stdout, "the rival to take every GPU")
    # The widest build for Slurm's `gtx1060` would be a second CUDA download; pinning torch keeps to the first.
    arguments = ["--cluster", "login", "--env", "queued", "--torch", "2.7", "--wait", "2s", *QUIET]
    try:
        user.run("rm -f .provision/tickets/proof-*")
        result = veteran.run(*arguments, "--json", expect=75)
        document = result.json
        assert "proof is still queued" in result.error() and "most widely compatible" in document["why"][0]
        assert (document["gpus"][0]["driver"], document["proof"]["passed"]) == (None, None)
        user.run(f"{document['activate']}; python -c 'import torch'")
        queued = user.run("squeue -h --me -o %j").stdout
        assert [step for step in veteran.json(*arguments, expect=75)["steps"] if step["changed"]] == []
        assert veteran.json(*arguments, "--proof", "cpu", "--wait", "8s")["proof"]["passed"]
        assert user.run("squeue -h --me -t PD -o %j").stdout == queued and len(queued.split()) == 2
    finally:
        rival.run("scancel --me")
    wait_until(lambda: not user.run("squeue -h --me").stdout, "the queue to drain")
    later = veteran.json(*arguments, "--proof", "cpu")
    assert (later["gpus"][0]["driver"], later["env_python"]) == ("580.95.05", document["env_python"])


def test_a_changed_driver_is_noticed_on_the_next_run(veteran, gpus):
    arguments = ["--cluster", "login", "--proof", "none", *QUIET]
    veteran.run(*arguments)
    try:
        gpus.set_card("gpu1", driver="575.57.08")
        time.sleep(1)  # Slurm gives times in whole seconds
        slurm.restart_slurmd("gpu1")
        document = veteran.json(*arguments)
        assert (document["gpus"][0]["driver"], document["changed"]) == ("575.57.08", False)
        gpus.set_card("gpu1", driver="470.82.01")
        veteran.run(*arguments, "--refresh", "--torch", "2.7", "--source", "pypi", expect=2)
        assert veteran.json(*arguments, "--dry-run")["build"]["variant"] == "cu117"
    finally:
        gpus.set_card("gpu1")
        veteran.run(*arguments, "--refresh")


@pytest.mark.long
def test_a_proof_that_another_build_would_cure_moves_on_and_is_remembered(provisioned, veteran, gpus):
    arguments = ["--cluster", "bare", "--env", "cured", "--torch", "<2.8", *QUIET, "--json"]
    with gpus.cuda_driver("bare", version=11040):  # older than nvidia-smi claims, as in a half-done upgrade
        result = veteran.run(*arguments, expect=1)
        assert "driver on your system is too old" in result.stderr and "trying the next best" in result.stderr
        assert result.json["build"]["variant"] == "cu117"
    # The simulated driver is too old for that one as well, which leaves none.
    remembering, afresh = (
        veteran.run(*arguments, "--upgrade", "--dry-run", *more) for more in ([], ["--refresh"])
    )
    assert "earlier proofs" in remembering.stderr and "earlier proofs" not in afresh.stderr
    assert remembering.json["build"]["variant"] == afresh.json["build"]["variant"] == "cu126"
