"""Every job says which commit it ran, and git answers in it as it does on the laptop."""

import json
import shlex
import shutil
import subprocess

import pytest

from provision.jobs.parameters import without_secrets
from tests.ownership.conftest import contents
from tests.trust.conftest import put

QUESTIONS = [
    *("rev-parse HEAD", "rev-parse --short HEAD", "rev-parse --verify HEAD", "rev-parse --short=10 HEAD"),
    *(
        "rev-parse --abbrev-ref HEAD",
        "branch --show-current",
        "symbolic-ref --short HEAD",
        "-C . rev-parse HEAD",
    ),
    *("describe", "describe --tags", "describe --always --dirty", "describe --tags --long --dirty --always"),
    *(
        "describe --tags --abbrev=0",
        "log -1 --format=%H",
        "log -n 1 --pretty=format:%h",
        "log -1 --pretty=%B",
    ),
    *("--no-pager log --oneline -1", "show -s --format=%ci HEAD", "status --porcelain", "status -s -uno"),
    *("diff HEAD", "diff --quiet", "diff-index --quiet HEAD --", "rev-parse --is-inside-work-tree"),
]
QUESTIONS += ["log -1", "diff --name-only", "diff --cached --quiet", "diff --name-only HEAD"]
ASK_ALL = "".join(f"git {each} 2>/dev/null; echo ' {each}:' $?\n" for each in QUESTIONS)


def provenance(project, job):
    return project("jobs", "--json", job).json["jobs"][0]["provenance"]


@pytest.mark.parametrize("state", ["plain", "tagged", "after a tag", "edited", "detached"])
def test_git_answers_in_a_job_as_it_does_here(project, state):
    project.write(train_py="v1\n").commit()
    if state != "plain":
        project.git("tag", "-am", "First", "v1.0-rc")
    if state not in ("plain", "tagged"):
        project.write(model_py="1\n").git("add", ".")
        project.git("commit", "-qm", "It's $(quoted) `too`\n\nA body")
        project.git("tag", "light")
    if state == "edited":
        project.write(train_py="v2\n")
    if state == "detached":
        project.git("checkout", "-q", "--detach")
    in_job = project.job(ASK_ALL)["text"]
    assert in_job == subprocess.run(["sh", "-c", ASK_ALL], capture_output=True, text=True).stdout


def test_other_repositories_are_left_to_the_real_git(world, project):
    inner = world.checkout("library").write(lib_py="1").commit()
    project.commit().git("submodule", "add", "-q", inner.folder, "vendor")
    project.commit()
    made = (
        "mkdir new; cd new; git init -q; git -c user.name=t -c user.email=t@t commit -qm Made --allow-empty"
    )
    job = project.job(f"git -C vendor rev-parse HEAD 2>/dev/null; {made}; git log -1 --format=%s")
    assert job["text"] == "Made\n"
    assert job["provenance"]["submodules"] == {"vendor": inner.git("rev-parse", "HEAD").strip()}
    assert job["provenance"]["dirty"] is False
    project.write(vendor__lib_py="2")
    assert project.job("true")["provenance"]["dirty"] is True


def test_the_pulled_patch_turns_the_commit_into_the_code_that_ran(world, project):
    project.write(train_py="v1\n", gone_py="x\n").commit().git("switch", "-qc", "idea")
    clean = project.job("true")["provenance"]
    assert (clean["commit"], clean["branch"], clean["dirty"]) == (
        project.git("rev-parse", "HEAD").strip(),
        "idea",
        False,
    )
    project.git("config", "diff.noprefix", "true")
    project.git("mv", "gone.py", "moved.py")
    put(project.write(train_py="v2\r\n") / "new dir/é [1].py", "no newline")
    before, ran = (
        project.git("status", "--porcelain") + project.git("count-objects"),
        contents(project.folder),
    )
    job = project.job("true")["job"]
    assert project.git("status", "--porcelain") + project.git("count-objects") == before
    assert f"{clean['commit']} on idea with uncommitted changes" in project("jobs", job).stdout
    project("pull", job)
    pulled = json.loads((project / job / f"{job}.provenance.json").read_text())
    assert (pulled["commit"], pulled["dirty"], pulled["command"]) == (clean["commit"], True, "sh -c true")
    project.git("clone", "-q", ".", world.top / "clone")
    project.git("-C", world.top / "clone", "apply", project / job / f"{job}.patch")
    assert contents(world.top / "clone") == ran


def test_a_project_inside_a_repository_is_dirty_by_its_own_files(world):
    top = world.checkout("all").write(other_py="1", paper__provision_yaml="", paper__train_py="1\n").commit()
    paper = world.checkout("all/paper")
    top.write(other_py="2")
    assert paper.job("true")["provenance"]["dirty"] is False
    paper.write(train_py="2\n")
    job = paper.job("git diff")
    assert (
        job["provenance"]["dirty"] is True
        and "+++ b/paper/train.py" in job["text"]
        and "other" not in job["text"]
    )


