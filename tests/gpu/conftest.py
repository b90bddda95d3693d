"""This machine's own GPU, through the Python that TRAINERS_PYTHON names. CI has none, so there these are skipped."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.acceptance.laptop import Laptop
from tests.lab.machines import wait_until

HERE = Path(__file__).parent
PREFIX_IF_CUDA = "import sys, torch; torch.cuda.init(); print(sys.prefix)"


class GpuMachine:
    def __init__(self, laptop):
        self.laptop = laptop
        self.truth = laptop.folder / "truth"
        self.provisioned = laptop.json("--cluster", "here")

    def submit(self, *command):
        self.truth.unlink(missing_ok=True)
        words = ["--gpus", "1", "--", "env", f"TRUTH={self.truth}", "HF_HUB_OFFLINE=1", *command]
        return self.laptop.json("submit", "--cluster", "here", *words)["job"]

    def finish(self, job):
        wait_until((self.laptop.home / "local/jobs" / job / "attempt-0/exit").exists, f"{job} to end", 300)
        return job

    def run(self, *command):
        return self.finish(self.submit(*command))

    def curves(self, job):
        document = self.laptop.json("metrics", "export", job)
        return {
            name: [*zip(document["steps"][name], values, strict=True)]
            for name, values in document["series"].items()
            if name != "step"
        }


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    python = os.environ.get("TRAINERS_PYTHON")
    if not python or not shutil.which("nvidia-smi"):
        pytest.skip("it needs an NVIDIA GPU, and a Python with torch for it in TRAINERS_PYTHON")
    prefix = subprocess.check_output([python, "-c", PREFIX_IF_CUDA], text=True).strip()
    laptop = Laptop(tmp_path_factory.mktemp("laptop"))
    laptop.playbook("here", transport="local", scheduler="local", env={"existing": prefix})
    laptop.work_in("project")
    for path in [*HERE.glob("programs/*.py"), *HERE.parent.glob("trainers/*.py")]:
        shutil.copy(path, laptop.cwd)
    try:
        yield GpuMachine(laptop)
    finally:
        laptop.close()
