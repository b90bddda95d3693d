"""Where software comes from when the usual places do not answer."""

import subprocess

import pytest

from tests.lab import internet, mirror
from tests.unit.test_cluster_downloads import index, installers  # noqa: F401

MINICONDA = "Miniconda3-latest-Linux-x86_64.sh"


def conda_step(document):
    return next(step["detail"] for step in document["steps"] if step["name"] == "conda")


@pytest.mark.long
def test_a_cluster_with_no_internet_and_then_removing_everything(user, laptop):
    root = user.home / "work"
    user.run(
        "mkdir -p work/envs/mine work/jobs/run-1 && echo results | tee work/envs/mine/a work/jobs/run-1/b work/c"
    )
    env = {
        "torch": "cpu",
        "source": "conda-forge",
        "packages": ["torchmetrics==1.6.1", "docopt==0.6.2", "colorama; sys_platform == 'win32'"],
        "bashrc": True,
    }
    laptop.playbook("lab", host="login", root="~/work", env=env)
    user.run("printf %s 'alias mine=1' > .bashrc")
    internet.disconnect("login")
    try:
        document = laptop.json("--cluster", "lab", "--no-monitor")
    finally:
        internet.connect("login")
    assert document["proof"]["passed"] and "uploaded" in str(document["steps"])
    assert "it cannot use the GPUs" in document["warnings"][0]
    user.run(f"{document['env_python']} -c 'import torchmetrics, docopt'")

    assert laptop.json("clean")["freed_bytes"] > 100 << 20 and not (root / "package-cache").exists()
    assert laptop.json("--cluster", "lab", "--no-monitor")["changed"] is False
    laptop.run("clean", "--all", expect=2)
    laptop.run("clean", "--all", "--yes")
    left = {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}
    assert left == {"envs/mine/a", "jobs/run-1/b", "c"}
    assert (user.home / ".bashrc").read_text() == "alias mine=1\n"


@pytest.mark.slow
def test_cuda_wheels_through_the_laptop(user, laptop):
    laptop.playbook("lab", host="login", offline=True, env={"source": "pypi"})
    internet.disconnect("login")
    try:
        document = laptop.json("--cluster", "lab", "--proof", "cpu", "--no-monitor")
    finally:
        internet.connect("login")
    assert document["proof"]["passed"] and "sm_60" in document["build"]["arch_flags"]


def test_a_bad_installer_is_passed_over_and_torch_1_4_comes_from_a_wheel_index(user, laptop):
    mirrors = {
        "miniconda": mirror.serve_installer("tampered", MINICONDA, checksum="1" * 64),
        "miniforge": mirror.serve_installer("miniforge", "Miniforge3-26.3.2-3-Linux-x86_64.sh"),
        "pytorch": mirror.serve_wheels("cu101", "3.8", ["torch==1.4.0", "torchvision==0.5.0"]),
    }
    laptop.playbook("lab", host="login", mirrors=mirrors, env={"torch": "1.4", "source": "pytorch"})
    earlier = len(mirror.requests_made())
    document = laptop.json("--cluster", "lab", "--proof", "cpu", "--no-monitor")
    assert conda_step(document).startswith(
        "Miniforge in"
    ) and "does not match its published checksum" in conda_step(document)
    build = document["build"]
    assert (build["torch"], build["variant"], build["python"], build["source"]) == (
        "1.4.0",
        "cu101",
        "3.8",
        "pytorch",
    )
    assert (
        document["proof"]["passed"]
        and "GET /whl/cu101/torch/torch-1.4.0-" in mirror.requests_made()[earlier:]
    )
    logs = [each.read_text() for each in user.home.glob(".provision/jobs/install-*/output.log")]
    assert sum("Downloading torch " in log and "Prepared" in log for log in logs) == 1


def test_other_users_cannot_see_the_password_of_a_conda_mirror(lab, index, tmp_path):  # noqa: F811
    mirror.install("condas", ["conda", "micromamba", "python=3.12"], tmp_path / "tools")
    body = installers(
        tmp_path, CHANNEL=f"http://me:{index.password}@127.0.0.1:{index.server_port}/site/forge/"
    )
    for program in ("python -m conda", "micromamba"):
        index.admitted.clear()
        create = (
            f'tools/bin/{program} create --yes --prefix ./new --override-channels --channel "$CHANNEL" zlib'
        )
        home = {"HOME": tmp_path, "PATH": "/usr/bin:/bin"}
        subprocess.run(["bash"], input=f"{body}\n{create}", cwd=tmp_path, env=home, text=True, timeout=200)
        assert any(path.startswith("/site/forge/noarch/repodata") for path in index.admitted), program
    assert not any(index.password in line for line in index.shown)


def test_a_working_conda_is_reused_and_a_broken_one_is_not(provisioned, user, laptop):
    provisioned.user.run("chmod 755 .provision")
    user.run(
        f"mkdir -p miniconda3/conda-meta; ln -s /home/{provisioned.user.name}/.provision/conda-base miniforge3"
    )
    assert conda_step(laptop.json("--cluster", "login", "--dry-run")).endswith(
        f" in /home/{user.name}/miniforge3"
    )
    provisioned.user.run("chmod 700 .provision")
    user.run("rm miniforge3")
    assert "miniconda3 does not work" in conda_step(laptop.json("--cluster", "login", "--dry-run"))


def test_an_index_that_lacks_the_build_gives_way_to_the_next(provisioned, veteran):
    (mirror.FOLDER / "empty/cpu/torch").mkdir(parents=True, exist_ok=True)
    veteran.playbook(
        "lab", host="login", mirrors={"pytorch": f"{mirror.URL}/empty"}, env={"name": "fallback"}
    )
    result = veteran.run("--cluster", "lab", "--proof", "none", "--no-monitor", "--json")
    assert "could not install torch 2.14.1+cu126" in result.stderr
    build = result.json["build"]
    assert (build["torch"], build["source"]) == ("2.7.1", "pypi") and "sm_60" in build["arch_flags"]
