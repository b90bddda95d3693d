"""What a run.sh is started for: a job, a task of an array, or one node's part of a job."""

import os

from .bare_job import BareJob
from .files import read_json
from .node import run_on_node, watch_node
from .processes import rename_this_process
from .settings import FILE, Settings
from .slurm_job import SlurmJob


def main(job_folder: str, locale: str, *words: str) -> None:
    """`locale` is empty, or = and the LC_CTYPE that Python may have replaced. The words are NAME=VALUE."""
    rename_this_process()
    os.environ.pop("LC_CTYPE", None)
    os.environ.update({"LC_CTYPE": locale[1:]} if locale else {})
    settings = Settings(**read_json(os.path.join(job_folder, FILE))["settings"])
    given = dict(word.split("=", 1) for word in words)
    if "role" in given:
        {"node": run_on_node, "agent": watch_node}[given["role"]](settings)
    elif settings.under_slurm:
        SlurmJob(settings).run()
    else:
        BareJob(settings, given.get("task"), int(given.get("attempt", 0))).run()
