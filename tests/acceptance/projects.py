"""Projects as their tools make them."""

import subprocess

from uv import find_uv_bin

THESIS = """
[project]
name = "thesis"
version = "0.1.0"
requires-python = ">=3.11"
dependencies = ["helper", "tabulate", "torch>=2.7", "colorama; sys_platform == 'win32'"]
optional-dependencies = { plot = ["six"] }
scripts = { train = "thesis:main" }

[dependency-groups]
dev = ["iniconfig"]
docs = ["idna"]

[build-system]
requires = ["uv_build"]
build-backend = "uv_build"

[tool.uv.sources]
helper = { path = "libs/helper" }
"""
HELPER = """
[project]
name = "helper"
version = "1.0"
dependencies = ["docopt==0.6.2"]

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
MAIN = """
import docopt, helper, iniconfig, tabulate

def main():
    print("{}", helper.WORD, tabulate.__version__)
    print("step=1 loss=0.5")
"""


def uv(folder, *words):
    return subprocess.run(
        [find_uv_bin(), *words], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


def write_thesis(write):
    """A src/ layout with a path dependency, locked at an old tabulate."""
    write("libs/helper/pyproject.toml", HELPER)
    write("libs/helper/helper/__init__.py", "WORD = 'first'")
    write("src/thesis/__init__.py", MAIN.format("one"))
    folder = write("pyproject.toml", THESIS).parent
    uv(folder, "lock", "-P", "tabulate==0.8.10", "-P", "torch==2.7.1")
    return folder
