"""An attempt under Grid Engine or PBS, which leave the clock, the choice of GPUs and the logs to the job."""

import glob
import os
import time
from contextlib import suppress
from typing import Dict, List, Optional

from ..attempt import Attempt
from ..base import MAX_MOVES, Supervisor
from ..ending import Ending
from ..files import read_json, read_text, say
from ..program import ProgramProcess
from ..settings import FILE, SupervisorSettings
from . import gpu_claims, job_marks, node_name
from .gpu_claims import VISIBLE
from .log_patterns import fill_pattern

STOP_S = 20  # to stop the program and the agent, and to queue again
CLOCKS_AGREE_S = 10


class QsubSupervisor(Supervisor):
    index_variable = ""
    hosts_variable = ""  # names the file that lists the job's nodes

    def __init__(self, settings: SupervisorSettings, number: str, index: str, attempt: int = 0) -> None:
        task = str(settings.tasks[list(settings.indexes).index(int(index))]) if settings.tasks else None
        latest = Attempt.latest(settings.folder if task is None else f"{settings.folder}_{task}")
        # A second copy has another number, and so finds its attempt taken.
        is_restarted = latest.notes.get("slurm_id") == number
        super().__init__(settings, task, latest.number + 1 if is_restarted else attempt)
        self.number, self.index = number, index if settings.tasks else ""
        self.ending: Optional[str] = None  # the state that the scheduler is ending the job in
        self._started = time.monotonic() - _session_age_s()

    def open_logs(self) -> List[str]:
        values = {"%": "%", "A": self.number, "a": self.task or "undefined", "N": os.uname().nodename}
        paths = [fill_pattern(each, values) for each in self.settings.own_logs]
        usual = f"{self.settings.folder}/output" + (f"-{self.task}" if self.task else "") + ".log"
        # A path from another site or user is no reason to lose the job's turn.
        failures = [self._open_log(1, paths[0])]
        if failures[0]:
            self._open_log(1, usual)
        os.dup2(1, 2)
        if paths[1] != paths[0]:
            failures.append(self._open_log(2, paths[1]))
        for failure in filter(None, failures):
            say(failure)
        return [os.readlink(f"/proc/self/fd/{descriptor}") for descriptor in (1, 2)]

    def _open_log(self, descriptor: int, path: str) -> Optional[str]:
        """Returns why it cannot."""
        if os.path.isdir(path):
            name, kind = self.settings.agent["name"].replace("/", "_"), "oe"[descriptor - 1]
            path = f"{path}/{name}.{kind}{self.number}" + (f".{self.task}" if self.task else "")
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "ab") as log:
                os.dup2(log.fileno(), descriptor)
        except OSError as error:
            return (
                f"{path} cannot be written ({error.strerror}), so `provision logs` has what was meant for it"
            )
        return None

    def await_start(self) -> None:
        for name, value in (("node", os.uname().nodename), ("slurm_id", self.number), ("index", self.index)):
            self.attempt.note(name, value)
        jobs = os.path.dirname(self.settings.folder)
        for job in self.settings.after_ok:  # the scheduler has waited for its end, whatever that was
            if not all(Attempt.latest(each).has_succeeded for each in _folders_of(f"{jobs}/{job}")):
                say(f"not started, because {job} did not succeed")
                self.finish(Ending("CANCELLED", 1))
        if not self.is_cancelled:
            self._choose_gpus()

    def _choose_gpus(self) -> None:
        if self.settings.spread_gpus:
            share = gpu_claims.share_of(
                self.settings.spread_gpus, read_text(os.environ.get(self.hosts_variable, ""))
            )
            self.settings = self.settings._replace(gpus=share or self.settings.gpus)
        settings = self.settings
        if settings.gpus:
            chosen = gpu_claims.take_gpus(
                settings.folder, settings.gpus, settings.gpu_resource, self._faulty()
            )
            if chosen is None:
                self._give_up_node()
            os.environ.update(chosen or {})
        elif not settings.is_script:
            os.environ[VISIBLE] = ""
        elif (
            VISIBLE not in os.environ
        ):  # it may have asked in a way of the site's own, such as for a whole node
            cards = gpu_claims.survey(settings.folder)
            free = gpu_claims.unclaimed([each for each in cards if not each.holder])
            if free != cards:
                os.environ.update(gpu_claims.visible(free))

    def _give_up_node(self) -> None:
        reason = f"{os.uname().nodename}: too few of its GPUs are free and answer"
        say(f"giving up {reason}")
        if len(self.attempt.noted_so_far("moved")) < MAX_MOVES:
            self.attempt.note("moved", reason)
            self.run_again(elsewhere=True)
        self.finish(Ending("NODE_FAIL", 1))

    def own_variables(self) -> Dict[str, str]:
        return {self.index_variable: self.task} if self.task and not self.settings.is_sweep else {}

    def session_variables(self, environment: Dict[str, str]) -> Dict[str, str]:
        """A session that comes by ssh sees the GPUs that the job's cgroup hides, so numbers would mislead it."""
        numbers = environment.get(VISIBLE, "").split(",")
        cards = gpu_claims.survey(self.settings.folder) if self.settings.gpus else []
        own = [each.uuid for each in cards if each.number in numbers or len(cards) == self.settings.gpus]
        is_confined = own and len(cards) < len(glob.glob("/dev/nvidia[0-9]*"))
        return {**job_marks(environment), **({VISIBLE: ",".join(own)} if is_confined else {})}

    @property
    def left_s(self) -> float:
        return self._started + (self.settings.limit_s or float("inf")) - time.monotonic()

    @property
    def margin_s(self) -> float:
        return min(STOP_S, self.settings.limit_s / 10)

    def keep_time(self, program: ProgramProcess) -> None:
        if self.left_s <= self.settings.lead_s + self.margin_s:
            self.warn()
        self.warning.deliver(program)

    def note_ending(self, otherwise: str) -> None:
        """Now, since KILL may follow."""
        if not self.ending:
            is_late = self.left_s <= min(CLOCKS_AGREE_S, self.settings.limit_s / 4)
            self.ending = "TIMEOUT" if is_late and not self.is_cancelled else otherwise
            self.attempt.note("end", self.ending)
            self.attempt.note("ended", int(time.time()))
            if self.ending == "TIMEOUT":
                say("stopped DUE TO TIME LIMIT")

    def ask_scheduler(self) -> Optional[str]:
        return self.ending

    def _faulty(self) -> List[str]:
        """The GPUs that this job's attempts have found so on this node."""
        found = zip(self.attempt.noted_so_far("bad_node"), self.attempt.noted_so_far("bad_gpus"))
        return [gpu for node, gpus in found if node == node_name() for gpu in gpus.split(",")]

    def has_somewhere_else(self) -> bool:
        """Neither lets a job say where it is not to run next, so this node must do."""
        faulty, settings = self._faulty(), self.settings
        return "-" not in faulty and gpu_claims.has_sound_gpus(settings.folder, max(settings.gpus, 1), faulty)

    def record(self, ending: Ending) -> None:
        super().record(ending)
        attempts = map(Attempt.latest, _folders_of(self.settings.folder))
        if all(each.has("exit") and each.notes.get("end") != "REQUEUED" for each in attempts):
            with suppress(OSError):
                os.remove(f"{self.settings.folder}/secrets")


def _folders_of(job: str) -> List[str]:
    """Its own, or its tasks'."""
    with suppress(OSError, ValueError, KeyError):
        return [f"{job}_{task}" for task in read_json(f"{job}/{FILE}")["settings"]["tasks"]] or [job]
    return [job]


def _session_age_s() -> float:
    """The time limit has been running since the login shell started."""
    with suppress(IndexError, ValueError):
        ticks = int(read_text(f"/proc/{os.getsid(0)}/stat").rpartition(")")[2].split()[19])
        return float(read_text("/proc/uptime").split()[0]) - ticks / os.sysconf("SC_CLK_TCK")
    return 0
