"""Data goes only when the user deletes it, and an edit is never overwritten."""

import os
import re
import shlex
import shutil
import time

import pytest

from provision.core.layout import Layout
from provision.core.threads import poll
from provision.submit import edited_data
from provision.transfer import fingerprints, history, sides
from provision_agent.supervisor import work_folder
from tests.ownership.conftest import contents
from tests.trust.conftest import put

DATA = {"data/a.csv": "a", "data/deep/b.csv": "b", "data/prepare.py": "p"}


@pytest.fixture
def with_data(project):
    for name, text in DATA.items():
        put(project / name, text)
    return project


@pytest.mark.parametrize("pushed", ["data", "."])
@pytest.mark.parametrize("was_mirrored", [False, True])
@pytest.mark.parametrize("then", ["removed", "ignored"])
def test_pushed_data_outlives_the_laptops_copy(with_data, pushed, was_mirrored, then):
    project = with_data
    if was_mirrored:
        project.shell("true")
    project("push", pushed)
    project.write(data__later_csv="c").shell("true")
    shutil.rmtree(project / "data") if then == "removed" else put(project / ".gitignore", "data\n")
    expected = DATA | {"data/later.csv": "c"}
    assert contents(project.there).items() >= expected.items()
    assert contents(project.job("true")["folder"]).items() >= expected.items()


def test_a_job_gets_the_data_that_was_edited_here_and_earlier_jobs_do_not(with_data):
    with_data.write(_gitignore="data\n")("push", "data")
    os.utime(with_data / "data/a.csv", (1, 1))
    assert "edited" not in with_data("submit", "--", "true").stderr
    gate = with_data.submit('until [ -e "$HOME/go" ]; do sleep 0.1; done')["job"]
    waiting = with_data.submit("cat data/a.csv", "--after", gate)["job"]
    put(with_data / "data/a.csv", "mended")
    job = with_data.job("cat data/a.csv data/deep/b.csv")
    assert (
        job["text"] == "mendedb"
        and "edited version of data/a.csv" in with_data("submit", "--", "true").stderr
    )
    put(with_data.laptop / "home/go", "")
    with_data("wait", waiting)
    assert with_data("logs", "--json", waiting).json["text"] == "a"


def test_an_edit_is_found_among_any_number_of_pushed_files(project, monkeypatch):
    monkeypatch.setattr(history, "PAGE", 7)
    names = [f"data/{kind}/{number}.txt" for kind in ("a", "out.x", "out0", "z/é") for number in range(9)]
    for name in [*names, "data/out/deep/1.txt"]:
        put(project / name, "old")
    project.write(_gitignore="data\n", provision_yaml="outputs: [data/out, data/out/deep]")("push", "data")
    for name in [*names, "data/out/deep/1.txt"]:
        put(project / name, "new!")
    job = project.job("true")["folder"]
    assert contents(f"{job}/data") == {name.removeprefix("data/"): "new!" for name in names}
    assert "`provision push data`" in project("run", "true", expect=2).stderr


def test_an_edit_in_a_folder_that_jobs_only_link_to_is_asked_about(project):
    for number in range(work_folder.MAX_ENTRIES + 1):
        put(project / f"data/images/{number}.png", "old")
    project.write(_gitignore="data\n")("push", "data")
    put(project / "data/images/999.png", "new!")
    assert "`provision push data/images/999.png`" in project("submit", "--", "true", expect=2).stderr
    project("push", "data/images/999.png")
    assert project.job("cat data/images/999.png")["text"] == "new!"


@pytest.mark.parametrize(("way", "expected"), [(0, "mended"), (1, "a")], ids=["push", "pull"])
@pytest.mark.parametrize("more", [[], ["data/c d.csv", "top.bin"]])
def test_the_advice_on_edited_data_works_as_pasted(with_data, way, expected, more):
    names = ["data/a.csv", "data/deep/b.csv", *more]
    for name in names:
        put(with_data / name, "a")
    with_data.write(_gitignore="data\n*.bin\n")("push", ".")
    there = with_data.there
    for name in names:
        put(with_data / name, "mended")
    for command in re.findall("`(.+?)`", with_data("run", "true", expect=2).stderr)[way].split(" && "):
        with_data(*shlex.split(command)[1:])
    assert "edited" not in with_data.shell("true").stderr
    assert {(top / name).read_text() for top in (there, with_data) for name in names} == {expected}


def test_the_advice_to_overwrite_names_no_edit_that_the_job_would_get(with_data):
    samples = [f"data/{number}.bin" for number in range(3)]
    for name in samples:
        put(with_data / name, "a" * (2 << 20))
    with_data.write(_gitignore="data\n")("push", "data")
    for name in [*samples, "data/a.csv"]:
        put(with_data / name, "mended")
    advice = re.findall("`(.+?)`", with_data("submit", "--", "true", expect=2).stderr)[1]
    for command in advice.split(" && "):
        with_data(*shlex.split(command)[1:])
    assert (with_data / "data/a.csv").read_text() == "mended"


