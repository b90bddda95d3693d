"""Choosing among clusters, and what a job takes along when it moves."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import provision
from provision.config.settings import project_cluster
from provision.core.errors import TemporaryError
from provision.core.jobs import Allocation, Resources
from provision.jobs import launch
from provision.moves import journal
from provision.moves.estimates import has_room, is_much_earlier
from provision.schedulers.direct.scheduler import Direct
from tests.lab.machines import wait_until
from tests.ownership.several import several  # noqa: F401
from tests.trust.conftest import put

# ruff: noqa: F811


def test_it_goes_where_it_starts_soonest(several):
    assert several.submit("--dry-run").json["cluster"] == "a" and not journal.load_all()
    several.fill("a")
    result = several.submit()
    assert "Choosing b: a is full, with no estimate; b can start it now." in result.stderr
    assert several("wait", "--json").json["cluster"] == "b"


def test_estimates_are_compared_and_outrank_a_full_node(several, monkeypatch):
    waits = {"a": 7200, "b": 600}
    monkeypatch.setattr(
        Direct,
        "start_time",
        lambda self, _: (wait := waits[self.context.settings.name]) and time.time() + wait,
    )
    assert several.submit("--dry-run").json["cluster"] == "b"
    waits["b"] = None
    several.fill("b")
    assert several.submit("--dry-run").json["cluster"] == "a"


def test_those_that_lack_its_data_or_its_size_are_named(several, world, project):
    put(world.top / "corpus/x")
    project.write(provision_yaml=f"datasets: {{data: {{b: {world.top}/corpus}}}}")
    result = several.submit("--dry-run")
    assert (
        result.json["cluster"] == "b" and "a is passed over: the data set data has no path" in result.stderr
    )
    error = several.submit("--gpus", "2", expect=2).error()
    assert "no cluster can take the job. a: no node has 2" in error and "; b: no node has 2" in error


def test_pushed_data_counts_as_its_data(several, project):
    project.write(_gitignore="data/\n", data__x="1").commit()
    several("push", "--cluster", "b", "data")
    result = several.submit("--dry-run")
    assert (
        result.json["cluster"] == "b"
        and "a is passed over: the project's folder there lacks" in result.stderr
    )


def test_it_moves_as_it_was_submitted_and_every_command_follows(several, world, project):
    project.write(provision_yaml="cluster: [a, b]\nenv: {vars: {RATE: one}}").commit()
    job = several.stuck(to=None, script="cat train.py; echo $RATE $PROVISION_JOB; echo 1 >out; echo score: 3")
    before = several("jobs", "--json", job).json["jobs"][0]
    project.write(train_py="v2", provision_yaml="cluster: [a, b]\nenv: {vars: {RATE: two}}")
    several.playbook("b", root=str(several.roots["b"]), env={"vars": {"RATE": "three"}})
    with ThreadPoolExecutor() as pool, provision.connect(project=project.folder) as cluster:
        waited, logged = cluster.job(), cluster.job()
        ended, text = pool.submit(waited.wait, 60), pool.submit("".join, logged.iter_logs(follow=True))
        several.tend()
        assert (ended.result().cluster, waited.state, waited.moved_from) == ("b", "COMPLETED", ["a"])
        assert text.result(60) == f"v1one {job}\nscore: 3\n"
    assert waited.submitted == before["submitted"] and several.messages[0].startswith(f"a {job} moved to b")
    assert waited.provenance["commit"] == before["provenance"]["commit"]
    for words in (
        ["logs"],
        ["logs", job, "--cluster", "a"],
        ["explain", job],
        ["wait", "--cluster", "a,b", "sh"],
    ):
        assert several(*words, "--json").json["cluster"] == "b"
    several("pull", job)
    assert (project / f"{job}/out").read_text() == "1\n"
    assert [run["last"] for run in several("runs", "--json").json["runs"]] == [{"score": 3}]
    top = several("top", "--json").json["clusters"]
    assert {each["cluster"]: len(each["jobs"]) for each in top} == {"a": 0, "b": 1}
    assert "Using the cluster a, the first in the list" in several("gpus").stderr
    assert [each["cluster"] for each in several("login", "--json").json["clusters"]] == ["a", "b"]
    assert several("rerun", "--json", job).json["cluster"] == "b"


def test_a_sweep_moves_whole_though_its_project_has_gone(several, world, project):
    job = several.stuck("--sweep", "lr=1,2", script="cat train.py")
    shutil.rmtree(project.folder)
    world.patch.chdir(world.top)
    several.tend()
    project.folder.mkdir()
    assert several("wait", "--json", "--cluster", "a", f"{job}_1").json["cluster"] == "b"
    several.until_quiet()
    assert several.ran_on == ["b", "b"] and several("logs", f"{job}_0").stdout == "v1"


@pytest.mark.parametrize("flag", ["--after", "--after-any", "--from"])
def test_a_dependency_keeps_both_jobs_on_one_cluster(several, flag):
    first = several.stuck()
    second = several.submit(flag, first, to="b,a")
    assert f"It goes to a and stays there, since it depends on {first}" in second.stderr
    assert f"{first} now stays on a" in second.stderr
    several.tend()
    assert not journal.load_all() and not (several.roots["b"] / "jobs").exists()


def test_a_dependency_is_found_where_it_has_moved_and_ties_nothing_once_over(several):
    first = several.stuck()
    several.tend()
    several("wait", first)
    several.free("a")
    assert several.submit("--after", first).json["cluster"] == "a"
    assert several.submit("--from", first).json["cluster"] == "b"


def test_no_job_is_queued_behind_one_that_has_just_left(several, monkeypatch):
    first, real = several.stuck(), launch.launch

    def move_first(*arguments):
        monkeypatch.setattr(launch, "launch", real)
        several.tend()
        return real(*arguments)

    monkeypatch.setattr(launch, "launch", move_first)
    assert f"{first} is moving" in several.submit("--after", first, to="a", expect=2).error()
    assert [each.name for each in (several.roots["a"] / "jobs").iterdir()] == [first]


def test_an_update_pins_it(several):
    job = several.stuck()
    assert f"{job} now stays on a" in several("submit", "--cluster", "b,a", "--update", job).stderr
    several.tend()
    assert not journal.load(job)


def test_secrets_move_in_memory_or_not_at_all(several, world, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2-first")
    assert "since no daemon can keep its secrets" in several.submit("--secret", "TOKEN").stderr
    several("wait")
    assert not journal.load_all()

    class Daemon:
        def keep_secrets(self, job, values):
            return several.mover.secrets.setdefault(job, values)

    monkeypatch.setattr("provision.ssh.daemon_client.on_demand", lambda _: Daemon())
    job = several.stuck("--secret", "TOKEN", script="printf %s $TOKEN | wc -c")
    monkeypatch.setenv("TOKEN", "changed")
    several.tend()
    several("wait", job)
    assert several("logs", job).stdout.strip() == "13"
    assert not [path for path in world.top.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]

    several.tend()
    several.fill("b")
    job = several.submit("--secret", "TOKEN").json["job"]
    several.free("b"), several.restart_daemon(), several.tend()
    assert f"{job} stays where it is" in several.messages[-1] and not journal.load(job)


def test_two_names_for_one_root_neither_lose_nor_double_it(several, monkeypatch):
    several.playbook("b", root=str(several.roots["a"]))
    several.fill("a")
    job = several.submit().json["job"]
    monkeypatch.setattr(Direct, "start_time", lambda *_: time.time())
    several.tend()
    assert "shares its root" in journal.load(job).candidate("b").problem
    several.free("a")
    several("wait", job)
    assert several.ran_on == ["a"] and len(several("jobs", "--json", "--cluster", "a,b").json["jobs"]) == 1


def test_a_submit_that_was_cut_off_goes_back_to_the_same_cluster(several, monkeypatch):
    real = launch.launch

    def cut(*arguments):
        real(*arguments)
        raise TemporaryError("the link was cut", "run this again")

    with monkeypatch.context() as patch:
        patch.setattr(launch, "launch", cut)
        several.submit(script="sleep 60", expect=75)
    wait_until(lambda: several.ran_on, "it to take a's GPU")
    again = several.submit(script="sleep 60").json
    assert (again["cluster"], again["already_submitted"]) == ("a", True)


def test_each_cluster_is_asked_once_a_minute_however_many_jobs_wait(several, monkeypatch):
    several.fill("a"), several.fill("b")
    several.submit(), several.submit()
    asked = []
    monkeypatch.setattr(Direct, "start_time", lambda self, _: asked.append(self.context.settings.name))
    several.tend(), several.tend()
    assert asked == ["b"] and {job.at for job in journal.load_all()} == {"a"}


def test_a_cluster_cannot_name_a_host_to_log_in_to(several):
    job = several.stuck()
    folder = several.roots["a"] / "jobs" / job
    put(folder / "moved.json", '{"format": 1, "cluster": "local", "token": "x"}')
    (folder / "claim").symlink_to("moved.json")
    assert f"{job} has moved to local" in several("logs", job, expect=2).error()


@pytest.mark.parametrize(
    ("text", "meant"),
    [("a", "a"), ("[a, b]", "a,b"), ("a, b,a", "a,b"), ("\n- a\n- ./x.yaml", "a,{}/x.yaml"), ("[]", None)],
)
def test_the_project_file_takes_a_list(tmp_path, text, meant):
    put(tmp_path / "provision.yaml", f"cluster: {text}")
    assert project_cluster(tmp_path) == (meant and meant.format(Path(tmp_path)))


def test_the_api_takes_a_list(several, project):
    several.fill("a"), project._stand_here()
    with provision.connect(["a", "b"], project.folder) as cluster:
        assert cluster.submit(["true"], no_env=True, no_monitor=True).wait().cluster == "b"


@pytest.mark.parametrize(
    ("there", "here", "moves"),
    [
        (0, None, True),
        (300, None, False),
        (None, 9e4, False),
        (0, 300, False),
        (0, 700, True),
        (5e4, 9e4, False),
    ],
)
def test_only_a_much_earlier_start_is_worth_a_move(there, here, moves):
    assert is_much_earlier(there, here) is moves


@pytest.mark.parametrize(
    ("changes", "fits"),
    [
        ({}, True),
        ({"partition": "other"}, False),
        ({"type": "v100"}, False),
        ({"most_on_one_node": 1}, False),
        ({"free": 3}, False),
        ({"jobs_waiting": 1}, False),
    ],
)
def test_a_queue_with_no_estimates_is_judged_by_its_free_gpus(changes, fits):
    row = {"partition": "gpu", "type": "a100", "free": 4, "most_on_one_node": 2, "jobs_waiting": 0}
    assert has_room(row | changes, Allocation(Resources(2, "a100", nodes=2, partition="gpu"))) is fits
