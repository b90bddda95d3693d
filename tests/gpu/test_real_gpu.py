"""What a simulated driver cannot show. nvidia-smi and the programs' own values are the oracles."""

import json
import subprocess

import pytest

from tests.lab.machines import wait_until

pytestmark = pytest.mark.xdist_group("gpu")
MIB = 1 << 20
# A metric, nvidia-smi's field and its unit, and how far two readings of a steady load may differ.
READINGS = [
    ("utilization_ratio", "utilization.gpu", 0.01, 0.1),
    ("memory_used_bytes", "memory.used", MIB, 0.01),
    ("memory_total_bytes", "memory.total", MIB, 0.001),
    ("power_watts", "power.draw", 1, 0.1),
    ("power_limit_watts", "enforced.power.limit", 1, 0),
    ("temperature_celsius", "temperature.gpu", 1, 0.1),
    ("sm_clock_hertz", "clocks.sm", 1e6, 0.15),
    ("memory_clock_hertz", "clocks.mem", 1e6, 0),
    ("pcie_link_width", "pcie.link.width.current", 1, 0),
]
TORCHRUN = ["python", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]


def nvidia_smi(uuid, *fields):
    query = ["nvidia-smi", "-i", uuid, f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(query, text=True).strip().split(", ")


def test_the_proof_runs_on_the_gpu_and_its_loss_reaches_prometheus(machine):
    assert machine.provisioned["proof"]["passed"]
    (info, *_) = machine.laptop.query("last_over_time(provision_gpu_info[1h])")
    model, driver = nvidia_smi(info["metric"]["uuid"], "name", "driver_version")
    assert (info["metric"]["model"], info["metric"]["driver"]) == (model, driver)
    assert f"passed on the {model}" in machine.laptop.run("--cluster", "here").stdout
    assert machine.laptop.query('last_over_time(provision_training_metric{name="loss"}[1h])')


def test_the_readings_are_nvidia_smis_and_log_is_exact_and_waits_for_nothing(machine):
    def latest(name, labels=""):
        return machine.laptop.query(f'provision_gpu_{name}{{job_id="{job}"{labels}}}')

    job = machine.submit("python", "steady.py")
    try:
        (held,) = wait_until(lambda: latest("process_memory_bytes", ', owner="job"'), "a full reading", 120)
        shown = nvidia_smi(held["metric"]["uuid"], *(field for _, field, _, _ in READINGS))
        for (name, _, unit, tolerance), text in zip(READINGS, shown, strict=True):
            assert float(latest(name)[0]["value"][1]) == pytest.approx(float(text) * unit, rel=tolerance), (
                name
            )
        assert float(held["value"][1]) == pytest.approx(float(shown[1]) * MIB, rel=0.05)
    finally:
        (machine.laptop.folder / "home/go").touch()
        machine.finish(job)
    assert machine.curves(job) == {"loss": [*enumerate(json.loads(machine.truth.read_text()))]}


def test_log_in_cuda_graphs_and_on_other_streams(machine):
    job = machine.run("python", "graphs_and_streams.py")
    assert machine.curves(job) == {"loss": [(step, step) for step in range(6)]}


def test_log_inside_compiled_code(machine):
    job = machine.run("python", "log_compiled.py", "cuda", "inductor")
    assert machine.curves(job) == {
        "loss": [(step, 2 * step + 10) for step in range(12)],
        "batch": [(step, 2) for step in range(12)],
    }
    assert "Dynamo does not know" not in machine.laptop.run("logs", job).stdout


def test_hugging_face(machine):
    job = machine.run("python", "fit_hugging_face.py", "40", "-1", "none")
    logged = [json.loads(line) for line in machine.truth.read_text().splitlines()]
    wanted = [(step, values["loss"]) for step, values in logged if "loss" in values]
    assert len(wanted) == 4 and machine.curves(job)["loss"] == wanted


@pytest.mark.parametrize(
    ("launcher", "mistake", "cause"),
    [
        (["python"], "too_large", "gpu_out_of_memory"),
        (["python"], "bad_label", "index_out_of_range_on_gpu"),
        (["python"], "left_on_cpu", "tensors_on_different_devices"),
        (TORCHRUN, "one_gpu_for_all", "duplicate_gpu"),
        (TORCHRUN, "one_gpu_each", "no_gpu"),
    ],
)
def test_a_mistake_is_explained_and_the_gpu_is_not_blamed(machine, launcher, mistake, cause):
    job = machine.run(*launcher, "mistakes.py", mistake)
    assert machine.laptop.json("explain", job)["cause"] == cause
    if launcher != TORCHRUN:  # which may end the first rank before it has logged
        assert machine.curves(job) == {"loss": [(0, 1)]}
    assert "critical" not in machine.laptop.run("health").stdout
