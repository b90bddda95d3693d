from types import SimpleNamespace

import pytest

from provision.config.schema import Env
from provision.core.errors import UsageError
from provision.core.hardware import Machine
from provision.core.sources import PYTORCH_INDEX
from provision.environments.builds.choose import choose
from provision.environments.builds.request import BuildRequest
from provision.environments.install.locked_files import LockedFiles
from provision.environments.requirements.build_system import BuildSystem
from provision.environments.requirements.spec import read_env_spec
from provision.environments.target import EnvTarget


def wanted(path, **env):
    return read_env_spec(Env(requirements=str(path), **env))


def test_a_requirements_file_frozen_on_a_laptop(write):
    write("extra/more.txt", "-r ../requirements.txt\n-c limits.txt\nscipy ; python_version >= '3.9'\n")
    write("extra/limits.txt", "pandas<3")
    text = """# frozen
--extra-index-url https://download.pytorch.org/whl/cu118
-f https://wheels.example.org/all.html
-r extra/more.txt
-e .
Torch==2.1.2+cu118  # the driver is old
torch==2.0 ; sys_platform == "darwin"
torchvision==0.16.2+cu118
nvidia-cublas-cu11==11.11.3.6
triton==2.1.0
nvidia-ml-py==12.560.30
pywin32==306
six==1.16.0 \\
    --hash=sha256:abc
certifi @ file:///croot/certifi_1/work/certifi
-e git+https://git.example.org/lab/tools.git@v1#egg=lab-tools
"""
    found = wanted(write("requirements.txt", text.replace("\n", "\r\n").encode("utf-16")))
    assert (
        str(found.constraints.torch),
        found.constraints.variant,
        str(found.constraints.torchvision),
    ) == (
        "==2.1.2",
        "cu118",
        "==0.16.2",
    )
    assert found.contents.pip == [
        'scipy; python_version >= "3.9"',
        "nvidia-ml-py==12.560.30",
        "six==1.16.0 --hash=sha256:abc",
        "certifi",
        "lab-tools @ git+https://git.example.org/lab/tools.git@v1#egg=lab-tools",
    ]
    assert found.contents.index_options == ["--find-links https://wheels.example.org/all.html"]
    assert found.contents.constraints == ["pandas<3"]
    assert [note.split(":")[1] for note in found.notes] == ["5", "12", "15"]


def test_a_laptops_cpu_build_does_not_decide_the_clusters(write):
    found = wanted(write("r.txt", "torch==2.4.1+cpu\ntorchaudio"))
    assert found.constraints.variant is None and "+cpu" in found.notes[0] and found.contents.torchaudio


def test_an_environment_exported_on_windows(write):
    text = """name: thesis
channels: [pytorch, defaults]
dependencies:
  - ca-certificates=2023.08.22=haa95532_0
  - vs2015_runtime=14.27.29016=h5e58377_2
  - jpeg=9e=h2bbff1b_1
  - python=3.10.13=he1021f5_0
  - pytorch::pytorch=2.1.0=py3.10_cuda11.8_cudnn8_0
  - pytorch-cuda=11.8=h24eeafa_5
  - librosa=0.10.1=pyhd8ed1ab_0
  - numpy>=1.24
  - pip:
      - timm==0.9.7
prefix: C:\\Users\\me\\miniconda3\\envs\\thesis
"""
    found = wanted(write("environment.yml", text))
    assert (str(found.constraints.torch), str(found.constraints.python)) == (
        "==2.1.0",
        "==3.10.13",
    )
    assert (found.contents.conda, found.contents.pip) == (
        ["librosa=0.10.1", "numpy>=1.24", "python==3.10.13"],
        ["timm==0.9.7"],
    )


def test_pyproject_standard_and_poetry(write):
    standard = """[project]
requires-python = ">=3.10"
dependencies = ["torch>=2.4", "einops", "mine", "theirs"]
[tool.uv.sources]
torch = { index = "pytorch" }
mine = { path = "../../mine" }
theirs = { git = "https://git.example.org/a/theirs", tag = "v2" }
"""
    found = wanted(write("a/pyproject.toml", standard.encode("utf-8-sig")))
    assert (str(found.constraints.torch), str(found.constraints.python)) == (">=2.4", ">=3.10")
    assert found.contents.pip == ["einops", "theirs @ git+https://git.example.org/a/theirs@v2"]
    poetry = """[tool.poetry.dependencies]
python = "^3.11"
torch = { version = "~2.3.1", source = "pytorch" }
timm = "^0.9.2"
rich = { version = "13.7.0", extras = ["jupyter"] }
docs = { version = "*", optional = true }
"""
    found = wanted(write("b/pyproject.toml", poetry))
    assert (found.constraints.torch, found.constraints.python) == (">=2.3.1,<2.4", ">=3.11,<4")
    assert found.contents.pip == ["timm<0.10,>=0.9.2", "rich[jupyter]==13.7.0"]


