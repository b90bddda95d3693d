"""What a run.sh is started for: a job, a task of an array, or one node's part of a job."""

import os

from .files import read_json
from .node import run_on_node, watch_node
from .processes import rename_this_process
from .schedulers.registry import SUPERVISORS
from .settings import FILE, SupervisorSettings


def main(job_folder: str, locale: str, *words: str) -> None:
    """`locale` is empty, or = and the LC_CTYPE that Python may have replaced. The words are NAME=VALUE."""
    rename_this_process()
    os.environ.pop("LC_CTYPE", None)
    os.environ.update({"LC_CTYPE": locale[1:]} if locale else {})
    settings = SupervisorSettings(**read_json(os.path.join(job_folder, FILE))["settings"])
    given = dict(word.split("=", 1) for word in words)
    if "role" in given:
        {"node": run_on_node, "agent": watch_node}[given["role"]](settings)
    else:
        SUPERVISORS[settings.scheduler](settings, given).run()
