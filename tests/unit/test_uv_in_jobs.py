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
    return lambda line: subprocess.run(
        f"uv {line}", shell=True, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("run --extra fast echo ran", "'fast' needs absent"),
        ("run -q --env-file words --extra=old echo ran", "'old' needs pytest<1"),
        ("run --all-extras --no-extra fast --no-extra old echo ran", "'all' needs absent"),
        ("sync --group dev", "env.groups"),
    ],
)
def test_packages_that_were_asked_for_and_are_missing_stop_the_program(uv, line, advice):
    done = uv(line)
    assert (done.returncode, done.stdout) == (2, "") and advice in done.stderr


def test_otherwise_it_runs_with_its_own_arguments(uv, tmp_path):
    done = uv("""run --env-file words --extra tests --locked sh -c 'echo "$WORD" "$@"' - --extra fast""")
    assert (done.stdout, done.stderr) == ("read --extra fast\n", "") and not (tmp_path / ".venv").exists()