@pytest.mark.parametrize(
    ("name", "text", "env", "cause"),
    [
        (
            "e.yml",
            "dependencies:\n- pytorch=1.9\n- pip:\n  - torch==2.2.0",
            {},
            r"pytorch=1.9 \(e.yml:2\) conflicts with torch==2.2.0 \(e.yml:4\)",
        ),
        ("r.txt", "torch<2", {"torch": "2.4"}, r"--torch.* conflicts with torch<2 \(r.txt:1\)"),
        ("r.txt", "torch==2.4.1+cu118", {"torch": "cpu"}, "conflicts"),
        ("e.yml", "dependencies: [python=3.8]", {"python": "3.12"}, "conflicts"),
        ("r.txt", "numpy\nscipy=1.2=py37_0", {}, "r.txt:2: .* is not a requirement"),
        ("r.txt", "-r missing.txt", {}, "cannot read"),
        ("r.txt", "--target /tmp", {}, "not supported"),
        ("e.yml", "dependancies: [a]", {}, "no list of `dependencies`"),
        ("e.yml", "dependencies: ['--prefix=/']", {}, "not a conda package"),
        ("e.yml", "dependencies: [scipy]", {"manager": "venv"}, "virtualenv cannot hold"),
        ("p.toml", "[project\n", {}, "not valid TOML.*line 1"),
        ("p.toml", "[project]\ndependencies = 'torch'", {}, "wrong form"),
        ("p.toml", "[project]\ndynamic = ['dependencies']", {}, "does not list"),
    ],
)
def test_conflicts_and_mistakes_name_their_lines(write, name, text, env, cause):
    with pytest.raises(UsageError, match=cause):
        wanted(write(name, text), **env)


def test_resolve_follows_a_pinned_torchvision(cli, write):
    arguments = [
        "resolve",
        "--gpu",
        "A100",
        "--driver",
        "580",
        "--requirements",
        write("r.txt", "torchvision==0.19.1"),
    ]
    assert cli(*arguments, "--json").json["build"]["torch"] == "2.4.1"


def resolve(cli, path, *flags, expect=0):
    return cli(
        "resolve", "--gpu", "A100", "--driver", "580", "--requirements", path, "--json", *flags, expect=expect
    )


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("torch==2.0.0\ntorchvision==0.15.0\ntorchaudio==2.0.0", "2.0.0+cu117"),
        ("torch==1.10.0+cu113\ntorchvision==0.11.0+cu113", "1.10.0+cu113"),
        ("torch==2.3.1+cu118 --extra-index-url https://download.pytorch.org/whl/cu118", "2.3.1+cu118"),
        (
            "torch==2.1.2 -f https://wheels.example.org/a.html --no-build-isolation\nthird_party/absent",
            "2.1.2+cu121",
        ),
    ],
)
def test_lines_that_pip_takes(cli, write, text, label):
    assert "{torch}+{variant}".format(**resolve(cli, write("r.txt", text)).json["build"]) == label


@pytest.mark.parametrize(
    "line",
    [
        "libs/a",
        "./libs/a/",
        "-e libs/a",
        "--editable=./libs/a",
        "libs\\a",
        "-e file:libs/a#egg=a",
        "a @ file:///${PROJECT_ROOT}/libs/a",
        "a @ ./libs/a ; os_name == 'posix'",
    ],
)
def test_a_path_in_the_project_is_a_package_and_never_a_name_on_the_index(write, line):
    write(
        "libs/a/setup.py",
        "from setuptools import setup\nNEEDS = ['six', 'torch<2.5']\nsetup(name='A', install_requires=NEEDS)",
    )
    found = wanted(write("requirements/all.txt", f"{line}\na>=1"))
    assert [(each["name"], each["path"], each["has_dynamic_needs"]) for each in found.contents.local] == [
        ("a", "libs/a", False)
    ]
    assert (found.contents.pip, found.constraints.torch) == (["six"], "<2.5")


def test_a_path_that_holds_no_package_is_named(write):
    write("third_party/empty/.keep", "")
    for path, cause in {
        "third_party/empty": "has no pyproject.toml",
        "third_party/absent": "does not exist",
    }.items():
        with pytest.raises(UsageError, match=f"e.yml:3: {path} {cause}"):
            wanted(write("e.yml", f"dependencies:\n- pip:\n  - {path}"))


def test_only_what_a_build_reads_calls_for_another(write):
    table = "[project]\nname = 'a'\noptional-dependencies = {x = ['six']}\n[build-system]\nrequires = ['setuptools']\n"
    files = {"pyproject.toml": table, "setup.py": "import torch", "src/a/__init__.py": "", "csrc/a.cu": ""}
    for name, text in files.items():
        write(name, text)
    first = wanted(write("r.txt", ".[x]")).contents
    assert first.pip == ["six"] and first.local[0]["against_torch"]
    write("src/a/__init__.py", "edited")
    write("pyproject.toml", table + "[tool.ruff]\nline-length = 99")
    assert wanted("r.txt").contents == first
    write("csrc/a.cu", "edited")
    assert wanted("r.txt").contents != first


