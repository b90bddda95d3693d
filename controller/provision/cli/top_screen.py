"""How `provision top` looks. Every fact is in the words, so colour only helps the eye. Pure."""

import time
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from provision.core.formatting import span
from provision.core.frozen import frozen
from provision.core.safe_text import printable
from provision.metrics.notices import as_lines

Document = dict[str, Any]
BAR_WIDTH, GIB = 20, 1 << 30
STALE_S = 60
_STATES = {"RUNNING": "green", "COMPLETED": "green", "PENDING": "yellow", "CANCELLED": "dim"}


@frozen
class Glyphs:
    full: str
    empty: str
    levels: str


BLOCKS, ASCII = Glyphs("█", "░", "▁▂▃▄▅▆▇█"), Glyphs("#", ".", "_.-=+*#@")


def bar(share: float | None, glyphs: Glyphs) -> str:
    filled = round(min(1, max(0, share or 0)) * BAR_WIDTH)
    return glyphs.full * filled + glyphs.empty * (BAR_WIDTH - filled)


def sparkline(values: list[float | str], glyphs: Glyphs) -> str:
    """An x is a value that is not a number."""
    numbers = [value for value in values if not isinstance(value, str)]
    low, spread = min(numbers, default=0), (max(numbers, default=0) - min(numbers, default=0)) or 1
    return "".join(
        "x" if isinstance(each, str) else glyphs.levels[round(min(1, (each - low) / spread) * 7)]
        for each in values
    )


def screen(clusters: list[Document], glyphs: Glyphs, now: float) -> Iterator[Text]:
    for cluster in clusters:
        yield _heading(cluster, now)
        running = {job["job"] for job in cluster["jobs"] if job["state"] == "RUNNING"}
        yield from _alerts([each for each in cluster["alerts"] if each["job"] not in running], "  ")
        for job in cluster["jobs"]:
            own = [each for each in cluster["alerts"] if each["job"] == job["job"] and each["job"] in running]
            yield from _job(job, own, glyphs, now)
        for node in cluster["nodes"]:
            age = _age(node["heard_at"], now)
            yield _line(("  " + node["node"], "bold"), ("  every GPU of the node", "dim"), age)
            yield from (_gpu(gpu, False, glyphs) for gpu in node["gpus"])
        yield Text()


def title(width: int, now: float) -> Text:
    clock = time.strftime("%H:%M:%S", time.localtime(now))
    return _line(("provision top".ljust(width - 18), "bold"), (f"{clock}   q quits", "dim"))


def _line(*parts: tuple[object, str] | None) -> Text:
    line = Text.assemble(*((printable(text), style) for text, style in filter(None, parts) if text))
    line.highlight_regex(f"{BLOCKS.empty}+", "bright_black")
    return line


def _age(moment: float | None, now: float) -> tuple[str, str] | None:
    age = max(0, now - (moment or now))
    return (f"  data {span(age)} old", "yellow" if age > STALE_S else "dim") if moment else None


def _heading(cluster: Document, now: float) -> Text:
    states = [job["state"] for job in cluster["jobs"]]
    summary = "" if cluster["problem"] else "  connecting"
    if cluster["read_at"]:
        summary = f"  {states.count('RUNNING')} running, {states.count('PENDING')} waiting"
    problem = (f"  ! {cluster['problem']}", "red") if cluster["problem"] else None
    return _line((cluster["cluster"], "bold cyan"), (summary, ""), _age(cluster["read_at"], now), problem)


def _alerts(alerts: list[Document], indent: str) -> Iterator[Text]:
    for alert in alerts:
        subject = alert["job"] or alert["node"] or alert["name"]
        about = "" if alert["job"] and len(indent) > 2 else f"{subject}: "
        style = "bold red" if alert["status"] == "critical" else "yellow"
        yield _line((f"{indent}! {alert['status']}: {about}{alert['detail']}", style))


