"""Nodes with no scheduler: choosing a GPU that is free, and taking turns."""

import json
from datetime import date, timedelta

import pytest

from tests.acceptance.jobs import Submitter
from tests.lab.machines import file_on, on

WHERE = "echo $(uname -n) $CUDA_VISIBLE_DEVICES"


@pytest.fixture
def two_nodes(on_bare, gpus):
    for node in ("gpu1", "gpu2"):
        gpus.set_card(node, utilization=0, used_mib=4)
    return Submitter(
        on_bare.laptop, on_bare.laptop.playbook("pool", host="login", scheduler="ssh", nodes="gpu[1-2]")
    )


def test_quick_submits_take_different_gpus_and_the_rest_wait_in_order(on_bare):
    starts = [
        on_bare.laptop.start(
            *on_bare.arguments("--json", "--", "bash", "-c", f"{WHERE}; {on_bare.held_until('go')}")
        )
        for _ in range(2)
    ]
    holders = [json.loads(each.communicate(timeout=60)[0])["job"] for each in starts]
    for job in holders:
        on_bare.until_printed(job, "holding")
    assert {on_bare.log(job).splitlines()[0] for job in holders} == {"bare 0", "bare 1"}
    large, dropped, small = (on_bare.shell(f"echo {n} >>~/order", "--gpus", n) for n in "211")
    assert on_bare.show(small)["reason"] == "other jobs are ahead of it"
    assert on_bare.laptop.json("cancel", dropped)["state"] == "CANCELLED"
    on_bare.release("go")
    assert on_bare.finish(small)["state"] == on_bare.show(large)["state"]
    assert (on_bare.user.home / "order").read_text() == "2\n1\n"


def test_neither_a_gpu_in_use_nor_a_reserved_node_is_taken(two_nodes, gpus):
    laptop, motd, today = two_nodes.laptop, file_on("login", "/etc/motd"), date.today()
    gpus.set_processes("gpu2", {0: 1})
    periods = [
        (today - timedelta(2), today + timedelta(2), 1),
        (today - timedelta(9), today - timedelta(2), 2),
    ]
    before = motd.read_text() if motd.exists() else ""
    motd.write_text(
        "".join(f"Reserved {a:%d %b %Y} - {b:%d %b %Y} : gpu{n} (a course)\n" for a, b, n in periods)
    )
    try:
        reserved, shared = laptop.json("gpus", "--cluster", "pool")["nodes"]
        assert "a course" in reserved["reserved"] and [card["holder"] for card in shared["gpus"]] == [
            "root",
            None,
        ]
        assert two_nodes.output(two_nodes.shell(WHERE)) == "gpu2 1\n"
        both = two_nodes.shell(WHERE, "--gpus", "2")
        assert "waiting for a GPU" in two_nodes.show(both)["reason"]
        gpus.set_processes("gpu2", {})
        assert two_nodes.output(both) == "gpu2 0,1\n"
    finally:
        motd.write_text(before)
    assert two_nodes.output(two_nodes.shell(WHERE, "--gpu-type", "1060")) == "gpu1 0\n"
    assert not [*two_nodes.user.home.glob(".provision/nodes/*")]


def test_nodes_that_share_no_home(two_nodes):
    laptop = two_nodes.laptop
    laptop.playbook("pool", host="login", scheduler="ssh", nodes="gpu[1-2]", root="/tmp/{user}/provision")
    script = f"{WHERE} | tee made; {two_nodes.held_until('go')}"
    jobs = [two_nodes.shell(script, "--gpus", "2") for _ in range(2)]
    assert {job["node"] for job in laptop.json("jobs")["jobs"]} == {"gpu1", "gpu2"}
    assert laptop.json("cancel", jobs[0])["state"] == "CANCELLED"
    two_nodes.release("go")
    first_line = two_nodes.output(jobs[1]).splitlines()[0]
    assert two_nodes.output(two_nodes.shell("cat made", "--from", jobs[1])).strip() == first_line


def test_a_time_limit_and_a_job_that_was_killed_outright(on_bare):
    assert on_bare.finish(on_bare.shell("sleep 60", "--time", "2s"), expect=1)["cause"] == "time_limit"
    job = on_bare.shell("echo $PPID; sleep 7003", "--gpus", "2")
    on_bare.until_printed(job, "\n")
    on("bare", f"kill -9 {on_bare.log(job)}")
    assert on_bare.finish(job, expect=1)["state"] == "NODE_FAIL"
    assert on_bare.output(on_bare.shell("pgrep -cf 'sleep 700[3]'; true")) == "0\n"


def test_waiting_for_a_task_that_has_not_begun(on_bare):
    sweep = on_bare.shell(f"{on_bare.held_until('go')}; echo {{n}} >n", "--sweep", "n=1,2", "--parallel", "1")
    follower = on_bare.shell("cat n", "--after", f"{sweep}_1", "--from", f"{sweep}_1")
    on_bare.release("go")
    assert on_bare.output(follower) == "2\n"


def test_a_program_that_finishes_after_its_warning_can_say_so(on_bare):
    job = on_bare.shell(
        'sleep 3; touch "$PROVISION_DONE"', "--requeue", "1", "--time", "9s", "--warn-before", "8s"
    )
    assert on_bare.finish(job)["restarts"] == 0 and "about to end" in on_bare.log(job)


def test_options_that_would_be_lost_are_refused(on_bare):
    on_bare.laptop.write("train.py", "")
    for flag, cause in {
        "--lr=1": "go after --",
        "--hold": "needs Slurm",
        "--array=5-1": "not a job array",
    }.items():
        assert cause in on_bare.laptop.run(*on_bare.arguments("train.py", flag), expect=2).error()
    assert on_bare.laptop.json(*on_bare.arguments("train.py", "--gpus-per-task=2", "--dry-run"))["gpus"] == 2
