"""`provision health`: every check, now."""

from contextlib import suppress

from provision.config.configuration import USUAL_TIMETABLE, read_configuration
from provision.config.settings import Settings
from provision.dialogue import Dialogue
from provision.errors import NotYet, ProvisionError
from provision.health import telling
from provision.health.check import Check
from provision.health.examination import Examination, Findings, unreachable
from provision.health.journal import Journal
from provision.jobs.tracker import open_tracker
from provision.monitoring.scene import Scene
from provision.monitoring.watching import watch_with_daemon


def check_now(settings: Settings, dialogue: Dialogue, deep: bool, queue_wait_s: float) -> list[Check]:
    configuration, journal = read_configuration(), Journal(settings.name)
    telling.check_addresses(configuration.notify)
    try:
        with open_tracker(settings, dialogue) as tracker, dialogue.step(f"Checking {settings.name}"):
            examination = Examination(
                tracker,
                configuration,
                lambda: Scene.fetched(tracker, tracker.read(), tracker.roots),
                queue_wait_s,
            )
            findings = examination.run([group for group in USUAL_TIMETABLE if deep or group != "deep"])
            connector = tracker.connector
    except NotYet as error:
        return _noted(journal, {"cluster": [unreachable(error)]}, configuration.notify, dialogue)
    checks = _noted(journal, findings, configuration.notify, dialogue)
    with suppress(ProvisionError):
        watch_with_daemon(connector, dialogue)
    return checks


def _noted(journal: Journal, findings: Findings, addresses: list[str], dialogue: Dialogue) -> list[Check]:
    for group, checks in findings.items():
        journal.note_checks(group, checks)
    for address in telling.deliver(journal, addresses):
        dialogue.tell("warning", f"a message to {address} did not get through, and will be tried again")
    return [check for checks in findings.values() for check in checks]
