"""Real Hydra and wandb as jobs on this machine: their sweeps, and the configuration that they save."""

import os
import subprocess
import sys

import pytest

from tests.acceptance.test_trainer_files import TRAINERS, machine  # noqa: F401

pytestmark = [
    pytest.mark.long,
    pytest.mark.xdist_group("parameters"),
    pytest.mark.skipif(sys.platform != "linux", reason="the agent reads /proc"),
]
CONFIG = """
defaults: [{model: small}, _self_]
lr: 1.0
seed: 1
hub: {token: open-sesame, repo: cats}
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Without torch, which is most of the trainers' size."""
    folder = tmp_path_factory.mktemp("hydra")
    if given := os.environ.get("TRAINERS_PYTHON"):
        return folder / given
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", "--no-compile"]
    subprocess.run([*pip, "-c", TRAINERS / "requirements.txt", "hydra-core", "wandb"], check=True)
    return folder / "bin/python"


@pytest.fixture
def laptop(machine):  # noqa: F811
    machine.laptop.write("conf/train.yaml", CONFIG)
    machine.laptop.write("conf/model/small.yaml", "layers: [64, 64]\n")
    machine.laptop.write("conf/model/large.yaml", "layers: [[1, 2], [3]]\n")
    return machine.laptop


def runs_of(laptop, *words):
    flags = ["--cluster", "here", "--no-env", "--no-monitor", "--gpus", "0", "--cpus", "1"]
    submitted = laptop.run("submit", "--json", *flags, *words)
    laptop.run("wait", submitted.json["job"])
    return laptop.json("runs", submitted.json["job"])["runs"], submitted.stderr


def kept_by_provision(laptop):
    spools = laptop.home.glob("local/jobs/*/attempt-*/spool/*")
    return b"".join(
        path.read_bytes() for path in [*spools, *laptop.home.glob("state/**/*")] if path.is_file()
    )


def test_a_sweep_gives_hydra_overrides_and_its_configuration_is_read(laptop, python):
    sweep = ["--sweep", "lr=0.5,0.25", "--sweep", "+note=a", "--sweep", "model=large"]
    runs, _ = runs_of(laptop, *sweep, "--", python, "fit_hydra.py", "seed=2", "--config-name", "train")
    assert [(run["label"], run["last"]["loss"]) for run in runs] == [("lr=0.5", 1), ("lr=0.25", 0.5)]
    given = {"lr": "0.5", "note": "a", "model": "large", "seed": "2", "config-name": "train"}
    assert runs[0]["parameters"] == given | {"model.layers": "[[1, 2], [3]]", "hub.repo": "cats"}
    assert b"sesame" not in kept_by_provision(laptop)


def test_a_multirun_of_four_is_four_runs_with_the_results_of_plain_hydra(laptop, python):
    command = [python, "fit_hydra.py", "-m", "lr=0.5,0.125", "seed=range(1,3)", "model.layers=[8,8]"]
    runs, said = runs_of(laptop, "--", *command)
    plain = subprocess.run(command, cwd=laptop.cwd, capture_output=True, text=True, check=True).stdout
    ends = [float(line.split()[-1]) for line in plain.splitlines() if line.startswith("step 3")]
    assert [run["last"]["loss"] for run in runs] == ends == [0.5, 1, 0.125, 0.25]
    assert runs[1]["label"] == "lr=0.5 seed=2" and "a sweep of 4 tasks" in said
    assert laptop.json("metrics", "export", runs[0]["job"])["series"]["loss"] == [2.5, 1.5, 0.5]


def test_a_multirun_with_a_sweeper_of_its_own_is_left_to_hydra(laptop, python):
    runs, said = runs_of(laptop, "--", python, "fit_hydra.py", "-m", "lr=0.5,0.25", "hydra/sweeper=basic")
    assert [(run["parameters"]["lr"], run["last"]["loss"]) for run in runs] == [("0.5,0.25", 0.25)]
    assert "show as one run" in said


def test_wandbs_configuration_with_later_changes_and_without_secrets(laptop, machine):  # noqa: F811
    laptop.environment["DOOR"] = "open-sesame"
    laptop.write(
        "configure.py",
        "import os, wandb\n"
        "config = {'lr': 0.1, 'net': {'sizes': [1, 2], 'bias': True}, 'door': os.environ['DOOR']}\n"
        "run = wandb.init(config={**config, 'api_key': 'sesame'})\n"
        "run.config.update({'lr': 0.2, 'optimizer': 'adam'}, allow_val_change=True)\n"
        "run.log({'loss': 1.5}); run.finish()\n",
    )
    (run,) = laptop.json("runs", machine.run("python configure.py", "--secret", "DOOR"))["runs"]
    assert run["parameters"] == {"lr": "0.2", "net.sizes": "[1, 2]", "net.bias": "true", "optimizer": "adam"}
    assert run["last"]["loss"] == 1.5 and b"sesame" not in kept_by_provision(laptop)
