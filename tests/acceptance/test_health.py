"""Each fault, injected in the lab, and what comes of it."""

import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.acceptance.test_daemon import daemon_of, silent_link
from tests.lab import slurm
from tests.lab.machines import on, start_on, wait_until

TRAINING = "for ((i = 0; ; i++)); do echo step $i loss: 0.5; sleep 0.3; done"


def configure(laptop, **keys):
    laptop.home.mkdir(exist_ok=True)
    (laptop.home / "config.yaml").write_text(json.dumps(keys))


def checks_of(site, *flags):
    process = site.laptop.start("health", "--cluster", site.cluster, "--json", *flags)
    checks = json.loads(process.communicate(timeout=300)[0])["checks"]
    assert process.returncode == any(check["status"] == "critical" for check in checks)
    return checks


def troubles(site, *flags):
    found = [check for check in checks_of(site, *flags) if check["status"] != "ok"]
    assert all(check["advice"] and check["detail"] for check in found)
    return {(check["name"], check["job"] or check["node"]): check["status"] for check in found}


def until_troubles(site, expected, seconds=60):
    deadline = time.monotonic() + seconds
    while (found := troubles(site)) != expected and time.monotonic() < deadline:
        time.sleep(2)
    assert found == expected


@pytest.fixture
def webhook():
    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            titles.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"])
            self.send_response(200)
            self.end_headers()

    titles = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/hook", titles
        server.shutdown()


@pytest.fixture
def drain():
    yield lambda state: on("login", f"scontrol update NodeName=gpu2 State={state} Reason=test")
    on("login", "scontrol update NodeName=gpu2 State=resume", check=False)


def test_a_job_leaves_a_node_with_ecc_errors_and_the_node_is_remembered(on_slurm, gpus):
    laptop, mixed = on_slurm.laptop, ["--partition", "mixed"]
    gpus.set_extras("gpu1", {"ecc": 3})
    job = on_slurm.shell("echo ran on $(uname -n), restarts $PROVISION_RESTARTS", *mixed)
    log = on_slurm.output(job)
    assert "moving off gpu1: GPU 0 has had 3 uncorrected ECC errors" in log
    assert log.count("ran on") == 1 and log.endswith("ran on gpu2, restarts 0\n")
    assert troubles(on_slurm) == {("gpu_ecc", "gpu1"): "critical"}
    assert (
        "#SBATCH --exclude=gpu1"
        in laptop.json(*on_slurm.arguments(*mixed, "--dry-run", "--", "true"))["script"]
    )
    ticket = laptop.json("health", "ticket")["ticket"]
    assert all(
        fact in ticket for fact in ("gpu1", "GPU-gpu1-0", "3 uncorrected", on_slurm.show(job)["slurm_id"])
    )
    assert laptop.json("health", "exclude", "gpu1", "--remove")["excluded"] == []


def test_with_nowhere_else_it_runs_where_it_is_and_exclusions_expire(on_slurm, gpus):
    gpus.set_extras("gpu1", {"remap_failed": 1})
    assert "nowhere else to go, so it runs here\nran\n" in on_slurm.output(on_slurm.shell("echo ran"))
    exclude = ["health", "exclude"]
    assert [each["node"] for each in on_slurm.laptop.json(*exclude, "gpu2", "--for", "5s")["excluded"]] == [
        "gpu1",
        "gpu2",
    ]
    wait_until(lambda: len(on_slurm.laptop.json(*exclude)["excluded"]) == 1, "it to expire")
    assert "did you mean" in on_slurm.laptop.run(*exclude, "gpu3", expect=2).error()


def test_on_a_bare_node_it_takes_another_gpu(on_bare, gpus):
    gpus.set_extras("bare", {"0.ecc": 1})
    assert on_bare.output(on_bare.shell("echo on $CUDA_VISIBLE_DEVICES")).endswith("ECC errors\non 1\n")


