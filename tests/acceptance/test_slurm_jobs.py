"""What only Slurm has: its options, batch scripts, mail, preemption, and a controller to be gentle with."""

import time

import pytest

from tests.acceptance.test_submit import RESUMING
from tests.lab import slurm
from tests.lab.machines import on, wait_until


def slurms_view(on_slurm, job):
    return on_slurm.user.run(f"scontrol -o show job {on_slurm.show(job)['slurm_id']}").stdout.split()


def forget_jobs(on_slurm):
    """As on a site with no accounting, some minutes after a job's end."""
    on_slurm.wrap("squeue", "exit 0")
    on_slurm.wrap("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")


def test_flags_reach_slurm_and_a_dry_run_submits_nothing(on_slurm):
    laptop = on_slurm.laptop
    plan = laptop.json(*on_slurm.arguments("--dry-run", "--", "python", "train.py"))
    assert (plan["gpus"], plan["time_s"], plan["warnings"]) == (1, 4 * 3600, [])
    assert plan["estimate"].endswith("on nodes gpu1 in partition gtx1060")
    assert "#SBATCH --mem=16G\n" in plan["script"] and plan["script"].endswith("\nexec python train.py\n")
    for flags, cause in {
        "--gpus 3": "the most is 2",
        "--time 9h": "over gtx1060's limit",
        "--gpu-type h100": "no GPU of the type",
        "--mem 1T": "Slurm refused",
        "--lr 0.1": "unrecognized option",
    }.items():
        assert cause in laptop.run(*on_slurm.arguments(*flags.split(), "--", "true"), expect=2).error()
    assert on_slurm.user.run("squeue -h --me").stdout.split() == laptop.json("jobs")["jobs"] == []

    flags = (
        "--gpus 2 --gpu-type A100 --cpus 3 --mem 1.5G --time 90m --account lab1 --hold --comment=x -x gpu1"
    )
    job = on_slurm.submit(*flags.split(), "--name", "a;b", "--", "true")
    wanted = (
        "JobName=a;b Partition=a100 CPUs/Task=3 MinMemoryNode=1.50G TimeLimit=01:30:00 Account=lab1 Comment=x"
    )
    assert {*wanted.split(), "ExcNodeList=gpu1", "TresPerNode=gres:gpu:a100:2"} <= {
        *slurms_view(on_slurm, job)
    }
    assert "on hold" in on_slurm.show(job)["reason"]


def test_once_an_address_is_known_slurm_mails_failures(on_slurm):
    on_slurm.shell("true", "--mail", f"{on_slurm.user.name}@example.edu")
    on_slurm.shell("exit 1", "--name", "doomed")
    sent = wait_until(
        lambda: [line for line in slurm.mail_sent().splitlines() if on_slurm.user.name in line], "mail"
    )
    assert len(sent) == 1 and "Name=doomed Failed" in sent[0]


def test_a_script_from_the_laptop_is_repaired_and_keeps_its_meaning(on_slurm):
    lines = [
        "#SBATCH --gres=gpu:2 # both",
        "#!/bin/sh",
        "#SBATCH -o $HOME/logs/%x-%j.out",
        "#SBATCH -e err.txt",
        "#SBATCH --job-name=mine",
        "module load python/system",
        "#SBATCH --time=1",
        'cd "$SLURM_SUBMIT_DIR" && cat beside && srun echo "$1|$CUDA_VISIBLE_DEVICES"; echo oops >&2; sleep 1',
    ]
    on_slurm.laptop.write("beside", "here\n")
    (on_slurm.laptop.folder / "job.sbatch").write_bytes("\r\n".join(lines).encode())
    document = on_slurm.laptop.json("submit", "job.sbatch", "a b", "--cluster", "login", "--no-env")
    for warning in (
        "DOS line breaks",
        "does not start with #!",
        "after the first command",
        "would not expand",
    ):
        assert warning in str(document["warnings"])
    assert on_slurm.output(document["job"]) == "here\na b|0,1\noops\n"
    assert (on_slurm.user.home / f"logs/mine-{document['slurm_id']}.out").read_text() == "here\na b|0,1\n"
    readings = f'provision_gpu_utilization_ratio{{job_id="{document["job"]}"}}'
    assert wait_until(lambda: on_slurm.laptop.query(readings), "the daemon's next pass", 90)


def test_a_script_on_the_cluster_runs_where_it_is_and_its_own_environment_wins(on_slurm):
    script = (
        "#!/bin/bash\n#SBATCH --array=3,5\nsource env/bin/activate\necho $SLURM_ARRAY_TASK_ID $PWD $OWN\n"
    )
    on_slurm.user.run(
        f"mkdir -p old/env/bin; echo OWN=yes >old/env/bin/activate; cat >old/run.s <<'END'\n{script}END"
    )
    path = on_slurm.laptop.folder / "home/old/run.s"  # what the laptop's shell makes of ~/old/run.s
    document = on_slurm.laptop.json("submit", "--cluster", "login", "--no-monitor", path)
    assert document["env"] is None and "asks for no GPU" in document["warnings"][0]
    folder = f"/home/{on_slurm.user.name}/old"
    assert on_slurm.output(document["job"]) == f"[3] 3 {folder} yes\n[5] 5 {folder} yes\n"


