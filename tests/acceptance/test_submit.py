"""The same commands, on Slurm and on a node with no scheduler."""

import json
import signal

from tests.acceptance.jobs import ODD_ARGUMENTS, PRINT_ARGUMENTS
from tests.acceptance.laptop import Laptop
from tests.lab.machines import on, wait_until

RESUMING = """
import os, pathlib, signal, sys, time
saved = pathlib.Path("checkpoint")
step = int(saved.read_text()) if saved.exists() else 0
print("starting from", step, "on attempt", os.environ["PROVISION_RESTARTS"])
def save(*_):
    saved.write_text(str(step + 7))
    sys.exit(0)
signal.signal(signal.SIGUSR2, save)
time.sleep(0 if step else 300)
"""


def test_arguments_arrive_as_typed_and_the_result_is_known_from_another_laptop(anywhere, tmp_path):
    laptop = anywhere.laptop
    laptop.write("my train.py", PRINT_ARGUMENTS + "; sys.exit(3)")
    result = laptop.run(
        *anywhere.arguments("--follow", "--", "python3", "my train.py", *ODD_ARGUMENTS), expect=1
    )
    assert json.loads(result.stdout) == ODD_ARGUMENTS and "FAILED" in result.error()
    anywhere.wrap("squeue", "exit 1")
    other = Laptop(tmp_path / "other", anywhere.user)
    (job,) = other.json("jobs", "--cluster", anywhere.cluster, "--no-daemon")["jobs"]
    assert (job["state"], job["exit_code"], job["gpus"]) == ("FAILED", 3, 1)
    assert anywhere.user.run(f"cat {job['log']}").stdout == result.stdout


def test_a_queued_job_keeps_its_code_until_it_is_updated(anywhere):
    laptop = anywhere.laptop
    laptop.work_in("project")
    for name, text in {
        ".gitignore": "data/",
        "data/big": "",
        "a.sh": "echo one; ls",
        "b": "",
        "gone": "",
    }.items():
        laptop.write(name, text)
    first = anywhere.shell(anywhere.held_until("go"), "--gpus", "2")
    kept, swapped = (anywhere.submit("--", "bash", "a.sh") for _ in range(2))
    waiting = wait_until(lambda: "waiting for" in (job := anywhere.show(kept))["reason"] and job, "a reason")
    assert waiting["state"] == "PENDING" and "come free" in laptop.run("jobs").stdout
    laptop.run("wait", kept, "--timeout", "1s", expect=75)

    laptop.write("a.sh", "echo two $1; ls")
    (laptop.cwd / "gone").unlink()
    number = anywhere.show(swapped)["slurm_id"]
    assert laptop.json("submit", "--update", swapped, "--", "bash", "a.sh", "new")["slurm_id"] == number
    assert "already started" in laptop.run("submit", "--update", first, expect=2).error()
    laptop.write("b", "changed")
    assert laptop.json(*anywhere.arguments("--gpus", "0", "--", "true"))["files_sent"] == 1
    laptop.run("clean")
    anywhere.release("go")
    assert anywhere.output(kept).split() == ["one", "a.sh", "b", "gone"]
    assert anywhere.output(swapped).split() == ["two", "new", "a.sh", "b"]


def test_dependencies_and_starting_from_an_earlier_jobs_outputs(anywhere):
    laptop = anywhere.laptop
    laptop.write("old.py", "")
    first = anywhere.shell(f"{anywhere.held_until('go')}; echo 7 >model", "--name", "first")
    failing = anywhere.shell("exit 1", "--after", "first")
    never = anywhere.shell("true", "--after", failing)
    (laptop.folder / "old.py").rename(laptop.folder / "new.py")
    later = anywhere.shell("ls; cat model; echo 8 >model", "--from", first, "--after-any", failing)
    assert anywhere.show(later)["state"] == "PENDING"
    anywhere.release("go")
    assert anywhere.output(later).split() == ["model", "new.py", "7"]
    assert anywhere.finish(never, expect=1)["state"] == "CANCELLED"
    assert anywhere.user.run(f"cat {anywhere.show(first)['folder']}/model").stdout == "7\n"
    assert (
        "already ended" in laptop.run(*anywhere.arguments("--after", failing, "--", "true"), expect=2).error()
    )


def test_a_sweep_is_one_throttled_array_with_a_table_of_results(anywhere):
    anywhere.laptop.write(
        "train.py",
        "import os, sys, time\n"
        "turn = os.path.expanduser('~/turn'); os.mkdir(turn); time.sleep(0.3); os.rmdir(turn)\n"
        "open('out', 'x'); lr, seed = float(sys.argv[1]), int(sys.argv[2].removeprefix('--seed='))\n"
        "print(f'epoch 1/1 loss: {lr * seed}'); sys.exit(lr * seed == 1)",
    )
    sweep = ["--sweep", "lr=0.5,0.25", "--sweep", "seed=1,2", "--parallel", "1"]
    job = anywhere.submit(*sweep, "--", "python3", "train.py", "{lr}")
    tasks = anywhere.finish(job, expect=1)["tasks"]
    assert [(*task["parameters"].values(), task["state"], task["results"]) for task in tasks] == [
        ("0.5", "1", "COMPLETED", {"loss": 0.5}),
        ("0.5", "2", "FAILED", {"loss": 1.0}),
        ("0.25", "1", "COMPLETED", {"loss": 0.25}),
        ("0.25", "2", "COMPLETED", {"loss": 0.5}),
    ]
    assert anywhere.laptop.run("jobs", job).stdout.splitlines()[-5].split() == [
        "TASK",
        "lr",
        "seed",
        "STATE",
        "TIME",
        "loss",
    ]
    assert anywhere.log(f"{job}_2") == "epoch 1/1 loss: 0.25\n" and "[3] epoch" in anywhere.log(job)
    assert len({task["slurm_id"] and task["slurm_id"].split("_")[0] for task in tasks}) == 1


