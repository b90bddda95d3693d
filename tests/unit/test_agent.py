import json
import os
import shutil
import subprocess
import sys
import time

import pytest

import provision_agent
from provision.steps.agent import agent_files
from provision_agent import training
from provision_agent.gpu import job_gpus
from provision_agent.sampler import GpuReader
from tests.conftest import skip_or_fail
from tests.lab import gpus


@pytest.fixture
def driver(tmp_path, monkeypatch):
    if sys.platform != "linux" or not shutil.which("gcc"):
        skip_or_fail("the simulated driver needs Linux and gcc")
    gpus.compile_library("nvml.c", tmp_path / "libnvidia-ml.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("LAB_GPU_STATE", str(tmp_path / "state"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    return lambda fault: gpus.write_state(
        tmp_path / "state", gpus.replace(gpus.CARDS["a100"], fault=fault), "n"
    )


def records(folder):
    return [json.loads(line) for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("fault", "absent", "success"),
    [("none", [], 1), ("unsupported", ["utilization"], 1), ("mismatch", ["gpu_"], 0)],
)
def test_the_deployed_agent_needs_nothing_installed(driver, write, tmp_path, fault, absent, success):
    driver(fault)
    for name, content in agent_files().items():
        write(name, content)
    environment = os.environ | {"PROVISION_SPOOL": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-S", "-m", "provision_agent"], input=b"", env=environment, check=True, timeout=20
    )
    labels = {"gpu": "1", "uuid": "GPU-n-1"}
    golden = [
        ["provision_gpu_utilization_ratio", labels, 0.37],
        ["provision_gpu_memory_used_bytes", labels, 512 << 20],
        ["provision_gpu_memory_total_bytes", labels, 40 << 30],
        ["provision_gpu_temperature_celsius", labels, 54],
        ["provision_gpu_power_watts", labels, 83],
        ["provision_agent_collector_success", {"collector": "gpu"}, success],
    ]
    expected = [sample for sample in golden if not any(part in sample[0] for part in absent)]
    assert [record["samples"] for record in records(tmp_path)] == [expected, expected]


def test_a_hung_driver_is_abandoned_for_good(driver):
    driver("hang")
    reader = GpuReader(timeout=0.5)
    assert reader.read() == []
    driver("none")
    time.sleep(0.1)
    assert reader.read() == []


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


def test_log_keeps_every_number_and_never_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "_spools", {})
    provision_agent.log(loss=0)  # outside a job
    monkeypatch.setenv("PROVISION_SPOOL", str(tmp_path / "spool"))
    provision_agent.log(loss=0)  # into a folder that is not there
    (tmp_path / "spool").mkdir()
    for loss in (1.5, float("nan"), float("inf")):
        provision_agent.log(loss=loss, note="text", nothing=None)
    found = records(tmp_path / "spool")
    assert [record["samples"] for record in found] == [
        [["provision_training_metric", {"name": "loss"}, value]] for value in (1.5, "nan", "inf")
    ]
    assert len({record["time_ms"] for record in found}) == 3