@pytest.mark.parametrize("gets_through", [True, False])
def test_a_socket_that_times_out(lab, on_slurm, gets_through):
    first = '$real "$@" >/dev/null;' * gets_through
    complaint = "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
    on_slurm.wrap(
        "sbatch", f'[ -e ~/once ] && exec $real "$@"\ntouch ~/once; {first} echo "{complaint}" >&2; exit 1'
    )
    assert on_slurm.output(on_slurm.shell("echo ran", "--name", "once")) == "ran\n"
    assert lab.jobs(on_slurm.user) == ["once"]


def test_a_try_that_comes_through_late_leaves_one_job(on_slurm):
    late = (
        '[ -e ~/once ] || { touch ~/once; echo "Socket timed out" >&2; exit 1; }\n$real "$@" >&2; $real "$@"'
    )
    on_slurm.wrap("sbatch", late)
    number = on_slurm.laptop.json(*on_slurm.arguments("--hold", "--", "true"))["slurm_id"]
    assert on_slurm.user.run("squeue -h --me -o %i").stdout.split() == [number]


def test_what_only_the_queue_knew_is_kept_after_it_forgets(on_slurm):
    held, killed = on_slurm.shell("true", "--hold"), on_slurm.shell("kill -9 $PPID; sleep 9")
    on_slurm.user.run(f"scancel {on_slurm.show(held)['slurm_id']}")
    on_slurm.finish(killed, expect=1)
    before = [job["state"] for job in on_slurm.laptop.json("jobs")["jobs"]]
    forget_jobs(on_slurm)
    assert [job["state"] for job in on_slurm.laptop.json("jobs")["jobs"]] == before == ["CANCELLED", "FAILED"]


def test_a_thousand_jobs_cost_one_query(on_slurm):
    job = on_slurm.shell("true", "--hold", "--name", "many")
    on_slurm.user.run(
        f"cd .provision/jobs; for n in $(seq 100001 100999); do mkdir many-$n;"
        f" cp {job}/{{job.json,run.sh,submitted}} many-$n;"
        " sbatch --parsable --hold $PWD/many-$n/run.sh >many-$n/scheduler-id; done"
    )
    for command in ("squeue", "sacct", "scontrol", "sinfo"):
        on_slurm.wrap(command, f'echo {command} >>~/asked; exec $real "$@"')
    jobs = on_slurm.laptop.json("jobs")["jobs"]
    assert len({each["slurm_id"] for each in jobs if "on hold" in each["reason"]}) == 1000
    assert (on_slurm.user.home / "asked").read_text() == "squeue\n"


def test_everyones_queue_what_is_free_and_jobs_across_clusters(lab, on_slurm, on_bare):
    laptop, rival = on_slurm.laptop, lab.add_user()
    there, here = on_bare.shell("echo on bare"), on_slurm.shell("true", "--gpus", "0")
    rival.run("sbatch -p a100 --gres=gpu:1 -o /dev/null -J 'x|y' --wrap 'sleep 60'")
    try:
        wait_until(lambda: rival.run("squeue -h --me -t R").stdout, "the rival's job to start")
        queue = laptop.json("jobs", "--all")["queue"]
        assert [(row["name"], row["gpus"]) for row in queue if row["user"] == rival.name] == [("x|y", 1)]
        free = {(row["partition"], row["type"]): row["free"] for row in laptop.json("gpus")["partitions"]}
        assert free == {
            ("gtx1060", "gtx1060"): 2,
            ("a100", "a100"): 1,
            ("mixed", "gtx1060"): 2,
            ("mixed", "a100"): 1,
        }
    finally:
        rival.run("scancel --me")
    assert [(job["job"], job["cluster"]) for job in laptop.json("jobs")["jobs"]] == [
        (there, "bare"),
        (here, "login"),
    ]
    assert on_bare.output(there) == "on bare\n" and laptop.json("wait", "last")["job"] == here
    assert laptop.json("explain", on_slurm.show(here)["slurm_id"])["job"] == here
    assert "did you mean" in laptop.run("logs", here + "x", expect=2).error()


def test_a_preempted_job_is_warned_and_comes_back(lab, on_slurm):
    on_slurm.laptop.write("train.py", RESUMING)
    with slurm.partition("scavenger", "Nodes=gpu1 PriorityTier=0 GraceTime=20"):
        flags = ["--partition", "scavenger", "--gpus", "2", "--requeue", "1", "--warn-signal", "USR2"]
        job = on_slurm.submit(*flags, "--", "python3", "train.py")
        on_slurm.until_printed(job, "starting from 0")
        lab.add_user().run("sbatch -p gtx1060 --gres=gpu:2 -o /dev/null --wrap true")
        assert "starting from 7 on attempt 1" in on_slurm.output(job)


@pytest.mark.long
def test_the_time_limit_is_named_when_slurm_has_forgotten_the_job(on_slurm):
    job = on_slurm.shell("sleep 600", "--time", "1")
    time.sleep(60)
    wait_until(
        lambda: not on("login", f"squeue -h -u {on_slurm.user.name}").stdout, "its time to run out", 90
    )
    forget_jobs(on_slurm)
    document = on_slurm.finish(job, expect=1)
    assert (document["state"], document["cause"]) == ("TIMEOUT", "time_limit")
