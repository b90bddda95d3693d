"""Durham's NCC: Visdom on the head node, a job that plots to it, and a look at the job's use of its GPU."""

import pytest
import requests

from tests.acceptance.guides.student import TRAIN, address
from tests.lab import slurm
from tests.lab.machines import wait_until

pytestmark = pytest.mark.slow
PLOT = """
import time, visdom
place = {"port": os.environ["VISDOM_PORT"], "base_url": os.environ["VISDOM_BASE_URL"]}
visdom.Visdom(os.environ["VISDOM_SERVER"], **place).line(losses, win="loss")
open(os.path.expanduser("~/plotted"), "w").close()
time.sleep(600)
"""
SCRIPT = (
    "#!/bin/bash\n#SBATCH -N 1\n#SBATCH -c 4\n#SBATCH --gres=gpu\n#SBATCH -t 00-01:00\npython -u train.py\n"
)


def test_from_nothing_to_a_loss_curve_in_visdom(student):
    laptop = student.laptop
    student.enrol("ncc", host=address("login"))
    laptop.write("provision.yaml", "cluster: ncc\nenv: {packages: [visdom]}\n")
    laptop.write("train.py", TRAIN + PLOT)
    laptop.write("example.slurm", SCRIPT)
    partitions = {"cpu": "Nodes=gpu2 Default=YES State=DOWN", "gpu-small": "Nodes=gpu1 MaxTime=2-0"}
    with slurm.shaped({"gpu1": "pascal", "gpu2": "ampere"}, partitions):
        visdom = student.types("provision open visdom")
        job = student.types("provision submit example.slurm")
        wait_until((student.user.home / "plotted").exists, "the plot", 180)
        (cluster,) = student.types("provision top --once")["clusters"]

        with requests.Session() as session:
            session.trust_env = False
            window = session.post(f"{visdom['url']}win_data", json={"win": "loss", "eid": "main"}, timeout=30)
        curve = window.json()["content"]["data"][0]["y"]
        assert visdom["node"] == "login" and len(curve) == 6 and curve[-1] < curve[0]
        (shown,) = [each for each in cluster["jobs"] if each["job"] == job["job"]]
        assert shown["state"] == "RUNNING" and [gpu["utilization_ratio"] for gpu in shown["readings"]] == [
            0.37
        ]
