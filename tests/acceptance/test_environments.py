"""What goes into an environment, and looking after it. All of these reuse the one CUDA install's cache."""

import pytest

from tests.lab import internet, slurm
from tests.lab.machines import run

QUIET = ("--no-monitor",)
UNPROVEN = ("--proof", "none", *QUIET)


def python_says(user, document, code):
    return user.run(f"{document['activate']} && python - <<'PYTHON'\n{code}\nPYTHON").stdout.strip()


@pytest.mark.long
def test_requirements_export_rollback_rebuild_and_removal(provisioned, veteran):
    user = provisioned.user
    (veteran.folder / "requirements.txt").write_bytes(
        "six==1.16.0\r\ntorchmetrics==1.6.1  # needs torch\r\n".encode("utf-16")
    )
    veteran.write("provision.yaml", "cluster: login\nenv: {requirements: requirements.txt}\n")
    first = veteran.json(*UNPROVEN)
    assert (first["env"], first["build"]["torch"]) == ("laptop", "2.7.1")
    assert python_says(user, first, "import six, torchmetrics; print(six.__version__)") == "1.16.0"
    exported = veteran.write("exact.yml", veteran.run("env", "export").stdout)

    veteran.write("requirements.txt", "six==1.17.0\n")
    second = veteran.json(*UNPROVEN)
    assert python_says(user, second, "import six; print(six.__version__)") == "1.17.0"
    assert (
        user.run(f"{first['env_python']} -c 'import six; print(six.__version__)'").stdout.strip() == "1.16.0"
    )
    veteran.run("env", "rollback")
    assert python_says(user, second, "import six; print(six.__version__)") == "1.16.0"
    assert "six==1.16.0" in veteran.json("env", "show")["packages"]["pip"]
    assert "no earlier version" in veteran.run("env", "rollback", expect=1).error()

    veteran.json("env", "rebuild", exported, "copy", *UNPROVEN)
    assert (
        veteran.run("env", "export", "copy").stdout.splitlines()[1:] == exported.read_text().splitlines()[1:]
    )

    job = user.run(
        f"{first['activate']} && sbatch --parsable -o /dev/null --wrap '. {first['activate'].split()[1]}; sleep 60'"
    ).stdout.strip()
    user.run(f"until ls .provision/envs/laptop/versions/*/used-by-{job}; do sleep 0.2; done")
    assert "is in use" in veteran.run("env", "remove", "laptop", "--yes", expect=75).error()
    user.run(f"scancel {job}; while squeue -h -j {job} | grep -q .; do sleep 0.2; done")
    veteran.run("env", "remove", "laptop", expect=2)
    for name in ("laptop", "copy"):
        veteran.run("env", "remove", name, "--yes")
    assert not {"laptop", "copy"} & {each["name"] for each in veteran.json("env")["envs"]}


def test_a_dependency_that_wants_a_newer_torch_is_reported_first(user, laptop):
    path = laptop.write("requirements.txt", "numpy\ntorch==1.5.0\npytorch-lightning>=2.0\n")
    error = laptop.run(
        "--cluster", "login", "--gpu", "gtx1060", "--driver", "580", "--requirements", path, expect=2
    ).error()
    assert "conflict with torch 1.5.0" in error and "pytorch-lightning" in error
    assert not user.files_at_home()


def test_a_dependency_that_wants_an_older_torch_gets_it_only_with_a_word(laptop):
    arguments = [
        "--cluster",
        "bare",
        "--dry-run",
        "--requirements",
        laptop.write("r.txt", "xformers==0.0.29.post3\n"),
    ]
    result = laptop.run(*arguments, "--json")
    assert result.json["build"]["torch"] == "2.6.0" and "conflict with torch 2.16.0" in result.stderr
    assert "xformers" in laptop.run(*arguments, "--torch", "2.7", expect=2).error()


