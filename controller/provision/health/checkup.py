"""`provision health`: every check, now."""

from contextlib import suppress

from provision.config.configuration import DEFAULT_SCHEDULE, read_configuration
from provision.config.settings import Settings
from provision.core.errors import ProvisionError, TemporaryError
from provision.core.ui import UI
from provision.health import notify
from provision.health.check import Check
from provision.health.journal import Journal
from provision.health.runner import CheckRunner, Findings, unreachable
from provision.jobs.tracker import open_tracker
from provision.metrics.snapshot import ClusterSnapshot
from provision.metrics.watching import watch_with_daemon


def check_now(settings: Settings, ui: UI, deep: bool, queue_wait_s: float) -> list[Check]:
    configuration, journal = read_configuration(), Journal(settings.name)
    notify.check_addresses(configuration.notify)
    try:
        with open_tracker(settings, ui) as tracker, ui.step(f"Checking {settings.name}"):
            runner = CheckRunner(
                tracker,
                configuration,
                lambda: ClusterSnapshot.fetched(tracker, tracker.read(), tracker.roots),
                queue_wait_s,
            )
            findings = runner.run([group for group in DEFAULT_SCHEDULE if deep or group != "deep"])
            connector = tracker.connector
    except TemporaryError as error:
        return _noted(journal, {"cluster": [unreachable(error)]}, configuration.notify, ui)
    checks = _noted(journal, findings, configuration.notify, ui)
    with suppress(ProvisionError):
        watch_with_daemon(connector, ui)
    return checks


def _noted(journal: Journal, findings: Findings, addresses: list[str], ui: UI) -> list[Check]:
    for group, checks in findings.items():
        journal.note_checks(group, checks)
    for address in notify.deliver(journal, addresses):
        ui.tell("warning", f"a message to {address} did not get through, and will be tried again")
    return [check for checks in findings.values() for check in checks]
