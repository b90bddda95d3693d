"""The distribution as a user installs it, away from the checkout."""

import asyncio
import configparser
import json
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import rattler
import tomli
from uv import find_uv_bin

from provision.core.hardware import Machine
from provision.environments.install import conda_packages
from tests.acceptance.laptop import Laptop
from tests.lab.machines import wait_until

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="these run jobs on this machine, as a Linux node"
)

CHECKOUT = Path(__file__).parents[2]
PROJECT = tomli.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
OLDEST, *_, NEWEST = re.findall(r"Python :: (3\.\d+)", "\n".join(PROJECT["classifiers"]))
PLACES = {
    "controller/provision/": "provision/",
    "agent/provision_agent/": "provision_agent/",
    "playbooks/": "provision/playbooks/",
    "grafana/": "provision/grafana/",
}
IMPORT_EVERYTHING = """
import importlib, importlib.util, json, pkgutil, provision
for module in pkgutil.walk_packages(provision.__path__, "provision."):
    if not module.name.endswith("__main__") and ".payloads." not in module.name:
        importlib.import_module(module.name)
names = ["provision", "provision_agent", "agent", "controller", "tests", "tools", "playbooks", "grafana"]
print(json.dumps({name: spec.origin for name in names if (spec := importlib.util.find_spec(name))}))
"""
PREPARE_GRAFANA = """
import pathlib
from provision.metrics.servers import grafana_settings
from provision.metrics.servers.grafana_binary import Installation
from provision.metrics.servers.server_process import Backend
here = pathlib.Path.cwd()
grafana_settings.prepare(Installation(here / "grafana", here), here, 3000, Backend("socket"), here / "password")
print(grafana_settings.variables("")["PROVISION_DASHBOARDS"])
"""
PRINT_LOSSES = "for step in range(3): print(f'step {step} loss {3 - step}.5')"


def run(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def source_files():
    """With edits that are not committed yet."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    return [name for name in listed.split("\0") if (CHECKOUT / name).is_file()]


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """uv builds it from the sdist, so that must be whole too."""
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, CHECKOUT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in source_files():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.edu", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "--message=Everything"]):
        run("git", *author, *words, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=[OLDEST, NEWEST])
def python(request, downloads):
    glibc = tuple(map(int, platform.libc_ver()[1].split(".")))
    machine, prefix = Machine("linux", platform.machine(), glibc), downloads / f"python-{request.param}"
    records = conda_packages.solve([f"python={request.param}"], machine, "conda-forge", cache=downloads)
    asyncio.run(rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False))
    assert re.fullmatch(rf"Python {request.param}\.\d+\n", run(prefix / "bin/python", "--version"))
    return prefix / "bin/python"


@pytest.fixture
def venv(tmp_path):
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv", ignore_errors=True)


@pytest.fixture
def installed(venv, tmp_path):
    """A laptop whose command is the one that the test installs in `venv`."""
    laptop = Laptop(tmp_path / "laptop", command=venv / "bin/provision")
    laptop.work_in("project")
    yield laptop
    if Path(laptop.command).exists():
        laptop.close()
    shutil.rmtree(laptop.home, ignore_errors=True)


def check_what_is_installed(laptop, venv):
    def in_python(code):
        return run(venv / "bin/python", "-c", code, env=laptop.environment, cwd=laptop.folder / "scratch")

    (laptop.folder / "scratch").mkdir()
    origins = json.loads(in_python(IMPORT_EVERYTHING))
    assert origins.keys() == {"provision", "provision_agent"}
    assert all(Path(origin).is_relative_to(venv) for origin in origins.values())

    laptop.playbook("mine", extends="no-such-playbook")
    offered = re.findall(r"[\w-]+", laptop.run("--cluster", "mine", expect=2).error().partition("from:")[2])
    assert {*offered} == {"mine", *(path.stem for path in (CHECKOUT / "playbooks").iterdir())}

    dashboards = Path(in_python(PREPARE_GRAFANA).strip())
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(laptop.folder / "scratch/grafana.ini")
    provisioning = Path(settings["paths"]["provisioning"].strip('"'))
    assert dashboards.is_relative_to(venv) and provisioning.is_relative_to(venv)
    assert files_in(dashboards) == files_in(CHECKOUT / "grafana/dashboards")
    assert files_in(provisioning) == files_in(CHECKOUT / "grafana/provisioning")
    assert Path(settings["dashboards"]["default_home_dashboard_path"].strip('"')).is_file()
    assert (dashboards.parent / "alerts.yaml").read_bytes() == (CHECKOUT / "grafana/alerts.yaml").read_bytes()


def watched_job(laptop, *words):
    """Only the deployed agent reads printed losses."""
    job = laptop.json("submit", "--cluster", "local", "--follow", *words, "-c", PRINT_LOSSES)["job"]
    assert laptop.json("metrics", "export", job)["series"]["loss"] == [3.5, 2.5, 1.5]
    return job


def test_the_wheel_holds_every_shipped_file_and_no_other(wheel):
    expected = {
        place + name.removeprefix(folder)
        for name in source_files()
        for folder, place in PLACES.items()
        if name.startswith(folder)
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
    assert PROJECT["requires-python"] == f">={OLDEST}"


def test_the_wheel_runs_a_job_outside_the_checkout(wheel, venv, installed):
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(find_uv_bin(), "pip", "install", "--no-deps", "--no-cache", "--python", venv, wheel)
    # Lends our dependencies. The .pth files among them, which lead to the checkout, are not read.
    (site_packages,) = venv.glob("lib/python*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    check_what_is_installed(installed, venv)
    watched_job(installed, "--no-env", "--no-monitor", "--", sys.executable)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["wheel", "git_url"])
def test_installed_with_pip_it_provisions_this_machine(request, python, form, venv, installed, downloads):
    run(python, "-m", "venv", venv)
    run(venv / "bin/pip", "install", request.getfixturevalue(form))
    check_what_is_installed(installed, venv)

    # Each case builds its own conda and environment; only the downloaded packages are shared.
    (downloads / "package-cache").mkdir(exist_ok=True)
    (installed.home / "local").mkdir()
    (installed.home / "local/package-cache").symlink_to(downloads / "package-cache")
    document = installed.json("--cluster", "local")
    assert document["changed"] and document["proof"]["passed"]

    job = watched_job(installed, "--", "python")
    query = f'provision_training_metric{{job_id="{job}", name="loss"}}'
    assert wait_until(lambda: installed.query(query), "the job's loss to reach Prometheus")
    assert Path(installed.json("report", job, "--html")["html"]).read_text(encoding="utf-8").count(job)
    assert installed.json("daemon", "stop") == {"stopped": True}
