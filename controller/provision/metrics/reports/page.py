"""The report as one page that needs nothing else. Its data is JSON, which the script puts on the page as text."""

import base64
import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from provision.core import records
from provision.core.home import state_folder
from provision.core.safe_text import slug
from provision.jobs.parameters import without_secrets
from provision.metrics.curves import Curve
from provision.metrics.notices import as_lines
from provision.metrics.reports.packing import PackedColumns, curve_limit
from provision.metrics.reports.page_table import rows_data, table_data
from provision.metrics.reports.report import Report, table_of
from provision.metrics.reports.sweeps import SweepReport, by_sweep
from provision.metrics.reports.usage import rates_of
from provision.metrics.runs.table import RunTable
from provision_agent.training.progress import main_loss
from provision_agent.training.reader import COUNTERS

REFRESH_S = 15
# A metric, its chart's title and unit, and what turns its values into that unit.
_RESOURCES = {
    "gpu_utilization_ratio": ("GPU utilisation", "%", 100),
    "gpu_memory_used_bytes": ("GPU memory", "GiB", 2**-30),
    "gpu_power_watts": ("GPU power", "W", 1),
    "job_cpu_seconds_total": ("CPU", "cores", 1),
    "job_memory_used_bytes": ("Memory", "GiB", 2**-30),
    "gpu_temperature_celsius": ("GPU temperature", "°C", 1),
    "gpu_tensor_active_ratio": ("Tensor cores", "%", 100),
    "training_steps_per_second": ("Step rate", "steps/s", 1),
}
_FOLDER = Path(__file__).parent
_HTML, _STYLE = ((_FOLDER / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css"))
_SCRIPT = '"use strict";\n' + "".join(
    (_FOLDER / "scripts" / f"{name}.js").read_text(encoding="utf-8")
    for name in ("text", "view", "curves", "chart", "cursor", "table", "cards", "page")
)


class _Line(NamedTuple):
    chart: tuple[str, str, str]  # its group, title and unit
    label: str
    curve: Curve
    scale: float = 1


def render(reports: Sequence[Report], refreshes: bool = False) -> str:
    groups = by_sweep(reports)
    reports = [run for each in groups for run in (each.tasks if isinstance(each, SweepReport) else [each])]
    sweeps = [each for each in groups if isinstance(each, SweepReport)]
    table, as_tasks = table_of(reports), bool(sweeps) and len(groups) == 1
    # A task's own line would size the whole sweep by that task.
    in_sweeps = {task.job.id for each in sweeps for task in each.tasks}
    data = {
        "title": f"{len(reports)} runs compared"
        if groups[1:]
        else sweeps[0].id
        if sweeps
        else reports[0].job.id,
        "made": time.strftime("%Y-%m-%d %H:%M"),
        "refresh_s": REFRESH_S if refreshes else None,
        "runs": [
            _card(each, each.job.id in in_sweeps) | row
            for each, row in zip(reports, rows_data(table, as_tasks), strict=True)
        ],
        "sweeps": [
            each.as_json() | {"headline": each.headline, "submit": _submit_line(each)} for each in sweeps
        ],
        **table_data(table, as_tasks),
        **_charts(reports, table),
    }
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    page = _HTML.replace("{digest}", digest).replace("{style}", _STYLE).replace("{script}", _SCRIPT)
    return page.replace("{data}", json.dumps(data).replace("<", "\\u003c"))


def _charts(reports: Sequence[Report], table: RunTable) -> dict[str, Any]:
    lines = [[*_lines(report)] for report in reports]
    limit = curve_limit((len(line.curve.values) for own in lines for line in own), len(reports))
    columns, charts = PackedColumns(limit), defaultdict(list)
    for run, report in enumerate(reports):
        start = min(
            (curve.times[0] for curve in (*report.training.values(), *report.system.values())), default=0
        )
        for line in lines[run]:
            charts[line.chart].append(
                {"run": run, "label": line.label, **columns.add(line.curve, start, line.scale)}
            )
    places, loss = {name: at for at, name in enumerate(table.value_names)}, main_loss(table.value_names)
    ordered = sorted(
        charts,
        key=lambda chart: (chart[1] != loss, places[chart[1]]) if chart[0] == "Training" else (True, 0),
    )
    return {
        "charts": [
            {"group": chart[0], "title": chart[1], "unit": chart[2], "lines": charts[chart]}
            for chart in ordered
        ],
        "columns": [*columns.packed],
        "most_points": limit,
    }


def _lines(report: Report) -> Iterator[_Line]:
    for name, curve in report.training.items():
        if name not in COUNTERS:
            yield _Line(("Training", name, ""), "", curve)
    nodes = len({series.node for series in report.system})
    for name, (title, unit, scale) in _RESOURCES.items():
        for series, curve in (pair for pair in report.system.items() if pair[0].name == name):
            gpu = series.label("gpu")
            label = " ".join(filter(None, [series.node * (nodes > 1), gpu and f"GPU {gpu}"]))
            yield _Line(
                ("Resources", title, unit),
                label,
                rates_of(curve) if name.endswith("_total") else curve,
                scale,
            )


def _submit_line(report: Report | SweepReport) -> str | None:
    return report.submit_line and without_secrets(report.submit_line)


def _card(report: Report, is_in_sweep: bool) -> dict[str, Any]:
    job, facts = report.job, report.facts()
    swept = " ".join(
        f"{name}={value}" for name, value in report.run.parameters.items() if name in (job.point or {})
    )
    used = [job.notes.get("node"), *{gpu.model for gpu in report.usage.gpus}]
    hardware = [each for each in used if each and each not in dict(facts).get("Ran on", "")]
    where = [report.cluster, *hardware, swept]
    return {
        "id": job.id,
        "name": job.record["name"],
        "state": job.state,
        "where": " \u00b7 ".join(filter(None, where)),
        "command": without_secrets(job.record["command"]),
        "meters": [asdict(meter) for meter in report.meters()],
        "facts": facts,
        "summary": None if report.advice else report.summary,
        "is_good": report.verdict == "nothing_to_change",
        "advice": [asdict(each) for each in report.advice],
        "notices": as_lines(report.notices),
        "submit": None if is_in_sweep else _submit_line(report),
    }


def live_page(job_id: str) -> Path:
    """Where `dashboard` keeps a job's page. The daemon rewrites it for as long as a `.live` file stands beside it."""
    return state_folder() / "reports" / f"{slug(job_id)}.html"


def write_live_page(reports: Sequence[Report], job_id: str, refreshes: bool) -> Path:
    path = live_page(job_id)
    records.replace_file(path, render(reports, refreshes))
    path.with_suffix(".live").touch() if refreshes else path.with_suffix(".live").unlink(missing_ok=True)
    return path
