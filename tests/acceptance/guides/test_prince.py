"""NYU's Prince in 2020: off campus through a bastion, /scratch, modules, and K80s on a driver for CUDA 10.1."""

import pytest

from tests.acceptance.guides.student import address
from tests.acceptance.test_interactive import execute
from tests.lab import slurm

# As in the guide, a comment comes before the #! line, which sbatch refuses.
SCRIPT = """## settings

#!/bin/bash
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:2
#SBATCH --time=10:00:00
#SBATCH --mem=3GB
#SBATCH --job-name=demo
#SBATCH --mail-type=END
#SBATCH --mail-user=student@example.edu
#SBATCH --output=slurm_%j.out

module purge
module load cuda/11.4
python train.py
"""


@pytest.mark.long
def test_from_off_campus_to_a_gpu_job_and_a_notebook(student, gpus):
    student.enrol("prince", host=address("login"))
    student.laptop.write("demo.s", SCRIPT)
    for node in ("gpu1", "gpu2"):
        gpus.set_card(node, "k80", driver="418.87.00")
    with slurm.shaped({"gpu1": "k80", "gpu2": "k80"}, {"k80_4": "Nodes=gpu1,gpu2 MaxTime=7-0 Default=YES"}):
        ready = student.types("provision --cluster prince --proof cpu")
        job = student.types("provision submit --follow demo.s")
        notebook = student.types("provision open jupyter")

        assert (ready["build"]["torch"], ready["build"]["variant"]) == ("1.4.0", "cu101")
        assert ready["proof"]["passed"] and ready["env_python"].startswith(f"/scratch/{student.user.name}/")
        assert "CUDA 10.1 beside a Tesla K80" in student.output_of(job) and student.has_trained(job)
        assert "student@example.edu" in slurm.mail_sent()
        cell = "import os, torch; print(torch.version.cuda, os.environ['CUDA_VISIBLE_DEVICES'])"
        assert execute(notebook["url"], cell) == "10.1 0\n"
