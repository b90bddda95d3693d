"""The loop, under Slurm and with real environments: sweep, rank, change everything, and repeat the best."""

import pytest

from tests.acceptance.test_env_choices import project
from tests.lab.machines import run
from tests.ownership.conftest import GIT

pytestmark = pytest.mark.long
TRAIN = """
import argparse, six
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
lr = parser.parse_args().lr
for step in range(3):
    print(f"step {step} loss {abs(lr - 0.1) + int(six.__version__.split('.')[1]) / (step + 1):.4f}")
"""
VERSIONS = ["--", "python", "-c", "import six, torch; print(six.__version__, torch.__version__)"]


def commit(laptop):
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Work"]):
        run(*GIT, "-C", laptop.cwd, *words)
    return run("git", "-C", laptop.cwd, "rev-parse", "HEAD").stdout.strip()


def test_the_best_task_gives_the_same_result_after_code_and_requirements_have_changed(veteran):
    jobs = project(veteran, "thesis", ["six==1.15.0"])
    veteran.write("train.py", TRAIN)
    first = commit(veteran)
    sweep = jobs.submit("--sweep", "lr=1,0.1,0.01", "--", "python", "train.py")
    jobs.finish(sweep)
    best = veteran.json("runs", "--sort", "loss")["runs"][0]["job"]
    assert best == f"{sweep}_1"
    result, about = jobs.log(best), jobs.show(best)["provenance"]
    assert result.endswith("loss 5.0000\n") and (about["commit"], about["dirty"]) == (first, False)
    assert (about["node"], about["gpu"]) == ("gpu1", "NVIDIA GeForce GTX 1060 6GB") and about["driver"]

    veteran.write("train.py", TRAIN.replace("0.1", "0.5"))
    for version in ("1.16.0", "1.17.0"):
        project(veteran, "thesis", [f"six=={version}"])
        commit(veteran)
        newer = jobs.submit("--", "python", "train.py", "--lr", "0.1")
    assert jobs.output(newer) != result
    found = veteran.json("compare", best, newer)
    assert (found["packages"], found["parameters"]) == ({"six": ["1.15.0", "1.17.0"]}, {})
    assert found["files"] == {"provision.yaml": "changed", "train.py": "changed"}

    again = veteran.json("rerun", best)["job"]
    assert (
        jobs.output(again) == result and jobs.show(again)["provenance"]["env_version"] == about["env_version"]
    )
    assert sweep in veteran.run("clean").stderr
    rebuilt = veteran.run("rerun", "--json", best)
    assert "has been removed" in rebuilt.stderr and jobs.output(rebuilt.json["job"]) == result
    assert veteran.json("compare", best, rebuilt.json["job"])["packages"] == {}


def test_on_other_hardware_it_says_what_had_to_change(veteran, gpus):
    jobs = project(veteran, "thesis", ["six==1.16.0"])
    job = jobs.submit(*VERSIONS)
    before = jobs.output(job)
    gpus.set_card("gpu2", "b200")
    moved = veteran.run("rerun", "--json", job, "--partition", "a100")
    assert "has no kernels for the NVIDIA B200" in moved.stderr
    assert "has torch 2.7.1+cu126, which has no kernels" in str(moved.json["warnings"])
    after = jobs.output(moved.json["job"])
    assert after.split()[0] == "1.16.0" and after != before
    assert veteran.json("compare", job, moved.json["job"])["hardware"]["gpu"][1] == "NVIDIA B200"
