"""Has wandb go on with the run of a job's earlier attempt."""

import glob
import os
import re
from itertools import islice
from typing import Dict

from .attempt import Attempt

DEPTH = 5  # as under Hydra's outputs/DATE/TIME/
MAX_FOLDERS, MAX_ENTRIES = 200, 2000  # at each depth, and in each folder: a data set may be among them


def resuming(work: str, attempt: Attempt) -> Dict[str, str]:
    """Only where it has made one run: under one id, a job's folds would become one run too."""
    if not attempt.number:
        return {}
    began = min(map(int, attempt.noted_so_far("began")), default=0)
    ids, level = set(), [work]
    for _ in range(DEPTH):
        for folder in level:
            for path in glob.glob(f"{glob.escape(folder)}/wandb/*run-*/run-*.wandb"):
                if os.path.getmtime(path) >= began:  # or it came with --from
                    ids.add(re.sub(r"^run-|\.wandb$", "", os.path.basename(path)))
        below = (each for folder in level for each in islice(os.scandir(folder), MAX_ENTRIES))
        level = [*islice((each.path for each in below if each.is_dir(follow_symlinks=False)), MAX_FOLDERS)]
    return {"WANDB_RUN_ID": ids.pop(), "WANDB_RESUME": "allow"} if len(ids) == 1 else {}
