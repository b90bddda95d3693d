import json
import os
import shutil
import subprocess
import sys
import threading
import time
import types

import pytest

import provision_agent
from provision.metrics.agent import agent_files
from provision_agent import recorder, spool, tensors
from provision_agent.catalogue import METRICS
from provision_agent.collectors import host
from provision_agent.collectors.visible_gpus import job_gpus
from provision_agent.readings import Readings, rows
from provision_agent.training.collector import TrainingCollector
from provision_agent.training.files import JobFiles
from provision_agent.training.lightning import LightningReader
from provision_agent.training.mlflow import MlflowReader
from provision_agent.training.printed.reader import PrintedReader
from provision_agent.training.reader import Tail
from provision_agent.training.tensorboard import TensorBoardReader
from tests.conftest import skip_or_fail
from tests.lab import gpus
from tests.lab.machines import HERE


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("gcc"):
        skip_or_fail("the simulated driver needs Linux and gcc")
    folder = tmp_path_factory.mktemp("agent")
    for name, content in agent_files().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for generation, flags in (("new", []), ("old", ["-DBEFORE_510"])):
        (folder / generation).mkdir()
        gpus.compile_library("nvml.c", folder / generation / "libnvidia-ml.so.1", *flags)
    return folder


@pytest.fixture
def run_agent(deployed, tmp_path):
    """With nothing installed. Returns the last of each reading."""

    def run(fault="none", driver="new", visible="1", extras=None):
        gpus.write_state(tmp_path / "state", gpus.replace(gpus.CARDS["a100"], fault=fault), "n")
        gpus.write_extras(tmp_path / "state", extras or {})
        (tmp_path / "spool").mkdir(exist_ok=True)
        environment = {
            "PATH": str(HERE / "driver"),
            "PYTHONPATH": str(deployed),
            "LD_LIBRARY_PATH": str(deployed / driver),
            "LAB_GPU_STATE": str(tmp_path / "state"),
            "CUDA_VISIBLE_DEVICES": visible,
            "PROVISION_SPOOL": str(tmp_path / "spool"),
            "PROVISION_AGENT": json.dumps({"gpus": 1, "interval_s": 5, "time_limit_s": 60}),
            "SLURM_MEM_PER_NODE": "100",
        }
        (tmp_path / "log").write_text("loss: 0.5\n")
        command = [
            os.environ.get("AGENT_PYTHON", sys.executable),
            "-S",
            "-m",
            "provision_agent",
            str(os.getpid()),
        ]
        subprocess.run([*command, ".", "log", "0"], input=b"", env=environment, check=True, timeout=20)
        found = [row for record in records(tmp_path / "spool", "system") for row in rows(record["tables"])]
        assert {name for name, _, _ in found} <= set(METRICS)
        assert {labels["uuid"][4:] for _, labels, _ in found if "uuid" in labels} <= {"n-1", ""}
        kinds = ("collector", "xid", "reason", "owner")
        return {
            " ".join([name, *filter(None, map(labels.get, kinds))]): value for name, labels, value in found
        }

    return run


def records(folder, kind):
    return [
        json.loads(line) for path in folder.glob(f"{kind}*.jsonl") for line in path.read_text().splitlines()
    ]


def test_a_passing_process_compiles_the_deployed_bindings(deployed, tmp_path):
    shutil.copytree(deployed, tmp_path / "agent", ignore=shutil.ignore_patterns("__pycache__"))
    code = "from provision_agent.collectors import gpu; gpu._compile_elsewhere()"
    subprocess.run([sys.executable, "-BS", "-c", code], cwd=tmp_path / "agent", env={}, check=True)
    assert [*(tmp_path / "agent/provision_agent/__pycache__").glob("pynvml.*.pyc")]


