"""Lock files that uv and Poetry have written, and conda's names."""

import sys
from types import SimpleNamespace

import pytest

from provision.config.schema import Env
from provision.core.errors import UsageError
from provision.core.hardware import Machine
from provision.core.sources import Sources
from provision.core.ui import UI
from provision.environments.install.offline import OfflineFetcher
from provision.environments.requirements.spec import read_env_spec
from tests.acceptance.projects import HELPER, THESIS, uv, write_thesis
from tests.unit.conftest import cli  # noqa: F401

POETRY = """
[tool.poetry]
name = "thesis"
version = "0.1.0"
description = ""
authors = []

[tool.poetry.dependencies]
python = "^3.11"
helper = { path = "libs/helper", develop = true }
tabulate = { version = "0.8.10", extras = ["widechars"] }
colorama = { version = "*", platform = "win32" }
six = { version = "*", optional = true }

[tool.poetry.extras]
plot = ["six"]

[tool.poetry.group.dev.dependencies]
iniconfig = "*"

[tool.poetry.group.docs]
optional = true
dependencies = { idna = "*" }
"""


def contents(name, **env):
    return read_env_spec(Env(requirements=name, **env)).contents


def names(found):
    return {line.partition("==")[0] for line in found.locked}


def check_choices(name):
    found = contents(name)
    assert {"tabulate==0.8.10", "docopt==0.6.2"} <= {*found.locked} and not found.pip
    assert names(found) & {"iniconfig", "six", "idna", "colorama", "torch", "triton", "helper"} == {
        "iniconfig"
    }
    assert {each["path"] for each in found.local} == {".", "libs/helper"}
    assert names(contents(name, extras=["plot"], groups=["docs"])) ^ names(found) == {
        "six",
        "idna",
        "iniconfig",
    }
    with pytest.raises(UsageError, match="plots"):
        contents(name, extras=["plots"])
    return found


def test_uv(write, cli):  # noqa: F811
    write_thesis(write)
    assert check_choices("uv.lock") == contents("pyproject.toml")

    def resolve(gpu, driver):
        return cli("resolve", "--gpu", gpu, "--driver", driver, "--requirements", "uv.lock", "--json").json

    assert (fits := resolve("A100", "580"))["build"]["source"] == "pypi" and not fits["warnings"]
    assert fits["build"]["torch"] == resolve("B200", "580")["build"]["torch"] == "2.7.1"
    assert "no kernels for the B200" in resolve("B200", "580")["warnings"][0]
    assert "the lock file has torch 2.7.1" in resolve("K80", "470")["warnings"][0]

    for name, text in {
        "pyproject.toml": THESIS.replace('"tabulate", ', ""),
        "libs/helper/pyproject.toml": HELPER.replace("==0.6.2", ""),
    }.items():
        before = write(name + ".kept", "").with_suffix("").read_text()
        write(name, text)
        assert "uv lock" in cli("resolve", "--torch", "cpu", "--requirements", "uv.lock", expect=2).error()
        write(name, before)
    write("uv.lock", "").unlink()
    with pytest.raises(UsageError, match="there is no") as missing:
        contents("uv.lock")
    assert "uv lock" in missing.value.hint


def test_a_uv_workspace(write):
    member = '[project]\nname = "{}"\nversion = "1"\ndependencies = {}\n' + HELPER[HELPER.index("[build") :]
    write("packages/a/pyproject.toml", member.format("a", ["b", "six"]))
    write("packages/b/pyproject.toml", member.format("b", ["idna"]))
    top = write(
        "pyproject.toml",
        '[tool.uv.workspace]\nmembers = ["packages/*"]\n[tool.uv.sources]\nb = { workspace = true }\n',
    )
    unlocked = contents("pyproject.toml")
    uv(top.parent, "lock")
    for found in (unlocked, contents("pyproject.toml"), contents("packages/a/pyproject.toml")):
        assert {*found.pip} | names(found) == {"six", "idna"} and bool(found.locked) == (
            found is not unlocked
        )
        assert {each["path"] for each in found.local} == {"packages/a", "packages/b"}


def test_pylock(write):
    folder = write_thesis(write)
    uv(folder, "export", "-o", "pylock.toml")
    expected = contents("uv.lock")
    (folder / "uv.lock").unlink()
    assert contents("pyproject.toml") == expected
    write("pyproject.toml", THESIS.replace('"tabulate"', '"tabulate>=0.9"'))
    with pytest.raises(UsageError, match=r"out of date: .* tabulate>=0\.9, and it has tabulate==0\.8\.10"):
        contents("pylock.toml")


@pytest.mark.parametrize("release", ["1.8.5", "2.2.1"])
def test_poetry(write, release):
    write("libs/helper/pyproject.toml", HELPER)
    write("src/thesis/__init__.py", "")
    uv(
        write("pyproject.toml", POETRY).parent,
        "tool",
        "run",
        "--python",
        sys.executable,
        f"poetry=={release}",
        "lock",
    )
    assert "wcwidth" in names(check_choices("poetry.lock"))
    assert "iniconfig" not in names(contents("poetry.lock", groups=["main"]))
    write("libs/helper/pyproject.toml", HELPER.replace("==0.6.2", "==0.6.1"))
    with pytest.raises(UsageError, match=r"out of date: helper asks for docopt==0\.6\.1"):
        contents("poetry.lock")
    write("pyproject.toml", POETRY.replace("0.8.10", "^0.9"))
    with pytest.raises(UsageError, match="out of date") as raised:
        contents("pyproject.toml")
    assert raised.value.hint == "run `poetry lock`"


def test_a_conda_package_goes_to_pip_under_the_name_that_it_installs():
    cluster = SimpleNamespace(settings=SimpleNamespace(sources=Sources()), ui=UI())
    fetcher = OfflineFetcher(cluster, Machine("linux", "x86_64", (2, 28)), dry_run=False)
    found = fetcher.needing_torch(["python=3.12", "pytorch_scatter", "torchmetrics", "six"])
    assert found == {"pytorch_scatter": "torch-scatter", "torchmetrics": "torchmetrics"}
