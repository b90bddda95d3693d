"""One attempt at a job, from its start to its record. What differs by scheduler is left to a subclass."""

import os
import resource
import signal
import sys
import time
from contextlib import suppress
from typing import Dict, List, NoReturn, Optional, Sequence, Set

from . import gate, variables, wandb_runs, work_folder
from .agent_process import AgentProcess
from .attempt import Attempt
from .ending import STOPPED, Ending, Outcome, decide, exit_status
from .files import make_private, names_in, read_text, say, write_text
from .program import ProgramProcess
from .settings import SupervisorSettings
from .signals import SignalQueue
from .staging import staged_data
from .warning import EndWarning, trainer_has_finished

TICK_S = 0.5
MAX_MOVES, EXCLUDED_FOR_S = 2, 86400
PREFLIGHT_WAIT_S = 3  # a driver that is slower holds nothing up: its verdict is heeded when it comes


class Terminated(BaseException):
    """TERM has come before the program started."""


class Supervisor:
    has_steps = (
        False  # the scheduler starts processes inside a job, gives them its GPUs, and ends them with it
    )
    folder_variables: Sequence[str] = ()  # those that say where the job was submitted from
    nodes = 1

    def __init__(self, settings: SupervisorSettings, task: Optional[str], number: int) -> None:
        self.settings, self.task = settings, task
        self.attempt = Attempt(settings.folder if task is None else f"{settings.folder}_{task}", number)
        self.signals = SignalQueue()
        self.warning = EndWarning(settings, self.attempt, self.has_steps)
        self.stopping: Optional[str] = None  # the state that the supervisor is to stop the program for
        self.move_reason, self.work, self.began = "", "", 0.0
        self._heeded: Set[str] = set()

    def run(self) -> NoReturn:
        variables.restore_path()
        self.attempt.claim()
        signal.signal(signal.SIGTERM, _terminate)
        try:
            logs = self._note_logs()
            self.await_start()
            if self.is_cancelled or not gate.may_run(self.settings.folder):
                raise Terminated
            self.began = time.time()
            self.attempt.note("began", int(self.began))
            status = self.run_program(self._prepare(), logs)
        except Terminated:
            self.signals.wait(0)
            self.finish(Ending(self.ask_scheduler() or "CANCELLED", 128 + signal.SIGTERM))
        except OSError as error:
            say(f"could not start the job: {error}")
            self.finish(Ending(None, 1))
        self._conclude(status)

    @property
    def is_cancelled(self) -> bool:
        folders = (self.settings.folder, self.attempt.folder)
        return any(os.path.exists(f"{each}/cancelled") for each in folders)

    @property
    def restarts(self) -> int:
        return self.attempt.number - len(self.attempt.noted_so_far("moved"))

    def _note_logs(self) -> List[str]:
        """Returns each that is a file, and how much earlier attempts wrote in it."""
        paths = self.open_logs()
        for name, path in zip(("log", "error_log"), paths):
            self.attempt.note(name, path)
        files = [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
        sizes = [str(os.path.getsize(path)) for path in files]
        self.attempt.note("log_sizes", " ".join(sizes))  # where the last attempt's lines end
        return [word for pair in zip(files, sizes) for word in pair]

    def _prepare(self) -> Dict[str, str]:
        settings, attempt = self.settings, self.attempt
        self.work = os.environ.get("PWD") or os.getcwd()
        if os.path.islink(f"{settings.folder}/code"):
            self.work = f"{attempt.folder if settings.is_sweep else settings.folder}/work"
            work_folder.prepare(settings.folder, self.work, attempt)
        os.environ.pop("PROVISION_TASK", None)
        os.environ.update({} if self.task is None else {"PROVISION_TASK": self.task})
        environment = variables.job_environment(settings, attempt, self.work, self.restarts, self.nodes)
        environment.update(self.own_variables())
        # A script goes back there, and a sweep's task has a folder of its own.
        shared = f"{settings.folder}/work"
        for name in self.folder_variables if settings.is_sweep else ():
            for start in {shared, os.path.realpath(shared)}:
                if environment.get(name, "").startswith(start):
                    environment[name] = self.work + environment[name][len(start) :]
        if not settings.agent.get("shares_folder") and "WANDB_RUN_ID" not in environment:
            with suppress(OSError):
                environment = {**wandb_runs.resuming(self.work, attempt), **environment}
        exports = variables.session_lines(
            environment, attempt, not self.has_steps, self.session_variables(environment)
        )
        write_text(attempt / "variables", exports)
        attempt.note("host", os.uname().nodename)
        return environment

    def run_program(self, environment: Dict[str, str], logs: List[str]) -> int:
        agent = AgentProcess(self.settings, self.attempt, environment, "agent", [self.work, *logs])
        try:
            self.start_helpers(environment)
            deadline = time.monotonic() + PREFLIGHT_WAIT_S * bool(self.settings.agent.get("preflight"))
            while time.monotonic() < deadline and agent.keep_running() and not self._verdicts():
                time.sleep(0.1)
            self._heed_agent()
            if self.stopping:
                return STOPPED
            with staged_data(self.settings, self.attempt, self.work):
                return self.attend([f"{self.settings.folder}/job.sh"], environment, agent)
        finally:
            self.signals.listen()
            agent.stop()

    def attend(self, command: List[str], environment: Dict[str, str], agent: Optional[AgentProcess]) -> int:
        self.before_program()
        self.signals.listen()
        program = ProgramProcess(command, environment, self.attempt.path)
        started = time.monotonic()
        while not self.stopping and program.is_running:
            numbers = self.signals.wait(TICK_S)
            for number in numbers:
                self.on_signal(number, program)
            if not numbers:
                program.forget_signals()
            if agent:
                agent.keep_running()
            with suppress(OSError):  # a file system's hiccup is no reason to end the job
                self._look_after(program, time.monotonic() - started)
        # A scheduler clears up after its own jobs, and does it with more grace.
        if self.stopping or not self.has_steps:
            program.stop()
        return program.end()

    def _look_after(self, program: ProgramProcess, elapsed_s: float) -> None:
        self.keep_time(program)
        self._heed_agent()
        if 0 < self.settings.smoke_s <= elapsed_s:
            self.stopping = self.stopping or "COMPLETED"
        if self.warning.is_overdue and self.restarts < self.settings.requeues and program.is_running:
            self.stopping = self.stopping or "TIMEOUT"

    def warn(self) -> None:
        if self.settings.requeues and not self.warning.due_at:
            say(f"this attempt is about to end; sending SIG{self.settings.warning}")
            self.warning.begin()

    def _verdicts(self) -> List[str]:
        return names_in(self.attempt.path, "preflight-")

    def _heed_agent(self) -> None:
        if not self.stopping and self.attempt.has("stop"):
            self.stopping, rule = "CANCELLED", read_text(self.attempt / "stop").strip()
            self.attempt.note("stopped", rule)
            say(f"stopped by your rule: {rule}")
        for name in {*self._verdicts()} - self._heeded:
            self._heeded.add(name)
            verdict, *details = read_text(self.attempt / name).strip().split(" ", 2)
            if verdict == "bad":
                self._leave_bad_node(name.partition("-")[2], *details)

    def _leave_bad_node(self, node: str, gpus: str, reason: str) -> None:
        with suppress(OSError):
            make_private(f"{self.settings.root}/excluded")
            until, job = int(time.time()) + EXCLUDED_FOR_S, os.path.basename(self.attempt.folder)
            write_text(f"{self.settings.root}/excluded/{node}", f"{until} {reason} (job {job})")
        self.attempt.note("bad_node", node)
        self.attempt.note("bad_gpus", gpus)
        if len(self.attempt.noted_so_far("moved")) < MAX_MOVES and self.has_somewhere_else():
            self.stopping, self.move_reason = self.stopping or "MOVED", f"{node}: {reason}"
        else:
            say(f"on {node}, {reason}; there is nowhere else to go, so it runs here")

    def _conclude(self, returned: int) -> NoReturn:
        status, warning = exit_status(returned), self.warning
        if status:
            self._heed_agent()
        if self.stopping == "MOVED":
            say(f"moving off {self.move_reason}")
            self.attempt.note("moved", self.move_reason)
            self.attempt.note("end", "REQUEUED")
            self.run_again(elsewhere=True)
            self.finish(Ending("NODE_FAIL", 1))
        is_caught = bool(self.attempt.notes.get("warning_caught") or warning.is_caught)
        outcome = Outcome(
            status,
            self.ask_scheduler(),
            self.stopping,
            self.is_cancelled,
            is_caught,
            self.attempt.has("done"),
            is_caught and not status and trainer_has_finished(self.work, warning.due_at or 0),
            self.settings.requeues - self.restarts,
        )
        ending = decide(outcome)
        if is_caught and not (status or outcome.by_scheduler or outcome.by_us):
            self.attempt.note("exited_after_warning", "yes")
        if ending.requeues:
            say(f"queueing again ({self.restarts + 1} of {self.settings.requeues})")
            self.attempt.note("end", "REQUEUED")
            self.run_again(elsewhere=False)
        if ending.state == "TIMEOUT" and not outcome.by_scheduler:
            say("stopped DUE TO TIME LIMIT")
        elif not ending.state and 128 < status < 128 + signal.SIGSYS:
            say(f"the program ended with status {status} ({signal.Signals(status - 128).name})")
        is_settled = outcome.by_scheduler in ("CANCELLED", "TIMEOUT")
        self.finish(ending, returned if is_settled or ending.status == status else None)

    def record(self, ending: Ending) -> None:
        notes: Dict[str, object] = {"end": ending.state} if ending.state else {}
        if ending.status and not ending.state and self.attempt.is_disk_full():
            notes["disk_full"] = "yes"
        self.attempt.end(ending.status, notes)

    def finish(self, ending: Ending, returned: Optional[int] = None) -> NoReturn:
        """With the program's status, or minus its signal, the scheduler sees the supervisor end as the program did."""
        self.signals.listen()
        self.record(ending)
        if returned and returned < 0:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            with suppress(OSError):
                signal.signal(-returned, signal.SIG_DFL)
            os.kill(os.getpid(), -returned)
        sys.exit(ending.status if returned is None else returned)

    def open_logs(self) -> List[str]:
        """The paths of the output and of the errors."""
        raise NotImplementedError

    def await_start(self) -> None:
        raise NotImplementedError

    def on_signal(self, number: int, program: ProgramProcess) -> None:
        raise NotImplementedError

    def keep_time(self, program: ProgramProcess) -> None:
        raise NotImplementedError

    def has_somewhere_else(self) -> bool:
        raise NotImplementedError

    def run_again(self, elsewhere: bool) -> None:
        """Returns only if it cannot."""
        raise NotImplementedError

    def own_variables(self) -> Dict[str, str]:
        return {}

    def session_variables(self, environment: Dict[str, str]) -> Dict[str, str]:
        return {}

    def start_helpers(self, environment: Dict[str, str]) -> None:
        pass

    def before_program(self) -> None:
        pass

    def ask_scheduler(self) -> Optional[str]:
        """The state that it is ending the job in, if it is."""
        return None


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise Terminated
