import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.lab import leases

pytest.register_assert_rewrite("tests.acceptance")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A suite that was started in the background ignores these, and so would the lab and all else that it starts.
for name in ("SIGINT", "SIGQUIT", "SIGHUP"):
    if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
        signal.signal(getattr(signal, name), lambda *_: None)

# Where python3 is a shim, as under pyenv, each start costs a dozen processes, and jobs on this machine start many.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).resolve().parent), os.environ["PATH"]])

# Each process has a lab to itself. The number is needed before tests.lab.topology is imported.
if HAS_LABS := os.name == "posix" and os.geteuid() == 0:
    os.environ["LAB_NUMBER"] = str(leases.lease_any())
    if "PYTEST_XDIST_WORKER" not in os.environ:
        os.environ["LAB_RUN_FOLDER"] = str(leases.run_folder(os.environ["LAB_NUMBER"]))


def pytest_addoption(parser):
    parser.addoption(
        "--reuse-install",
        action="store_true",
        help="keep the suite's CUDA install for the next run with this option; `make lab-down` removes it",
    )


def pytest_sessionstart(session):
    _empty_run_folder(session.config)


def pytest_sessionfinish(session):
    _empty_run_folder(session.config)


def _empty_run_folder(config):
    if HAS_LABS and not hasattr(config, "workerinput"):
        shutil.rmtree(os.environ["LAB_RUN_FOLDER"], ignore_errors=True)


def pytest_collection_modifyitems(items):
    """The CUDA install first, and what needs it once it is likely to be done. Quick tests fill the gaps at the end."""

    def needs_install(item):
        return "first_install" in item.fixturenames

    def turn(item):
        is_short = not item.get_closest_marker("long")
        if item is installer:
            return 0
        if is_short and "lab" not in item.fixturenames:
            return 5
        return 1 + 2 * needs_install(item) + is_short

    installer = next(filter(needs_install, items), None)
    items.sort(key=turn)


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    """No test sees the developer's own playbooks, state, project or ssh agent."""
    monkeypatch.setenv("PROVISION_HOME", str(tmp_path / "provision-home"))
    for name in ("SSH_AUTH_SOCK", "PROVISION_NO_DAEMON"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def skip_or_fail(reason):
    """What is a reason to skip on a developer's machine is a failure in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
