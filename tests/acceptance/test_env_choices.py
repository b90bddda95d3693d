"""What was asked of an environment stays, and a job keeps the one that it was submitted with."""

import json

import pytest

from tests.acceptance.jobs import Submitter
from tests.acceptance.test_environments import QUIET, UNPROVEN

pytestmark = pytest.mark.long
SHOW = "import os, six; print(six.__version__, os.environ['PAPER'])"


def project(laptop, folder, packages, paper="A"):
    laptop.work_in(folder)
    env = {"packages": packages, "vars": {"PAPER": paper}}
    laptop.write("provision.yaml", json.dumps({"cluster": "login", "env": env}))
    jobs = Submitter(laptop, "login")
    jobs.flags.remove("--no-env")
    return jobs


def release(jobs, job):
    jobs.user.run(f"scontrol release {jobs.show(job)['slurm_id']}")
    return jobs.output(job)


def test_a_cpu_build_stays_until_the_user_asks_otherwise_and_status_is_true(veteran):
    jobs, cuda = (
        project(veteran, "thesis", []),
        ["--", "python", "-c", "import torch; print(torch.version.cuda)"],
    )
    veteran.run("--torch", "cpu", "--proof", "cpu", *QUIET)
    proven = veteran.state("login")
    first = veteran.run(*jobs.arguments("--json", *cuda))
    assert "Setting up" not in first.stderr and jobs.output(first.json["job"]) == "None\n"
    assert veteran.state("login")["proof"] == proven["proof"] and "cpu" in proven["torch"]
    assert veteran.json("--proof", "cpu", *QUIET)["changed"] is False

    project(veteran, "thesis", ["six==1.16.0"])
    second = veteran.run(*jobs.arguments("--json", *cuda))
    assert "it adds six==1.16.0" in second.stderr and "earlier: --torch cpu" in second.stderr
    assert jobs.output(second.json["job"]) == "None\n"
    assert veteran.state("login")["torch"] == proven["torch"]

    upgraded = veteran.run("--upgrade", "--json", *UNPROVEN)
    assert f"torch {proven['torch']} becomes 2.7.1+cu126" in upgraded.stderr
    now = veteran.state("login")
    assert now["torch"] == "2.7.1+cu126" and now["proof"] != proven["proof"]
    assert veteran.json(*UNPROVEN)["changed"] is False
    veteran.run("env", "rollback")
    assert veteran.state("login")["torch"] == proven["torch"]


def test_a_queued_job_keeps_its_version_and_variables_until_it_is_updated(veteran):
    jobs = project(veteran, "thesis", ["six==1.15.0"], "first")
    kept, updated = (jobs.submit("--hold", "--name", name, "--", "python", "-c", SHOW) for name in "ab")
    for version, paper in (("1.16.0", "second"), ("1.17.0", "third")):
        project(veteran, "thesis", [f"six=={version}"], paper)
        veteran.run(*UNPROVEN)
    veteran.run(*jobs.arguments("--update", updated))
    veteran.run("clean")
    assert "is in use" in veteran.run("env", "remove", "thesis", "--yes", expect=75).error()
    assert [release(jobs, job) for job in (kept, updated)] == ["1.15.0 first\n", "1.17.0 third\n"]
    assert any(path.startswith("envs/thesis/versions/") for path in veteran.json("clean")["removed"])


def test_two_projects_in_folders_of_one_name_have_their_own_packages(veteran):
    queued = []
    for paper, version in (("A", "1.16.0"), ("B", "1.17.0")):
        jobs = project(veteran, f"paper{paper}/code", [f"six=={version}"], paper)
        queued.append(jobs.submit("--hold", "--", "python", "-c", SHOW))
    assert [release(jobs, job) for job in queued] == ["1.16.0 A\n", "1.17.0 B\n"]
    compiled = ".provision/envs/*/versions/*/env/lib/python3.12/site-packages/torch/__pycache__/__init__.*"
    assert len({*veteran.user.run(f"stat -c %i {compiled}").stdout.split()}) == 1
    project(veteran, "paperA/code", ["six==1.16.0"])
    assert veteran.json(*UNPROVEN)["changed"] is False


def test_packages_that_were_installed_by_hand_are_recorded_and_carried_over_or_named(veteran):
    jobs = project(veteran, "thesis", ["iniconfig==2.0.0"])
    jobs.finish(before := jobs.submit("--", "true"))
    job = jobs.submit("--hold", "--", "true")
    veteran.run("run", "--", "pip", "install", "tabulate==0.8.10", "six==1.16.0")
    release(jobs, job)
    packages = veteran.json("compare", before, job)["packages"]
    assert packages == {"six": [None, "1.16.0"], "tabulate": [None, "0.8.10"]}
    assert "it also gets six, tabulate, installed by hand since" in veteran.run("rerun", before).stderr
    veteran.run("run", "--", "pip", "uninstall", "--yes", "iniconfig")
    jobs.finish(without := jobs.submit("--", "true"))
    assert veteran.json("compare", job, without)["packages"] == {"iniconfig": ["2.0.0", None]}
    assert "has had iniconfig changed by hand" in veteran.run("rerun", job, expect=2).error()
    veteran.run("run", "--", "pip", "install", "iniconfig==1.1.1")
    refusal = veteran.run("rerun", job, expect=2).error()
    assert "has had iniconfig changed by hand" in refusal
    assert "it had six==1.16.0 (installed by hand), tabulate==0.8.10 (installed by hand)" in refusal

    project(veteran, "thesis", ["iniconfig==2.0.0", "six==1.17.0"])
    said = veteran.run(*UNPROVEN).stderr
    assert "Carried over, as installed by hand: tabulate==0.8.10" in said
    assert "six==1.16.0, installed by hand, is not carried over: the environment has its own, 1.17.0" in said

    project(veteran, "thesis", ["iniconfig==2.0.0"])  # as at first, but that version has been changed
    check = "echo a b | tabulate -f tsv; pip freeze | grep -E '^(iniconfig|six|tabulate)='"
    ran = veteran.run("run", "--", "sh", "-c", check)
    assert ran.stdout.split() == ["a", "b", "iniconfig==2.0.0", "tabulate==0.8.10"]


@pytest.mark.slow
def test_a_rerun_has_the_release_that_was_since_replaced_by_hand(veteran):
    jobs = project(veteran, "thesis", ["six==1.16.0"])
    jobs.finish(job := jobs.submit("--", "python", "-c", SHOW))
    veteran.run("run", "--", "pip", "install", "six==1.17.0")
    again = veteran.run("rerun", job, "--json")
    assert "has had six changed by hand" in again.stderr
    assert jobs.output(again.json["job"]) == "1.16.0 A\n"
