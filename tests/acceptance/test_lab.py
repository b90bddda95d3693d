"""The lab itself, under plain ssh and Slurm: other tests rest on it behaving as a site does."""

import pytest

from tests.lab import cgroups, slurm
from tests.lab.machines import on, run, wait_until

# For each rule: a part of its message, what it refuses, and what it accepts.
RULES = {
    "no_partition": ("Do not choose a partition", ["-p gtx1060"], [""]),
    "no_mem": (
        "not allowed on this cluster.\nsbatch: error: Each GPU comes with",
        ["--mem=1G", "--mem=0", "--mem-per-cpu=1G", "--gpus=1 --mem-per-gpu=1G"],
        [""],
    ),
    "no_gres": ("--gres is not supported", ["--gres=gpu:1"], ["--gpus=1", "--gpus-per-node=1"]),
    "no_cpus": ("CPU counts are set", ["-c 1", "--gpus=1 --cpus-per-gpu=2"], ["", "--ntasks=2"]),
    "need_account": ("the project to charge", [""], ["--account=vision"]),
    "need_qos": ("No QoS was given", [""], ["--qos=normal"]),
    "need_nodes": ("number of nodes is required", ["", "--ntasks=2"], ["--nodes=1"]),
    "need_gpu_type": (
        "must name a model",
        ["--gres=gpu", "--gres=gpu:1", "--gpus=1", "--gpus-per-node=2"],
        ["", "--gres=gpu:gtx1060:1", "--gpus=gtx1060:1"],
    ),
    "min_time": ("at least 30 minutes", ["--time=29"], ["", "--time=30"]),
}
needs_cgroups = pytest.mark.skipif(
    not cgroups.are_available(), reason="this machine lends the lab no cgroups"
)


def sbatch(user, flags):
    return user.run(f"sbatch --parsable -o /dev/null {flags} --wrap true", check=False)


@pytest.mark.parametrize("rule", slurm.RULES)
def test_a_rule_refuses_what_it_says_and_only_for_its_user(lab, user, rule):
    (message, refused, accepted), other = RULES[rule], lab.add_user()
    slurm.set_rules(user, rule)
    for flags in refused:
        for mode in ("--hold", "--test-only"):
            done = sbatch(user, f"{mode} {flags}")
            assert done.returncode == 1 and message in done.stderr, flags
        assert sbatch(other, f"--hold {flags}").returncode == 0
    for flags in accepted:
        assert sbatch(user, f"--hold {flags}").returncode == 0, flags
    slurm.set_rules(user)
    assert sbatch(user, f"--hold {refused[0]}").returncode == 0


def test_accounts_and_a_qos_are_recorded_and_can_be_enforced(user):
    slurm.add_accounts(user, "vision", "speech")
    slurm.add_qos(user, "short", "MaxWall=60")
    listed = user.run("sacctmgr -nP show associations user=$USER format=account,qos").stdout
    assert sorted(listed.split()) == ["speech|normal,short", "vision|normal,short"]
    with slurm.accounts_enforced():
        assert "Invalid account" in sbatch(user, "--account=other").stderr
        assert "Invalid qos" in sbatch(user, "--qos=other").stderr
        ask = f"sacct -nPX -o account,qos,state -j {sbatch(user, '--qos=short --time=5').stdout}"
        wait_until(lambda: user.run(ask).stdout == "vision|short|COMPLETED\n", "the job's record")
    with slurm.without_accounting():
        assert "disabled" in user.run("sacct", check=False).stderr


def test_a_hidden_partition_takes_anyones_job(user):
    with slurm.hidden_partition():
        assert "hidden" not in user.run("sinfo").stdout and "hidden" in user.run("sinfo --all").stdout
        assert user.run("srun -p hidden printenv SLURM_JOB_PARTITION").stdout == "hidden\n"


def test_a_job_over_its_memory_can_be_killed(user):
    hog = "python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(60)'"
    with slurm.memory_enforced():
        assert "Exceeded job memory limit" in user.run(f"srun --mem=50M {hog}", check=False).stderr


@needs_cgroups
def test_nothing_outlives_its_job(user):
    user.run("srun sh -c '(setsid sleep 600 </dev/null >/dev/null 2>&1 &); until pgrep -x sleep; do :; done'")
    wait_until(lambda: not on("gpu1", f"pgrep -u {user.name} -r RSD", check=False).stdout, "the sleep to end")


@needs_cgroups
def test_a_job_can_be_kept_to_its_own_gpu(user):
    look = "echo $CUDA_VISIBLE_DEVICES; nvidia-smi --query-gpu=uuid --format=csv,noheader"
    with slurm.devices_constrained():
        user.run("sbatch --gres=gpu:1 -o /dev/null --wrap 'sleep 600'")
        wait_until(lambda: user.run("squeue -h --me -t R").stdout, "the first GPU to be taken")
        assert user.run(f"srun --gres=gpu:1 sh -c '{look}'").stdout == "0\nGPU-gpu1-1\n"


def test_every_account_greets_even_a_plain_command(user):
    assert run("ssh", "-F", user.ssh_config, "login", "echo ran").stdout == "Welcome to the lab\nran\n"
    assert user.run("echo ran").stdout == "ran\n" and user.files_at_home() == []
    user.run("echo 'alias l=ls' >>.bashrc")
    assert user.files_at_home() == [".bashrc"]