@pytest.mark.parametrize("is_empty", [True, False], ids=["empty", "cut short"])
def test_a_lock_that_a_full_disk_damaged_locks_nothing_else(project, world, is_empty):
    there = project.there
    job = project.submit('touch "$HOME/began"; until [ -e "$HOME/go" ]; do sleep 0.1; done')["job"]
    assert poll((project.laptop / "home/began").exists, bool, 60, 0.1)
    lock = Layout(str(world.root)).project_note(there.name, "locks")
    put(world.root / lock / job, "" if is_empty else str(there))
    assert f"read-only while {job} runs" in project.shell("true").stderr
    put(project.laptop / "home/go", "")
    assert all(path.stat().st_mode & 0o200 for path in (there, project.folder, project.laptop / "home"))


def test_compare_does_not_call_edited_data_added(with_data):
    with_data.write(_gitignore="data\n")("push", "data")
    plain = with_data.job("true")["job"]
    first, second = (with_data.write(data__a_csv=text).job("true")["job"] for text in ("one", "three"))
    again = with_data("rerun", "--json", "--no-monitor", first).json["job"]
    for job in (first, again):
        found = with_data("compare", "--json", plain, job).json
        assert (found["files"], found["code"]["edited data"]) == ({}, [None, "data/a.csv"])
    assert with_data("compare", "--json", first, second).json["files"] == {"data/a.csv": "changed"}


def test_run_asks_about_edited_data_and_never_replaces_it(with_data):
    with_data.write(_gitignore="data\n")("push", "data")
    there = with_data.there
    put(with_data / "data/a.csv", "mended")
    assert "`provision push data/a.csv`" in with_data("run", "true", expect=2).stderr
    assert "edited here" in with_data("run", "--yes", "true").stderr
    assert contents(there)["data/a.csv"] == "a"
    with_data("pull", "--overwrite", "data/a.csv")
    assert "edited" not in with_data.shell("true").stderr


def test_pushed_credentials_are_not_said_to_stay_here(project):
    project.write(_env="TOKEN=1")
    assert "Not sent" in project("submit", "--", "true").stderr
    project("push", ".env")
    said = project("submit", "--", "true").stderr
    assert "Not sent" not in said and "stays" not in said


@pytest.mark.parametrize("size", [10, 3 << 20], ids=["a sample", "too large"])
def test_no_program_starts_unasked_on_older_data(with_data, world, monkeypatch, size):
    monkeypatch.setattr(edited_data, "LARGE_MIB", 2)
    with_data.write(_gitignore="data\n", sub__tool_py="t", data__a_csv="a" * (2 << 20)).commit()
    with_data("push", "data/a.csv")
    put(with_data / "data/a.csv", "b" * size)
    assert "data/a.csv" in with_data("submit", "--", "true", expect=2).stderr
    assert not [*world.root.glob("jobs/*")]
    job = with_data.submit("head -c 1 data/a.csv", "--yes")["job"]
    with_data("wait", job)
    assert with_data("logs", "--json", job).json["text"] == "a"
    monkeypatch.chdir(with_data / "sub")
    assert "push ../data/a.csv`" in world.cli("run", "--cluster", "here", "--no-env", "true", expect=2).stderr
    world.cli("push", "--cluster", "here", "../data/a.csv")
    assert with_data.job("head -c 1 data/a.csv")["text"] == "b"


def test_what_was_made_on_the_cluster_is_data_even_after_a_pull(project):
    project.shell("mkdir corpus logs; echo x >corpus/x; echo y >logs/y")
    project("pull", ".")
    project.shell("true")
    for name in ("corpus", "logs"):
        shutil.rmtree(project / name)
    assert contents(project.there) == {"train.py": "v1", "corpus/x": "x\n", "logs/y": "y\n"}


@pytest.mark.parametrize("change", [{"_gitignore": "data/"}, {"provision_yaml": "datasets: {data: data}"}])
def test_ignoring_a_file_or_calling_it_a_data_set_deletes_nothing(with_data, change):
    with_data.shell("true")
    assert contents(with_data.write(**change).there).items() >= DATA.items()


@pytest.mark.parametrize("direction", ["push", "pull"])
@pytest.mark.parametrize("name", ["train.py", "data/a.csv"])
@pytest.mark.parametrize("cluster_is_later", [True, False])
def test_a_file_that_was_edited_on_both_sides_is_a_conflict(with_data, direction, name, cluster_is_later):
    project = with_data
    project("push", "data")
    there = project.there
    put(project / name, "laptop"), put(there / name, "theirs")
    os.utime(project / name if cluster_is_later else there / name, (time.time() - 60,) * 2)
    result = project(direction, ".", "--json", expect=1)
    assert f"conflict in {name}" in result.error() and len(result.json["conflicts"]) == 1
    assert f"own version of {name} is kept" in project.shell("true").stderr
    assert ((project / name).read_text(), (there / name).read_text()) == ("laptop", "theirs")
    project(direction, name, "--overwrite")
    assert {(project / name).read_text(), (there / name).read_text()} == {
        "laptop" if direction == "push" else "theirs"
    }
    project.write(**{name.replace("/", "__").replace(".", "_"): "next"})
    assert (project.there / name).read_text() == "next"


