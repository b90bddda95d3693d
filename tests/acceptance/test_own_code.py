"""A project as it is: its lock, its own package, and what has to be compiled against torch."""

import json

import pytest

from provision.config.schema import Env
from provision.environments.requirements.spec import read_env_spec
from tests.acceptance.first_install import add_playbook
from tests.acceptance.jobs import Submitter
from tests.acceptance.projects import MAIN, THESIS, uv, write_thesis
from tests.acceptance.test_interactive import execute
from tests.lab import internet
from tests.lab.machines import run, wait_until

UNPROVEN = ("--proof", "none", "--no-monitor")
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, {kind}
setup(name="{name}", version="1.0", packages=["{name}"], install_requires=["six"],
      ext_modules=[{kind}("{name}._C", ["{source}"])], cmdclass={{"build_ext": BuildExtension}})
"""
# It links against torch without the headers that take minutes to compile.
EXTENSION = """
#include <Python.h>
#include <c10/core/Device.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_C"};
extern "C" PyObject *PyInit__C() {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "ANSWER", c10::Device("cuda:1").index() * %s);
    return made;
}
"""


def submitter(laptop, cluster):
    jobs = Submitter(laptop, cluster)
    jobs.flags = ["--no-monitor"]
    return jobs


def versions(laptop, name):
    return len(next(each for each in laptop.json("env")["envs"] if each["name"] == name)["versions"])


@pytest.mark.long
@pytest.mark.parametrize("is_online", [True, False], ids=["online", "offline"])
def test_a_locked_project_from_an_empty_home_to_a_watched_run(user, monitored, is_online):
    """With a CPU build, which is a fifth of the size. That is not the lock's, and it says so."""
    laptop = monitored
    laptop.playbook("lab", host="login", env={"torch": "cpu", "source": "conda-forge"})
    laptop.work_in("thesis")
    write_thesis(laptop.write)
    jobs = Submitter(laptop, "lab")
    assert (
        "uv.lock are not installed"
        in laptop.run("submit", "--cluster", "lab", "--dry-run", "--", "train").stderr
    )
    if not is_online:
        internet.disconnect("login")
    try:
        result = laptop.run("submit", "--cluster", "lab", "--yes", "--json", "--gpus", "0", "--", "train")
    finally:
        internet.connect("login")
    assert (
        "the lock file has torch 2.7.1" in result.stderr
        and "uv.lock" in (laptop.cwd / "provision.yaml").read_text()
    )
    assert jobs.output(job := result.json["job"]).splitlines()[-2] == "one first 0.8.10"
    assert wait_until(
        lambda: laptop.query(f'provision_training_metric{{job_id="{job}",name="loss"}}[1h]'), "the loss"
    )
    assert user.files_at_home() == [".provision"]


