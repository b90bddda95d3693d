"""The uv that a job finds first, in front of the real one. These tests' own environment stands in for the job's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from provision.metrics.agent import STARTUP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it runs on the cluster")
PROJECT = """
[project]
name = "thesis"
version = "1"

[project.optional-dependencies]
tests = ["PyTest>=1", "torch==1.0", "absent; sys_platform == 'win32'"]
fast = ["absent"]
old = ["pytest<1"]
all = ["thesis[tests,fast]"]

[dependency-groups]
docs = ["absent"]
dev = [{ include-group = "docs" }]
"""


@pytest.fixture
def uv(tmp_path):
    (tmp_path / "pyproject.toml").write_text(PROJECT)
    (tmp_path / "words").write_text("WORD=read")
    path = f"{STARTUP.parent / 'bin'}:{Path(sys.executable).parent}:{os.defpath}"
    variables = {"PATH": path, "HOME": str(tmp_path), "PROVISION_JOB": "train-3fa9c1"}
    variables["PROVISION_ENV_PREFIX"] = sys.prefix
    return lambda line, before="": subprocess.run(
        f"{before} uv {line}",
        shell=True,
        cwd=tmp_path,
        env=variables,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("run --extra fast echo ran", "'fast' needs absent"),
        ("run -q --env-file words --extra=old echo ran", "'old' needs pytest<1"),
        ("run --all-extras --no-extra fast --no-extra old echo ran", "'all' needs absent"),
        ("sync --group dev", "env.groups"),
        ("-q --color never run --link-mode copy --extra fast echo ran", "'fast' needs absent"),
        ("run --python 3.1 echo ran", "env.python"),
        ("run -qp 3.8 echo ran", "Python '3.8'"),
        ("run --extra fsat echo ran", "no extra 'fsat'"),
        ("run -p3.8 echo ran", "Python '3.8'"),
        ("run -p '<3.9' echo ran", "env.python"),
        ("run --python=pypy echo ran", "env.python"),
        ("sync --python /usr/bin/python3", "env.python"),
    ],
)
def test_what_was_asked_for_and_is_missing_stops_the_program(uv, line, advice):
    done = uv(line)
    assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr


def test_otherwise_it_runs_with_its_own_arguments(uv, tmp_path):
    done = uv("""run --env-file words --extra tests --locked sh -c 'echo "$WORD" "$@"' - --extra fast""")
    assert (done.stdout, done.stderr) == ("read --extra fast\n", "") and not (tmp_path / ".venv").exists()


@pytest.mark.parametrize(
    "python",
    [
        "3",
        "{}.{}",
        "{}.{}.{}",
        "python{}.{}",
        "cp{}{}",
        "cpython@{}.{}",
        ">=3.9,<4",
        sys.executable,
        ".venv/bin/python",
    ],
)
def test_the_environments_own_python_may_be_asked_for(uv, python):
    done = uv(f"run -p '{python.format(*sys.version_info)}' python -c 'import sys; print(sys.prefix)'")
    assert (done.stdout, done.stderr) == (f"{sys.prefix}\n", "")


def test_uv_python_counts_unless_a_flag_replaces_it(uv):
    assert "Python '3.8'" in uv("run echo ran", before="UV_PYTHON=3.8").stderr
    assert uv("run --python 3 echo ran", before="UV_PYTHON=3.8").stdout == "ran\n"


def test_options_may_come_before_the_action(uv, tmp_path):
    (tmp_path / "run").mkdir()
    assert uv("--directory run run sh -c 'basename $PWD; echo $1' - run").stdout == "run\nrun\n"
    assert not (tmp_path / ".venv").exists() and uv("-q --version").returncode == 0


WHERE = "import pytest, sys; print(sys.prefix, *sys.argv[1:])"


@pytest.mark.parametrize(
    "line",
    [
        "run where.py -p 1",
        "run --isolated -m where -p 1",
        "run --script where.py -p 1",
        "run -- python where.py -p 1",
        "run - -p 1 <where.py",
        "run uv run where.py -p 1",
        "run driver.py",
        "sync -q && .venv/bin/python where.py -p 1",
        "sync && . .venv/bin/activate && python where.py -p 1 && deactivate",
        'sync && . .venv/bin/activate && "$VIRTUAL_ENV/bin/python" where.py -p 1',
        "venv -q && . .venv/bin/activate && uv sync && python where.py -p 1",
        "venv -q && . .venv/bin/activate && uv run where.py -p 1",
    ],
)
def test_every_way_to_call_it_ends_in_this_environment(uv, tmp_path, line):
    (tmp_path / "where.py").write_text(WHERE)
    (tmp_path / "driver.py").write_text("import os; os.system('uv run where.py -p 1')")
    done = uv(line)
    assert (done.returncode, done.stdout) == (0, f"{sys.prefix} -p 1\n"), done.stderr
    assert not (tmp_path / "uv.lock").exists()


def test_the_stand_in_gives_way_to_a_real_venv_and_never_replaces_one(uv, tmp_path):
    assert "not active" in uv("sync && env -u PROVISION_ENV_PREFIX .venv/bin/python -V").stderr
    assert uv("venv -q").returncode == 0
    (next(tmp_path.glob(".venv/lib/*/site-packages")) / "mine-1.dist-info").mkdir()
    assert uv("sync").returncode == 2
    assert uv("sync", before=f"UV_PROJECT_ENVIRONMENT={sys.prefix}").returncode == 0
    done = uv("sync; .venv/bin/python -c 'import sys; print(sys.prefix)'")
    assert "left as it is" in done.stderr and done.stdout == f"{tmp_path / '.venv'}\n"


def test_a_venv_elsewhere_leaves_the_stand_in(uv):
    assert uv("sync && uv venv -q other && .venv/bin/python -V").returncode == 0


def test_a_script_that_lists_its_own_requirements_is_left_to_uv(uv, tmp_path):
    (tmp_path / "old.py").write_text("# /// script\n# requires-python = '==3.5.*'\n# ///\nprint('ran')")
    done = uv("run old.py")
    assert done.returncode and not done.stdout and "3.5" in done.stderr


def test_help_and_a_signal_are_as_with_uv_itself(uv):
    assert "Usage: uv sync" in uv("sync --help").stdout
    assert uv("run sh -c 'yes | head -n 1'").stderr == ""
