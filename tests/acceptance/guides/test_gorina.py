"""Stavanger's gorina: /bhome, `uenv`, installs in a job with no GPU, and A100s on a driver for CUDA 11.4."""

import pytest

from tests.acceptance.guides.student import address
from tests.lab import internet, slurm
from tests.lab.machines import on

pytestmark = pytest.mark.slow
UENV = """
uenv() { export LD_LIBRARY_PATH=/srv/lab/software/cuda/lib64; echo "uenv: $*"; }
export -f uenv
"""
SCRIPT = """#!/bin/bash
#SBATCH --gres=gpu:1
#SBATCH --partition=gpuA100
#SBATCH --time=02:15:00
#SBATCH --job-name=mnist
#SBATCH --output=mnist_01.out

uenv verbose cuda-11.4 cudnn-11.4-8.2.4
python -u train.py
"""


@pytest.fixture
def site(student, gpus):
    for host in ("login", "gpu2"):
        on(host, "mkdir -p /bhome; mount --bind /scratch /bhome")
    student.user.run(f"cat >.profile <<'END'{UENV}END")
    gpus.set_card("gpu2", driver="470.82.01")
    internet.connect("gpu2")
    with slurm.shaped(
        {"gpu1": None, "gpu2": None}, {"gpuA100": "Nodes=gpu2", "other": "Nodes=gpu1 Default=YES"}
    ):
        yield
    internet.disconnect("gpu2")
    for host in ("login", "gpu2"):
        on(host, "umount --lazy /bhome")


def test_from_nothing_to_training_on_an_a100(student, site):
    student.enrol("gorina", host=address("login"))
    student.laptop.write("mnist.sh", SCRIPT)

    ready = student.types("provision --cluster gorina --proof cpu")
    job = student.types("provision submit --follow mnist.sh")

    assert ready["proof"]["passed"] and ready["build"]["variant"].startswith("cu11")
    assert ready["env_python"].startswith(f"/bhome/{student.user.name}/")
    assert student.user.files_at_home() == [".profile"]
    output = student.output_of(job)
    assert (
        "uenv: verbose cuda-11.4" in output and "beside a NVIDIA A100" in output and student.has_trained(job)
    )
    owners = student.user.run("cat /bhome/$USER/provision/jobs/install-*/attempt-0/owner").stdout
    assert {line.split()[0] for line in owners.splitlines()} == {"gpu2"}
    asked = student.user.run("squeue -h --me -t all -o '%j %b'").stdout.splitlines()
    assert {line.split()[1] for line in asked if line.startswith("install")} == {"N/A"}
