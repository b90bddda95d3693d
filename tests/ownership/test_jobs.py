"""A job runs exactly the laptop's code, and what it writes is its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from provision.core import records
from provision.jobs import launch
from provision_agent.supervisor import work_folder
from tests.lab.machines import wait_until
from tests.ownership.conftest import contents
from tests.trust.conftest import put

IMPORT = f"{sys.executable} -c 'import model; print(model.WHICH)'"


@pytest.mark.parametrize("pushed", [".", "model"])
@pytest.mark.parametrize("in_git", [True, False])
def test_a_package_that_became_a_module_is_gone(world, project, pushed, in_git):
    put(project / "model/__init__.py", "WHICH = 'old'")
    project.write(model__net_py="", model__defaults_yaml="")
    if in_git:
        project.commit()
    project("push", pushed)
    assert project.shell(IMPORT).stdout == "old\n"
    shutil.rmtree(project / "model")
    project.write(model_py="WHICH = 'new'")
    job = project.job(IMPORT)
    assert job["text"] == "new\n" and contents(job["folder"]) == contents(project.folder)
    assert project.shell(IMPORT).stdout == "new\n" and not (project.there / "model").exists()
    (aside,) = world.root.glob("projects/.thesis.removed/*/model/__init__.py")
    assert aside.read_text() == "WHICH = 'old'"


def test_an_edit_that_keeps_size_and_time_is_still_run(project):
    moment = (project.write(model_py="WHICH = 1") / "model.py").stat().st_mtime_ns
    assert project.shell(IMPORT).stdout == project.job(IMPORT)["text"] == "1\n"
    os.utime(project.write(model_py="WHICH = 2") / "model.py", ns=(moment, moment))
    assert project.shell(IMPORT).stdout == project.job(IMPORT)["text"] == "2\n"
    project.write(go="#!/bin/sh\necho went").shell("true")
    (project / "go").chmod(0o755)
    assert project.shell("./go").stdout == "went\n"


@pytest.mark.parametrize("size", [4, 11 << 20])
@pytest.mark.parametrize("folder", ["checkpoints", "weights"])
def test_jobs_that_start_from_a_pushed_checkpoint_each_keep_their_own(project, folder, size):
    put(project / folder / "last.pt", "0" * size)
    put(project / ".gitignore", folder)
    project("push", folder)
    script = f"head -c 4 {folder}/last.pt; echo $PROVISION_JOB | tee {folder}/new.pt >{folder}/last.pt"
    for job in [project.job(script) for _ in range(2)]:
        assert job["text"] == "0000"
        project("pull", job["job"])
        pulled = contents(project / job["job"])
        assert pulled[f"{folder}/last.pt"] == pulled[f"{folder}/new.pt"] == f"{job['job']}\n"
    assert contents(project.there / folder) == {"last.pt": "0" * size}


def test_large_data_is_linked_and_read_only_only_while_it_has_to_be(project):
    put(project / "data/big.bin", "0" * work_folder.SMALL_FILE)
    for number in range(work_folder.MAX_ENTRIES + 1):
        put(project / f"data/images/{number}.png", "")
    put(project / ".gitignore", "data")
    project("push", "data")
    data = project.there / "data"
    work = Path(project.job("echo >data/cache")["folder"])
    assert [(work / "data" / name).resolve() for name in ("big.bin", "images")] == [
        data / "big.bin",
        data / "images",
    ]
    locked = [data / "big.bin", data / "images", data / "images/7.png"]
    assert not any(path.stat().st_mode & 0o200 for path in locked) and not (data / "cache").exists()
    assert project("pull", "--json").json["copied"][0].endswith("/data/cache")
    project.shell("true")
    assert all(path.stat().st_mode & 0o200 for path in locked)


def test_a_data_set_is_the_shared_place_that_the_user_chose(project):
    project.write(provision_yaml="datasets: {store: store}").shell("mkdir store")
    project.job("echo x >store/x")
    assert contents(project.there / "store") == {"x": "x\n"}


def test_what_the_earlier_job_wrote_wins_over_what_the_user_has_not_changed(project):
    project.write(results_csv="head\n", ckpt___keep="", config_json="a").commit()
    step = (
        "echo $(($(cat ckpt/last.pt 2>/dev/null) + 1)) >ckpt/next; mv ckpt/next ckpt/last.pt;"
        "cat ckpt/last.pt >>results.csv; echo job >config.json"
    )
    first = project.job(step)
    project("pull", f"{first['job']}:ckpt", ".")
    second = project.job(step, "--from", first["job"])
    idle = project.job("true", "--from", second["job"])
    project.write(train_py="v2", config_json="b")
    last = project.job("cat ckpt/last.pt results.csv train.py config.json", "--from", idle["job"])
    assert last["text"].endswith("2\nhead\n1\n2\nv2b") and "you have changed config.json" in last["text"]
    project("pull", f"{second['job']}:ckpt", ".")
    project("pull", f"{second['job']}:results.csv", ".")
    assert [(project / name).read_text() for name in ("ckpt/last.pt", "results.csv")] == [
        "2\n",
        "head\n1\n2\n",
    ]
    project.write(ckpt__last_pt="40\n")
    assert project.job("cat ckpt/last.pt", "--from", second["job"])["text"].endswith("40\n")


def test_a_link_that_the_earlier_job_made_does_not_lead_back_to_it(project):
    first = project.job("echo 1 >epoch1; ln -s $PWD/epoch1 last")
    project.job("echo 2 >last", "--from", first["job"])
    assert contents(first["folder"])["last"] == "1\n"


@pytest.mark.parametrize("ignore", ["", "checkpoints/", "*.pt"])
def test_an_empty_folder_is_there(project, ignore):
    (project / "checkpoints").mkdir()
    project.write(_gitignore=ignore, **({"checkpoints__old_pt": ""} if ignore == "*.pt" else {})).commit()
    project.job('test -z "$(ls checkpoints)" && echo >checkpoints/last.pt')
    project.shell("echo >checkpoints/last.pt")


def test_names_do_not_depend_on_the_nodes_locale(project):
    work = Path(project.write(données__é_py="x").job("true")["folder"])
    again = work.with_name("again")
    fill = (
        "import sys; from provision_agent.supervisor import attempt, work_folder;"
        "work_folder.prepare(*sys.argv[1:], attempt.Attempt(sys.argv[1], 0))"
    )
    subprocess.run(
        [sys.executable, "-Xutf8=0", "-c", fill, work.parent, again], env={"LC_ALL": "C"}, check=True
    )
    assert contents(again) == contents(project.folder)
    assert "données/é.py" in records.load(again.with_suffix(".given"))["files"]


def test_what_run_fetches_into_an_empty_folder_reaches_jobs(project):
    (project / "data").mkdir()
    project.shell("echo x >data/x")
    assert project.job("cat data/x")["text"] == "x\n"


@pytest.fixture
def interrupted(project, monkeypatch):
    """Ctrl-C at "Submitting", just after the job got through."""

    def submit(script):
        real = launch.launch

        def interrupt(*arguments):
            real(*arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(launch, "launch", interrupt)
            project("submit", "--", "sh", "-c", script, expect=130)
        return project("jobs", "--json").json["jobs"][-1]["job"]

    return submit


def test_an_earlier_try_is_taken_up_only_if_it_is_alive_with_the_same_code(project, interrupted):
    again = ["submit", "--", "sh", "-c", "sleep 60"]
    alive = interrupted("sleep 60")
    assert f"An earlier try got through: {alive} is RUNNING" in project(*again).stdout
    cancelled = interrupted("sleep 60")
    project("cancel", cancelled)
    result = project(*again)
    assert f"{cancelled}, ended as CANCELLED, so this is a new job" in result.stderr
    assert result.stdout.startswith("Submitted") and cancelled not in result.stdout
    stale = interrupted("sleep 60")
    result = project.write(train_py="v2")(*again)
    assert f"{stale}, is RUNNING with other code" in result.stderr and stale not in result.stdout
    states = [job["state"] for job in project("jobs", "--json").json["jobs"]]
    assert states == ["RUNNING", "CANCELLED", "RUNNING", "RUNNING", "RUNNING"]


def test_an_earlier_try_that_has_done_its_work_is_not_repeated(project, interrupted):
    project("wait", done := interrupted("true"))
    found = project.submit("true")
    assert (found["job"], found["already_submitted"]) == (done, True)
    assert project.submit("true")["job"] != done


def test_a_script_that_git_ignores_and_was_pushed_is_not_run_stale(project):
    project.write(_gitignore="local.py", local_py="1").commit()("push", ".")
    project.write(local_py="22")
    assert project.job("cat local.py")["text"] == project.shell("cat local.py").stdout == "22"
    assert project.job("cat local.py")["text"] == "22"
    assert project.write(local_py="333").job("cat local.py")["text"] == "333"


def test_a_package_that_was_made_on_the_cluster_hides_no_module(project):
    project.shell("mkdir model; echo WHICH = 1 >model/__init__.py")
    assert project.write(model_py="WHICH = 2").job(IMPORT)["text"].endswith("hide model.py\n2\n")


def test_a_pushed_link_to_data_on_the_laptop(project):
    big = put(project.laptop / "big/z", "z").parent
    (project / "corpus").symlink_to(big)
    project("push", "corpus")
    shutil.rmtree(big)  # the cluster, which is this machine, has no such place
    assert project.job("cat corpus/z")["text"] == "z"


def test_neither_a_trial_run_nor_a_pulled_job_reaches_later_jobs(project):
    project.shell("mkdir out-char; echo >out-char/ckpt.pt")
    project("pull", project.job("echo >result")["job"])
    project("push", ".")
    assert project.job("ls")["text"] == "train.py\n"


def test_a_job_that_ends_while_it_is_looked_at_has_not_vanished(project, monkeypatch):
    job = project.job("true")
    record = Path(job["folder"]).with_name("attempt-0") / "exit"
    record.rename(hidden := record.with_name("hidden"))
    put(project.laptop / "bin/find", f"#!/bin/sh\nmv {hidden} {record}").chmod(
        0o755
    )  # it runs between the two looks
    monkeypatch.setenv("PATH", str(project.laptop / "bin"), prepend=":")
    assert [project("jobs", "--json").json["jobs"][0]["state"] for _ in range(2)] == ["RUNNING", "COMPLETED"]


def test_the_cluster_is_named_only_where_it_could_be_a_surprise(project, world):
    project("jobs")
    assert "Using" not in world.cli("jobs").stderr
    playbooks = project.laptop / "provision/playbooks"
    (playbooks / "other.yaml").write_text((playbooks / "here.yaml").read_text())
    assert "Using" not in world.cli("jobs", "--cluster", "other").stderr
    assert "Using the cluster other, the one last used." in world.cli("jobs").stderr
    project.write(provision_yaml="cluster: here")
    assert "Using" not in world.cli("jobs").stderr


@pytest.mark.parametrize("purged", ["*/files/model.py", "*"])
def test_an_edit_arrives_whole_after_a_purge_of_the_last_snapshot(world, project, purged):
    project.write(model_py="m").job("true")
    for path in (world.root / "snapshots/thesis").glob(purged):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert project.write(train_py="v2").job("cat train.py model.py")["text"] == "v2m"
    assert not [*world.root.glob("snapshots/thesis/edited-*")]


def test_an_edit_is_sent_alone_though_another_laptop_has_submitted_since(world, project):
    project.write(model_py="m").commit().job("true")
    other = world.checkout("thesis", laptop="two")
    shutil.copytree(project.folder, other.folder, dirs_exist_ok=True)
    other.write(model_py="theirs").job("true")
    submitted = project.write(train_py="v2").submit("true")
    project("wait", submitted["job"])
    assert submitted["files_sent"] == 1
    assert contents(submitted["folder"]) == {"train.py": "v2", "model.py": "m"}


ODD_NAMES = ["a,b.py", "a,,b", 'say "é".txt', "back\\slash", "new\nline", "plain name"]


@pytest.mark.parametrize("edit", ["echo x >>model.py", "sed -i s/m/x/ model.py", "mv model.py other.py"])
@pytest.mark.parametrize("train", ["v1", "v2"])
def test_an_edit_inside_a_snapshot_reaches_no_later_job(project, edit, train):
    first = project.write(model_py="m").job("true")
    subprocess.run(edit, shell=True, cwd=Path(first["folder"]).with_name("code"), check=True)
    assert "or edited there" in project("rerun", first["job"], expect=2).error()
    assert project.write(train_py=train).job("cat train.py model.py")["text"] == f"{train}m"


@pytest.mark.parametrize("edit", ["echo mine >model.py", "echo mine >notes.txt"])
def test_an_edit_inside_a_snapshot_outlives_the_next_submit_of_that_code(world, project, edit):
    first = project.write(model_py="m").job("true")
    subprocess.run(edit, shell=True, cwd=Path(first["folder"]).with_name("code"), check=True)
    warning = project("submit", "--follow", "--", "true").stderr
    (aside,) = world.root.glob("snapshots/thesis/edited-*/files")
    assert str(aside) in warning
    project("clean", "--all", "--yes")
    assert (aside / edit.rpartition(">")[2]).read_text() == "mine\n"


def test_clean_spares_a_snapshot_that_was_edited(world, project):
    notes = Path(project.job("true")["folder"]).with_name("code").resolve() / "notes.txt"
    notes.write_text("mine")
    project.write(train_py="v2").job("true")
    assert "Keeping code that was edited" in project("clean", "--all", "--yes").stderr
    assert notes.read_text() == "mine"
    assert [*world.root.glob("snapshots/thesis/*")] == [notes.parents[1]]


def test_a_snapshot_that_was_only_touched_still_serves(project):
    for name in ODD_NAMES:
        (project / name).write_text(name)
    first = project.job("true")
    subprocess.run("touch ./*", shell=True, cwd=Path(first["folder"]).with_name("code"), check=True)
    assert project.submit("true")["files_sent"] == 0
    assert "the cluster has them already" in project("submit", "--", "true").stdout


def test_a_waiting_job_does_not_run_code_that_was_edited(project, tmp_path):
    first = project.submit(f"until [ -e {tmp_path}/go ]; do sleep 0.1; done")
    second = project.submit("cat train.py", "--after", first["job"])
    wait_until(lambda: Path(first["folder"], "train.py").exists(), "the first job")
    Path(second["folder"]).with_name("code").joinpath("train.py").write_text("patched")
    (tmp_path / "go").touch()
    project("wait", second["job"], expect=1)
    log = project("logs", second["job"]).stdout
    assert "train.py has been edited" in log and "patched" not in log
