"""The monitoring agent, beside the program. Its troubles are never the job's."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import Dict, List, Optional

from .attempt import BOOKMARK_ROOM, Attempt
from .settings import SupervisorSettings
from .signals import ignore_all

MAX_STARTS, STOP_WAIT_S, START_WAIT_S = 5, 5, 60


class AgentProcess:
    def __init__(
        self,
        settings: SupervisorSettings,
        attempt: Attempt,
        environment: Dict[str, str],
        name: str,
        words: List[str],
    ) -> None:
        """It stops when its input closes. `words` are the job's folder and logs, for the one that reads them."""
        self._command = [sys.executable, "-sS", "-m", "provision_agent", str(os.getpid()), *words]
        own = {"PROVISION_AGENT": json.dumps(settings.agent), "PYTHONPATH": settings.agent_folder}
        self._environment = {**environment, **own}
        self._log, self._starts_left = attempt / f"{name}.log", MAX_STARTS
        self._bookmark_room = attempt / BOOKMARK_ROOM if words[1:] else ""
        self._started_by = time.monotonic() + START_WAIT_S
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._start()

    def _start(self) -> None:
        self._starts_left -= 1
        with suppress(OSError), open(self._log, "ab") as log:
            self._process = subprocess.Popen(
                self._command,
                env=self._environment,
                cwd="/",  # or the project's modules would hide Python's
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                preexec_fn=ignore_all,
            )

    def keep_running(self) -> bool:
        """One that was killed is started again, and takes up where it was. Returns whether it runs."""
        if self._process and (self._process.poll() or 0) < 0 and self._starts_left:
            self._start()
        return bool(self._process and self._process.poll() is None)

    def stop(self) -> None:
        """One that is killed meanwhile is started again too: it may have read nothing yet."""
        while self.keep_running() and self._process:
            # On a slow file system a short job can end before its agent has left a bookmark to read on from.
            is_starting = os.path.exists(self._bookmark_room) and time.monotonic() < self._started_by
            try:
                self._process.communicate(timeout=STOP_WAIT_S)
            except subprocess.TimeoutExpired:
                if not is_starting:
                    self._process.kill()  # once the job has ended, another process may go on with its spool
                    return
