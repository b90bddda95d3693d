"""The Python API against a real cluster, in a process of its own as a user's script is."""

import base64
import json
import re
import subprocess
import sys
from array import array
from pathlib import Path

from tests.acceptance.first_install import add_playbook
from tests.lab import topology

MANUAL = Path(__file__).parents[2] / "docs/python.md"
TRAIN = """
import argparse, pathlib, torch
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.05)
lr, weight = parser.parse_args().lr, torch.ones(1)
for step in range(1, 6):
    weight -= lr * weight
    print(f"step={step} loss={weight.item():.4f}")
pathlib.Path("model.txt").write_text("trained")
"""


def run_python(laptop, program):
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=laptop.folder,
        env=laptop.environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_the_manuals_examples_run_as_written(veteran, program):
    veteran.environment["PATH"] += f":{program.parent}"
    add_playbook(veteran)
    veteran.playbook("prince", extends="lab")  # hides the shipped one, which names a real host
    veteran.run("login", "prince")
    thesis = veteran.write("home/thesis/train.py", TRAIN).parent

    examples = re.findall(r"(?s)```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"))
    printed = [*filter(None, run_python(veteran, "\n".join(examples)))]

    assert printed[:5] == [
        "step=3 loss=0.8574",
        "step=4 loss=0.8145",
        "step=5 loss=0.7738",
        "0.7738",
        "{'lr': '0.1'}",
    ]
    assert printed[5] == "there is no partition 'nowhere' that you can use" and "gtx1060" in printed[6]
    assert printed[7:] == ["['0', '1', '2']"]
    assert (thesis / "results/model.txt").read_text() == "trained"
    losses = base64.b64encode(array("f", [0.9, 0.81, 0.729, 0.6561, 0.5905])).decode()
    assert losses in (thesis / "sweep.html").read_text(encoding="utf-8")
    assert len(veteran.json("jobs")["jobs"]) == 6


def test_threads_share_one_login_with_no_daemon(laptop):
    laptop.environment["PROVISION_NO_DAEMON"] = "1"
    laptop.write("thesis/train.py", "")
    program = f"""
import json, psutil, provision
from concurrent.futures import ThreadPoolExecutor

def links():
    return sum(each.status == "ESTABLISHED" for each in psutil.Process().net_connections("tcp"))

with provision.connect("login", "thesis", {str(laptop.user.ssh_config)!r}) as cluster, ThreadPoolExecutor() as pool:
    def run(number):
        job = cluster.submit(["echo", number], gpus=0, no_env=True, no_monitor=True)
        return job.wait().logs().strip()
    print(json.dumps([[*pool.map(run, range(6))], links()]))
print(links())
"""
    during, after = map(json.loads, run_python(laptop, program))
    assert (during, after) == ([[*"012345"], 1], 0)


def test_a_login_that_needs_an_answer_raises_and_asks_nothing(laptop):
    laptop.user.write_ssh_config(f"Port {topology.TOTP}")
    program = f"""
import provision
try:
    provision.connect("login", ssh_config={str(laptop.user.ssh_config)!r}).jobs()
except provision.LoginError as error:
    print(error.exit_status)
"""
    assert run_python(laptop, program) == ["77"]
