"""Keeping Prometheus running for the watches, and neither it nor Grafana running without its proxy."""

import logging
import os
import threading
from pathlib import Path

from provision.core.errors import ProvisionError
from provision.core.records import Record
from provision.core.threads import in_background
from provision.core.ui import UI
from provision.daemon.watches import Watch, settings_of
from provision.metrics.servers import grafana, prometheus, prometheus_binary

log = logging.getLogger(__name__)


class Servers:
    def __init__(self, starts_prometheus: bool) -> None:
        self.problem: str | None = None
        self._may_start = starts_prometheus  # unasked
        self._has_tried = False  # from then on, one that is stopped was meant to be
        self._starting, self._tending = threading.Lock(), threading.Lock()

    def tick(self, watches: list[Watch], is_configured: bool) -> None:
        with_work = (each.record for each in watches if each.is_confirmed and each.record["has_work"])
        wanted_by = next((each for each in with_work if each["starts_prometheus"] and is_configured), None)
        if not self._tending.locked():
            in_background(lambda: self.tend(wanted_by))

    def tend(self, wanted_by: Record | None = None) -> Record:
        with self._tending:
            try:
                self._repair()
                if wanted_by and self._may_start and not self._has_tried:
                    folder = settings_of(wanted_by).sources.prometheus
                    self.start_prometheus(UI(), folder, os.environ.get("PATH"))
            except ProvisionError as error:
                log.warning("%s", error.cause)
                self.problem = f"{error.cause}; {error.hint}"
        return {}

    def start_prometheus(self, ui: UI, release_folder: str, search_path: str | None) -> Record:
        with self._starting:
            self._may_start = self._has_tried = True
            running = prometheus.url() and Path(prometheus.SERVER.record()["program"])
            if not running or prometheus_binary.is_outdated_download(running):
                program, origin = prometheus_binary.obtain(release_folder, "" if running else search_path, ui)
                if not prometheus.url():
                    ui.tell("note", f"Started Prometheus, from {origin}, at {prometheus.start(program)}")
            self.problem = None
        return {}

    def _repair(self) -> None:
        server = prometheus.SERVER
        try:
            if server.is_broken() and (self._may_start or server.is_running()):
                with self._starting:
                    if server.is_broken():
                        prometheus.start(Path(server.record()["program"]))
        finally:
            if grafana.SERVER.is_broken():
                grafana.repair(prometheus.url())
