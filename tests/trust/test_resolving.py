"""To resolve a requirement can be to run its set-up, so the cluster's records must not choose one."""

import tarfile
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from provision.cluster.cluster import open_cluster
from provision.config.settings import load_settings
from provision.core import downloads, records
from provision.core.errors import ProvisionError
from provision.core.ui import UI
from provision.environments.builds.catalogue import catalogue
from provision.environments.install import conda_packages
from provision.environments.install.package_sources import PackageSources
from provision.environments.install.planner import Planner
from provision.environments.requirements.spec import PackageSet, read_env_spec
from provision.environments.versions import finished_versions
from tests.trust.conftest import put


@pytest.fixture
def cluster(root, monkeypatch):
    monkeypatch.setattr(downloads, "answers", lambda _: True)
    monkeypatch.setattr(conda_packages, "solve", lambda *_: [])
    monkeypatch.setenv("UV_OFFLINE", "1")
    with open_cluster(load_settings("local"), UI()) as opened:
        yield opened


def record_version(cluster, contents, **build):
    record = {"build": asdict(catalogue()[-1]) | build, "python": "3.12", "contents": asdict(contents)}
    cluster.site.versions["lab"] = {"v-1": record | {"from_flag": True}}
    cluster.site.env_files["lab/selection.json"] = records.encode({"default": "v-1"})


def courier_of(cluster, **env):
    settings = load_settings("local", {"env": env})
    package_sources = PackageSources(cluster, cluster.site.login.machine, dry_run=False, queue_wait_s=0)
    Planner(
        replace(cluster, settings=settings),
        read_env_spec(settings.playbook.env),
        package_sources,
        False,
        False,
    )
    return package_sources.laptop


def test_a_package_that_only_the_record_names_is_not_built_here(cluster, tmp_path):
    put("trap/backend.py", f"open({str(tmp_path / 'ran')!r}, 'w')")
    put(
        "trap/pyproject.toml",
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
    )
    with tarfile.open("trap-1.tar.gz", "w:gz") as archive:
        archive.add("trap")
    line = f"trap @ {Path('trap-1.tar.gz').absolute().as_uri()}"
    record_version(cluster, PackageSet(pip=[line], conda=["elsewhere::trap"]))
    courier = courier_of(cluster)
    with pytest.raises(ProvisionError) as refusal:
        courier.resolver("3.12").resolve([line])
    assert not (tmp_path / "ran").exists() and "--requirements" in refusal.value.hint
    with pytest.raises(ProvisionError, match="only the cluster's record"):
        courier.solve(["elsewhere::trap"])


def test_what_this_machine_once_asked_for_is_its_own(cluster):
    record_version(cluster, PackageSet(pip=["tqdm", "trap"]))
    courier_of(cluster, requirements=str(put("wanted.txt", "tqdm\n").absolute()))
    assert courier_of(cluster).unverified == {"trap"}


def test_a_recorded_version_cannot_add_a_line(cluster):
    record_version(cluster, PackageSet())
    assert [*finished_versions(cluster, "lab")] == ["v-1"]
    record_version(cluster, PackageSet(), torchvision="1\ntrap")
    assert not finished_versions(cluster, "lab")


def test_the_sites_own_index_is_not_used_here(cluster):
    cluster.site = replace(cluster.site, pip_index="http://index.invalid/simple")
    assert cluster.sources.pypi and courier_of(cluster).resolver("3.12").index is None
