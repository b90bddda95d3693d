"""What the first release stored opens whole. That release itself makes it."""

# ruff: noqa: F811 - a fixture that is imported

import json
import shutil

import pytest

from tests.acceptance.first_install import UID
from tests.acceptance.jobs import Submitter
from tests.acceptance.laptop import Laptop
from tests.acceptance.local import before_upgrade, open_release  # noqa: F401
from tests.acceptance.test_environments import QUIET, UNPROVEN
from tests.lab.machines import wait_until
from tests.ownership.conftest import contents

STEP = "echo step >>results.csv; mkdir -p ckpt; echo $PROVISION_JOB >>ckpt/last.pt; echo loss=0.5"
FILES = {
    "train.py": "v1",
    "old.py": "old",
    "results.csv": "head\n",
    "data/a.csv": "a",
    "data/deep/b.csv": "b",
}


def finish(jobs, job, runs=1):
    """That release takes a job that ends while it looks for one whose node failed."""

    def has_ended():
        attempts = [*jobs.user.home.glob(f".provision/jobs/{job}*/attempt-0")]
        return len(attempts) >= runs and all((each / "exit").exists() for each in attempts)

    wait_until(has_ended, f"{job} to end", 150)
    jobs.finish(job)


def test_its_jobs_and_project_folder(anywhere, open_release):
    laptop, folder = anywhere.laptop, anywhere.user.home / ".provision/projects/thesis"
    laptop.work_in("thesis")
    laptop.write("provision.yaml", f"cluster: {anywhere.cluster}")
    for name, text in FILES.items():
        laptop.write(name, text)
    with before_upgrade(laptop, open_release):
        laptop.run("push", "data")
        laptop.run(
            "run", "--no-env", "--", "sh", "-c", "mkdir corpus; echo c >corpus/c; echo edited >>old.py"
        )
        finish(anywhere, done := anywhere.shell(STEP))
        finish(anywhere, sweep := anywhere.shell("echo {n} >n; echo acc={n}", "--sweep", "n=1,2"), runs=2)
        running = anywhere.shell(anywhere.held_until("go"))
        queued = anywhere.shell("cat train.py corpus/c", "--after", running)
        before = [anywhere.show(job) for job in (done, sweep)]
        laptop.run("daemon", "stop")

    after = [anywhere.show(job) for job in (done, sweep)]
    for each in (*after, *after[1]["tasks"]):
        assert each.pop("provenance")["command"] == each["command"] and each.pop("moved_from") == []
    assert after == before
    assert anywhere.show("last")["job"] == queued and anywhere.log(done) == "loss=0.5\n"
    assert laptop.json("metrics", "export", done)["series"] == {"loss": [0.5]}
    laptop.run("pull", done), laptop.run("pull", sweep)
    pulled = contents(laptop.cwd / done)
    assert pulled.keys() == {".gitignore", "output.log", "results.csv", "ckpt/last.pt"}
    assert contents(laptop.cwd / sweep)["1/n"] == "2\n"

    shutil.rmtree(laptop.cwd / "data"), (laptop.cwd / "old.py").unlink()
    laptop.write("train.py", "v2")
    laptop.run("run", "--no-env", "true"), laptop.run("clean")
    changed = {"train.py": "v2", "old.py": "oldedited\n", "corpus/c": "c\n"}
    assert contents(folder).items() >= (FILES | changed).items()
    laptop.run(*anywhere.arguments("--update", queued))
    anywhere.release("go")
    assert anywhere.output(queued).endswith("v2c\n")
    resumed = anywhere.shell("cat train.py data/deep/b.csv results.csv ckpt/last.pt", "--from", done)
    assert anywhere.output(resumed) == f"v2bhead\nstep\n{done}\n"


def test_a_folder_that_two_projects_shared_stays_with_the_one_that_used_it_last(on_slurm, open_release):
    laptop = on_slurm.laptop

    def run_in(paper, script):
        laptop.work_in(f"{paper}/code")
        laptop.write("train.py", paper)
        return laptop.json("run", "--cluster", "login", "--no-env", "--", "sh", "-c", script)

    with before_upgrade(laptop, open_release):
        run_in("paperA", "true"), run_in("paperB", "echo B >data.csv")
        laptop.run("daemon", "stop")
    first, second = (run_in(paper, "ls") for paper in ("paperA", "paperB"))
    assert (first["folder"].split("/")[-1], first["stdout"]) == ("paperA-code", "train.py\n")
    assert (second["folder"].split("/")[-1], second["stdout"]) == ("code", "data.csv\ntrain.py\n")


@pytest.fixture
def newcomer(first_install, lab, tmp_path):
    """A laptop whose user has the suite's downloads, and nothing that this release stored."""
    user = lab.add_user(uid=UID)
    first_install.copy_package_cache(user.home / ".provision")
    yield (laptop := Laptop(tmp_path / "laptop", user))
    laptop.close()


@pytest.mark.long
def test_its_state_and_environment(newcomer, open_release):
    laptop = newcomer
    laptop.work_in("thesis")
    laptop.playbook("site", host="login", slurm={"partition": "gtx1060"})
    laptop.write("provision.yaml", json.dumps({"cluster": "site", "env": {"packages": ["six==1.16.0"]}}))
    jobs, show = Submitter(laptop, "site"), ["--", "python", "-c", "import six; print(six.__version__)"]
    jobs.flags.remove("--no-env")
    with before_upgrade(laptop, open_release):
        built = laptop.json("--proof", "cpu", *QUIET)
        queued = jobs.submit("--hold", *show)
        before = laptop.state("site")
        laptop.run("daemon", "stop")

    assert all(laptop.state("site")[key] == before[key] for key in ("torch", "proof"))
    fresh = laptop.run(*jobs.arguments("--json", *show))
    assert "Setting up" not in fresh.stderr and jobs.output(fresh.json["job"]) == "1.16.0\n"
    again = laptop.json("--proof", "cpu", *QUIET)
    assert (again["env_python"], again["proof"]["passed"]) == (built["env_python"], True)
    assert laptop.json(*UNPROVEN)["changed"] is False
    laptop.run("clean")
    laptop.user.run(f"scontrol release {jobs.show(queued)['slurm_id']}")
    assert jobs.output(queued) == "1.16.0\n"
