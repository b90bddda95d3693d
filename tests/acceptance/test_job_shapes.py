"""Arrays, steps, logs and endings, in the shapes that go wrong most easily."""

import re
import time

import pytest

from tests.lab import mirror, slurm, volumes
from tests.lab.machines import file_on, on, run, wait_until
from tests.lab.topology import STATE

SAVES = """
import os, pathlib, signal, sys, time
task, attempt = os.environ["PROVISION_TASK"], os.environ["PROVISION_RESTARTS"]
def save(*_):
    print("saving"); sys.exit(0)
signal.signal(signal.SIGUSR1, save)
print("started", attempt)
while task != "0" and attempt == "0" and not pathlib.Path.home().joinpath("go").exists():
    time.sleep(0.2)
"""
GPUS = "echo $(uname -n) $CUDA_VISIBLE_DEVICES"


def warn(site, job):
    """As Slurm does before the time limit."""
    site.user.run(f"scancel --batch --signal=USR1 {site.show(job)['slurm_id']}")


@pytest.mark.parametrize("launcher", [[], ["srun"]], ids=["command", "step"])
def test_the_last_task_of_an_array_is_warned_and_requeued_alone(on_slurm, launcher):
    on_slurm.laptop.write("train.py", SAVES)
    flags = ["--sweep", "n=0,1,2", "--gpus", "0", "--requeue", "1"]
    job = on_slurm.submit(*flags, "--", *launcher, "python3", "train.py")
    for task in (1, 2):
        on_slurm.until_printed(f"{job}_{task}", "started 0")
    warn(on_slurm, f"{job}_2")
    on_slurm.until_printed(f"{job}_2", "started 1")
    on_slurm.release("go")
    assert [task["restarts"] for task in on_slurm.finish(job)["tasks"]] == [0, 0, 1]
    assert [on_slurm.log(f"{job}_{task}") for task in (0, 1)] == ["started 0\n"] * 2


def test_the_last_task_of_an_array_leaves_a_bad_node_alone(on_slurm, gpus):
    gpus.set_extras("gpu1", {"1.ecc": 1})
    flags = ["--sweep", "n=0,1", "--partition", "mixed"]
    job = on_slurm.shell(f"{on_slurm.held_until('go')}; uname -n", *flags)
    for task in (0, 1):
        on_slurm.until_printed(f"{job}_{task}", "holding")
    on_slurm.release("go")
    assert [(task["restarts"], task["node"]) for task in on_slurm.finish(job)["tasks"]] == [
        (0, "gpu1"),
        (1, "gpu2"),
    ]


def test_our_steps_have_all_the_gpus_of_a_job_that_asks_by_task(on_slurm):
    laptop = on_slurm.laptop
    size = ["--partition", "mixed", "--nodes", "2", "--ntasks-per-node", "2", "--gpus-per-task", "1"]
    job = on_slurm.shell(f"{GPUS}; {on_slurm.held_until('go')} >/dev/null", *size)
    wait_until(lambda: on_slurm.log(job).count("holding") == 2, "both nodes")
    assert {"gpu1 0,1", "gpu2 0,1"} <= {*on_slurm.log(job).splitlines()}
    assert laptop.run("run", "--job", job, "--", "sh", "-c", GPUS).stdout == "gpu1 0,1\n"
    on_slurm.user.run("sbatch --hold --gpus=3 --nodes=2 -p mixed --wrap true")
    assert [row["gpus"] for row in laptop.json("jobs", "--all")["queue"]] == [2, 2]


def test_the_default_cpus_are_shared_among_the_tasks(on_slurm):
    job = on_slurm.submit(
        "--gpus", "2", "--ntasks-per-node", "8", "--", "srun", "printenv", "SLURM_CPUS_PER_TASK"
    )
    assert on_slurm.output(job) == "1\n" * 8


def test_a_pattern_in_a_logs_folder(on_slurm):
    lines = [
        "#!/bin/bash",
        "#SBATCH -o runs/%j/out.txt -e runs/%x/%4a/err.txt -a 7 -J fit",
        "echo out; echo err >&2",
    ]
    on_slurm.laptop.write("job.sh", "\n".join(lines))
    job = on_slurm.submit("job.sh")
    assert on_slurm.output(job).split() == ["[7]", "out", "[7]", "err"]
    document = on_slurm.show(job)
    said = on_slurm.user.run(
        f"cd {document['folder']}/runs; cat {document['slurm_id']}/out.txt fit/0007/err.txt"
    )
    assert said.stdout == "out\nerr\n"


