"""Pulling what is saved in each open editor, for as long as its job runs."""

import logging
import time
from dataclasses import dataclass, field
from functools import partial

from provision.core.errors import ProvisionError
from provision.core.platform import system
from provision.core.safe_text import remark
from provision.core.threads import in_background
from provision.core.ui import UI
from provision.daemon.logins import Logins
from provision.transfer.editors import Editor, conflict_message, known_editors

FASTEST_S, SLOWEST_S, AFTER_FAILURE_S = 4, 20, 60
REST_FACTOR = 10  # a large project on a slow file system is looked at less often

log = logging.getLogger(__name__)


@dataclass
class _Pace:
    due_at: float = 0
    interval_s: float = FASTEST_S
    conflicts: set[str] = field(default_factory=set)  # that the user has been told of
    problem: str | None = None


class EditPuller:
    def __init__(self, logins: Logins) -> None:
        self._logins = logins
        self._paces: dict[Editor, _Pace] = {}

    def tick(self) -> None:
        open_now = (each for each in known_editors() if not each.is_over)
        self._paces = {each: self._paces.get(each) or _Pace() for each in open_now}
        for editor, pace in self._paces.items():
            has_login = not editor.route_key or editor.route_key in self._logins.by_key
            if has_login and time.time() >= pace.due_at:
                pace.due_at = float("inf")
                in_background(partial(self._pull, editor, pace))

    def login_keys(self) -> set[str]:
        return {editor.route_key for editor in self._paces if editor.route_key}

    def problems(self) -> list[str]:
        return [pace.problem for pace in self._paces.values() if pace.problem]

    def _pull(self, editor: Editor, pace: _Pace) -> None:
        began, wait_s = time.monotonic(), float(AFTER_FAILURE_S)
        try:
            if settings := editor.settings():
                edits = editor.pull(
                    self._logins.reach(editor.route_key, settings.setup_lines), settings, UI()
                )
                pace.interval_s = FASTEST_S if edits.pulled else min(pace.interval_s * 1.25, SLOWEST_S)
                wait_s = max(pace.interval_s, min(REST_FACTOR * (time.monotonic() - began), AFTER_FAILURE_S))
                # It is read far from the project, and several may be open.
                said = f"{settings.checkout.folder}: {conflict_message(edits.conflicts, settings.name)}"
                pace.problem = said if edits.conflicts else None
                if {*edits.conflicts} - pace.conflicts:
                    system.notify(remark(pace.problem))
                pace.conflicts = {*edits.conflicts}
        except ProvisionError as error:
            pace.problem = f"edits made in {editor.job} are not coming back: {error.cause}"
        except Exception:
            log.exception("could not pull the edits of %s", editor.job)
        pace.due_at = time.time() + wait_s