def test_an_export_keeps_what_a_user_asked_for_and_lists_the_rest(write):
    kept = [
        "ffmpeg=4.3=hf484d3e_0",
        "sox=14.4.2=ha5cc309_1018",
        "openjdk=11.0.13=h87a67e3_0",
        "sentencepiece=0.1.99=h38be061_2",
    ]
    kept += ["matplotlib-base=3.7.2=py310h1128e8f_0", "setuptools=59.5.0=py310hff52083_0"]
    plumbing = ["openssl=3.0.10=h7f8727e_2", "libpng=1.6.39=h5eee18b_0", "freetype=2.12.1=h4a9f257_0"]
    found = wanted(write("e.yml", f"dependencies: [{', '.join(kept + plumbing)}]"))
    assert found.contents.conda == [
        "ffmpeg=4",
        "sox=14",
        "openjdk=11",
        "sentencepiece=0.1",
        "matplotlib-base=3.7.2",
        "setuptools=59.5.0",
    ]
    assert found.notes[0].endswith("openssl, libpng, freetype") and "ffmpeg=4" in found.notes[1]


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("setup.py", "from setuptools import setup", "build script"),
        ("Pipfile", "[packages]", "Pipenv"),
        ("env.txt", "# packages in environment at /opt/a:\n#\nsix  1.16.0  pyh_0", "`conda list`"),
        ("env.txt", "@EXPLICIT\nhttps://a.example/six.conda", "conda's list"),
        ("env.txt", "Package Version\n------- -------\nsix     1.16.0", "`pip list`"),
        ("env.txt", "name: a\ndependencies:\n  - six", "environment.yml"),
    ],
)
def test_a_file_of_another_kind_is_named_as_such(cli, write, name, text, kind):
    assert kind in resolve(cli, write(name, text), expect=2).error()


def test_a_hint_never_offers_what_was_refused(cli, write):
    path = write("e.yml", "dependencies: [python=3.9, pytorch=1.9.1]")
    hint = resolve(cli, path, "--source", "pypi", expect=2).json["hint"]
    offered = hint.split("--torch ")[1].split()[0]
    assert not offered.startswith("1.9.1") and "mirrors.pytorch" in hint
    resolve(cli, write("r.txt", "six"), "--source", "pypi", "--python", "3.9", "--torch", offered)
    hint = resolve(cli, write("e.yml", "dependencies: [python=3.13, pytorch=2.1.2]"), expect=2).json["hint"]
    assert "--torch" not in hint and "Python 3.8 to 3.11" in hint


def test_one_broken_card_does_not_hide_the_others(cli, write):
    rows = ["| NVIDIA-SMI 535.104.05   Driver Version: 535.104.05   CUDA Version: 12.2 |"]
    rows += [
        f"|   {index}  {name}   Off | 00000000:0{index}:00.0 Off |   0 |"
        for index, name in enumerate(["ERR!", "NVIDIA A100-SXM4-40GB"])
    ]
    found = cli("resolve", "--smi", write("smi.txt", "\n".join(rows)), "--json").json
    assert [gpu["name"] for gpu in found["gpus"]] == ["NVIDIA A100-SXM4-40GB"]


def test_a_locked_package_comes_from_its_own_index_and_file(write):
    def package(name, index, tag="py3-none-any"):
        wheel = f'{{ url = "https://files.example/{name}-1.0-{tag}.whl", hashes = {{ sha256 = "ab" }} }}'
        return f'[[packages]]\nname = "{name}"\nversion = "1.0"\nindex = "{index}"\nwheels = [{wheel}]\n'

    text = package("ours", "https://index.example/simple", "cp311-cp311-manylinux2014_x86_64")
    found = wanted(write("pylock.toml", text + package("six", f"{PYTORCH_INDEX}/cu126")))
    (choice,) = choose(BuildRequest(constraints=found.constraints))
    files = LockedFiles(SimpleNamespace(machine=Machine()), EnvTarget("", "", choice, found.contents, None))
    assert choice.python == "3.11"
    assert [*map(files.line, files.packages)] == [
        "ours @ https://files.example/ours-1.0-cp311-cp311-manylinux2014_x86_64.whl --hash=sha256:ab",
        "six==1.0 --hash=sha256:ab",
    ]


def test_a_build_that_only_looks_for_torch_is_left_to_the_installer():
    def insists(setup):
        return BuildSystem.of(lambda name: setup * (name == "setup.py")).insists_on_torch

    assert insists("import os\n\nimport torch") and not insists(
        "try:\n    import torch\nexcept ImportError: pass"
    )
