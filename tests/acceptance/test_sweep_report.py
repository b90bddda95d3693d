"""A real sweep on this machine: its report, and its names in Grafana's queries."""

import time
from pathlib import Path

from tests.acceptance.local import here, losses  # noqa: F401
from tests.dashboards import answer, dashboards, panels
from tests.lab.machines import wait_until


def test_a_sweeps_report_has_every_task_with_its_parameters_and_loss(here):  # noqa: F811
    sizes = ",".join(map(str, range(26)))
    job = here.submit("--no-monitor", "--sweep", f"size={sizes}", script="echo step=1 loss=$SWEEP_SIZE.5")
    here.laptop.json("wait", job)
    found = here.laptop.json("report", job, "--html")
    assert [(run["parameters"]["size"], run["last"]["loss"]) for run in found["runs"]] == [
        (str(size), size + 0.5) for size in range(26)
    ]
    assert found["job"] == f"{job}_0" and len(found["jobs"]) == 26 and found["sweeps"][0]["job"] == job
    assert '"label": "size=25"' in Path(found["html"]).read_text(encoding="utf-8")
    lines = here.laptop.run("report", job).stdout.splitlines()
    last = dict(zip(lines[0].split(), lines[26].split(), strict=True))
    assert last.items() >= {"TASK": "25", "size": "25", "STATE": "COMPLETED", "loss": "25.5"}.items()
    assert lines[28] == f"{job}, 26 tasks: 26 completed." and len(lines) < 40


def test_grafanas_queries_name_runs_by_their_parameters(here):  # noqa: F811
    script = "for step in 1 2 3 4 5 6 7; do echo step=$step loss=0.$step; sleep 1; done"
    sweep = here.submit("--sweep", 'lr=0.1,a"}$b', "--sweep", "api_key=hunter2hunter2", script=script)
    plain = here.submit(script=script)
    for job in (f"{sweep}_0", f"{sweep}_1", plain):
        wait_until(lambda job=job: "0.7" in losses(here.laptop, job), f"the last loss of {job}")
    url, values = (
        here.laptop.json("status")["prometheus_url"],
        {"cluster": ".+", "job": ".+", "metric": "loss"},
    )
    targets = {panel["title"]: panel["targets"] for panel in panels(dashboards()["runs"])}

    def labels(target, name):
        return {each["job_id"]: each.get(name) for each, _ in answer(url, target, values, time.time() + 5)}

    parameters = {f"{sweep}_0": "lr=0.1", f"{sweep}_1": 'lr=a"}$b', plain: None}
    assert labels(targets["Runs"][0], "parameters") == parameters
    for target in (*targets["$metric against the step"], *targets["$metric"]):
        assert labels(target, "run") == {
            job: f"{text} {job}" if text else job for job, text in parameters.items()
        }
