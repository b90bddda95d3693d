"""Logging in to read a cluster's jobs. The tracker is imported meanwhile, since a login mostly waits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from provision.config.settings import Settings
from provision.core.threads import in_background
from provision.core.ui import UI
from provision.ssh import early_shell
from provision.ssh.connector import Connector, OwnLogins, site_hints

if TYPE_CHECKING:
    from provision.jobs.tracker import Tracker


@contextmanager
def open_tracker(
    settings: Settings, ui: UI, read_only: bool = False, logins: OwnLogins | None = None
) -> Iterator["Tracker"]:
    """Lighter than an open cluster: none of the site's facts are read."""
    early_shell.start(settings.reference)
    with site_hints(settings), Connector(settings, ui, read_only, logins) as connector:
        loading = in_background(_load_tracker)
        remote = connector.to_login_node(starts_shell=True)
        yield loading.result()(connector, remote, ui)


def _load_tracker() -> "type[Tracker]":
    from provision.jobs.tracker import Tracker

    return Tracker
