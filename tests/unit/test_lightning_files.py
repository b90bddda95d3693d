"""The order of rows in Lightning's files, which have no times."""

import json
import os
import time

import pytest

from provision_agent.training.files import EARLY_SEARCHES_S, JobFiles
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


@pytest.mark.parametrize("early_searches_s", [EARLY_SEARCHES_S, 0])
@pytest.mark.parametrize("is_shared", [False, True])
def test_a_trainer_that_ended_between_two_looks_comes_before_the_next(
    tmp_path, monkeypatch, is_shared, early_searches_s
):
    monkeypatch.setattr("provision_agent.training.files.EARLY_SEARCHES_S", early_searches_s)
    now, runs, logs = time.time(), [range(4, 60, 5), range(44, 80, 5)], [str(tmp_path / "logs")]
    paths = [tmp_path / f"logs/version_{version}/metrics.csv" for version in range(2)]
    reader = LightningReader(JobFiles([] if is_shared else logs, now - 60, logs if is_shared else []))

    def look(told):
        state = {"files": [*map(str, told)], "time": now, "done": 0.5}
        (tmp_path / "lightning.json").write_text(json.dumps(state))
        reader.heed_trainer(tmp_path)
        return [values["step"] for _, values, _ in reader.read(is_last=False)]

    assert look(paths[:1] if is_shared else []) == []
    for version, (path, steps) in enumerate(zip(paths, runs, strict=True)):
        path.parent.mkdir(parents=True)
        path.write_text("loss,step\n" + "".join(f"0.5,{step}\n" for step in steps))
        os.utime(path, (now, now - 1 + version / 10))
    assert look(paths[1:]) == [*runs[0], *runs[1]]