def test_an_edit_on_one_side_travels_whatever_the_clocks_say_and_is_not_undone(with_data):
    project = with_data
    project("push", "data")
    there = project.there
    os.utime(put(there / "train.py", "theirs"), (1e9, 1e9))
    os.utime(put(project / "data/a.csv", "mine"), (1e9, 1e9))
    assert "left out train.py: it has changed only at the destination" in project("push", ".").stderr
    project("pull", ".")
    assert contents(there) == contents(project.folder) == DATA | {"train.py": "theirs", "data/a.csv": "mine"}


def test_a_file_that_never_travelled_is_not_replaced_by_a_newer_stranger(project):
    os.utime(put(project / "notes.txt", "mine"), (1e9, 1e9))
    put(project / ".gitignore", "notes.txt")
    put(project.there / "notes.txt", "theirs")
    assert "conflict in notes.txt" in project("pull", ".", expect=1).error()
    assert (project / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("in_git", [True, False])
def test_pull_delete_spares_what_never_travelled_and_names_what_goes(project, in_git):
    project.write(_gitignore="notes/\n*.log", old_py="", edited_py="1")
    if in_git:
        project.commit()
    there = project.there
    project.write(_env="KEY=1", notes__today="", a_log="", new_py="", edited_py="2")
    (there / "old.py").unlink(), (there / "edited.py").unlink()
    result = project("pull", ".", "--delete", expect=1)
    assert "conflict in edited.py" in result.error()
    kept = {".env", ".gitignore", "a.log", "edited.py", "notes/today", "train.py"}
    assert contents(project.folder).keys() == kept | {"new.py", "old.py"}
    assert f"deleted {project / 'old.py'}\n" in project("pull", ".", "--delete", "--yes", expect=1).stdout
    assert contents(project.folder).keys() == kept and (project / ".provision/project.json").exists()


def test_push_delete_asks_before_it_takes_what_was_made_on_the_cluster(project):
    project.write(old_py="").shell("mkdir corpus; echo x >corpus/x")
    there = project.there
    (project / "old.py").unlink()
    assert project("push", ".", "--delete", "--json").json["deleted"] == [str(there / "old.py")]
    assert "corpus/x" in contents(there)


@pytest.mark.parametrize("direction", ["push", "pull"])
def test_delete_asks_before_it_takes_data_that_the_source_has_lost(with_data, direction):
    """The laptop's copy was removed to make room, or the cluster's by a purge."""
    project = with_data
    project("push", "data")
    lost, left = (project.folder, project.there)[:: 1 if direction == "push" else -1]
    shutil.rmtree(lost / "data")
    assert "only copy" in project(direction, ".", "--delete").stderr
    assert contents(left).items() >= DATA.items()
    project(direction, ".", "--delete", "--yes")
    assert contents(left) == {"train.py": "v1"}


def test_a_send_that_was_cut_is_not_taken_for_an_edit(project, monkeypatch):
    project.shell("true")
    carry = sides.Transfer.carry

    def cut(*arguments):
        carry(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(sides.Transfer, "carry", cut)
        project.write(train_py="v2", list_txt="")("run", "true", expect=130)
    (project / "list.txt").unlink()
    assert contents(project.write(train_py="v3").there) == {"train.py": "v3"}


@pytest.mark.parametrize("command", ["submit", "run"])
def test_a_large_file_is_not_read_before_the_question(project, monkeypatch, command):
    with (project / "corpus.bin").open("wb") as file:
        file.truncate(1900 << 20)
    monkeypatch.setattr(fingerprints, "sha256_of", lambda path: pytest.fail(f"{path} was read"))
    assert "corpus.bin takes 1900 MiB" in project(command, "--", "true", expect=2).error()


def test_clean_leaves_the_users_own_files_under_the_root(world, project):
    own = [
        *("snapshots/resnet/latest", "snapshots/resnet/2024011500/model.pt", "snapshots/vit/latest/model.pt"),
        *("snapshots/resnet/0123456789/manifest.json", "package-cache/wheels/x.whl", "package-cache/pip/x"),
        *("conda-base/notes", "agent/0123456789/policy.pt", "excluded/outliers", "standing/up/x"),
        *("turns/left/1", "tools/plot-0123456789-abcdef/x", "jobs/locks/x", "envs/mine/activate"),
        *("envs/mine/versions/0123456789-1/x", "jobs/probe-260101-120000-abcd/result"),
    ]
    for name in own:
        put(world.root / name, "mine")
    job = project.job("echo result >out")
    ours = project("clean", "--json").json["removed"]
    assert ours == []
    project("clean", "--all", "--yes")
    left = [name for name in own if (world.root / name).exists()]
    assert left == own and contents(job["folder"])["out"] == "result\n"
    assert [path.name for path in (world.root / "agent").iterdir()] == ["0123456789"]
