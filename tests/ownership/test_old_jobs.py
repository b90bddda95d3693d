"""Long histories: old jobs are not read for a look at the present, and can still be reached in every way."""

import os
import shutil
from dataclasses import replace

import provision
from provision.core import records
from provision.jobs.old_jobs import newly_old
from provision.metrics.runs import reading
from tests.spools import write_run

PAST = 80


def with_history(world, project):
    """Returns their ids, oldest first. The first has a name of its own, and the second is a sweep."""
    jobs, ids = world.root / "jobs", [f"past-{number:06x}" for number in range(PAST)]
    plain, sweep = project.job("echo hello")["job"], project.submit("echo {a}", "--sweep", "a=1,2")["job"]
    project("wait", sweep)
    for number, job in enumerate(ids):
        source = sweep if number == 1 else plain
        for folder in jobs.glob(f"{source}*"):
            copy = shutil.copytree(folder, jobs / folder.name.replace(source, job), symlinks=True)
            for notes in copy.glob("attempt-0/notes"):
                notes.write_text(f"began={1000 + number}\nended={2000 + number}\n")
        news = {"created": 1000 + number, "name": "past" if number else "first"}
        records.save(jobs / job / "job.json", records.load(jobs / job / "job.json") | news)
    return [*ids, plain, sweep]


def test_the_lists_are_the_same_once_old_jobs_are_no_longer_read(world, project):
    ids = with_history(world, project)
    before = project("jobs").stdout
    assert (world.root / "old-jobs").read_text().split() == ids[:-20]
    assert project("jobs").stdout == before and f"{len(ids) - 15} earlier jobs are not shown" in before
    for flags, count in (([], len(ids)), (["--limit", "20"], 20), (["--limit", "21"], 21)):
        assert [each["job"] for each in project("jobs", "--json", *flags).json["jobs"]] == ids[-count:]
    assert len(project("runs", "--json").json["runs"]) == len(ids) + 2
    words = {"first": ids[0], ids[2]: ids[2], f"{ids[1]}_1": f"{ids[1]}_1", "past": ids[-3], "last": ids[-1]}
    assert {word: project("jobs", "--json", word).json["jobs"][0]["job"] for word in words} == words

    (world.root / "jobs" / ids[5] / "job.json").write_text('{"format": 99}')
    assert project("jobs").stdout == before
    assert "newer release" in project("jobs", "--json", expect=1).stderr


def test_a_long_history_shortens_only_the_plain_table_of_runs(world, project, monkeypatch):
    ids = with_history(world, project)
    project("jobs")
    assert ids[0] in project("runs").stdout
    monkeypatch.setattr(reading, "LONG_HISTORY", 50)
    shown = project("runs").stdout
    assert (
        ids[-20] in shown and ids[-21] not in shown and f"{len(ids) - 20} earlier jobs are not shown" in shown
    )
    for flags in (
        ["--limit=999"],
        ["--csv"],
        ["--json"],
        ["--sort=submitted"],
        ["--where=name=first"],
        ["--offline"],
    ):
        assert ids[0] in project("runs", *flags).stdout


def test_old_runs_are_read_once_and_the_table_still_follows_every_change(world, project, monkeypatch):
    def table(long_history):
        monkeypatch.setattr(reading, "LONG_HISTORY", long_history)
        return project("runs", "--json", "--sort=submitted").json

    def listed():
        whole = table(10**6)
        assert table(50) == table(50) == whole
        return [run["job"] for run in whole["runs"]]

    ids, jobs = with_history(world, project), world.root / "jobs"
    write_run(jobs / ids[3] / "attempt-0/spool", 10, steps=5)
    for attempt in jobs.glob("past-*/attempt-0"):
        os.utime(attempt / "exit", (2000, 2000))
    project("jobs")
    assert len(listed()) == len(ids) + 2
    record = (path := jobs / ids[5] / "job.json").read_text()
    path.write_text('{"format": 99}')
    assert ids[5] in str(table(50))
    path.write_text(record)

    new = project.job("echo score: 4")["job"]
    assert listed()[-1] == new
    for job in (ids[3], ids[4], new):
        shutil.rmtree(jobs / job)
    assert {ids[3], ids[4], new} & {*listed()} == {ids[3], new}  # purged, and only these had results
    shutil.rmtree(jobs / ids[6])
    with (world.root / "old-jobs").open("a") as old:
        old.write(f"{ids[-10]}\n")
    found = [run["job"] for run in table(50)["runs"]]
    assert ids[-10] in found and ids[6] not in found


def test_a_job_that_may_yet_change_is_not_old(world, project):
    ids = with_history(world, project)
    jobs = [job._info for job in provision.connect("here").jobs()]
    jobs[3], jobs[4] = replace(jobs[3], is_forgotten=False), replace(jobs[4], needs_verdict=True)
    jobs[5] = replace(jobs[5], notes=jobs[-2].notes)
    assert newly_old(jobs) == ids[:3] + ids[6:-20]