def test_healthy_is_green_and_each_gpu_fault_has_its_status(on_slurm, gpus):
    job = on_slurm.shell(TRAINING, "--gpus", "2")
    on_slurm.until_printed(job, "step 9")
    checks = checks_of(on_slurm)
    assert {check["status"] for check in checks} == {"ok"}
    assert {check["name"] for check in checks} >= {
        "nodes",
        "quota",
        "gpu_ecc",
        "gpu_xid",
        "job_stalled",
        "job_memory",
    }
    gpus.set_card("gpu1", celsius=87)
    faults = {
        "remap_pending": 1,
        "throttle": 8,
        "0.pcie_width": 4,
        "nvlink_errors": 2,
        "0.xid": 63,
        "1.xid": 31,
    }
    gpus.set_extras("gpu1", faults)
    warned = ("row_remap", "slowdown", "pcie", "nvlink", "xid", "temperature")
    until_troubles(
        on_slurm, {(f"gpu_{name}", "gpu1"): "warn" for name in warned} | {("job_xid", job): "warn"}
    )
    gpus.set_card("gpu1", celsius=90)
    gpus.set_extras("gpu1", {"ecc": 1, "remap_failed": 1, "pcie_replays": 500, "0.xid": 79, "1.lost": 1})
    critical = {
        (f"gpu_{name}", "gpu1"): "critical" for name in ("present", "ecc", "row_remap", "xid", "temperature")
    }
    wait_until(lambda: time.sleep(2) or troubles(on_slurm).items() >= critical.items(), "the worse faults")
    assert troubles(on_slurm)["gpu_pcie", "gpu1"] == "warn"


def test_each_job_fault_has_its_status(on_slurm, gpus):
    configure(on_slurm.laptop, idle_after="10s", stalled_after="10s", silent_after="20s")
    gpus.set_extras("gpu1", {"utilization": 0})
    cpu = ["--gpus", "0", "--cpus", "1", "--mem", "512M"]
    slow = "for ((i = 1; ; i++)); do echo step $i/100000 loss: 0.5; sleep 0.3; done"
    hog = "python3 -c \"import time; held = b'x' * (470 << 20); time.sleep(300)\""
    kill_agent = "pkill -9 -P $PPID -f 'm provision_agen[t]'"
    outlast_restarts = f"for _ in {{1..8}}; do sleep 2; {kill_agent}; done; sleep 300"
    jobs = {
        ("job_gpu_idle", "critical"): on_slurm.shell("sleep 300"),
        ("job_stalled", "warn"): on_slurm.shell(
            "echo step 1 loss: 1.0; sleep 2; echo step 2 loss: 0.5; sleep 300", *cpu
        ),
        ("job_loss", "critical"): on_slurm.shell(TRAINING.replace("0.5", "nan"), *cpu),
        ("job_memory", "warn"): on_slurm.shell(hog, *cpu),
        ("job_time", "warn"): on_slurm.shell(slow, *cpu, "--time", "10m"),
        ("job_agent", "warn"): on_slurm.shell(outlast_restarts, *cpu),
    }
    on_slurm.shell("sleep 300", *cpu)  # one that reports nothing is not at fault
    until_troubles(on_slurm, {(name, job): status for (name, status), job in jobs.items()}, 80)


def test_rules_stop_a_run_with_the_laptop_shut(on_slurm, gpus):
    gpus.set_extras("gpu1", {"utilization": 0})
    rules = ["--stop-if-idle", "5s", "--stop-if-diverged"]
    idle = on_slurm.shell("sleep 300", *rules)
    diverged = on_slurm.shell(TRAINING.replace("0.5", "nan"), *rules, "--gpus", "0")
    sound = on_slurm.shell(TRAINING, *rules)
    on_slurm.laptop.run("daemon", "stop")
    time.sleep(15)
    assert [on_slurm.show(job)["state"] for job in (idle, diverged, sound)] == [
        "CANCELLED",
        "CANCELLED",
        "RUNNING",
    ]
    assert "have been idle" in on_slurm.laptop.json("explain", idle)["summary"]