@pytest.mark.long
def test_every_way_in_runs_its_own_code_with_no_rebuild(provisioned, veteran):
    add_playbook(veteran)
    veteran.work_in("thesis")
    write_thesis(veteran.write)
    veteran.write("provision.yaml", "cluster: lab\nenv: {requirements: pyproject.toml, extras: plot}\n")
    jobs, document = submitter(veteran, "lab"), veteran.json(*UNPROVEN)
    assert document["build"]["torch"] == "2.7.1" and not [
        each for each in document["warnings"] if "lock" in each
    ]
    assert veteran.run("run", "train").stdout.startswith("one first 0.8.10")

    held = jobs.shell(f"{jobs.held_until('go')}; train")
    veteran.write("src/thesis/__init__.py", MAIN.format("two"))
    veteran.write("libs/helper/helper/__init__.py", "WORD = 'second'")
    veteran.write(
        "job.sh",
        "#!/bin/bash\nexport PYTHONPATH=.\nuv sync\nuv run --locked --extra plot train\n"
        "set -e\nsource .venv/bin/activate\n.venv/bin/train\nuv run bash -c 'uv run train'\n",
    )
    said = jobs.output(jobs.submit("job.sh"))
    assert said.count("two second 0.8.10") == 3 and "warning" not in said
    assert veteran.run("shell", "--job", held, "--", "train").stdout.startswith("one first")
    opened = veteran.json("open", "jupyter", "--no-monitor")
    assert execute(opened["url"], "import six, thesis; thesis.main()").startswith("two second")
    veteran.run("open", "stop", "all")
    jobs.release("go")
    assert "one first" in jobs.output(held) and versions(veteran, "thesis") == 1
    exported = veteran.run("env", "export").stdout
    assert not {"thesis", "helper"} & {*exported.partition("pip:")[2].replace("==", " ").split()}
    rebuilt = read_env_spec(Env(requirements=str(veteran.write("exact.yml", exported))), veteran.cwd)
    assert {each["name"] for each in rebuilt.contents.local} == {"thesis", "helper"}

    veteran.write("pyproject.toml", THESIS.replace('"tabulate"', '"tabulate>=0.9"'))
    assert "uv lock" in veteran.run(*jobs.arguments("--", "train"), expect=2).error()
    uv(veteran.cwd, "lock", "-P", "tabulate==0.9.0")
    assert "two second 0.9.0" in jobs.output(jobs.submit("--", "uv", "run", "train"))
    old, new = (
        document["env_python"].removesuffix("/env/bin/python"),
        veteran.json(*UNPROVEN)["env_python"].removesuffix("/bin/python"),
    )
    assert provisioned.user.run(f"{old}/env/bin/train").stdout.startswith("two second 0.8.10")
    mentions = f"grep -rlF --exclude='*.pyc' --exclude-dir=torch --exclude-dir=nvidia {old} {new} || true"
    assert not provisioned.user.run(mentions).stdout


@pytest.mark.slow
def test_a_version_that_was_changed_by_hand_is_not_copied(provisioned, veteran):
    add_playbook(veteran)
    veteran.work_in("changed")
    write_thesis(veteran.write)
    veteran.write("provision.yaml", "cluster: lab\nenv: {requirements: uv.lock}\n")
    old = veteran.json(*UNPROVEN)["env_python"]
    provisioned.user.run(
        f"cd {old.removesuffix('bin/python')}lib/python3.??/site-packages && sed -i '$a bad' docopt.py"
    )
    uv(veteran.cwd, "lock", "-P", "tabulate==0.9.0")
    new = veteran.json(*UNPROVEN)["env_python"]
    assert (
        provisioned.user.run(f"{new} -c 'import docopt, tabulate; print(tabulate.__version__)'").stdout
        == "0.9.0\n"
    )


@pytest.mark.parametrize("layout", ["src/", ""])
def test_a_hand_made_editable_install_follows_the_job(provisioned, veteran, layout):
    add_playbook(veteran)
    veteran.work_in("thesis")
    jobs = submitter(veteran, "lab")
    veteran.write(
        "setup.py",
        "import setuptools; setuptools.setup(name='mine', entry_points={'console_scripts': ['say=mine:say']})",
    )
    veteran.write(f"{layout}mine/__init__.py", "def say(): print('old')")
    veteran.run("run", "--cluster", "lab", "--", "pip", "install", "-e", ".")
    veteran.write(f"{layout}mine/__init__.py", "def say(): print('new')")
    assert jobs.output(jobs.submit("--", "say")) == "new\n"


def test_scripts_and_a_repository_that_only_the_laptop_can_clone(provisioned, veteran):
    add_playbook(veteran)
    veteran.write("upstream/theirs.py", "WORD = 'private'")
    remote = veteran.write("upstream/setup.py", "import setuptools; setuptools.setup(name='theirs')").parent
    commit(remote)
    veteran.work_in("thesis")
    veteran.write(
        "setup.py", "import setuptools; setuptools.setup(name='mine', scripts=['bin/a.py', 'bin/b'])"
    )
    veteran.write("requirements.txt", f"-e .\ntheirs @ git+file://{remote}\n")
    veteran.write("provision.yaml", "cluster: lab\nenv: {requirements: requirements.txt}\n")
    jobs = submitter(veteran, "lab")
    for word in ("old", "new"):
        veteran.write("bin/a.py", f"#!/usr/bin/env python\nimport theirs; print('{word}', theirs.WORD)")
        veteran.write("bin/b", f'#!/bin/bash\necho {word} "$1"')
        assert jobs.output(jobs.shell("a.py; b 'x y'")) == f"{word} private\n{word} x y\n"
    assert versions(veteran, "thesis") == 1


