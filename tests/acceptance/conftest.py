import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from provision.core.sources import PROMETHEUS_FOLDER
from provision.core.ui import UI
from provision.metrics.servers import prometheus, prometheus_binary
from tests.acceptance.first_install import UID, FirstInstall
from tests.acceptance.jobs import Submitter
from tests.acceptance.laptop import Laptop
from tests.conftest import skip_or_fail
from tests.lab import leases
from tests.lab.lab import Lab


@pytest.fixture(scope="session")
def lab():
    """This worker's own, and new. So a test has a whole cluster to itself, and has only to put back what it changes."""
    from tests.lab import lifecycle

    if reason := lifecycle.why_not():
        skip_or_fail(reason)
    lifecycle.up()
    yield Lab()
    lifecycle.halt()


@pytest.fixture(autouse=True)
def users_are_removed():
    """Those that a test added. What they had running ends with them."""
    before = [*Lab.users]
    yield
    for user in [each for each in Lab.users if each not in before]:
        Lab().remove_user(user)


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """A real Prometheus."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PROVISION_HOME", str(tmp_path_factory.mktemp("prometheus")))
        return prometheus_binary.obtain(PROMETHEUS_FOLDER, None, UI())[0]


@pytest.fixture
def url(program):
    yield prometheus.start(program)
    prometheus.stop()


@pytest.fixture
def monitored(laptop, program):
    """The laptop, with that Prometheus on its PATH."""
    laptop.environment["PATH"] += f":{program.parent}"
    return laptop


@pytest.fixture
def user(lab):
    return lab.add_user()


@pytest.fixture
def laptop(user, tmp_path):
    laptop = Laptop(tmp_path / "laptop", user)
    yield laptop
    laptop.close()
    shutil.rmtree(laptop.home, ignore_errors=True)


@dataclass
class Provisioned:
    user: object
    first_run: object


@pytest.fixture(scope="session")
def first_install(lab, tmp_path_factory, pytestconfig):
    shared = leases.KEPT if pytestconfig.getoption("reuse_install") else Path(os.environ["LAB_RUN_FOLDER"])
    return FirstInstall(lab, shared / "install", tmp_path_factory.mktemp("first"))


@pytest.fixture
def provisioned(lab, first_install):
    """A user whose home is a copy of the one that the suite's CUDA install left. Installs build on its cache."""
    user = lab.add_user(uid=UID)
    first_install.copy_root(user.home / ".provision")
    return Provisioned(user, first_install.result)


@pytest.fixture
def veteran(provisioned, tmp_path):
    """Another laptop of the user who has been provisioned: the cluster holds the truth, so it needs no state."""
    laptop = Laptop(tmp_path / "laptop", provisioned.user)
    yield laptop
    laptop.close()
    shutil.rmtree(laptop.home, ignore_errors=True)


@pytest.fixture
def gpus(lab):
    """For tests that change the hardware: it is put back afterwards."""
    from tests.lab import gpus

    yield gpus
    for node in ("gpu1", "gpu2", "bare"):
        gpus.set_card(node)


@pytest.fixture
def on_slurm(laptop):
    return Submitter(laptop, "login")


@pytest.fixture
def on_bare(laptop, gpus):
    gpus.set_card("bare", utilization=0, used_mib=4)
    return Submitter(laptop, "bare")


@pytest.fixture(params=["on_slurm", "on_bare"])
def anywhere(lab, request):
    return request.getfixturevalue(request.param)