def test_each_cluster_fault_has_its_status(on_slurm, drain):
    user, small = on_slurm.user, "/tmp/small"
    on_slurm.cluster = on_slurm.laptop.playbook("site", host="login", purge_after="60d")
    on_slurm.finish(job := on_slurm.shell("sleep 0.1; echo 1 >result"))
    for name, days in (("work.ready", 56), ("work/result", 55)):
        os.utime(user.home / ".provision/jobs" / job / name, (time.time() - days * 86400,) * 2)
    drain("drain")
    on(
        "login",
        "scontrol create reservation Reservation=m StartTime=now+2days Duration=60 Users=root Flags=maint Nodes=ALL",
    )
    try:
        assert troubles(on_slurm) == {
            ("nodes", "gpu2"): "warn",
            ("maintenance", None): "warn",
            ("purge", None): "warn",
        }
    finally:
        on("login", "scontrol delete Reservation=m")
    drain("resume")
    on_slurm.cluster = on_slurm.laptop.playbook("small", host="login", root=f"{small}/root")
    on("login", f"mkdir -p {small}; mount -t tmpfs -o size=10m,nr_inodes=5000,mode=1777 tmpfs {small}")
    on("login", 'pid=$(cat /run/slurmctld.pid); kill "$pid"; while [ -d "/proc/$pid" ]; do sleep 0.1; done')
    try:
        assert troubles(on_slurm) == {
            ("scheduler", None): "critical",
            ("quota", None): "critical",
            ("inodes", None): "warn",
        }
    finally:
        on("login", f"umount {small}")
        start_on("login", "slurmctld -D", "slurmctld")
        slurm.wait_until_idle()
    on_slurm.laptop.run("daemon", "stop")
    with silent_link():
        assert troubles(on_slurm) == {("reachable", None): "critical"}


def test_one_alert_and_one_recovery_across_a_restart(monitored, on_slurm, webhook, drain):
    address, titles = webhook
    configure(monitored, notify=address, health={"cluster": "3s"})
    job = on_slurm.monitor().shell("exit 3", "--gpus", "0")
    drain("drain")
    wait_until(lambda: len(titles) == 2, "the alert, and the job's end")
    daemon_of(monitored).kill()
    monitored.run("daemon", "start")
    wait_until(
        lambda: monitored.query('provision_health_status{check="nodes", cluster="login"} == 1'), "its metric"
    )
    time.sleep(5)
    drain("resume")
    wait_until(lambda: len(titles) > 2, "the recovery")
    time.sleep(4)
    told = [title.partition(" after")[0] for title in titles]
    assert sorted(told) == sorted(
        f"login: {each}" for each in (f"{job} failed", "nodes is warn", "nodes has recovered")
    )
    assert [each["status"] for each in monitored.json("health", "history")["history"]] == ["warn", "ok"]


def test_the_environment_its_driver_and_the_deep_check(veteran, provisioned, gpus):
    from tests.acceptance.jobs import Submitter

    site = Submitter(veteran, veteran.playbook("lab", host="login", slurm={"partition": "gtx1060"}))
    site.flags.remove("--no-env")
    gpus.set_card("gpu1", driver="470.57.02")
    site.finish(site.shell("true"))
    found = troubles(site, "--deep")  # with no real GPU, the proof fails
    assert found == {("driver", "gpu1"): "critical", ("deep", "gpu1"): "critical"}
    (library,) = provisioned.user.home.glob(
        ".provision/envs/gtx1060/current/lib/python3.1?/site-packages/torch/nn/functional.py"
    )
    library.rename(aside := library.with_name("aside"))
    try:
        assert troubles(site)["environment", None] == "critical"
    finally:
        aside.rename(library)
    site.user.run("rm -r .provision/tickets/deep-*")