@pytest.mark.long
def test_a_virtualenv_on_a_module_with_all_that_the_guides_do_by_hand(provisioned, veteran):
    user, repository = provisioned.user, veteran.folder / "practical.git"
    git = ["git", "-C", repository, "-c", "user.name=n", "-c", "user.email=e@example.edu"]
    run("git", "init", "-q", "-b", "main", repository)
    for step in (["commit", "-q", "--allow-empty", "-m", "one"], ["branch", "2017-8/semester_2"]):
        run(*git, *step)
    env = {
        "name": "guide",
        "manager": "venv",
        "site_packages": True,
        "modules": ["python/system", "cuda/11.4"],
        "setup": ["export FROM_SETUP=yes"],
        "vars": {"DATA": "$HOME/{user}/data", "ODD": "it's $(touch pwned) `id` $$5"},
        "tmpdir": "/tmp/scratch-{user}",
        "repos": [{"url": str(repository), "branch": "2017-8/semester_2"}],  # only the laptop can reach it
        "git": {"name": "A. O'Student", "email": "a@example.edu"},
    }
    document = veteran.json(
        "--cluster", veteran.playbook("guide", host="login", env=env), "--proof", "cpu", *QUIET
    )
    assert (document["build"]["python"], document["proof"]["passed"]) == ("3.11", True)
    names = ["FROM_SETUP", "DATA", "ODD", "TMPDIR", "LD_LIBRARY_PATH"]
    code = f"import os, sys, torch; print(sys.base_prefix, *map(os.getenv, {names}), sep='|')"
    assert python_says(user, document, code).split("|") == [
        "/usr",
        "yes",
        f"/home/{user.name}/{user.name}/data",
        "it's $(touch pwned) `id` $5",
        f"/tmp/scratch-{user.name}",
        "None",
    ]
    assert "/usr/lib/python3/dist-packages" in python_says(user, document, "import sys; print(sys.path)")
    assert "cuda/lib64" in user.run("module load cuda/11.4; echo $LD_LIBRARY_PATH").stdout
    said = user.run(
        f"{document['activate']}; cd .provision/repos/practical; git branch --show-current; git var GIT_AUTHOR_IDENT"
    )
    assert said.stdout.startswith("2017-8/semester_2\nA. O'Student <a@example.edu>")
    assert veteran.json("--cluster", "guide", "--proof", "cpu", *QUIET)["changed"] is False


def test_installing_inside_a_job_with_no_gpu(provisioned, veteran):
    internet.connect("gpu1")
    internet.disconnect("login")
    try:
        env = {
            "name": "in-job",
            "install_on": "job",
            "bashrc": True,
            "post_install": 'echo "$(uname -n) ${SLURM_JOB_GPUS-none}" >"$HOME/built-on"',
            "cuda_toolkit": False,
        }
        document = veteran.json("--cluster", veteran.playbook("lab", host="login", env=env), *UNPROVEN)
    finally:
        internet.connect("login")
        internet.disconnect("gpu1")
    home = provisioned.user.home
    assert "uploaded" not in str(document["steps"])
    owners = [
        (home / ".provision/tickets" / ticket.name).readlink()
        for ticket in home.glob(".provision/tickets/*-in-job-*")
    ]
    assert [
        (home / ".provision/jobs" / job / "attempt-0/owner").read_text().split()[0] for job in owners
    ] == ["gpu1"] * 2
    assert (home / "built-on").read_text() == "gpu1 none\n"
    assert provisioned.user.run("source .bashrc >/dev/null; conda --version").stdout.startswith("conda ")


def test_an_existing_environment_is_used_as_it_is(provisioned, veteran, gpus):
    prefix = provisioned.first_run.json["env_python"].removesuffix("/bin/python")
    veteran.playbook("site", host="bare", env={"name": "site", "existing": prefix})
    document = veteran.json("--cluster", "site", "--proof", "cpu", *QUIET)
    assert (document["build"]["source"], document["env_python"], document["proof"]["passed"]) == (
        "existing",
        f"{prefix}/bin/python",
        True,
    )
    gpus.set_card("bare", "b200")
    assert "not for the NVIDIA B200" in veteran.run("--cluster", "site", expect=1).error()


