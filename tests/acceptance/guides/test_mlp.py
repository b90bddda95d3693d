"""Edinburgh's MLP cluster: through DICE to either head node, GTX 1060s, a course repository, and local scratch."""

import json

import pytest

from tests.acceptance.guides.student import address
from tests.lab import slurm
from tests.lab.machines import on, run

SCRIPT = """#!/bin/sh
#SBATCH -N 1 # nodes
#SBATCH -n 1 # tasks
#SBATCH --gres=gpu:1 # one GPU
#SBATCH --mem=16000 # in megabytes
#SBATCH -o outfile # standard output
#SBATCH -e errfile # standard error
#SBATCH -t 1:00:00 # an hour
python train.py
mkdir output
python -c 'import tqdm, tempfile; print(tempfile.gettempdir())' >output/report
cat "$MLP_DATA_DIR/emnist" >>output/report
git var GIT_AUTHOR_IDENT | cut -d ' ' -f 1-3 >>output/report
"""


def course_repository(folder):
    (folder / "data").mkdir(parents=True)
    (folder / "data/emnist").write_text("letters\n")
    git = ["git", "-C", folder, "-c", "user.name=Course", "-c", "user.email=course@example.edu"]
    for words in (["init", "-b", "semester_2"], ["add", "."], ["commit", "-m", "Add the data"]):
        run(*git, *words)
    return str(folder)


@pytest.mark.slow
@pytest.mark.long
def test_from_dice_to_results_on_the_laptop(student):
    laptop = student.laptop
    student.enrol("mlp", host=["10.88.1.99", address("login")])  # the first head node is down
    repo = {
        "url": course_repository(laptop.folder / "course"),
        "branch": "semester_2",
        "path": "~/mlpractical",
    }
    env = {
        "requirements": "requirements_gpu.txt",
        "repos": [repo],
        "vars": {"MLP_DATA_DIR": "~/mlpractical/data"},
    }
    env["git"] = {"name": "A Student", "email": "student@example.edu"}
    laptop.write("provision.yaml", json.dumps({"cluster": "mlp", "env": env}))
    laptop.write("requirements_gpu.txt", "numpy\ntqdm\n")
    laptop.write("training.sh", SCRIPT)
    on("gpu1", "mkdir -p -m 1777 /disk/scratch")
    partitions = {"interactive": "Nodes=gpu1 MaxTime=8:00:00 Default=YES"}
    with slurm.shaped({"gpu1": None, "gpu2": None}, partitions | {"other": "Nodes=gpu2"}):
        ready = student.types("provision --proof cpu")
        job = student.types("provision submit --follow training.sh")
        student.types("provision pull")

        assert ready["proof"]["passed"] and "sm_60" in ready["build"]["arch_flags"]
        assert not student.user.run(
            "find .provision/package-cache -type f"
        ).stdout  # the guide's `conda clean`
        assert "GTX 1060" in (laptop.cwd / job["job"] / "outfile").read_text() and student.has_trained(job)
        assert (laptop.cwd / job["job"] / "output/report").read_text().splitlines() == [
            f"/disk/scratch/{student.user.name}",
            "letters",
            "A Student <student@example.edu>",
        ]
