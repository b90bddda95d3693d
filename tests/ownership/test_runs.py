"""`provision runs`, with this machine as the cluster."""

import csv
import io
import json
import shutil
import sys

import pytest

import provision
from provision.metrics import fetching
from provision.metrics.runs import reading
from tests.acceptance.laptop import Laptop
from tests.acceptance.local import LocalCluster, before_upgrade, open_release  # noqa: F401
from tests.lab.machines import wait_until
from tests.trust.conftest import put

TRAIN = """
import sys
rate = float(sys.argv[1].partition("=")[2])
for step, loss in enumerate({1: [3, 2, 1], 2: [3, 0.5, 2], 3: [0.1, "nan", "nan"]}[rate]):
    print(f"step {step} loss {float(loss)} accuracy {rate / 10}")
"""


def train(project, *flags, words=()):
    project.write(train_py=TRAIN)
    job = project("submit", "--json", *flags, "--", sys.executable, "train.py", *words).json["job"]
    project.world.cli("wait", job)
    return job


def column(project, name, *flags):
    return [run["parameters"].get(name) for run in project("runs", "--json", *flags).json["runs"]]


def add_cluster(project, name, **keys):
    playbook = {"transport": "local", "scheduler": "ssh", "root": str(project.world.top / name)}
    put(project.laptop / f"provision/playbooks/{name}.yaml", json.dumps(playbook | keys))


def test_a_sweep_is_ranked_filtered_and_exported(project, monkeypatch):
    job = train(project, "--sweep", "rate=1,2,3")
    assert column(project, "rate", "--sort", "loss") == ["2", "1", "3"]
    assert column(project, "rate", "--sort", "loss", "--last") == ["1", "2", "3"]
    assert column(project, "rate", "--sort", "accuracy") == ["2", "1", "3"]
    assert column(project, "rate", "--minimize", "accuracy", "--limit", "1") == ["1"]
    assert column(project, "rate", "--where", "loss<5", "--where", "rate!=1.0") == ["2"]
    assert column(project, "rate", f"{job}_2") == ["3"]
    assert "did you mean 'loss'" in project("runs", "--sort", "los", expect=2).error()

    rows = [*csv.DictReader(io.StringIO(project("runs", "--csv").stdout))]
    assert [(row["rate"], row["loss"], row["best_loss"]) for row in rows] == [
        ("1", "1", "1"),
        ("2", "2", "0.5"),
        ("3", "nan", "0.1"),
    ]
    monkeypatch.setenv("COLUMNS", "70")
    head, best, *rest = project("runs", "--sort", "loss").stdout.splitlines()
    assert head.split()[:6] == ["JOB", "rate", "STATE", "best", "loss", "loss"]
    assert best.split()[:5] == [f"{job}_1", "2", "COMPLETED", "0.5", "2"]
    assert max(map(len, [head, *rest])) <= 70 and "(diverged)" in rest[1]
    for command in ("jobs", "wait"):
        head, first = project(command, job).stdout.partition("\n\n")[2].splitlines()[:2]
        assert head.split() == ["TASK", "rate", "STATE", "TIME", "loss", "accuracy"]
        assert first.split()[:3] == ["0", "1", "COMPLETED"]
    with provision.connect("here") as cluster:
        table = cluster.runs(sort="loss")
    assert (table.label(table.runs[0]), table.runs[0].best["loss"]) == ("rate=2", 0.5)


def test_only_this_projects_runs_are_listed_on_every_cluster(world, project):
    other, new = world.checkout("other"), world.checkout("new")
    add_cluster(project, "there")
    train(project, words=["--rate=1"])
    train(project, "--cluster", "there", words=["rate=2"])
    theirs = train(other, words=["--rate=3"])
    project.shell("true")
    runs = world.cli("runs", "--json").json["runs"]
    assert [(run["cluster"], run["parameters"]["rate"]) for run in runs] == [("here", "1"), ("there", "2")]
    assert column(project, "rate", theirs) == ["3"]
    for flags in ([], ["--offline"]):
        assert column(project, "rate", *flags) == ["1"]
        assert column(project, "rate", "--all", *flags) == ["1", "3"]
        assert "no run yet" in new("runs", *flags).stdout


