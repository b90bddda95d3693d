"""The reports of a sweep's tasks taken together, so that each thing is said once. Pure."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from provision.core import units
from provision.core.formatting import MAX_LISTED, amount, counted, some, span
from provision.core.frozen import frozen
from provision.metrics.notices import as_lines
from provision.metrics.reports.advice import Advice
from provision.metrics.reports.report import Report

# All tasks get one size, so it may shrink only if none of them needs it.
_SHRINKING = ("time_over_requested", "memory_over_requested", "idle_gpus", "gpu_never_used")


@frozen
class SweepReport:
    id: str
    tasks: list[Report]

    @property
    def headline(self) -> str:
        states = Counter(task.job.state.lower() for task in self.tasks)
        listed = ", ".join(f"{count:,} {state}" for state, count in states.items())
        return f"{self.id}, {counted(len(self.tasks), 'task')}: {listed}."

    @cached_property
    def advice(self) -> list[Advice]:
        """One for each verdict, in the words of the task that needs the most."""
        found: dict[str, list[tuple[Report, Advice]]] = defaultdict(list)
        for task in self.tasks:
            for each in task.advice:
                found[each.verdict].append((task, each))
        return [self._merged(pairs) for pairs in found.values()]

    def _merged(self, pairs: list[tuple[Report, Advice]]) -> Advice:
        task, advice = max(pairs, key=lambda pair: _size(pair[1]))
        is_all = len(pairs) == len(self.tasks)
        who = self._named([each for each, _ in pairs])
        example = f", such as task {task.job.task}" * (len({each.finding for _, each in pairs}) > 1)
        advice = replace(advice, finding=f"{who}{example}: {advice.finding}")
        if advice.verdict in _SHRINKING and not is_all:
            return replace(advice, remedy="Ask for less only if the other tasks need less too.", changes={})
        return advice

    def _named(self, tasks: list[Report]) -> str:
        if len(tasks) == len(self.tasks):
            return f"All {len(tasks):,} tasks"
        if len(tasks) > MAX_LISTED:
            return f"{len(tasks):,} of {len(self.tasks):,} tasks"
        return f"Task{'s' * (len(tasks) > 1)} {some([str(task.job.task) for task in tasks])}"

    @property
    def notes(self) -> list[str]:
        """The verdict if there is no advice, and what was not read or sent."""
        lines = [] if self.advice else [self._summary()]
        tasks: dict[tuple[str, str], list[Report]] = defaultdict(list)
        for task in self.tasks:
            for notice in task.notices:
                tasks[notice["finding"], notice["remedy"]].append(task)
        lines += as_lines(
            {"finding": f"{self._named(some_tasks)}: {finding}", "remedy": remedy}
            for (finding, remedy), some_tasks in tasks.items()
        )
        if capped := [task for task in self.tasks if task.dropped_series]:
            lines.append(
                f"{self._named(capped)}: Some series were over the limit, and are not in Prometheus."
            )
        if failed := [task for task in self.tasks if task.job.state == "FAILED"]:
            lines.append(f"`provision explain {failed[0].job.id}` says why that task failed.")
        return lines

    def _summary(self) -> str:
        if not (judged := sum(task.verdict is not None for task in self.tasks)):
            return "No verdict: no task has enough readings to go by."
        return f"Nothing in the readings of {counted(judged, 'task')} calls for a change."

    @property
    def submit_line(self) -> str | None:
        return replace(self.tasks[0], advice=self.advice).submit_line

    def usage_rows(self) -> list[tuple[str, str]]:
        """From the task that used least to the one that used most."""
        used, first = [task.usage for task in self.tasks], self.tasks[0].job
        gpus = [gpu for each in used for gpu in each.gpus]

        def row(
            name: str,
            values: Iterable[float | None],
            limits: Iterable[float | None],
            text: Callable[[float], str],
        ) -> tuple[str, str]:
            known, limit = [each for each in values if each is not None], max(filter(None, limits), default=0)
            ends = " to ".join(dict.fromkeys(map(text, (min(known), max(known))))) if known else ""
            return name, f"{ends} of {text(limit)}" if ends and limit else ends

        rows = [
            row("GPU busy", (gpu.utilization for gpu in gpus), (), "{:.0%}".format),
            row(
                "Peak GPU memory", (g.peak_memory_bytes for g in gpus), (g.memory_bytes for g in gpus), amount
            ),
            row(
                "CPU cores", (each.cpus_used for each in used), (each.cpus for each in used), "{:.1f}".format
            ),
            row(
                "Peak memory",
                (u.peak_memory_bytes for u in used),
                (u.memory_limit_bytes for u in used),
                amount,
            ),
            row("Time", (task.job.elapsed_s for task in self.tasks), [first.resources.time_s], span),
        ]
        return [each for each in rows if each[1]]

    def as_json(self) -> dict[str, Any]:
        advice = [asdict(each) for each in self.advice]
        return {"job": self.id, "advice": advice, "notes": self.notes, "submit": self.submit_line}


def by_sweep(reports: Sequence[Report]) -> list[Report | SweepReport]:
    """A task that is there without others of its sweep stays a job of its own."""
    groups: dict[tuple[str, str], dict[str, Report]] = defaultdict(dict)
    for report in reports:
        groups[report.cluster, report.job.parent_id][report.job.id] = report
    found = [(job, [*tasks.values()]) for (_, job), tasks in groups.items()]
    return [SweepReport(job, tasks) if tasks[1:] else tasks[0] for job, tasks in found]


def _size(advice: Advice) -> list[float]:
    changes = advice.changes
    counts = (float(changes.get(flag, "0").removesuffix("G")) for flag in ("mem", "cpus", "gpus"))
    return [units.seconds(changes["time"], "m") if "time" in changes else 0, *counts]