def test_the_golden_reading(run_agent):
    found = run_agent(extras={"gpm": 1, "xid": 79, "throttle": 0x44, "ecc": 2, "pid": os.getpid()})
    assert found.pop("gpu_energy_joules_total") > 0 and found["job_memory_used_bytes"] > 0
    assert {name[4:]: value for name, value in found.items() if name.startswith("gpu_")} == {
        "up": 1, "info": 1, "idle_seconds": 0, "utilization_ratio": 0.37, "memory_bandwidth_ratio": 0.18,
        "memory_used_bytes": 512 << 20, "memory_total_bytes": 40 << 30, "process_memory_bytes other": 256 << 20,
        "sm_active_ratio": 0.2, "sm_occupancy_ratio": 0.3, "tensor_active_ratio": 0.5,
        "temperature_celsius": 54, "slowdown_temperature_celsius": 89, "power_watts": 83, "power_limit_watts": 250,
        "sm_clock_hertz": 1410e6, "memory_clock_hertz": 1215e6, "throttled power_cap": 1, "throttled thermal": 1,
        "throttled hardware": 0, "throttled software_thermal": 0, "throttled power_brake": 0,
        "ecc_corrected_errors_total": 0, "ecc_uncorrected_errors_total": 2, "xid_errors_total 79": 1,
        "remapped_rows": 1, "remap_pending": 0, "remap_failed": 0, "pcie_link_width": 16, "pcie_max_link_width": 16,
        "pcie_link_generation": 4, "pcie_replays_total": 0, "pcie_transmit_bytes_per_second": 102400,
        "pcie_receive_bytes_per_second": 103424, "nvlink_active_links": 2, "nvlink_errors_total": 0,
        "nvlink_transmit_bytes_total": 138 << 10, "nvlink_receive_bytes_total": 139 << 10,
    }  # fmt: skip
    assert {value for name, value in found.items() if name.startswith("agent_collector_success")} == {1}
    assert (found["job_memory_limit_bytes"], found["training_diverged"]) == (100 << 20, 0)


@pytest.mark.parametrize(
    ("site", "present", "absent"),
    [
        ({"driver": "old", "extras": {"gpm": 1, "pid": 1}}, "gpu_temperature_celsius", "gpu_sm_active_ratio"),
        ({"fault": "unsupported", "visible": "MIG-n-1"}, "gpu_memory_used_bytes", "gpu_utilization_ratio"),
        ({"driver": "none"}, "gpu_utilization_ratio", "gpu_ecc_uncorrected_errors_total"),
        ({"extras": {"1.lost": 1}}, "gpu_up", "gpu_power_watts"),
        ({"fault": "mismatch"}, "job_cpu_seconds_total", "gpu_up"),
        ({"fault": "hang"}, "job_cpu_seconds_total", "gpu_up"),
    ],
    ids=["old driver", "MIG", "nvidia-smi", "lost", "mismatch", "hung"],
)
def test_what_cannot_be_read_is_absent_and_costs_nothing_else(run_agent, tmp_path, site, present, absent):
    found = run_agent(**site)
    assert present in found and absent not in found
    assert [record["values"] for record in records(tmp_path / "spool", "training")] == [{"loss": 0.5}]


@pytest.mark.parametrize(
    ("shown", "visible", "expected"),
    [
        ([0, 1], None, [0, 1]),
        ([0, 1], "1", [1]),
        ([3], "0", [3]),
        ([0, 1, 2], "GPU-2,0", [0, 2]),
        ([0], "", []),
        ([0], "NoDevFiles", []),
    ],
)
def test_which_gpus_are_the_jobs(shown, visible, expected):
    assert job_gpus({index: f"GPU-{index}" for index in shown}, visible) == expected


@pytest.mark.parametrize(
    ("listing", "folder", "stat"),
    [
        (
            "5:memory:/slurm/uid_1/job_7/step_batch\n",
            "memory/slurm/uid_1/job_7",
            "total_rss 5\ntotal_shmem 2\ntotal_cache 9",
        ),
        ("0::/slurmstepd.scope/job_7/step_0/user\n", "slurmstepd.scope/job_7", "anon 5\nfile 9\nshmem 2"),
        (
            "0::/system.slice/slurmstepd.scope/s8FXJQ2M7KD100/step_batch/user/task_0\n",
            "system.slice/slurmstepd.scope/s8FXJQ2M7KD100",
            "anon 5\nfile 9\nshmem 2",
        ),
    ],
)
def test_a_jobs_cgroup_gives_its_memory_without_the_cache(write, tmp_path, listing, folder, stat):
    write(f"{folder}/memory.stat", stat)
    assert host.cgroup_memory(host.memory_cgroup(listing, tmp_path)) == 7


