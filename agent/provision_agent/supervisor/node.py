"""One node's part of a job on several, as a task of one step."""

import os
import select
import sys
from contextlib import suppress

from .agent_process import AgentProcess
from .attempt import Attempt
from .base import TICK_S
from .ending import exit_status
from .files import read_json, write_text
from .program import ProgramProcess
from .schedulers import told
from .settings import SupervisorSettings
from .signals import SignalQueue, ignore_all
from .staging import staged_data
from .warning import EndWarning


def watch_node(settings: SupervisorSettings) -> None:
    """Beside the tasks that a script starts itself: an agent, and someone to warn them."""
    ignore_all()
    attempt = _attempt()
    if attempt.notes.get("host") != os.uname().nodename:
        agent = AgentProcess(settings, attempt, dict(os.environ), "agent-" + told("node_rank"), [])
        warning = EndWarning(settings, attempt, has_steps=True)
        while not select.select([sys.stdin], [], [], 2 * TICK_S)[0]:
            if settings.requeues and attempt.has("warned"):
                warning.begin()
                warning.deliver(None)
        agent.stop()


def run_on_node(settings: SupervisorSettings) -> None:
    attempt, signals, rank = _attempt(), SignalQueue(), told("node_rank")
    work, is_first = os.environ["PROVISION_WORK"], rank == "0"
    environment = {**os.environ, "NODE_RANK": rank}
    if settings.gpus <= 1:
        environment.update(RANK=rank, LOCAL_RANK="0")
    warning = EndWarning(settings, attempt, has_steps=True)
    with staged_data(settings, attempt, work, restores_links=is_first):
        words = [work, *read_json(attempt / "logs.json")["logs"]] if is_first else []
        agent = AgentProcess(settings, attempt, environment, "agent" if is_first else f"agent-{rank}", words)
        program = ProgramProcess([f"{settings.folder}/job.sh"], environment, attempt.path)
        while program.is_running:
            numbers = signals.wait(TICK_S)
            for number in numbers:
                program.relay(number)
            if not numbers:
                program.forget_signals()
            agent.keep_running()
            if settings.requeues and attempt.has("warned"):
                warning.begin()
                warning.deliver(program)
        status = exit_status(program.end())
        agent.stop()
    # A step ends the other nodes at the first failure, and they may still be saving.
    if status and warning.is_caught:
        with suppress(OSError):
            write_text(attempt / "failed", str(status))
            status = 0
    sys.exit(status)


def _attempt() -> Attempt:
    return Attempt.at(os.path.dirname(os.environ["PROVISION_SPOOL"]))
