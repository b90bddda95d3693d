"""The Python API, with this machine as the cluster."""

import asyncio
import dataclasses
import inspect
import io
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest

import provision
from provision.api.flags import SubmitFlags, TransferFlags
from provision.cli.commands import add_commands
from provision.cli.root import root

MANUAL = (Path(__file__).parents[2] / "docs/python.md").read_text(encoding="utf-8")
PLAIN = {"no_env": True, "no_monitor": True}


@pytest.fixture
def cluster(project, world, capfd):
    """From another folder than the project's. Whatever the test does, nothing may be printed."""
    project._stand_here()
    world.patch.chdir(world.top)
    with provision.connect("here", project=project.folder) as connection:
        yield connection
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def cli():
    """In place of the one that takes the output for itself."""


def test_a_job_runs_the_projects_code_and_gives_its_log_metrics_and_files(cluster, project):
    script = "cat train.py; echo; echo step=1 loss=0.5; echo step=2 loss=0.25; echo done >model.pt"
    job = cluster.submit(["sh", "-c", script], time=timedelta(minutes=5), **PLAIN)
    assert job.submission.time_s == 300
    assert job.wait() is job and job.state == "COMPLETED" == provision.JobState.COMPLETED
    assert job.logs().startswith("v1\n") and job.logs(lines=1) == "step=2 loss=0.25\n"
    assert job.metrics()["loss"] == [0.5, 0.25] and [*job.curves()["loss"].steps] == [1, 2]
    assert job.results()[job.id]["loss"] == job.report().last["loss"] == 0.25
    job.write_csv(table := io.StringIO())
    assert table.getvalue().count("0.25") == 1
    assert job.pull("model.pt", to="out/").copied and (project / "out/model.pt").read_text() == "done\n"
    assert [each.id for each in cluster.jobs()] == [cluster.job().id] == [job.id]
    assert dataclasses.asdict(job)["exit_code"] == 0
    assert {job, *cluster.jobs()} == {cluster.job()} and job != cluster.submit(["true"], **PLAIN).wait()


def test_a_failure_is_a_state_and_a_timeout_is_an_error(cluster):
    failed = cluster.submit(["sh", "-c", "echo 'CUDA out of memory'; exit 3"], **PLAIN).wait()
    assert (failed.state, failed.exit_code, failed.explain().cause) == ("FAILED", 3, "gpu_out_of_memory")
    slow = cluster.submit(["sleep", 600], **PLAIN)
    with pytest.raises(provision.TemporaryError, match=slow.id):
        slow.wait(timeout=1)
    assert not slow.is_over and slow.cancel().state == "CANCELLED"


def test_a_sweeps_values_arrive_whole_and_a_job_can_wait_for_it(cluster):
    values = ["a,b", [1, 2], 0.1]
    sweep = cluster.submit(["echo", "{x}"], sweep={"x": values}, **PLAIN)
    assert cluster.submit(["true"], after=sweep, **PLAIN).wait().state == "COMPLETED"
    assert [task.logs().strip() for task in sweep.refresh().tasks] == [*map(str, values)]
    with pytest.raises(provision.UsageError, match="is an array"):
        sweep.metrics()


def test_a_script_and_a_dry_run(cluster, project):
    project.write(job_sh='#!/bin/bash\necho "from $(cat train.py)"\n')
    planned = cluster.submit("job.sh", dry_run=True, **PLAIN)
    assert isinstance(planned, provision.Submission) and planned.job is None and not cluster.jobs()
    assert cluster.submit(Path("job.sh"), **PLAIN).wait().logs() == "from v1\n"


def test_a_submit_that_was_cut_off_before_its_id_was_kept_finds_the_same_job(cluster):
    def crash(job):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cluster.submit(["true"], on_submitted=crash, **PLAIN)
    again = cluster.submit(["true"], **PLAIN)
    assert again.submission.already_submitted and len(cluster.jobs()) == 1


def test_a_conflict_raises_unless_told_not_to(cluster, project):
    project.write(data__a_txt="one")
    there = Path(cluster.push("data").destination)
    (there / "a.txt").write_text("theirs")
    project.write(data__a_txt="ours, longer")
    with pytest.raises(provision.ProvisionError, match="conflict"):
        cluster.pull("data")
    assert "conflict" in cluster.pull("data", check=False).error.cause
    assert cluster.pull("data", overwrite=True).copied and (project / "data/a.txt").read_text() == "theirs"


def test_threads_under_a_running_event_loop(cluster):
    def run(word):
        return cluster.submit(["echo", word], **PLAIN).wait().logs().strip()

    async def notebook():
        with ThreadPoolExecutor() as pool:
            return [*pool.map(run, "aabc"), run("d")]

    assert asyncio.run(notebook()) == [*"aabcd"]
    assert len(cluster.jobs()) == 5


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: c.submit(["true"], gpu=1), "there is no option 'gpu'"),
        (lambda c: c.submit(["true"], gpus=-1), "gpus cannot be -1"),
        (lambda c: c.submit(["true"], time="soon"), "'soon' is not a duration"),
        (lambda c: c.submit([]), "nothing to run"),
        (lambda c: c.submit("python train.py"), "there is no script 'python train.py'"),
        (lambda c: c.job("absent"), "there is no job 'absent'"),
        (lambda c: c.push("absent"), "there is no absent"),
        (lambda c: c.push("train.py", force=True), "there is no option 'force'"),
        (lambda c: c.provision(proof="yes"), "proof cannot be 'yes'"),
        (lambda c: provision.connect("here", project="absent"), "there is no folder"),
    ],
)
def test_bad_input_is_a_usage_error_that_survives_pickling(cluster, call, cause):
    with pytest.raises(provision.UsageError, match=cause) as raised:
        call(cluster)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.cause, copy.hint, copy.exit_status) == (raised.value.cause, raised.value.hint, 2)


def test_keywords_are_the_flags_names():
    def flags(command):
        names = {
            max(each.opts, key=lambda name: name.lstrip("-") == each.name)
            for each in command.params
            if each.expose_value
        }
        return {name[2:].replace("-", "_") for name in names if name.startswith("--")}

    keywords = {name.rstrip("_") for name in SubmitFlags.__annotations__}
    assert flags(add_commands(root).commands["submit"]) - keywords == {"follow", "dry_run"}
    assert flags(root.commands["push"]) == {*TransferFlags.__annotations__}
    assert flags(root) <= {*inspect.signature(provision.Connection.provision).parameters}


def test_every_public_name_is_in_the_manual():
    members = [name for each in (provision.Connection, provision.Job, provision.UI) for name in vars(each)]
    for name in (*provision.__all__, *members):
        assert name.startswith("_") or re.search(rf"[`. ]{name}[`(]", MANUAL), name
    assert all(getattr(provision, name).__name__ == name for name in provision.__all__)
    assert Path(provision.__file__).with_name("py.typed").exists()


def test_importing_it_imports_nothing_else():
    program = "import sys; before = {*sys.modules}; import provision; print({*sys.modules} - before)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'provision'}\n"
