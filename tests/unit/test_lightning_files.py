"""The order of rows in Lightning's files, which have no times."""

import os
import time

from provision_agent.training.files import JobFiles
from provision_agent.training.lightning import LightningReader


def test_a_resumed_trainers_rows_follow_those_of_the_one_before(tmp_path):
    now, runs = time.time(), [range(4, 60, 5), range(44, 80, 5)]
    for version, steps in enumerate(runs):
        path = tmp_path / f"version_{version}/metrics.csv"
        path.parent.mkdir()
        path.write_text("loss,step\n" + "".join(f"0.5,{step}\n" for step in steps))
        os.utime(path, (now, now - 1 + version / 10))
    read = LightningReader(JobFiles([str(tmp_path)], since=now - 60)).read(is_last=True)
    assert [values["step"] for _, values, _ in read] == [*runs[0], *runs[1]]
