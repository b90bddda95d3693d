"""An attempt under Slurm, which takes the supervisor for the user's batch script."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Dict, List, Optional, Set

from ..attempt import Attempt
from ..base import Supervisor
from ..ending import STOPPED, Ending
from ..files import read_text, say, write_json, write_text
from ..program import ProgramProcess
from ..settings import SupervisorSettings
from . import slurm_client as slurm
from .slurm_client import is_preempted, slurms_ending

LOG_TAIL_BYTES, AGENTS_STOP_WAIT_S = 100_000, 7


class SlurmSupervisor(Supervisor):
    has_steps, folder_variables = True, ("SLURM_SUBMIT_DIR",)

    def __init__(self, settings: SupervisorSettings, given: Dict[str, str]) -> None:
        if os.environ.get("PROVISION_SPOOL", "").startswith(settings.folder):
            say(f"run.sh runs only as the job that provision submitted; submit {settings.folder}/job.sh")
            sys.exit(1)
        task = os.environ["SLURM_ARRAY_TASK_ID"] if settings.tasks else None
        super().__init__(settings, task, int(os.environ.get("SLURM_RESTART_COUNT", 0)))
        self._slurm, self.nodes = slurm.SlurmClient(), int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
        self._slurms_log = os.readlink("/proc/self/fd/2")
        self._earlier_bytes = os.path.getsize(self._slurms_log) if os.path.isfile(self._slurms_log) else 0
        self._ending: Optional[str] = None
        self._is_preempted, self._is_requeue_off = False, False
        self._listener: Optional[subprocess.Popen[bytes]] = None
        self._agents: Optional[subprocess.Popen[bytes]] = None

    def open_logs(self) -> List[str]:
        for descriptor, pattern in enumerate(self.settings.own_logs, start=1):
            path = slurm.log_path(pattern, os.environ)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "ab") as log:
                os.dup2(log.fileno(), descriptor)
        return [os.readlink(f"/proc/self/fd/{descriptor}") for descriptor in (1, 2)]

    def own_variables(self) -> Dict[str, str]:
        """Or --export=NONE hides the environment from srun."""
        is_hidden = self.settings.exports_all and "SLURM_EXPORT_ENV" in os.environ
        return {"SLURM_EXPORT_ENV": "ALL"} if is_hidden else {}

    def await_start(self) -> None:
        number = os.environ["SLURM_JOB_ID"]
        self.attempt.note("node", os.environ.get("SLURM_JOB_NODELIST") or os.uname().nodename)
        self.attempt.note("slurm_id", os.environ.get("SLURM_ARRAY_JOB_ID", number))
        self.attempt.note("slurm_job_id", number)
        before = Attempt(self.attempt.folder, self.attempt.number - 1).notes
        was_warned, allowed = before.get("warning_caught"), self.settings.requeues
        # Only where Slurm would not have its requeues switched off.
        if 0 < allowed < self.restarts and was_warned and before.get("end") == "REQUEUED":
            say(f"stopped DUE TO TIME LIMIT: it has requeued itself, and --requeue allows {allowed}")
            self.finish(Ending("TIMEOUT", STOPPED))

    def run_program(self, environment: Dict[str, str], logs: List[str]) -> int:
        if not self.settings.on_each_node:
            try:
                return super().run_program(environment, logs)
            finally:
                self._stop_helpers()
        write_json(self.attempt / "logs.json", {"logs": logs})
        cpus = int(environment.get("SLURM_CPUS_PER_TASK", 0)) * self.settings.tasks_per_node
        options = ["--kill-on-bad-exit=1", *([f"--cpus-per-task={cpus}"] if cpus else [])]
        status = self.attend(self._on_every_node("node", options), slurm.step_environment(environment), None)
        return status or int(read_text(self.attempt / "failed") or 0)

    def _on_every_node(self, role: str, options: List[str]) -> List[str]:
        shape = [f"--nodes={self.nodes}", f"--ntasks={self.nodes}", "--ntasks-per-node=1", "--export=ALL"]
        start = ["bash", f"{self.settings.folder}/run.sh", f"role={role}"]
        return ["srun", *shape, *self.settings.step_options, *options, *start]

    def start_helpers(self, environment: Dict[str, str]) -> None:
        listens = self.settings.requeues and not self.settings.makes_steps
        version = slurm.version() if listens or self.nodes > 1 else []
        # As the grace before a preemption begins, Slurm signals a job's steps and nothing else.
        if listens:
            options = ["--nodes=1", "--ntasks=1", "--job-name=provision"]
            options += ["--overlap"] if version >= [20, 11] else []
            self._listener = _start_step(["srun", *options, *self.settings.step_options, "cat"], environment)
        # Before 22.05 a step for the other nodes' agents would hold their GPUs.
        if self.nodes > 1 and version >= [22, 5]:
            options = ["--overlap", "--quiet", "--mpi=none", "--cpu-bind=none", "--job-name=provision-agent"]
            self._agents = _start_step(self._on_every_node("agent", options), environment)

    def _stop_helpers(self) -> None:
        for step in filter(None, (self._listener, self._agents)):
            with suppress(subprocess.TimeoutExpired):
                step.communicate(timeout=AGENTS_STOP_WAIT_S if step is self._agents else 0.01)

    def before_program(self) -> None:
        """Lightning requeues itself, and has to be refused once the job's requeues are used up."""
        if 0 < self.settings.requeues <= self.restarts:
            self._slurm.update("Requeue=0")
            self._is_requeue_off = True

    def on_signal(self, number: int, program: ProgramProcess) -> None:
        if number == signal.SIGUSR1 and self.settings.requeues:
            self.warn()
            return
        if not self.settings.on_each_node:
            program.relay(number)
        is_preemption = number == signal.SIGTERM and self.ask_scheduler() == "PREEMPTED"
        if is_preemption and self.settings.warning != "TERM":
            self.warn()
        # srun would kill the step at a TERM, and Slurm signals the steps of a job that is ending itself.
        if self.settings.on_each_node and not self._ending and number != signal.SIGCONT:
            self._slurm.signal_steps(str(number))

    def keep_time(self, program: ProgramProcess) -> None:
        if self._listener and self._listener.poll() is not None:
            self._listener = None
            self._is_preempted = is_preempted(self._slurm.fields())
            if self._is_preempted:
                self.warn()
        if not self.settings.on_each_node:
            self.warning.deliver(program)
        is_for_others = self.settings.on_each_node or (self.warning.is_for_steps and self.nodes > 1)
        if self.warning.due_at and is_for_others and not self.attempt.has("warned"):
            write_text(self.attempt / "warned", "")
            if not (self.settings.on_each_node or self._agents):  # nothing of ours runs on the other nodes
                self._slurm.signal_steps(self.settings.warning)

    def ask_scheduler(self) -> Optional[str]:
        may_be_ending = self.signals.has_had_any or self.settings.requeues or self._slurms_message()
        if may_be_ending and not self._ending:
            fields = self._slurm.fields()
            self._is_preempted = self._is_preempted or is_preempted(fields)
            self._ending = slurms_ending(fields, self._slurms_message(), self.attempt.number)
            if self._ending:  # now, since KILL may follow
                self.attempt.note("end", self._ending)
                self.attempt.note("ended", int(time.time()))
        return self._ending or ("PREEMPTED" if self._is_preempted and self.settings.requeues else None)

    def _slurms_message(self) -> str:
        with suppress(OSError), open(self._slurms_log, "rb") as log:
            log.seek(max(self._earlier_bytes, os.fstat(log.fileno()).st_size - LOG_TAIL_BYTES))
            pattern = "JOB {} ON .* CANCELLED AT .*".format(os.environ["SLURM_JOB_ID"])
            return str(["", *re.findall(pattern, os.fsdecode(log.read(LOG_TAIL_BYTES)))][-1])
        return ""

    def _nodes_to_avoid(self, fields: Dict[str, str]) -> Set[str]:
        return self._slurm.nodes_in(fields.get("ExcNodeList")) | {*self.attempt.noted_so_far("bad_node")}

    def has_somewhere_else(self) -> bool:
        fields = self._slurm.fields()
        if "ReqNodeList" in fields or not (fields.get("Requeue") == "1" or self._is_requeue_off):
            return False
        others = self._slurm.working_nodes(self.settings.gpu_type) - self._nodes_to_avoid(fields)
        return len(others) >= self.nodes

    def run_again(self, elsewhere: bool) -> None:
        """Only a waiting job's nodes can be changed, and this one has a few seconds to live once it is waiting."""
        fields = self._slurm.fields() if elsewhere else {}
        # Its list may be what keeps it off smaller GPUs, so that is only ever added to.
        avoid = (
            {*self.attempt.noted_so_far("bad_node"), fields.get("ExcNodeList", "")} - {""}
            if fields
            else set()
        )
        if elsewhere and self._is_requeue_off:
            self._slurm.update("Requeue=1")
        if self._slurm.requeue():  # otherwise Slurm may have done it already
            if avoid:
                self._slurm.update("ExcNodeList=" + ",".join(sorted(avoid)))
            self.finish(Ending("REQUEUED", STOPPED))


def _start_step(command: List[str], environment: Dict[str, str]) -> "subprocess.Popen[bytes]":
    """It ends when its input closes."""
    nothing = subprocess.DEVNULL
    return subprocess.Popen(
        command,
        env=slurm.step_environment(environment),
        stdin=subprocess.PIPE,
        stdout=nothing,
        stderr=nothing,
        preexec_fn=os.setpgrp,
    )
