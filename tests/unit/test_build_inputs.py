"""Which edits to a package in the project need a new build."""

import pytest

from provision.environments.requirements.local_packages import describe

HATCH = '[project]\nname = "own"\ndependencies = []\n[build-system]\nbuild-backend = "hatchling.build"\n'
NAMED = "setup(name='own', {})".format
FILES = {
    "own/__init__.py": "",
    "README.md": "",
    "configs/base.yaml": "",
    "bin/train": "",
    "deps.txt": "",
    "requirements/base.txt": "",
    "csrc/ext.cpp": '#include "ops/table.inc"',
    "csrc/ops/table.inc": "# include <deeper.def>",
    "csrc/deeper.def": "",
}


@pytest.mark.parametrize("folder", [".", "libs/own"])
@pytest.mark.parametrize(
    ("name", "text", "inputs"),
    [
        ("setup.py", NAMED("long_description=open('README.md').read(), scripts=['bin/train']"), ""),
        (
            "setup.py",
            NAMED("ext_modules=[Extension('own._C', ['csrc/ext.cpp'])]"),
            "csrc/ext.cpp csrc/ops/table.inc csrc/deeper.def",
        ),
        (
            "setup.py",
            NAMED("install_requires=read('deps.txt'), version=read('own/__init__.py'), x=read('README.md')"),
            "deps.txt requirements/base.txt",
        ),
        ("setup.py", NAMED("data_files=[('share/own', glob('configs/*.yaml'))]"), "configs/base.yaml"),
        ("setup.cfg", "[metadata]\nname = own\n[options.data_files]\nshare = deps.txt\n", "deps.txt"),
        ("pyproject.toml", HATCH, ""),
        (
            "pyproject.toml",
            HATCH + '[tool.hatch.build.targets.wheel.force-include]\n"./configs" = "own/configs"',
            "configs/base.yaml",
        ),
    ],
)
def test_only_what_the_build_compiles_copies_or_reads(write, folder, name, text, inputs):
    project = write("provision.yaml", "").parent
    for path, content in {**FILES, name: text}.items():
        write(f"{folder}/{path}", content)
    rebuilt = []
    for path, content in FILES.items():
        before = describe(project, folder)
        write(f"{folder}/{path}", content + "\n")
        rebuilt += [path] * (describe(project, folder) != before)
    assert {*rebuilt} == {*inputs.split()}


def test_a_new_script_needs_a_build(write):
    project = write("setup.py", NAMED("scripts=glob('bin/*')")).parent
    before = describe(project, ".")
    write("bin/evaluate", "")
    assert describe(project, ".") != before
