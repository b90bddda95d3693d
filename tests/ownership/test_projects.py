"""Projects stay apart, and each is found again after a move, a rename or a clone."""

import shutil

import pytest

from provision.cluster.client import Client
from provision.core.ui import UI
from provision.environments.offer import settings_with_offer
from tests.ownership.conftest import contents


def fill(checkout, text):
    checkout.shell(f"mkdir data; echo {text} >data/whose")
    return checkout


def whose(checkout):
    return checkout.job("cat data/whose 2>/dev/null || echo nobody")["text"].strip()


@pytest.mark.parametrize("names", [("paperA/code", "paperB/code"), ("论文", "实验"), ("a b", "a-b")])
def test_projects_with_like_names_share_nothing(world, names):
    first, second = (
        world.checkout(name).write(provision_yaml=f"env: {{vars: {{PAPER: p{n}}}}}")
        for n, name in enumerate(names)
    )
    fill(first, "first")
    held = first.submit("sleep 60")["job"]
    queued = first.submit("echo $PAPER", "--after-any", held)["job"]
    assert "this project has no job" in second("cancel", "last", expect=2).error()
    assert "was submitted from the project" in second("submit", "--update", queued, expect=2).error()
    assert whose(second) == "nobody" and whose(fill(second, "second")) == "second"
    assert first("submit", "--update", "last", "--json").json["job"] == queued
    first("cancel", held), first("wait", "last")
    assert first("logs").stdout == "p0\n" and second("logs", "sh").stdout == "second\n"
    assert first.there != second.there and "default" not in (first.there.name, second.there.name)


@pytest.mark.parametrize("marker", ["kept", "cleaned"])
def test_a_project_that_is_moved_and_renamed_keeps_all(world, project, marker):
    job = fill(project, "mine").job("true")["job"]
    project.write(corpus__x="1")("push", "corpus")
    if marker == "cleaned":
        shutil.rmtree(project / ".provision")
        project.shell("true")
    moved = world.checkout("elsewhere/dissertation")
    project.folder.replace(moved.folder)
    assert moved("logs", "--json").json["job"] == job and whose(moved) == "mine"
    moved.write(corpus__x="2")("push", "corpus")
    assert whose(world.checkout("thesis").write(train_py="")) == "nobody"


def test_a_new_name_says_what_it_leaves_behind(project):
    said = fill(project, "mine").write(provision_yaml="name: paper").shell("true").stderr
    assert "It was called thesis, and the data and jobs stay with that name" in said


def test_a_copy_beside_it_is_another_project(world, project):
    fill(project.commit(), "original")
    copy, clone = world.checkout("b/thesis"), world.checkout("c/thesis")
    shutil.copytree(project.folder, copy.folder, dirs_exist_ok=True)
    clone.git("clone", "-q", project.folder, ".")
    said = copy.shell("true").stderr
    assert "is now the project b-thesis" in said and "put `name: thesis`" in said
    assert "so this project is called c-thesis there" in clone.shell("true").stderr
    assert [*map(whose, (copy, clone, project))] == ["nobody", "nobody", "original"]
    assert project.git("status", "--porcelain") == ""
    assert whose(copy.write(provision_yaml="name: thesis")) == "original"


@pytest.mark.parametrize("way", ["copy", "clone"])
def test_a_second_laptop_finds_the_project(world, project, way):
    job = fill(project.commit(), "mine").job("true")["job"]
    other = world.checkout("work/phd", laptop="two")
    if way == "copy":
        shutil.copytree(
            project.folder, other.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git")
        )
    else:
        other.git("clone", "-q", project.folder, ".")
    assert other("logs", "--json").json["job"] == job and whose(other) == "mine"
    assert whose(world.checkout("thesis", laptop="two").write(other_py="")) == "nobody"


def test_two_forks_of_one_repository_are_two_projects(world, project):
    project.commit().git("remote", "add", "origin", "https://token@git.example.org/me/a.git")
    fill(project, "a")
    found = []
    for laptop, address in {
        "two": "git@git.example.org:me/b.git",
        "three": "git@git.example.org:me/a",
    }.items():
        clone = world.checkout("thesis", laptop)
        clone.git("clone", "-q", project.folder, ".")
        clone.git("remote", "set-url", "origin", address)
        found.append(whose(clone))
    assert found == ["nobody", "a"] and "token" not in (world.root / "projects/.claims").read_text()


def test_another_laptops_older_code_is_not_pulled_over_newer(world, project):
    other = world.checkout("thesis", laptop="two")
    project.commit().shell("true")
    other.git("clone", "-q", project.folder, ".")
    project.write(train_py="uncommitted").shell("true")
    there = other.there
    assert contents(there) == {"train.py": "v1"}
    project("pull", ".")
    (there / "train.py").write_text("v1, edited")
    project("pull", ".", expect=1)
    assert (project / "train.py").read_text() == "uncommitted"


@pytest.mark.parametrize("answer", ["yes", "no", None])
def test_a_projects_own_list_of_packages_is_offered_once(project, answer):
    asked, told = [], []
    ui = UI()
    ui.ask, ui.tell = lambda _, text: asked.append(text) or answer, lambda kind, _: told.append(kind)
    project.write(requirements_txt="six")._stand_here()
    for _ in range(2):
        settings = settings_with_offer(Client(project.folder, ui, "here"), uses_env=lambda: True)
        assert settings.playbook.env.requirements == (
            str(project / "requirements.txt") if answer == "yes" else None
        )
    assert (len(asked), told.count("warning")) == ((1, 0) if answer else (2, 2))
    assert (project / "provision.yaml").exists() == (answer == "yes")