def test_nothing_keeps_the_patch_from_applying(world):
    top = world.checkout("all").write(
        paper__provision_yaml="", paper__local_py="1\n", paper__t_py="mnist_baseline\n1\n"
    )
    (top / "paper/latin.txt").write_bytes(b"caf\xe9\n")
    paper = world.checkout("all/paper")
    top.commit().git("update-index", "--assume-unchanged", "paper/local.py")
    assert paper.job("true")["provenance"]["dirty"] is False
    assert paper.write(local_py="64\n").job("true")["provenance"]["dirty"] is True
    paper.write(t_py="mnist_baseline\n2\n", _env="WANDB_PROJECT=mnist_baseline")
    (paper / "latin.txt").write_bytes(b"caf\xe9\nmore\n")
    (paper / "plot.png").write_bytes(b"\x89PNG\0\xff")
    job = paper.job("true", "--env-file", ".env")
    assert job["provenance"]["not_in_patch"] == ["latin.txt"]
    paper("pull", job["job"])
    top.git("clone", "-q", ".", world.top / "clone")
    top.git("-C", world.top / "clone/paper", "apply", paper / job["job"] / f"{job['job']}.patch")
    for name in ("local.py", "t.py", "plot.png"):
        assert (world.top / "clone/paper" / name).read_bytes() == (paper / name).read_bytes()


def test_secrets_are_not_in_the_patch(world, project, monkeypatch):
    project.write(_env="KEY=\n").commit().write(
        _env="KEY=edited-in-place\n", train_py="token = 'hf_pasted_here'"
    )
    monkeypatch.setenv("HF_TOKEN", "hf_pasted_here")
    job = project.job("true", "--secret", "HF_TOKEN")
    assert job["provenance"]["not_in_patch"] == [".env", "train.py"]
    kept = [
        path
        for path in (world.root / "jobs" / job["job"]).rglob("*")
        if path.is_file() and "work" not in path.parts
    ]
    said = "".join(path.read_text(errors="replace") for path in kept)
    assert "provenance" in said and "hf_pasted" not in said and "edited-in-place" not in said


@pytest.mark.parametrize("has_git", [True, False])
def test_a_project_with_no_commit_is_told_that_git_will_fail(project, has_git):
    if has_git:
        project.git("init", "-q")
    submitted = project.submit("git rev-parse HEAD")
    assert ".git is not sent" in str(submitted["warnings"])
    assert provenance(project, submitted["job"])["commit"] is None


def test_an_update_records_the_new_commit(project, world):
    first = project.commit().submit(f"until [ -e {world.top}/go ]; do sleep 0.1; done")["job"]
    waiting = project.submit("git rev-parse HEAD", "--after", first)["job"]
    commit = project.write(train_py="v2").commit().git("rev-parse", "HEAD")
    project("submit", "--update", waiting)
    (world.top / "go").touch()
    project("wait", waiting)
    assert project("logs", waiting).stdout == commit == provenance(project, waiting)["commit"] + "\n"
    shutil.rmtree(project / ".git")
    assert project("rerun", "--follow", waiting).stdout == commit


def test_a_report_in_the_project_is_not_its_code(project):
    project.write(train_py="v1\n").commit()
    project("report", project.job("true")["job"], "--html")
    assert [*project.folder.glob("*.html")] and project.job("true")["provenance"]["dirty"] is False
    project.write(index_html="<!doctype html>")
    assert project.job("true")["provenance"]["dirty"] is True


def test_what_is_made_to_be_shared_has_no_secret_of_the_command(project):
    project.write(train_py="v1\n").commit()
    job = project.job("true --hf_token hush-1 --lr 0.1 wandb.api_key=hush-2")["job"]
    project("report", job, "--html", "page.html")
    project("pull", job)
    for name in ("page.html", f"{job}/{job}.provenance.json"):
        text = (project.folder / name).read_text()
        assert "true --hf_token *** --lr 0.1 wandb.api_key=***" in text and "hush" not in text


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("python t.py --password 'a b' --max_tokens 5", "python t.py --password '***' --max_tokens 5"),
        (shlex.join(["t", "--secret=it's"]), "t '--secret=***'"),
        ("HF_TOKEN=abc python t.py hf_" + "a" * 30, "HF_TOKEN=*** python t.py ***"),
        ("bash -c 'a && t.py --api-key k1 --b token'", "bash -c 'a && t.py --api-key *** --b token'"),
        ("submit --sweep token=a1,b2 -- t.py", "submit --sweep token=*** -- t.py"),
        ("t.py --use_auth_token --label_key text --tokenizer gpt2", None),
    ],
)
def test_only_the_secrets_of_a_command_are_hidden(command, shown):
    assert without_secrets(command) == (shown or command)
