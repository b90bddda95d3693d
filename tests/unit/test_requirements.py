import pytest

from provision.config.schema import Env
from provision.core.errors import UsageError
from provision.environments.requirements.spec import read_env_spec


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
mine = { path = "../mine" }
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