def test_a_hidden_partition(on_slurm):
    with slurm.hidden_partition():
        job = on_slurm.shell("echo $SLURM_JOB_PARTITION", "--partition", "hidden")
        assert on_slurm.output(job) == "hidden\n"


def test_a_plug_ins_switch_is_for_sbatch_to_judge_and_a_container_gets_no_environment(on_slurm):
    laptop, plan = on_slurm.laptop, ["submit", "--cluster", "login", "--dry-run"]
    laptop.write(
        "switch.sh", "#!/bin/bash\n#SBATCH --no-container-mount-home\n#SBATCH --container-image=a\ntrue"
    )
    document = laptop.json(*plan, "switch.sh")
    assert document["refusal"] == "sbatch: unrecognized option '--no-container-mount-home'"
    laptop.write("step.sh", "#!/bin/bash\n#SBATCH --gres=gpu:1\nsrun --container-image=a.sqsh python fit.py")
    assert laptop.json(*plan, "step.sh")["env"] is None
    assert "'--x-switch'" in laptop.run(*plan, "--x-switch", "step.sh", expect=2).error()


def test_it_says_before_queueing_what_will_run(on_slurm):
    laptop = on_slurm.laptop
    laptop.write("away.sh", "#!/bin/bash\nCODE=/scratch/$USER/thesis\ncd $CODE\npython3 train.py")
    result = laptop.run(*on_slurm.arguments("--json", "--hold", "away.sh"))
    assert result.stderr.index("not the code that is sent") < result.stderr.index("Submitting")
    assert result.json["folder"] == "/scratch/$USER/thesis"
    laptop.write("git.sh", "#!/bin/bash\nset -e\nCOMMIT=$(git rev-parse HEAD)")
    document = laptop.json(*on_slurm.arguments("git.sh"))
    assert ".git is not sent" in str(document["warnings"])
    assert on_slurm.finish(document["job"], expect=1)["cause"] == "git_repository_missing"


def test_a_job_that_fills_its_disk_has_failed_for_that_reason(anywhere):
    with volumes.mounted(STATE / "scratch" / anywhere.user.name) as folder:
        run("mount", "-o", "remount,size=20m", folder)
        anywhere.cluster = anywhere.laptop.playbook(
            "small", host=anywhere.cluster, root="/scratch/{user}/root"
        )
        ended = anywhere.finish(anywhere.shell("cat /dev/zero >filler"), expect=1)
        assert (ended["state"], ended["exit_code"], ended["cause"]) == ("FAILED", 1, "disk_full")


def test_a_requeued_jobs_time_is_that_of_all_its_attempts_and_nobody_caught_the_warning(on_bare):
    job = on_bare.shell("sleep 300", "--requeue", "2", "--time", "6s", "--warn-before", "2s")
    ended = on_bare.finish(job, expect=1)
    assert (ended["state"], ended["restarts"]) == ("TIMEOUT", 2) and ended["elapsed_s"] >= 15
    assert on_bare.log(job).count("no process catches SIGUSR1") == 3 and "--warn-signal" in ended["advice"]


def test_a_run_that_never_heard_the_warning_and_finished_is_completed(anywhere):
    job = anywhere.shell(
        anywhere.held_until("go"), "--requeue", "1", "--time", "200s", "--warn-before", "199s"
    )
    anywhere.until_printed(job, "no process catches")
    anywhere.release("go")
    assert anywhere.finish(job)["restarts"] == 0


def test_a_job_on_several_nodes_is_warned_on_each(on_slurm):
    on_slurm.laptop.write("train.py", SAVES.replace('os.environ["PROVISION_TASK"]', "None"))
    job = on_slurm.submit(
        "--partition", "mixed", "--nodes", "2", "--requeue", "1", "--", "python3", "train.py"
    )
    wait_until(lambda: on_slurm.log(job).count("started 0") == 2, "both nodes")
    warn(on_slurm, job)
    assert on_slurm.finish(job)["restarts"] == 1 and on_slurm.log(job).count("saving") == 2


