"""An attempt on a node with no scheduler, where the job does for itself what a scheduler would."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from typing import Dict, List, Optional

from .. import gate
from ..attempt import Attempt
from ..base import TICK_S, Supervisor, Terminated
from ..ending import STOPPED, Ending
from ..files import make_private, names_in, say
from ..processes import output_of
from ..program import ProgramProcess
from ..settings import SupervisorSettings

HOLD_S, SURVEY_TIMEOUT_S = 2, 120


class DirectSupervisor(Supervisor):
    def __init__(self, settings: SupervisorSettings, given: Dict[str, str]) -> None:
        super().__init__(settings, given.get("task"), int(given.get("attempt", 0)))
        self._held_for = ""

    @property
    def is_cancelled(self) -> bool:
        """No scheduler takes a copy out of the line when the job is to run elsewhere."""
        return super().is_cancelled or gate.is_closed(self.settings.folder)

    def open_logs(self) -> List[str]:
        return [self._log_of(self.task)] * 2

    def _log_of(self, task: Optional[str]) -> str:
        return self.settings.folder + ("/output.log" if task is None else f"/output-{task}.log")

    def await_start(self) -> None:
        self.attempt.note("node", os.uname().nodename)
        if self.task is None:
            self._wait_for_dependencies()
        if self.task is None and self.settings.tasks:
            self._run_tasks()
        gpus = ",".join(self._wait_for_gpus()) if self.settings.gpus else ""
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus
        if gpus:
            os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # the order that nvidia-smi counts in
            self.attempt.note("gpus", gpus)
        if gate.is_arriving(self.settings.folder):  # its submit returns once it waits or has begun
            self.attempt.note("waiting", "")

    def _hold(self, reason: str) -> None:
        if reason != self._held_for:
            self._held_for = reason
            self.attempt.note("waiting", reason)
        if self.is_cancelled:
            raise Terminated
        time.sleep(HOLD_S)

    def _wait_for_dependencies(self) -> None:
        jobs = os.path.dirname(self.settings.folder)
        for job in [*self.settings.after_ok, *self.settings.after_any]:
            while _is_unfinished(f"{jobs}/{job}"):
                self._hold("Dependency")
        for job in self.settings.after_ok:
            if not Attempt.latest(f"{jobs}/{job}").has_succeeded:
                say(f"not started, because {job} did not succeed")
                self.finish(Ending("CANCELLED", 1))

    def _wait_for_gpus(self) -> List[str]:
        """Only the first in line may choose, so two jobs never take the same GPU."""
        self.attempt.note("wants", self.settings.gpus)
        turn = self._take_turn()
        while True:
            waiting = [row[0] for row in map(str.split, self._survey("live_turns")) if len(row) == 2]
            if waiting[:1] != [str(turn)]:
                self._hold("Priority")
                continue
            cards, sound = [line.split("|") for line in self._survey("list_gpus")], self._sound_gpus()
            free = [card[0] for card in cards if not card[4] and card[0] in sound]
            if len(free) >= self.settings.gpus:
                return free[: self.settings.gpus]
            self._hold("Resources")

    def _take_turn(self) -> int:
        turns = f"{self.settings.root}/turns/{os.uname().nodename}"
        make_private(turns)
        while True:
            earlier = [int(name) for name in names_in(turns) if name.isdigit()]
            turn = max(earlier, default=0) + 1
            try:
                os.symlink(self.attempt.path, f"{turns}/{turn}")
            except FileExistsError:
                continue
            for path in (f"{turns}/{number}" for number in earlier):
                with suppress(OSError):
                    holder = os.readlink(path)  # our own path, if a copy that lapsed had this folder
                    if holder == self.attempt.path or not Attempt.at(holder).is_running:
                        os.remove(path)
            return turn

    def _survey(self, function: str) -> List[str]:
        """By the script that the laptop asks with too."""
        said = output_of("sh", f"{self.settings.folder}/gpus.sh", function, timeout_s=SURVEY_TIMEOUT_S)
        return (said or "").splitlines()

    def _sound_gpus(self) -> List[str]:
        bad = ",".join(self.attempt.noted_so_far("bad_gpus")).split(",")
        fitting = map(str, self.settings.fitting_gpus)
        return [] if "-" in bad else [each for each in fitting if each not in bad]

    def _run_tasks(self) -> None:
        """An array's, each in a session of its own. TERM starts no more of them."""
        self.signals.listen()
        self.attempt.note("began", int(time.time()))
        waiting = [*map(str, self.settings.tasks)]
        running: List[subprocess.Popen[bytes]] = []
        while waiting or running:
            while waiting and len(running) < self.settings.parallel and not self.is_cancelled:
                running.append(self._start_task(waiting.pop(0)))
            if signal.SIGTERM in self.signals.wait(TICK_S) or self.is_cancelled:
                waiting = []
            running = [each for each in running if each.poll() is None]
        attempts = (Attempt.latest(f"{self.settings.folder}_{task}") for task in self.settings.tasks)
        self.finish(Ending(None, int(not all(each.has_succeeded for each in attempts))))

    def _start_task(self, task: str) -> "subprocess.Popen[bytes]":
        command, variables = self._command(task, 0), {**os.environ, "SLURM_ARRAY_TASK_ID": task}
        with open(self._log_of(task), "ab") as log:
            return subprocess.Popen(command, env=variables, stdout=log, stderr=log, start_new_session=True)

    def _command(self, task: Optional[str], attempt: int) -> List[str]:
        command = ["bash", f"{self.settings.folder}/run.sh", f"attempt={attempt}"]
        return command if task is None else [*command, f"task={task}"]

    def on_signal(self, number: int, program: ProgramProcess) -> None:
        if number == signal.SIGTERM:
            self.stopping = "CANCELLED"
        elif number == signal.SIGUSR1 and self.settings.requeues:
            self.warn()
        else:
            program.relay(number)

    def keep_time(self, program: ProgramProcess) -> None:
        left_s = self.began + (self.settings.limit_s or float("inf")) - time.time()
        if left_s <= self.settings.lead_s:
            self.warn()
        self.warning.deliver(program)
        if self.is_cancelled or (left_s <= 0 and program.is_running):
            self.stopping = "CANCELLED" if self.is_cancelled else "TIMEOUT"

    def has_somewhere_else(self) -> bool:
        return len(self._sound_gpus()) >= self.settings.gpus

    def run_again(self, elsewhere: bool) -> None:
        self.record(Ending("REQUEUED", STOPPED))
        os.execvp("bash", self._command(self.task, self.attempt.number + 1))


def _is_unfinished(folder: str) -> bool:
    """A task that has not begun is so for as long as its array runs."""
    attempt = Attempt.latest(folder)
    if not os.path.isdir(attempt.path):
        attempt = Attempt.latest(folder.rpartition("_")[0] or folder)
    return attempt.is_running or attempt.notes.get("end") == "REQUEUED"