def test_a_cluster_that_does_not_answer_is_read_from_the_local_copy(world, project):
    add_cluster(project, "there")
    job = train(project, "--cluster", "there", words=["--rate=2"])
    (seen,) = world.cli("runs", "--json", "--offline").json["runs"]  # only by `wait`
    assert (seen["state"], seen["last"]["loss"], seen["best"]) == ("COMPLETED", 2, {})
    online = world.cli("runs", "--json").json["runs"]

    add_cluster(project, "there", transport="ssh", host="there")
    put(config := world.top / "ssh_config", "Host there\n  ProxyCommand false\n")
    for words in ([], [job], ["last"]):
        found = world.cli("runs", "--json", "--ssh-config", config, *words)
        assert found.json["runs"] == online and "as they were last seen" in found.stderr
    assert world.cli("runs", "--json", "--offline", job).json["runs"] == online
    assert "no job 'absent'" in world.cli("runs", "--offline", "absent", expect=2).error()


@pytest.mark.parametrize("damage", ["", '{"format": 1, "runs": [{"last": 3}]}'])
def test_an_ended_run_is_read_once_unless_its_summary_is_damaged(world, project, monkeypatch, damage):
    for module in (fetching, reading):
        monkeypatch.setattr(module, "SETTLE_S", -60)
    job, state = train(project, words=["--rate=2"]), project.laptop / "provision/state"
    first = project("runs", "--json").json
    shutil.rmtree(state / "spool")
    assert project("runs", "--json").json == first and not (state / "spool").exists()
    (state / f"runs/{job}.json").write_text(damage)
    assert project("runs", "--json").json == first


def test_top_fetches_the_running_job_and_leaves_the_history(project):
    def losses():
        return [job["last"].get("loss") for job in project("top", "--json").json["clusters"][0]["jobs"]]

    ended, running = train(project, words=["--rate=2"]), project.submit("echo loss=7; sleep 100")["job"]
    wait_until(lambda: 7 in losses(), "its loss", 60)
    fetched = {each.name for each in project.laptop.glob("provision/state/spool/*/units/*")}
    assert fetched == {f"{running}@0"}
    assert project("runs", "--json", ended).json["runs"][0]["best"]["loss"] == 0.5


def test_results_outlast_a_purge_of_their_jobs(world, project):
    train(project, words=["--rate=2"])
    before = project("runs", "--json").json["runs"]
    project.job("true")
    shutil.rmtree(world.root / "jobs")
    for flags in ((), ("--offline",), ()):
        assert project("runs", "--json", *flags).json["runs"] == before
    assert before[0]["best"]["loss"] == 0.5


def test_lightnings_parameters_and_a_score_that_is_only_printed(project):
    project.write(old__hparams_yaml="stale: 1\n")
    project.job("sleep 0.1; mkdir -p logs/v0; echo 'width: 8' >logs/v0/hparams.yaml; echo 'answer: 3'")
    (run,) = project("runs", "--json", "--maximize", "answer").json["runs"]
    assert (run["parameters"], run["last"], run["best"]) == ({"width": "8"}, {"answer": 3}, {"answer": 3})


def test_a_pending_hydra_sweep_keeps_its_overrides_when_it_is_updated(project):
    project.write(app_py="import sys\nprint(*sys.argv[1:]) if sys.argv else hydra.main()\n")
    first = project.submit(f"until [ -e {project / 'go'} ]; do sleep 0.1; done")["job"]
    words = ["--", sys.executable, "app.py"]
    job = project("submit", "--json", "--after", first, "--sweep", "lr=1", *words).json["job"]
    project("submit", "--update", job, *words, "seed=2")
    project.write(go="")
    project("wait", job)
    assert project("logs", f"{job}_0").stdout == "seed=2 lr=1\n"


def test_a_sweep_from_an_earlier_release(tmp_path, open_release):  # noqa: F811
    laptop = Laptop(tmp_path)
    laptop.environment["PROVISION_NO_DAEMON"] = "1"
    laptop.work_in("project")
    with before_upgrade(laptop, open_release):
        here = LocalCluster(laptop)
        here.finish(here.submit("--no-monitor", "--sweep", "lr=2,1", script="echo loss=$SWEEP_LR.5"))
    runs = laptop.json("runs", "--sort", "loss")["runs"]
    assert [(run["label"], run["best"], run["commit"]) for run in runs] == [
        ("lr=1", {"loss": 1.5}, None),
        ("lr=2", {"loss": 2.5}, None),
    ]