def test_a_node_with_only_python_3_6_and_no_locale(on_slurm):
    python = file_on("gpu1", "/usr/bin/python3")
    usual, old = python.readlink(), mirror.old_python()
    on_slurm.laptop.write("données/é.py", SAVES.replace('os.environ["PROVISION_TASK"]', "None"))
    on("gpu1", f"ln -sfn {old} /usr/bin/python3")
    try:
        job = on_slurm.shell("python3 -V; exec python3 données/é.py", "--gpus", "0", "--requeue", "1")
        on_slurm.until_printed(job, "started 0")
        warn(on_slurm, job)
        assert on_slurm.output(job).startswith("Python 3.6") and "saving" in on_slurm.log(job)
    finally:
        on("gpu1", f"ln -sfn {usual} /usr/bin/python3")


TRAINS = "python3 train.py"
HEARS = "import signal, time\nsignal.signal(signal.SIGUSR1, lambda *_: print('trainer'))\nprint('up'); time.sleep(600)"
# For each: a directive, the script, and who is to hear the warning.
WARNED = {
    "a_sourced_trap": ("", f"echo 'trap \"echo trap\" 10' >t; . ./t; {TRAINS} & wait; wait", ["trap"]),
    "its_own_signal": (
        "--signal=B:USR1",
        f"trap : EXIT; s=USR1; trap 'echo trap' $s; srun {TRAINS} & wait; wait",
        ["trap"],
    ),
    "a_signal_for_steps": (
        "--signal=USR1",
        f"trap 'echo trap' USR1; srun {TRAINS} & wait; wait",
        ["trainer"],
    ),
    "a_trap_on_exit": ("", f"trap 'echo trap' EXIT # not USR1\n{TRAINS}", ["trainer"]),
    "a_trap_that_is_held_up": ("", f"trap 'echo trap' USR1; {TRAINS}", ["trainer"]),
    "wrapped_steps_on_two_nodes": ("-N 2 -p mixed", f"srun bash -c '{TRAINS}; echo after'", ["trainer"] * 2),
    "a_deaf_step": ("", "srun bash -c 'echo up; sleep 600'", ["provision: no process catches"]),
}


@pytest.mark.parametrize("shape", WARNED)
def test_who_gets_the_warning(on_slurm, shape):
    directive, body, expected = WARNED[shape]
    on_slurm.laptop.write("train.py", HEARS)
    on_slurm.laptop.write("job.sh", f"#!/bin/bash\n#SBATCH --time=60 --mem=500M {directive}\n{body}\n")
    job = on_slurm.submit("--requeue", "1", "--warn-before", "20m", "job.sh")
    wait_until(lambda: on_slurm.log(job).split().count("up") == len(expected), "the trainers")
    warn(on_slurm, job)

    def heard():
        return re.findall(r"trap|trainer|after|signal 1|provision: no process catches", on_slurm.log(job))

    wait_until(lambda: len(heard()) >= len(expected), "the warning")
    time.sleep(3)
    assert heard() == expected and on_slurm.show(job)["state"] == "RUNNING"


def test_a_job_that_a_script_submits_is_its_own(on_slurm):
    child = "sbatch --mem=500M -o ~/child --wrap 'echo ${MASTER_ADDR-none}; exec sleep 600'"
    on_slurm.laptop.write("job.sh", f"#!/bin/bash\n#SBATCH --mem=500M\n{child}\necho $NNODES; sleep 600\n")
    document = on_slurm.laptop.json(*on_slurm.arguments("--requeue", "1", "--warn-before", "2s", "job.sh"))
    assert "calls sbatch" in str(document["warnings"])
    wait_until(lambda: on_slurm.user.run("cat child", check=False).stdout == "none\n", "the second job")
    warn(on_slurm, document["job"])
    on_slurm.until_printed(document["job"], "queueing again")
    assert "\n1\n" in on_slurm.log(document["job"])
    oldest_first = on_slurm.user.run(
        "squeue -h --me --name=wrap -t all -S i -o %T"
    )  # each attempt submits one
    assert oldest_first.stdout.startswith("RUNNING")


@pytest.mark.parametrize("kind", ["link", "data set"])
def test_a_log_survives_a_link_in_its_folders_place(on_slurm, kind):
    laptop, there = on_slurm.laptop, f"/home/{on_slurm.user.name}/kept"
    on_slurm.user.run("mkdir kept; echo earlier >kept/old.txt")
    laptop.work_in("thesis")
    if kind == "link":
        (laptop.cwd / "logs").symlink_to(there)
    else:
        laptop.write("provision.yaml", f"datasets: {{logs: {there}}}")
    laptop.write("job.sh", "#!/bin/bash\n#SBATCH --mem=500M -o logs/run.out\ncat logs/old.txt\n")
    assert on_slurm.output(on_slurm.submit("job.sh")).endswith("earlier\n")
