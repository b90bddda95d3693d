"""The report as one page that needs nothing else. Its data is JSON, which the script puts on the page as text."""

import base64
import hashlib
import json
import time
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from provision.core import records
from provision.core.home import state_folder
from provision.core.safe_text import slug
from provision.metrics.curves import Curve
from provision.metrics.notices import as_lines
from provision.metrics.reports.report import Report
from provision.metrics.reports.usage import rates_of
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
_HTML, _STYLE, _SCRIPT = (
    Path(__file__).with_name(f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
)


class _Columns:
    """Packed numbers. Curves of one run mostly share their times and steps, which are then kept once."""

    def __init__(self) -> None:
        self.packed: dict[str, int] = {}

    def add(self, numbers: Iterable[float], kind: str = "f") -> int:
        packed = kind + base64.b64encode(array(kind, numbers)).decode()
        return self.packed.setdefault(packed, len(self.packed))

    def of_curve(self, curve: Curve, start: float, scale: float = 1) -> dict[str, int | None]:
        steps = curve.steps
        return {
            "time": self.add([moment - start for moment in curve.times]),
            "step": self.add(steps, "f" if max(steps) < 1 << 24 else "d") if steps else None,
            "value": self.add(curve.values if scale == 1 else [value * scale for value in curve.values]),
        }


def render(reports: Sequence[Report], refreshes: bool = False) -> str:
    columns = _Columns()
    charts: dict[tuple[str, str, str], list[dict[str, Any]]] = defaultdict(list)
    for run, report in enumerate(reports):
        curves = [*report.training.values(), *report.system.values()]
        start = min((curve.times[0] for curve in curves), default=0)
        loss, names = main_loss(report.training), report.training.keys() - {*COUNTERS}
        for name in sorted(names, key=lambda name: (name != loss, "loss" not in name, name)):
            line = columns.of_curve(report.training[name], start)
            charts["Training", name, ""].append({"run": run, "label": "", **line})
        nodes = len({series.node for series in report.system})
        for name, (title, unit, scale) in _RESOURCES.items():
            for series, curve in (pair for pair in report.system.items() if pair[0].name == name):
                gpu = series.label("gpu")
                label = " ".join(filter(None, [series.node * (nodes > 1), gpu and f"GPU {gpu}"]))
                line = columns.of_curve(rates_of(curve) if name.endswith("_total") else curve, start, scale)
                charts["Resources", title, unit].append({"run": run, "label": label, **line})
    data = {
        "made": time.strftime("%Y-%m-%d %H:%M"),
        "refresh_s": REFRESH_S if refreshes else None,
        "runs": [_run(report) for report in reports],
        "charts": [
            {"group": group, "title": title, "unit": unit, "lines": lines}
            for (group, title, unit), lines in charts.items()
        ],
        "columns": [*columns.packed],
    }
    digest = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    page = _HTML.replace("{digest}", digest).replace("{style}", _STYLE).replace("{script}", _SCRIPT)
    return page.replace("{data}", json.dumps(data).replace("<", "\\u003c"))


def _run(report: Report) -> dict[str, Any]:
    job = report.job
    swept = " ".join(f"{name}={value}" for name, value in (job.point or {}).items())
    where = [report.cluster, job.notes.get("node"), *{gpu.model for gpu in report.usage.gpus}, swept]
    return {
        "id": job.id,
        "name": job.record["name"],
        "state": job.state,
        "where": " \u00b7 ".join(filter(None, where)),
        "command": job.record["command"],
        "meters": [asdict(meter) for meter in report.meters()],
        "summary": None if report.advice else report.summary,
        "is_good": report.verdict == "nothing_to_change",
        "advice": [asdict(each) for each in report.advice],
        "notices": as_lines(report.notices),
        "submit": report.submit_line,
    }


def live_page(job_id: str) -> Path:
    """Where `dashboard` keeps a job's page. The daemon rewrites it for as long as a `.live` file stands beside it."""
    return state_folder() / "reports" / f"{slug(job_id)}.html"


def write_live_page(reports: Sequence[Report], job_id: str, refreshes: bool) -> Path:
    path = live_page(job_id)
    records.replace_file(path, render(reports, refreshes))
    path.with_suffix(".live").touch() if refreshes else path.with_suffix(".live").unlink(missing_ok=True)
    return path