def _job(job: Document, alerts: list[Document], glyphs: Glyphs, now: float) -> Iterator[Text]:
    took = "" if job["elapsed_s"] is None else f"  {span(job['elapsed_s'])}"
    if took and job["time_limit_s"] and job["state"] == "RUNNING":
        took += f" of {span(job['time_limit_s'])}"
    remark = job["reason"] or (job["exit_code"] and f"exit status {job['exit_code']}")
    state = (f"  {job['state']}", _STATES.get(job["state"], "red"))
    place = (f"  {job['node'][:16]}" if job["node"] else "", "")
    yield _line((f"  {job['job']}", "bold"), state, place, (took, ""), _age(job["heard_at"], now))
    if remark:
        yield _line((f"    {remark}", "dim"))
    yield from _alerts([each for each in alerts if each["name"] != "job_rules"], "    ")  # it is a notice too
    yield from (_line((f"    {line}", "yellow")) for line in as_lines(job["notices"]))
    yield from _training(job, glyphs)
    several = len({gpu["node"] for gpu in job["readings"]}) > 1
    yield from (_gpu(gpu, several, glyphs) for gpu in job["readings"])
    if job["cpus"] and job["cpus_used"] is not None:
        memory = _memory(job["memory_used_bytes"], job["memory_limit_bytes"])
        share = job["cpus_used"] / job["cpus"]
        facts = f" {share:4.0%}  {memory}  {job['cpus']:.0f} cores"
        yield _meter("CPU", (bar(share, glyphs), "blue"), (facts, ""))


def _meter(label: str, *parts: tuple[str, str]) -> Text:
    return _line((f"    {printable(label):<9} ", "dim"), *parts)


def _training(job: Document, glyphs: Glyphs) -> Iterator[Text]:
    last, rate, needs = job["last"], job["steps_per_second"], job["remaining_seconds"]
    step = last.get("step", last.get("step_in_epoch"))
    pace = [
        isinstance(step, float) and f"step {step:,.0f}",
        rate and (f"{rate:.3g}/s" if rate >= 1 else f"{1 / rate:.3g} s each"),
    ]
    if name := job["loss_name"]:
        value = last[name] if isinstance(last[name], str) else f"{last[name]:.4g}"
        spark = sparkline(job["loss"][-BAR_WIDTH:], glyphs).ljust(BAR_WIDTH)
        paces = "".join(f"  {each}" for each in pace if each)
        yield _meter(name, (spark, "magenta"), (f" {value}", "bold"), (paces, ""))
    if (done := job["progress_ratio"]) is not None:
        left = job["time_limit_s"] and max(0, job["time_limit_s"] - (job["elapsed_s"] or 0))
        has = "" if left is None else f", has {span(left)}"
        outlook = "" if needs is None else f"  needs {span(needs)}{has}"
        style = "yellow" if needs and left is not None and needs > left else ""
        yield _meter("done", (bar(done, glyphs), "cyan"), (f" {done:4.0%}", ""), (outlook, style))


def _memory(used: float | None, total: float | None) -> str:
    return "" if used is None else f"{used / GIB:4.1f}" + (f"/{total / GIB:.0f}" if total else "") + " GiB"


def _gpu(gpu: Document, names_node: bool, glyphs: Glyphs) -> Text:
    share, celsius, watts = gpu["utilization_ratio"], gpu["temperature_celsius"], gpu["power_watts"]
    facts = [
        "   -" if share is None else f"{share:4.0%}",
        _memory(gpu["memory_used_bytes"], gpu["memory_total_bytes"]),
        celsius is not None and f"{celsius:.0f} C",
        watts is not None and f"{watts:.0f} W",
    ]
    label = f"{gpu['node']}:{gpu['gpu']}" if names_node else f"GPU {gpu['gpu']}"
    style = "green" if (share or 0) >= 0.5 else "yellow"
    return _meter(label, (bar(share, glyphs), style), (" " + "  ".join(each for each in facts if each), ""))
