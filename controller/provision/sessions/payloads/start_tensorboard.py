"""TensorBoard on a Unix socket: over the folder that is named, or else over what every job has written."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from announcing import ROOT, announce, private_folder
from tensorboard import program
from werkzeug.serving import make_server

MAX_FOLDERS = 2000  # in one job
RESCAN_S = 20

private = private_folder()
runs, address = private / "runs", str(private / "socket")
runs.mkdir()


def link_event_files(top: Path, name: str) -> None:
    """TensorBoard would follow a job's links, and crawl its data sets."""
    for _, (folder, _, files) in zip(range(MAX_FOLDERS), os.walk(top)):
        for file in (file for file in files if "tfevents" in file):
            link = runs / name / Path(folder).relative_to(top) / file
            with suppress(OSError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(Path(folder, file))


def scan(ended: set[Path]) -> None:
    for job in set(ROOT.glob("jobs/*")) - ended:
        attempts = list(job.glob("attempt-*"))
        if attempts and all(
            (each / "exit").exists() and time.time() - each.stat().st_mtime > 3600 for each in attempts
        ):
            ended.add(job)
        link_event_files(job / "work", job.name)
    for project in ROOT.glob("projects/[!.]*"):
        link_event_files(project, project.name)


def keep_scanning(ended: set[Path]) -> None:
    while True:
        time.sleep(RESCAN_S)
        with suppress(OSError):
            scan(ended)


def serve(app: Any, flags: Any) -> None:
    """Never returns to TensorBoard, whose next step needs a port."""
    server = make_server(f"unix://{address}", 0, app, threaded=True)
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    announce(address, "/")
    server.serve_forever()


if not sys.argv[1:]:
    seen: set[Path] = set()
    scan(seen)
    threading.Thread(target=keep_scanning, args=[seen], daemon=True).start()
board = program.TensorBoard(server_class=serve)
# The fast loader is a second server, on a port that is open to every user of the node.
board.configure(["tensorboard", f"--logdir={[*sys.argv[1:], runs][0]}", "--load_fast=false"])
sys.exit(board.main())