def test_a_requeued_job_is_warned_and_resumes_from_its_checkpoint(anywhere):
    anywhere.laptop.write("train.py", RESUMING)
    time, lead = ("1m", "50s") if anywhere.cluster == "login" else ("6s", "4s")
    flags = ["--requeue", "2", "--time", time, "--warn-before", lead, "--warn-signal", "sigusr2"]
    job = anywhere.shell("python3 train.py; true", *flags)
    assert anywhere.finish(job)["restarts"] == 1
    starts = [line for line in anywhere.log(job).splitlines() if line.startswith("starting")]
    assert starts == ["starting from 0 on attempt 0", "starting from 7 on attempt 1"]


def test_following_then_cancelling_a_whole_process_tree(anywhere):
    laptop = anywhere.laptop
    escapes = "(setsid sleep 7001 &); " * (anywhere.cluster == "bare")  # Slurm's own tracking is the site's
    job = anywhere.shell(escapes + r"sleep 7002 & printf '\033]0;title\a\033[31mred\n'; wait")
    following = laptop.start("logs", "-f", "last")
    assert following.stdout.readline() == "red\n"
    following.send_signal(signal.SIGINT)
    assert following.wait(10) == 130 and f"{job} goes on" in following.stderr.read()
    laptop.run("daemon", "stop")
    assert anywhere.show(job)["state"] == "RUNNING"
    assert laptop.json("cancel", "last")["state"] == "CANCELLED"
    node = anywhere.show(job)["node"]
    count = f"pgrep -c -u {anywhere.user.name} -f 'sleep 700[12]'"
    wait_until(lambda: on(node, count, check=False).stdout == "0\n", "its processes to end", 10)
    assert laptop.json("explain")["cause"] == "cancelled"
    assert "had already ended" in laptop.run("cancel", job).stdout


def test_a_smoke_test_keeps_a_typo_out_of_the_queue(anywhere):
    laptop = anywhere.laptop
    laptop.write("train.py", "import nmupy")
    smoking = anywhere.arguments("--smoke", "--smoke-time", "2s", "--", "python3", "train.py")
    assert "cannot import nmupy" in laptop.run(*smoking, expect=1).error()
    laptop.write("masked.sh", "python3 train.py; echo done")
    assert "cannot import" in laptop.run(*anywhere.arguments("--smoke", "masked.sh"), expect=1).error()
    laptop.write("train.py", "import time; time.sleep(60)")
    laptop.run(*smoking)
    jobs = laptop.json("jobs")["jobs"]
    assert [(job["name"][-5:], job["gpus"]) for job in jobs] == [*[("smoke", 0)] * 3, ("train", 1)]
    follower = anywhere.shell("true", "--smoke", "--after", "last")
    assert "depends on" in wait_until(lambda: anywhere.show(follower)["reason"], "a reason")


def test_a_job_that_never_touched_its_gpu_is_found_out(anywhere, gpus):
    busy = anywhere.shell(f"{anywhere.held_until('busy')}; sleep 4; echo trained")
    for node in ("gpu1", "bare"):
        wait_until(lambda: anywhere.show(busy)["state"] != "PENDING", "it to start")
        gpus.set_card(node, utilization=90)
    anywhere.release("busy")
    assert anywhere.finish(busy)["cause"] == "none"
    for node in ("gpu1", "bare"):
        gpus.set_card(node, utilization=0)
    idle = anywhere.shell("sleep 4; echo trained")
    assert "ran on the CPU" in anywhere.laptop.run("wait", idle).stderr
    assert anywhere.laptop.json("explain", idle)["cause"] == "ran_on_cpu"


def test_a_link_cut_during_submit_neither_loses_nor_doubles_the_job(anywhere):
    cut = (
        'pid=$$; until [ "$(ps -o comm= -p $pid)" = sshd ]; do pid=$(($(ps -o ppid= $pid))); done; kill $pid'
    )
    starter = "sbatch" if anywhere.cluster == "login" else "setsid"
    anywhere.wrap(starter, f'[ -e ~/cut ] || {{ touch ~/cut; {cut}; sleep 1; }}\nexec $real "$@"')
    arguments = anywhere.arguments("--", "bash", "-c", "echo ran >>~/runs")
    assert "never submits it twice" in anywhere.laptop.run(*arguments, expect=75).error()
    job = anywhere.laptop.json(*arguments)["job"]
    anywhere.finish(job)
    assert [each["job"] for each in anywhere.laptop.json("jobs")["jobs"]] == [job]
    assert (anywhere.user.home / "runs").read_text() == "ran\n"
    assert anywhere.laptop.json(*arguments)["job"] != job


def test_following_outlasts_a_cut_link(anywhere):
    job = anywhere.shell(f"{anywhere.held_until('go')}; echo after")
    following = anywhere.laptop.start("logs", "-f", job)
    assert following.stdout.readline() == "holding\n"
    sessions = on(anywhere.cluster, f"pgrep -u {anywhere.user.name} -x sshd").stdout.split()
    on(anywhere.cluster, f"kill -9 {' '.join(sessions)}")
    anywhere.release("go")
    assert following.communicate(timeout=90)[0] == "after\n" and following.returncode == 0
