"""python -m provision_agent [SUPERVISOR_PID [WORK_FOLDER [LOG OFFSET]...]]: beside a job, or else on a node."""

from __future__ import annotations

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from provision_agent.hardware_note import HardwareNote
from provision_agent.spool import FOLDER_VARIABLE
from provision_agent.supervisor.schedulers import node_name
from provision_agent.training.reader import Tail
from provision_agent.watch import JobAgent, NodeAgent


def serve(watch: NodeAgent, folder: str) -> None:
    from provision_agent.serving import Page

    host, port = watch.settings["serve"]
    training = watch.training.latest if isinstance(watch, JobAgent) else dict
    page = Page(node_name(), watch.settings.get("dcgm", False), training)
    Path(folder).with_name("serving").write_text(f"{host}:{page.serve(host, port)}\n")
    also = watch.on_reading

    def on_reading(tables: list[Any]) -> None:
        also(tables)
        page.update(tables)

    watch.on_reading = on_reading


def main(arguments: list[str]) -> None:
    folder, settings = os.environ[FOLDER_VARIABLE], json.loads(os.environ["PROVISION_AGENT"])
    if arguments:
        logs = [Tail(path, int(offset)) for path, offset in zip(arguments[2::2], arguments[3::2])]
        work = arguments[1] if arguments[1:] else None
        watch: NodeAgent = JobAgent(folder, settings, int(arguments[0]), logs, work)
        if work:  # one node's agent, since two must not write one file
            watch.on_reading = HardwareNote(Path(folder).parent).take
        stop = sys.stdin.fileno()
    else:
        watch = NodeAgent(folder, settings)
        stop, ask_to_stop = os.pipe()
        signal.signal(signal.SIGTERM, lambda *_: os.write(ask_to_stop, b"."))
    if settings.get("serve"):
        watch.attempt("serve", lambda: serve(watch, folder))
    watch.run(stop)


main(sys.argv[1:])
