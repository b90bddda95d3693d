"""What other users of the laptop can read, under the loosest umask."""

import os
from pathlib import Path

import pytest

from provision.core import home, records
from provision.ssh.private_socket import Peer
from tests.acceptance.laptop import Laptop
from tests.trust.conftest import put


@pytest.fixture(autouse=True)
def loose_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def is_private(path):
    return Path(path).stat().st_mode & 0o077 == 0


def test_folders_are_private_from_the_start():
    records.save(home.state_folder() / "a/b.json", {})
    assert all(map(is_private, [home.override(), *home.override().rglob("*")]))


@pytest.mark.parametrize("is_moved", [True, False])
def test_what_was_left_open_is_closed(tmp_path, monkeypatch, is_moved):
    if not is_moved:
        for name in ("PROVISION_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HOME", str(tmp_path))
    folders = (home.config_folder, home.state_folder, home.cache_folder)
    secrets = [put(folder / "config.yaml") for folder in [each() for each in folders]]
    for folder, secret in zip(folders, secrets, strict=True):
        assert is_private(folder()) or is_private(secret)


def test_the_daemon_serves_only_who_can_read_its_key(tmp_path):
    laptop = Laptop(tmp_path / "laptop")
    put(laptop.home / "config.yaml", "prometheus: false\n")
    try:
        laptop.run("daemon", "start", "--no-monitor")
        record = records.load(laptop.home / "state/daemon/daemon.json")
        assert all(map(is_private, [laptop.home / "state", Path(record["address"]).parent]))
        with pytest.raises(PermissionError):
            Peer.connect(record["address"], "a guess")
    finally:
        laptop.close()


def test_a_labs_playbooks_that_are_linked_to_stay_shared(tmp_path):
    shared = put(tmp_path / "lab/site.yaml").parent
    home.override().mkdir()
    (home.override() / "playbooks").symlink_to(shared)
    home.config_folder()
    assert not is_private(shared)


def test_a_dry_run_makes_no_folder_on_the_cluster(cli, root):
    put("data/sample")
    cli("push", "--dry-run", "data")
    assert not [*root.iterdir()]
