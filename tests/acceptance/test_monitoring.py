"""From a job's output to Prometheus, through the daemon, with faults on the way."""

import csv
import io
import time

import psutil
import pytest

from provision.core.platform import system
from tests.acceptance.test_daemon import cut_connections, daemon_of
from tests.lab.machines import on, run, wait_until
from tests.spools import write_run

COUNTING = """
import pathlib, sys, time, provision_agent
step = 0
while not pathlib.Path.home().joinpath("go").exists():
    print(f"step {step} loss: {1 / (step + 1):.6f}")
    provision_agent.log({"=odd\\x1b[31m": step})
    step += 1
    time.sleep(0.1)
"""


def counted(laptop, selector):
    time.sleep(1)
    try:
        return sum(int(each["value"][1]) for each in laptop.query(f"count_over_time({selector}[9d])"))
    except OSError:  # Prometheus is down
        return 0


def test_every_sample_arrives_exactly_once_whatever_breaks(monitored, on_slurm):
    laptop, user = monitored, on_slurm.user
    job = on_slurm.monitor().submit("--", "python3", "-c", COUNTING)
    loss = f'provision_training_metric{{job_id="{job}", name="loss", cluster="login", node="gpu1"}}'
    wait_until(lambda: counted(laptop, loss), "the first loss", 30)
    old = user.home / ".provision/jobs/old/attempt-0/spool"
    readings = write_run(old, 6 * 3600, gpus=[0.5] * 4, ended_ago=3 * 86400)
    backlog = 'provision_gpu_power_watts{job_id="old", gpu="3"}'
    cursors = laptop.home / "state/prometheus/data/provision-cursors"
    daemon = daemon_of(laptop)
    wait_until(lambda: [*cursors.glob("*/old@0.series.json")], "the backlog's first request")
    daemon.kill()
    laptop.run("daemon", "start")
    wait_until(lambda: laptop.state("login")["state"] == "connected", "the login")
    cut_connections(user)
    (server,) = [
        each
        for each in psutil.process_iter(["cmdline"])
        if f"{laptop.home}/state/prometheus/data" in str(each.info)
    ]
    system.end_process(server, patience_s=0)
    on_slurm.release("go")
    steps = on_slurm.output(job).count("loss:")
    wait_until(
        lambda: (counted(laptop, loss), counted(laptop, backlog)) == (steps, readings), "all samples", 90
    )
    assert counted(laptop, f'provision_gpu_utilization_ratio{{job_id="{job}", uuid="GPU-gpu1-0"}}')
    assert not counted(laptop, f'provision_gpu_utilization_ratio{{job_id="{job}", uuid="GPU-gpu1-1"}}')
    assert laptop.json("metrics", "export", job)["series"]["step"] == [*range(steps)]
    rows = [*csv.DictReader(io.StringIO(laptop.run("metrics", "export", job).stdout))]
    assert [row["'=odd [31m"] for row in rows if row["source"] == "log"] == [*map(str, range(steps))]


def test_a_lost_database_is_rebuilt_with_no_cluster(monitored, on_bare):
    job = on_bare.monitor().shell("echo loss=0.5")
    wait_until(lambda: counted(monitored, f'{{job_id="{job}", name="loss"}}'), "the loss")
    monitored.run("daemon", "stop")
    assert monitored.json("metrics", "rebuild")["clusters"] == ["bare"]
    assert counted(monitored, f'{{job_id="{job}", name="loss"}}') == 1


@pytest.mark.parametrize("trouble", ["hang", "killed", "unwritable"])
def test_the_agents_troubles_are_not_the_jobs(on_slurm, gpus, trouble):
    gpus.set_card("gpu1", fault="hang" if trouble == "hang" else "none")
    harm = {
        "hang": "",
        "killed": "kill -9 $(pgrep -u $USER -f 'sS -m provision_agen[t]');",
        "unwritable": "chmod -R a-w $PROVISION_SPOOL;",
    }[trouble]
    program = "import provision_agent as a; a.log(loss=1); print('loss: 2.0')"
    job = on_slurm.shell(f'sleep 1; {harm} python3 -c "{program}"; sleep 1; wait; exit 7')
    ended = on_slurm.finish(job, expect=1)
    assert (ended["exit_code"], on_slurm.log(job)) == (7, "loss: 2.0\n") and ended["elapsed_s"] < 20


@pytest.mark.parametrize("program", [["--", "sleep", "4"], ["job.sh"]], ids=["command", "script"])
def test_every_node_has_an_agent(on_slurm, program):
    on_slurm.laptop.write("job.sh", "#!/bin/bash\n#SBATCH --gres=gpu:1\nsrun sleep 4\n")
    on_slurm.finish(job := on_slurm.submit("--nodes", "2", "--partition", "mixed", *program))
    series = on_slurm.laptop.json("metrics", "export", job, "--resources")["series"]
    assert sorted(name for name in series if name.startswith("provision_gpu_power_watts")) == [
        f'provision_gpu_power_watts{{node="{node}",gpu="0",uuid="GPU-{node}-0"}}' for node in ("gpu1", "gpu2")
    ]


def test_a_standing_agent_is_relayed_and_can_be_scraped(monitored, on_bare, program):
    agent = ["agent", "--cluster", "bare"]
    (node,) = monitored.json(*agent, "start", "--serve", "0", "--dcgm")["nodes"]
    assert node["serving"].startswith("http://127.0.0.1:")
    page = on_bare.user.run(f"curl -s {node['serving']}", "bare").stdout
    assert 'DCGM_FI_DEV_GPU_TEMP{Hostname="bare",UUID="GPU-bare-1",gpu="1"} 54.0' in page
    run(program.with_name("promtool"), "check", "metrics", input=page)
    wait_until(
        lambda: counted(monitored, 'provision_gpu_power_watts{node="bare", gpu="1", job_id=""}'),
        "its readings",
    )
    assert monitored.json(*agent, "stop")["nodes"][0]["running"] is False
    assert not on("bare", f"pgrep -u {on_bare.user.name} -f provision_agen[t]", check=False).stdout
    assert "has Slurm" in monitored.run("agent", "start", "--cluster", "login", expect=2).error()
