"""How reports look on the screen."""

from collections.abc import Sequence

from provision.cli.job_output import headline
from provision.cli.output import indented
from provision.cli.top_screen import Glyphs, bar
from provision.metrics.notices import as_lines
from provision.metrics.reports.advice import Advice
from provision.metrics.reports.report import Report, table_of
from provision.metrics.reports.sweeps import SweepReport, by_sweep
from provision.metrics.runs.text import table_lines


def report_lines(reports: Sequence[Report], glyphs: Glyphs, width: int) -> list[str]:
    """The table of all the runs if there are several, and then each job or sweep."""
    groups = by_sweep(reports)
    parts = [_sweep(each) if isinstance(each, SweepReport) else _job(each, glyphs) for each in groups]
    if len((table := table_of(reports)).runs) > 1:
        parts.insert(0, table_lines(table, width, as_tasks=len(groups) == 1))
    return [line for part in parts for line in (*part, "")][:-1]


def _job(report: Report, glyphs: Glyphs) -> list[str]:
    meters = [
        (each.name, "" if each.share is None else bar(each.share, glyphs), each.text)
        for each in report.meters()
    ]
    lines = [headline(report.job.as_json()), *indented(meters), ""]
    lines += [*indented(facts), ""] if (facts := report.facts()) else []
    notes = [*([] if report.advice else [report.summary]), *as_lines(report.notices)]
    if dropped := report.dropped_series:
        notes.append(f"{dropped:,} of its series were over the limit, and are not in Prometheus.")
    return lines + _verdict(report.advice, notes, report.submit_line)


def _sweep(sweep: SweepReport) -> list[str]:
    verdict = _verdict(sweep.advice, sweep.notes, sweep.submit_line)
    return [sweep.headline, *indented(sweep.usage_rows()), "", *verdict]


def _verdict(advice: list[Advice], notes: list[str], submit_line: str | None) -> list[str]:
    lines = [line for each in advice for line in (f"  * {each.finding}", f"    {each.remedy}")]
    return [*lines, *(f"  {note}" for note in notes), *(["", f"  {submit_line}"] if submit_line else [])]
