"""A real sweep on this machine: its report, and its names in Grafana's queries."""

from pathlib import Path

from tests.acceptance.local import here  # noqa: F401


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
    assert lines[26].split()[:4] == ["25", "25", "COMPLETED", "25.5"]
    assert lines[28] == f"{job}, 26 tasks: 26 completed." and len(lines) < 40
