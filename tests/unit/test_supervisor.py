"""The supervisor's decisions."""

import json
import os

import pytest

from provision_agent.supervisor.attempt import Attempt
from provision_agent.supervisor.ending import Ending, Outcome, decide
from provision_agent.supervisor.schedulers import slurm_client as slurm
from provision_agent.supervisor.warning import trainer_has_finished
from provision_agent.supervisor.work_folder import WorkFolder

WARNED = {"caught_warning": True, "requeues_left": 1}
LAST_TRY = {"caught_warning": True}
MESSAGE = "JOB 7 ON n1 CANCELLED AT 2027-01-01T00:00:00 {}***"


@pytest.mark.parametrize(
    ("outcome", "ending"),
    [
        (Outcome(0), Ending(None, 0)),
        (Outcome(3, requeues_left=2), Ending(None, 3)),
        (Outcome(0, requeues_left=2), Ending(None, 0)),
        (Outcome(0, **WARNED), Ending("TIMEOUT", 124, True)),
        (Outcome(1, **WARNED), Ending("TIMEOUT", 1, True)),
        (Outcome(0, **LAST_TRY), Ending("TIMEOUT", 124)),
        (Outcome(0, says_done=True, **WARNED), Ending(None, 0)),
        (Outcome(2, says_done=True, **WARNED), Ending("TIMEOUT", 2, True)),
        (Outcome(0, trainer_finished=True, **LAST_TRY), Ending(None, 0)),
        (Outcome(0, "REQUEUED", trainer_finished=True, **WARNED), Ending("REQUEUED", 124)),
        (Outcome(0, by_us="TIMEOUT", trainer_finished=True, **WARNED), Ending("TIMEOUT", 124, True)),
        (Outcome(143, "PREEMPTED", requeues_left=1), Ending("PREEMPTED", 143, True)),
        (Outcome(143, "PREEMPTED"), Ending("PREEMPTED", 143)),
        (Outcome(0, is_cancelled=True, **WARNED), Ending("CANCELLED", 124)),
        (Outcome(0, is_cancelled=True), Ending(None, 0)),
        (Outcome(143, by_us="COMPLETED"), Ending("COMPLETED", 0)),
    ],
)
def test_how_it_ended_and_whether_it_runs_again(outcome, ending):
    assert decide(outcome) == ending


@pytest.mark.parametrize(
    ("job", "reason", "state"),
    [
        ({"JobState": "RUNNING", "Restarts": "0"}, "", None),
        ({"JobState": "COMPLETING", "Restarts": "0"}, "", "CANCELLED"),
        ({"JobState": "COMPLETING", "Reason": "TimeLimit"}, "", "TIMEOUT"),
        ({"JobState": "COMPLETING", "Restarts": "1"}, "", "REQUEUED"),
        ({"JobState": "COMPLETING", "Restarts": "1"}, "DUE TO PREEMPTION ", "PREEMPTED"),
        ({"JobState": "COMPLETING", "PreemptTime": "2027-01-01T00:00:00"}, "", "PREEMPTED"),
        ({}, "DUE TO TIME LIMIT ", "TIMEOUT"),
        ({}, "", None),
    ],
)
def test_slurms_ending(job, reason, state):
    assert slurm.slurms_ending(job, MESSAGE.format(reason), restarts=0) == state


def test_a_task_is_named_by_its_array():
    task = {"SLURM_JOB_ID": "70", "SLURM_ARRAY_JOB_ID": "70", "SLURM_ARRAY_TASK_ID": "0"}
    assert (slurm.job_reference(task), slurm.job_reference({"SLURM_JOB_ID": "70"})) == ("70_0", "70")
    assert slurm.log_path("/r/%A/%3a-100%%.%q", task) == "/r/70/000-100%.%q"


@pytest.mark.parametrize(
    ("steps", "is_finished"), [([], False), ([40], False), ([40, 100], True), ([100, 40], False)]
)
def test_only_the_newest_of_a_trainers_records_counts(write, tmp_path, steps, is_finished):
    os.utime(write("old/hpc_ckpt_1.ckpt", ""), (500, 500))
    for order, step in enumerate(steps):
        path = write(
            f"out/checkpoint-{step}/trainer_state.json", json.dumps({"global_step": step, "max_steps": 100})
        )
        os.utime(path, (1000 + order,) * 2)
    assert trainer_has_finished(str(tmp_path), 1000) is is_finished


def test_neither_the_code_nor_an_earlier_jobs_outputs_replace_a_log_that_is_open(tmp_path):
    files = {
        "snapshot/manifest.json": json.dumps({"files": {"err.log": "-0"}}),
        "snapshot/code/err.log": "sent",
        "old/work/out.log": "earlier",
        "old/work/model.pt": "weights",
        "old/work.ready": "",
        "old/work.given": "{}",
        "new/work/out.log": "own",
        "new/work/err.log": "own",
        "new_1/attempt-0/notes": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    work, attempt = tmp_path / "new/work", Attempt(str(tmp_path / "new_1"), 0)
    attempt.note("log", work / "out.log")
    attempt.note("error_log", work / "err.log")
    plan = dict.fromkeys(("project", "record", "shared"), str(tmp_path / "none"))
    plan |= {"from": str(tmp_path / "old/work"), "subfolder": ".", "datasets": {}}
    WorkFolder(str(work), plan | {"pulled": [], "empty_folders": []}).fill(str(tmp_path / "snapshot/code"))
    found = {each.name: each.read_text() for each in work.iterdir()}
    assert found == {"out.log": "own", "err.log": "own", "model.pt": "weights"}
