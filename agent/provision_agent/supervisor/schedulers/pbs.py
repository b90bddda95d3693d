"""An attempt under PBS, which sends TERM to all of a job's processes, and KILL ten seconds later."""

import os
import re
import signal
import subprocess
import sys
from typing import Dict

from ..ending import STOPPED, Ending
from ..files import say
from ..processes import output_of
from ..program import ProgramProcess
from ..settings import SupervisorSettings
from .qsub import QsubSupervisor


class PbsSupervisor(QsubSupervisor):
    index_variable, folder_variables = "PBS_ARRAY_INDEX", ("PBS_O_WORKDIR",)
    hosts_variable = "PBS_NODEFILE"

    def __init__(self, settings: SupervisorSettings, given: Dict[str, str]) -> None:
        self._job = os.environ["PBS_JOBID"]
        index = os.environ.pop("PROVISION_INDEX", "") or os.environ.get("PBS_ARRAY_INDEX", "")
        super().__init__(
            settings, re.split(r"\D", self._job)[0], index, int(os.environ.pop("PROVISION_ATTEMPT", 0))
        )

    def await_start(self) -> None:
        self.attempt.note("pbs_job_id", self._job)
        super().await_start()

    def on_signal(self, number: int, program: ProgramProcess) -> None:
        program.relay(number)
        if number == signal.SIGTERM:
            said = "" if self.is_cancelled else output_of("qstat", "-f", self._job, timeout_s=3) or ""
            self.note_ending("REQUEUED" if re.search(r"substate = 6[0-3]\b", said) else "CANCELLED")

    def run_again(self, elsewhere: bool) -> None:
        """It exits with 0, or PBS would delete what waits for its success."""
        command = ["sh", f"{self.settings.folder}/again.sh", str(self.attempt.number + 1), self.index]
        if subprocess.call(command, stdin=subprocess.DEVNULL):
            say("it could not be queued again: qsub failed on this node")
            return
        self.record(Ending("REQUEUED", STOPPED))
        sys.exit(0)