# Torch's headers take minutes to compile, so the quick form only looks for those of CUDA's that they include.
LIGHT_EXTENSION = """
#include <Python.h>
#if !__has_include(<cublas_v2.h>) || !__has_include(<cusparse.h>) || !__has_include(<cusolverDn.h>)
#error
#endif
static PyObject *toolkit(PyObject *, PyObject *) { return PyLong_FromLong(CUDART_VERSION); }
static PyMethodDef methods[] = {{"toolkit", toolkit, METH_NOARGS}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "add", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_add() { return PyModule_Create(&module); }
"""
FULL_EXTENSION = """
#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("toolkit", [] { return CUDART_VERSION; }); }
"""


@pytest.mark.long
@pytest.mark.parametrize(
    "source", [LIGHT_EXTENSION, pytest.param(FULL_EXTENSION, marks=pytest.mark.slow)], ids=["light", "full"]
)
def test_a_cuda_extension_is_compiled_in_a_cpu_job_with_a_matching_toolkit(provisioned, veteran, source):
    kernel = "__global__ void kernel(float *x) { x[threadIdx.x] += 1; }"
    provisioned.user.run(f"mkdir extension; cat >extension/add.cu <<'END'\n{source}{kernel}\nEND")
    provisioned.user.run(
        """cd extension
        cat >setup.py <<'END'
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="add", ext_modules=[CUDAExtension("add", ["add.cu"])], cmdclass={"build_ext": BuildExtension})
END"""
    )
    commands = ["pip install --no-build-isolation ~/extension", "pip install --no-build-isolation docopt"]
    env = {"name": "compiled", "post_install": commands, "post_install_sources": "docopt==0.6.2"}
    document = veteran.json("--cluster", veteran.playbook("lab", host="login", env=env), *UNPROVEN)
    assert (
        python_says(provisioned.user, document, "import torch, docopt, add; print(add.toolkit())") == "12060"
    )
    assert "add==" not in veteran.run("env", "export", "compiled").stdout
    veteran.run("env", "remove", "compiled", "--yes")
    provisioned.user.run("rm -r extension")


@pytest.mark.long
def test_a_mixed_partition_gets_one_build_or_one_for_each_gpu(lab, provisioned, veteran, gpus):
    arguments = ["--cluster", "login", "--partition", "mixed", *UNPROVEN]
    assert [build["torch"] for build in veteran.json(*arguments)["builds"]] == ["2.7.1"]
    gpus.set_card("gpu2", "b200")
    slurm.restart_slurmd("gpu2")
    document = veteran.json(*arguments)
    assert [(build["torch"], build["gpus"]) for build in document["builds"]] == [
        ("2.7.1", ["NVIDIA GeForce GTX 1060 6GB"]),
        ("2.16.0", ["NVIDIA B200"]),
    ]
    for gpu_type, build in zip(("gtx1060", "a100"), document["builds"], strict=True):
        for visible in ("$CUDA_VISIBLE_DEVICES", "7", "MIG-5c1f0e2a"):
            look = f"CUDA_VISIBLE_DEVICES={visible}; {document['activate']}; command -v python"
            picked = provisioned.user.run(f"srun -p mixed --gres=gpu:{gpu_type}:1 bash -c '{look}'")
            assert picked.stdout.strip() == build["env_python"]


def test_conda_packages_that_need_torch_come_from_pip_instead(provisioned, veteran):
    path = veteran.write(
        "environment.yml",
        "channels: [pytorch, defaults]\n"
        "dependencies: [python=3.11, pytorch, pytorch-cuda=11.8, tqdm, torchmetrics]\n",
    )
    document = veteran.json("--cluster", "login", "--env", "yml", "--requirements", path, *UNPROVEN)
    assert (
        python_says(provisioned.user, document, "import torch, torchmetrics, tqdm; print(torch.__version__)")
        == "2.7.1+cu126"
    )
    assert (
        veteran.json("--cluster", "login", "--env", "yml", *UNPROVEN)["changed"] is False
    )  # the flag is remembered
