"""Make a virtual environment with pip in it, using nothing but the standard library."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec


def main(folder: str) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036 - make may have found an older Python
        sys.exit("error: provision needs Python 3.10 or later\nhint: name one: make PYTHON=python3.12")
    if find_spec("ensurepip"):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    elif find_spec("pip"):
        # Debian and Ubuntu ship ensurepip apart from Python; virtualenv brings its own pip.
        with tempfile.TemporaryDirectory() as tools:
            subprocess.run([sys.executable, "-m", "pip", "install", "-qt", tools, "virtualenv"], check=True)
            environment = {**os.environ, "PYTHONPATH": tools}
            subprocess.run([sys.executable, "-m", "virtualenv", "-q", folder], check=True, env=environment)
    else:
        sys.exit("error: this Python has neither venv nor pip\nhint: install python3-venv")


if __name__ == "__main__":
    main(sys.argv[1])
