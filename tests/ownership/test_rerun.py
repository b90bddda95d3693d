"""A job runs again as it ran, whatever has changed on the laptop."""

import json
import shutil
from pathlib import Path

import pytest

import provision
from provision.core import records
from provision.core.jobs import array_of, array_tasks
from provision.schedulers import syntax
from tests.trust.conftest import put


def again(project, *words, expect=0):
    job = project("rerun", "--json", *words).json["job"]
    project("wait", job, expect=expect)
    return project("logs", "--json", job).json


@pytest.fixture
def other(world, project):
    playbook = {"transport": "local", "scheduler": "ssh", "root": str(world.top / "other")}
    put(project.laptop / "provision/playbooks/other.yaml", json.dumps(playbook))
    return "other"


def test_code_variables_and_data_are_those_of_the_first_run(world, project):
    put(world.top / "corpus/a", "first data")
    put(world.top / "newer/a", "second data")
    project.write(
        provision_yaml=f"env: {{vars: {{RATE: one}}}}\ndatasets: {{data: {world.top}/corpus}}"
    ).commit()
    (project / "empty").mkdir()
    first = project.job("cat train.py data/a; echo $RATE; ls -d empty; git rev-parse HEAD")
    (project / "empty").rmdir()
    project.write(
        train_py="v2", provision_yaml=f"env: {{vars: {{RATE: two}}}}\ndatasets: {{data: {world.top}/newer}}"
    )
    project.commit().job("true")
    project("clean")
    second = again(project, first["job"], "--time", "9m")
    assert (
        second["job"] != first["job"]
        and second["text"] == first["text"]
        and "v1first dataone" in first["text"]
    )
    assert second["provenance"]["commit"] == first["provenance"]["commit"]
    assert (second["provenance"]["rerun_of"], second["provenance"]["size"]["time_s"]) == (first["job"], 540)
    assert again(world.checkout("elsewhere"), second["job"])["text"] == first["text"]


def test_a_batch_script_is_not_read_again(project):
    project.write(jobs__go_sh="#!/bin/bash\n#SBATCH --time=5\necho first $1 ${PWD##*/}")
    job = project("submit", "--json", "jobs/go.sh", "--", "a b").json["job"]
    (project / "jobs/go.sh").unlink()
    assert again(project, job)["text"] == "first a b work\n"


def test_only_the_tasks_that_failed(world, project):
    script = f"echo $SWEEP_LR; [ $SWEEP_LR = 2 ] || [ -e {world.top}/mended ]"
    sweep = project.submit(script, "--sweep", "lr=1,2,3,4")["job"]
    project("wait", sweep, expect=1)
    (world.top / "mended").touch()
    repeated = again(project, sweep, "--failed")
    assert [task["parameters"] for task in repeated["tasks"]] == [{"lr": "1"}, {"lr": "3"}, {"lr": "4"}]
    assert len(again(project, repeated["job"])["tasks"]) == 3
    assert "nothing of" in project("rerun", "--failed", repeated["job"], expect=2).error()
    assert f"{repeated['job']}_3" in project("runs", "--offline", "--json").stdout
    one = again(project, f"{sweep}_1")
    assert (one["text"], one["parameters"], one["job"][-2:]) == ("2\n", {"lr": "2"}, "_1")


def test_a_task_gets_the_same_share_of_its_array(project):
    names = " ".join(f"$SLURM_ARRAY_TASK_{each}" for each in ("ID", "COUNT", "MIN", "MAX", "STEP"))
    project.write(go_sh=f"#!/bin/bash\n#SBATCH --array=1-5:2%3\necho {names}")
    job = project("submit", "--json", "go.sh").json["job"]
    project("wait", job)
    assert again(project, f"{job}_3")["text"] == project("logs", f"{job}_3").stdout == "3 3 1 5 2\n"


def test_it_starts_from_the_same_outputs(project):
    project.job("echo first >weights")
    job = project.job("cat weights", "--from", "last")["job"]
    project.job("echo second >weights")
    assert again(project, job)["text"] == "first\n"


def test_on_another_cluster(world, project, other):
    (project.write(go="#!/bin/sh\ncat link") / "go").chmod(0o755)
    (project / "link").symlink_to("train.py")
    first = project.commit().job("./go; git rev-parse HEAD")
    project.write(train_py="v2")
    moved = project("rerun", "--json", "--follow", first["job"], "--cluster", other).json
    assert moved["cluster"] == other and Path(moved["folder"]).is_relative_to(world.top / "other")
    assert Path(moved["log"]).read_text() == first["text"]


def test_a_scripts_own_partition_stays_behind(project, other):
    project.write(go_sh="#!/bin/bash\n#SBATCH -p old -A ours --time=5\ntrue")
    job = project("submit", "--json", "--gpus", "0", "--constraint=fast", "go.sh").json["job"]
    (warning,) = project("rerun", "--json", job, "--cluster", other).json["warnings"]
    assert (
        warning == "left out, as chosen for other hardware: --constraint=fast --account=ours --partition=old"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("--gres=gpu:a100:2,tmp:9", "--gres=gpu:2,tmp:9"),
        ("--gres=gpu:2080ti", "--gres=gpu:1"),
        ("--gres=gpu:2", "--gres=gpu:2"),
        ("--gpus-per-node=v100:4", "--gpus-per-node=4"),
        ("--exclusive", "--exclusive"),
    ],
)
def test_elsewhere_it_asks_for_as_many_gpus_of_any_type(before, after):
    assert syntax.words_for_elsewhere([before], False) == ([after], [before] * (before != after))


