"""An attempt under Grid Engine, which kills a job without warning, and reads two exit statuses as requests."""

import os
import signal
import sys
from typing import Dict, NoReturn, Optional

from ..ending import STOPPED, Ending
from ..program import ProgramProcess
from ..settings import SupervisorSettings
from .qsub import QsubSupervisor

REQUEUE, KEEP_IN_ERROR = 99, 100


class GridEngineSupervisor(QsubSupervisor):
    index_variable, folder_variables = "SGE_TASK_ID", ("SGE_O_WORKDIR", "SGE_CWD_PATH")
    hosts_variable = "PE_HOSTFILE"

    def __init__(self, settings: SupervisorSettings, given: Dict[str, str]) -> None:
        super().__init__(settings, os.environ["JOB_ID"], os.environ["SGE_TASK_ID"])

    def on_signal(self, number: int, program: ProgramProcess) -> None:
        if number == signal.SIGUSR2 and self.settings.takes_notices:
            self.note_ending("CANCELLED")
        program.relay(number)

    def keep_time(self, program: ProgramProcess) -> None:
        """Stopped in time, the program gets a TERM, and its end is recorded."""
        super().keep_time(program)
        if self.is_cancelled:
            self.stopping = "CANCELLED"
        elif self.left_s <= self.margin_s and program.is_running and not self.settings.takes_notices:
            self.attempt.note("end", "REQUEUED" if self.restarts < self.settings.requeues else "TIMEOUT")
            self.stopping = "TIMEOUT"

    def run_again(self, elsewhere: bool) -> None:
        if not self.ending:
            self.record(Ending("REQUEUED", STOPPED))
            sys.exit(REQUEUE)

    def finish(self, ending: Ending, returned: Optional[int] = None) -> NoReturn:
        """Only a script of the user's means those requests."""
        is_meant = self.settings.is_script and not ending.state
        if ending.status == REQUEUE and is_meant:
            self.run_again(elsewhere=False)
        super().finish(ending, 1 if ending.status in (REQUEUE, KEEP_IN_ERROR) and not is_meant else returned)
