"""What `report` says of a sweep, and of where a job came from."""

import pytest

from provision.cli.report_output import report_lines
from provision.cli.top_screen import ASCII
from provision.jobs.job import JobInfo
from provision.metrics.reports.packing import MAX_POINTS, MIN_CURVE_POINTS, curve_limit
from tests.reports import report_of, task_report


def text_of(reports):
    return "\n".join(report_lines(reports, ASCII, 120))


def sweep_of(folder, *runs):
    return [task_report(folder, at, {"lr": f"0.{at + 1}"}, steps=5, **run) for at, run in enumerate(runs)]


def test_advice_is_given_once_and_sized_for_the_task_that_needs_most(tmp_path):
    text = text_of(sweep_of(tmp_path, *({"memory_gib": each} for each in (4, 20, 7))))
    assert text.split()[:2] == ["TASK", "lr"] and "loss" in text.splitlines()[0]
    assert "All 3 tasks, such as task 1: It used at most 20.0 GiB" in text
    assert text.count("It used at most") == text.count("provision submit") == text.count("--mem 26G") == 1
    assert "4.0 GiB to 20.0 GiB of 64.0 GiB" in text


@pytest.mark.parametrize("other", [{"memory_gib": 50}, {"state": "RUNNING"}, {"state": "FAILED"}])
def test_a_sweep_does_not_shrink_while_another_task_may_need_its_size(tmp_path, other):
    text = text_of(sweep_of(tmp_path, {"memory_gib": 4}, other))
    assert "Task 0: It used at most 4.0 GiB" in text and "provision submit" not in text


def test_a_sweep_grows_for_one_task(tmp_path):
    text = text_of(sweep_of(tmp_path, {"memory_gib": 4}, {"memory_gib": 63, "state": "OUT_OF_MEMORY"}))
    assert "--mem 96G" in text and "1 completed, 1 out_of_memory" in text


def test_what_was_not_read_is_said_once(tmp_path):
    text = text_of([task_report(tmp_path, at, {"n": str(at)}, memory_gib=40) for at in range(7)])
    assert text.count("No training values") == 1 and "All 7 tasks: No training values" in text


def test_jobs_beside_a_sweep_share_its_table_and_a_lone_task_has_none(tmp_path):
    tasks, job = sweep_of(tmp_path, {}, {}), report_of(tmp_path, "solo-1", 100, [0.9], steps=5)
    lines = text_of([job, *tasks, tasks[0]]).splitlines()
    assert [line[:14].strip() for line in lines[:5]] == ["JOB", "solo-1", *(t.job.id for t in tasks), ""]
    assert text_of(tasks[:1]).startswith("sweep-1a2b3c_0 is COMPLETED")


@pytest.mark.parametrize(
    ("provenance", "said"),
    [
        (
            {"commit": "ab" * 20, "branch": "main", "dirty": True},
            "Commit abababababab on main, with uncommitted changes",
        ),
        ({"commit": None, "dirty": None, "gpu": "A100", "driver": "550.54"}, "Ran on A100, driver 550.54"),
        ({"env_version": "1f-2", "image": "sha256:1"}, "Environment 1f-2 Image sha256:1"),
    ],
)
def test_a_job_shows_what_is_known_of_its_provenance(tmp_path, monkeypatch, provenance, said):
    as_json = JobInfo.as_json
    monkeypatch.setattr(JobInfo, "as_json", lambda job: as_json(job) | {"provenance": provenance})
    assert text_of([report_of(tmp_path, "solo-1", 100, [0.9])]).split("\n\n")[1].split() == said.split()


def test_short_curves_leave_their_share_of_a_page_to_long_ones():
    assert curve_limit([MAX_POINTS] * 4, runs=4) is curve_limit([10] * 900, runs=300) is None
    assert curve_limit([*[10] * 100, *[MAX_POINTS] * 10], runs=10) == (MAX_POINTS - 1000) // 10
    assert curve_limit([9000] * MAX_POINTS, runs=1000) == MIN_CURVE_POINTS
