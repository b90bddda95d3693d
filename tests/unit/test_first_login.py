"""A failed first login ends the daemon that it started, unless the command is logging in elsewhere too."""

import pytest

from provision.core.ui import UI
from provision.ssh import daemon_client


@pytest.mark.parametrize("clusters", [1, 2])
def test_the_daemon_stays_only_for_another_login(tmp_path, monkeypatch, clusters):
    monkeypatch.setenv("PROVISION_HOME", str(tmp_path))
    monkeypatch.delenv("PROVISION_NO_DAEMON", raising=False)
    try:
        first, *_ = [daemon_client.start(UI(), starts_prometheus=False) for _ in range(clusters)]
        first.stop_if_unused()
        assert bool(daemon_client.running()) == (clusters > 1)
    finally:
        daemon_client.stop()