def commit(folder):
    git = ["git", "-C", folder, "-c", "user.name=n", "-c", "user.email=e@example.edu"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "One"]):
        run(*git, *words)


def write_extension(laptop, folder, name, answer, kind="CppExtension", source="ext.cpp"):
    laptop.write(f"{folder}/setup.py", SETUP.format(name=name, kind=kind, source=source))
    laptop.write(f"{folder}/{source}", EXTENSION % answer)
    return laptop.write(f"{folder}/{name}/__init__.py", "import six, torch\nfrom ._C import ANSWER").parents[
        1
    ]


@pytest.mark.long
def test_what_needs_torch_to_build_is_compiled_once_in_a_cpu_job(lab, provisioned, veteran):
    add_playbook(veteran)
    remote = write_extension(veteran, "upstream", "theirs", 7)
    commit(remote)
    veteran.work_in("thesis")
    write_extension(veteran, "submodules/raster", "raster", 1)
    lines = f"submodules/raster\ntheirs @ git+file://{remote}\n"
    veteran.write("requirements.txt", lines)
    veteran.write("provision.yaml", "cluster: lab\nenv: {requirements: requirements.txt}\n")
    jobs, root = submitter(veteran, "lab"), provisioned.user.home / ".provision"

    def answers():
        return jobs.output(
            jobs.submit("--", "python", "-c", "import raster, theirs; print(raster.ANSWER, theirs.ANSWER)")
        )

    def compiled():
        return [
            json.loads((each / "job.json").read_text())
            for each in root.glob("jobs/install-*")
            if "use_compilers\neach" in (each / "command.sh").read_text()
        ]

    assert answers() == "1 7\n"
    assert [(each["scheduler"], each["resources"]["gpus"]) for each in compiled()] == [("slurm", 0)]
    veteran.write(
        "submodules/raster/raster/__init__.py", "import torch\nfrom . import _C\nANSWER = -_C.ANSWER"
    )
    assert answers() == "-1 7\n" and versions(veteran, "thesis") == 1
    veteran.write("requirements.txt", f"{lines}iniconfig\n")
    assert answers() == "-1 7\n" and (versions(veteran, "thesis"), len(compiled())) == (2, 1)
    veteran.write("submodules/raster/ext.cpp", EXTENSION % 2)
    assert answers() == "-2 7\n" and len([*root.glob("wheels/*/theirs-*.whl")]) == 1

    veteran.write("submodules/raster/ext.cpp", "not C++")
    assert "could not build raster" in veteran.run(*UNPROVEN, expect=1).error()


@pytest.mark.slow
def test_a_cuda_extension_in_the_project_gets_the_matching_toolkit(provisioned, veteran):
    add_playbook(veteran)
    veteran.work_in("thesis")
    write_extension(veteran, ".", "kernels", "__CUDACC_VER_MINOR__", "CUDAExtension", "ext.cu")
    veteran.write("provision.yaml", "cluster: lab\nenv: {packages: [-e .]}\n")
    jobs = submitter(veteran, "lab")
    assert jobs.output(jobs.submit("--", "python", "-c", "import kernels; print(kernels.ANSWER)")) == "6\n"


@pytest.mark.slow
def test_a_published_package_that_imports_torch_to_build(provisioned, veteran):
    add_playbook(veteran)
    veteran.work_in("thesis")
    veteran.write("provision.yaml", "cluster: lab\nenv: {packages: [torch-spline-conv==1.2.2]}\n")
    jobs = submitter(veteran, "lab")
    code = "import torch, torch_spline_conv; print(torch.ops.torch_spline_conv.cuda_version())"
    assert jobs.output(jobs.submit("--", "python", "-c", code)).split()[-1] == "12060"