def test_readings_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "SEGMENT_BYTES", 1)
    writer = spool.SystemSpool(str(tmp_path), "n")
    for second in range(100):
        writer.write([], second)
    assert sorted(record["time_ms"] for record in records(tmp_path, "system")) == [
        *range(68_000, 100_000, 1000)
    ]


@pytest.fixture
def logged(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_recorders", {})
    monkeypatch.setenv("PROVISION_SPOOL", str(tmp_path))

    def finish():
        for each in filter(None, recorder._recorders.values()):
            each.finish()
        recorder._recorders.clear()
        return records(tmp_path, "training")

    return finish


def test_a_flood_of_names_does_not_hide_the_loss(logged):
    provision_agent.log({f"norm/layer{number}": 1 for number in range(300)})
    provision_agent.log(loss=0.5, val_acc=0.9, other=1)
    flood, last = (record["values"] for record in logged())
    assert len(flood) == 200 and last == {"loss": 0.5, "val_acc": 0.9}


def test_log_keeps_every_number_and_never_raises(logged, monkeypatch):
    for loss in (1.5, float("nan"), *range(3000)):
        provision_agent.log({"a": {"b": 1}}, loss=loss, note="text", nothing=None, total_steps=9)
    provision_agent.log("no mapping")
    found = logged()
    assert [record["values"] for record in found] == [
        {"loss": loss, "a/b": 1} for loss in (1.5, "nan", *range(3000))
    ]
    times = [record["time_ms"] for record in found if not record.get("crowded")]
    assert found[0]["totals"] == {"step": 9} and len(set(times)) == len(times) > 1000
    for name, value in (("RANK", "1"), ("PROVISION_SPOOL", "")):
        monkeypatch.setenv(name, value)
        provision_agent.log(loss=0)
        assert len(logged()) == len(found)


@pytest.fixture
def gpu_queue(logged, monkeypatch):
    """Two calls of log(), of which the first waits for the work in this queue."""

    class Cell:
        def fill_(self, value):
            self.item = lambda: value

        def copy_(self, tensor, non_blocking):
            assert non_blocking
            queued.append(lambda: self.fill_(2.5))

    queued, tensor = [], types.SimpleNamespace(is_cuda=True, item=pytest.fail)
    tensor.detach = tensor.double = tensor.reshape = lambda *_: tensor
    pinned = types.SimpleNamespace(pin_memory=lambda: [Cell()])
    monkeypatch.setitem(
        sys.modules, "torch", types.SimpleNamespace(float64=None, empty=lambda *_, **__: pinned)
    )
    monkeypatch.setattr(tensors._Landing, "free", None)
    provision_agent.log(loss=tensor)
    provision_agent.log(loss=1)
    return queued


def test_log_does_not_wait_for_a_gpu(logged, gpu_queue):
    recorder._recorders[os.getpid()].flush()
    gpu_queue.pop()()
    assert [record["values"] for record in logged()] == [{"loss": 2.5}, {"loss": 1}]


def test_at_exit_log_waits_for_a_gpu_that_is_still_busy(logged, gpu_queue, monkeypatch):
    monkeypatch.setattr(recorder, "EXIT_WAIT_S", 0.5)
    monkeypatch.delattr(sys, "last_value", raising=False)
    threading.Timer(2, gpu_queue.pop()).start()
    assert [record["values"] for record in logged()] == [{"loss": 2.5}, {"loss": 1}]


def test_after_a_crash_log_keeps_what_needs_no_gpu(logged, gpu_queue, monkeypatch):
    monkeypatch.setattr(recorder, "EXIT_WAIT_S", 0.5)
    monkeypatch.setattr(sys, "last_value", RuntimeError("CUDA error"), raising=False)
    assert [record["values"] for record in logged()] == [{"loss": 1}]


def test_tensorboards_own_files_are_read(tmp_path):
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary import Writer
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    events, new, old = (
        TensorBoardReader(JobFiles([str(tmp_path)], time.time() - 1)),
        Writer("runs/a"),
        EventFileWriter("b"),
    )
    new.add_scalar("train/loss", 0.1, 7), new.add_scalar("lr", 0, 7), new.close()
    for moment in (5, time.time() + 1):  # torch writes this older form; the first is an earlier run's
        old.add_event(
            Event(wall_time=moment, step=8, summary={"value": [{"tag": "acc", "simple_value": 0.5}]})
        )
    old.close()
    assert [values for _, values, _ in events.read(True)] == [
        {"train/loss": 0.1, "lr": 0, "step": 7},
        {"acc": 0.5, "step": 8},
    ]
    assert events.read(True) == []


def test_an_agent_that_follows_a_killed_one_records_each_step_once(tmp_path):
    logs = [tmp_path / "out", tmp_path / "err"]

    def agent_reads(*lines):
        for log, line in zip(logs, lines, strict=True):
            with log.open("a") as file:
                file.write(line)
        agent = TrainingCollector(str(tmp_path), [PrintedReader(Tail(str(log)), []) for log in logs])
        for reader in agent.readers:
            agent.take(reader, is_last=False)
        return agent

    agent_reads("loss: 1.5\nloss: 2.5\n", "accuracy: 0.1\n")
    agent_reads("loss: 3.5\n", "accuracy: 0.2\naccuracy: 0.3\n")
    assert agent_reads("", "").heard_at == pytest.approx(time.time(), abs=60)  # so that a stall still shows
    recorded = sorted(value for each in records(tmp_path, "training") for value in each["values"].values())
    assert recorded == [0.1, 0.2, 0.3, 1.5, 2.5, 3.5]


@pytest.mark.parametrize("flush_s", [15, 120])
def test_the_step_rate_holds_between_a_trainers_flushes_and_sinks_in_a_stall(tmp_path, monkeypatch, flush_s):
    now, run = int(time.time()), tmp_path / ("a" * 32)
    (run / "metrics").mkdir(parents=True)
    (run / "meta.yaml").touch()
    lines = (f"{(now - flush_s + second) * 1000} 0.5 {2 * second}\n" for second in range(flush_s + 1))
    (run / "metrics/loss").write_text("".join(lines))
    agent = TrainingCollector(str(tmp_path), [MlflowReader(JobFiles([str(tmp_path)], now - 200))])
    agent.take(agent.readers[0], is_last=False)

    def rate_after(seconds):
        monkeypatch.setattr(time, "time", lambda: now + seconds)
        agent.collect(readings := Readings(), is_last=False)
        return next(value for name, _, value in rows(readings.tables()) if name.endswith("per_second"))

    assert rate_after(flush_s + 3) == 2 and rate_after(4 * flush_s) < 0.5


def test_lightnings_step_rate_is_absent_until_its_second_flush(tmp_path):
    now, table = time.time(), tmp_path / "version_0/metrics.csv"
    table.parent.mkdir()
    agent = TrainingCollector(str(tmp_path), [LightningReader(JobFiles([str(tmp_path)], now - 200))])

    def rates_after(steps, moment):
        table.write_text("step,loss\n" + "".join(f"{step},0.5\n" for step in range(49, steps, 50)))
        os.utime(table, (moment, moment))
        agent.take(agent.readers[0], is_last=False)
        agent.collect(readings := Readings(), is_last=False)
        return [value for name, _, value in rows(readings.tables()) if name.endswith("per_second")]

    assert rates_after(100, now - 100) == []
    assert rates_after(200, now) == [pytest.approx(1)]


def test_what_a_full_disk_cuts_short_is_completed_when_there_is_room(tmp_path):
    program = """
import resource, sys
from provision_agent.spool import TrainingSpool
spool = TrainingSpool(sys.argv[1], "log")
for step, room in enumerate([10_000, 150, 150, 10_000]):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    try:
        spool.write([(step, {"step": step}, {})])
    except OSError:
        print("refused", step)
"""
    said = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, check=True
    )
    assert "refused 2" in said.stdout
    assert [each["values"]["step"] for each in records(tmp_path, "training")] == [0, 1, 2, 3]
