"""What another user of the cluster can see of ours."""

import pytest


def seen_by_others(lab, folder):
    return lab.add_user().run(f"find {folder} -mindepth 1 -readable 2>/dev/null", check=False).stdout.split()


def test_nothing_of_an_environment(lab, provisioned):
    home = f"/home/{provisioned.user.name}"
    assert seen_by_others(lab, home) == [f"{home}/.bashrc"]


@pytest.mark.parametrize("first", ["submit", "run"])
def test_nothing_of_a_project_even_in_an_open_root_under_an_open_umask(lab, on_slurm, first):
    laptop, user = on_slurm.laptop, on_slurm.user
    user.run("mkdir -m 777 work; echo 'umask 000' | tee .bashrc >.profile")
    on_slurm.cluster = laptop.playbook("site", host="login", root="~/work")
    laptop.work_in("project")
    laptop.write("idea.py", "unpublished")
    if first == "run":
        laptop.run("run", "--cluster", "site", "true")

    submitted = laptop.run(*on_slurm.arguments("--follow", "--", "sh", "-c", "umask; touch result"))

    assert submitted.stdout == "0000\n" and "others can write in" in submitted.stderr
    assert [*user.home.glob("work/jobs/*/work/result")] and seen_by_others(
        lab, f"/home/{user.name}/work"
    ) == []