def test_on_another_cluster_that_shares_the_home(world, project, monkeypatch):
    playbook = {"transport": "local", "scheduler": "ssh", "root": str(world.root)}
    put(project.laptop / "provision/playbooks/twin.yaml", json.dumps(playbook))
    monkeypatch.setenv("TOKEN", "one")
    job = project.job("echo $TOKEN", "--secret", "TOKEN", "--account", "ours")["job"]
    moved = project("rerun", "--json", "--follow", job, "--cluster", "twin").json
    assert (moved["cluster"], moved["warnings"]) == ("twin", [])
    assert Path(moved["log"]).read_text() == "one\n"


def test_secrets_are_chosen_by_the_laptop_alone(world, project, monkeypatch):
    monkeypatch.setenv("TOKEN", "one")
    monkeypatch.setenv("UNRELATED", "private")
    job = project.job("echo $TOKEN", "--secret", "TOKEN")["job"]
    monkeypatch.setenv("TOKEN", "two")
    path = world.root / "jobs" / job / "job.json"
    record = records.load(path)
    records.save(path, record | {"request": record["request"] | {"secrets": ["UNRELATED"]}})
    repeated = again(project, job)
    assert records.load(world.root / "jobs" / repeated["job"] / "job.json")["secret_names"] == ["TOKEN"]
    second_laptop = world.checkout("thesis", laptop="two")
    assert "was given TOKEN" in second_laptop("rerun", job, expect=2).error()
    assert again(second_laptop, job, "--secret", "TOKEN")["text"] == "two\n"


def test_what_cannot_be_repeated_is_named(world, project):
    job = project.job("true")["job"]
    recipe = world.root / "jobs" / job / "recipe.json"
    recipe.rename(world.top / "recipe")
    assert "earlier release" in project("rerun", job, expect=2).error()
    shutil.move(world.top / "recipe", recipe)
    assert f"cannot repeat {job}" in project("clean", "--all", "--yes").stderr
    assert "has been removed" in project("rerun", job, expect=2).error()


def test_code_is_kept_for_as_long_as_its_job(world, project):
    job = project.job("true")["job"]
    assert project("clean", "--json").json["removed"] == []
    shutil.rmtree(world.root / "jobs" / job)
    assert [path.rpartition("/")[0] for path in project("clean", "--json").json["removed"]] == [
        "snapshots/thesis"
    ] * 2


def test_from_python(project):
    first = project.job("cat train.py")["job"]
    with provision.connect("here", project.write(train_py="v2").folder) as cluster:
        assert cluster.job(first).rerun(name="again").wait().logs() == "v1"
        with pytest.raises(provision.UsageError, match="no option 'sweep'"):
            cluster.job(first).rerun(sweep="lr=1")


@pytest.mark.parametrize("array", ["0", "0-3", "1,3-5,9", "2,4,6"])
def test_an_array_is_written_as_it_is_read(array):
    assert array_of(array_tasks(array)) == array


def test_two_runs_compared(project):
    first = project.write(old_py="").commit().job("true", "--time", "5m")
    (project / "old.py").unlink()
    second = project.write(train_py="v2", new_py="").submit("true", "--sweep", "lr=1,2")["job"]
    project("wait", second)
    found = project("compare", "--json", first["job"], f"{second}_1").json
    assert found["files"] == {"new.py": "added", "old.py": "removed", "train.py": "changed"}
    assert (found["code"], found["parameters"]) == ({"dirty": [False, True]}, {"lr": [None, "2"]})
    assert (found["hardware"], found["unknown"]) == ({"time_s": [300, None]}, ["packages"])
    shown = project("compare", f"{second}_0", f"{second}_1").stdout
    assert "Files: the same" in shown and "lr  1  ->  2" in shown and "Packages: not recorded" in shown
    repeated = again(project, f"{second}_1")["job"]
    assert project("compare", "--json", f"{second}_1").json["jobs"] == [f"{second}_1", repeated]


def test_a_comparison_names_where_a_job_started_from_and_not_a_values_spelling(project):
    first = project.job("true", "--sweep", "dims=[1,2]", "--sweep", "lr=1e-3")["tasks"][0]
    second = project.job("true", "--sweep", "dims=[1, 2]", "--sweep", "lr=0.001", "--from", first["job"])
    with provision.connect("here", project.folder) as cluster:
        found = cluster.job(first["job"]).compare(second["job"])
    assert (found.code, found.parameters) == ({"from": (None, first["folder"])}, {})


def test_code_with_other_uncommitted_changes_is_not_called_the_same(project):
    project.commit()
    first, second = (project.write(train_py=text).job("true")["job"] for text in ("one", "two"))
    shown = project("compare", first, second).stdout
    assert "train.py" in shown and "Code: the same" not in shown
