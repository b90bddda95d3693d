"""`provision report`: one job's numbers and verdict."""

from collections.abc import Iterable
from dataclasses import asdict, field
from typing import Any

from provision.core.cluster_state import known_clusters
from provision.core.formatting import amount, span
from provision.core.frozen import frozen
from provision.core.jobs import JobState
from provision.jobs.job import JobInfo
from provision.metrics import history
from provision.metrics.cache import MetricStream
from provision.metrics.curves import Curve
from provision.metrics.notices import PATIENCE_S, nothing_read, too_many_names, unwatched_rules
from provision.metrics.reports import advice, resubmitting
from provision.metrics.reports.advice import Advice
from provision.metrics.reports.usage import Curves, Usage, usage_of
from provision.metrics.runs.table import Run, RunTable, run_of
from provision_agent.spool import plain
from provision_agent.training.progress import main_loss


def runs_of(job: JobInfo) -> list[JobInfo]:
    """An array stands for its tasks, once one of them has begun."""
    return [*job.tasks] if job.tasks and job.began else [job]


@frozen
class UsageBar:
    name: str
    share: float | None
    text: str


@frozen
class Report:
    cluster: str
    job: JobInfo = field(repr=False)
    training: dict[str, Curve] = field(repr=False)
    system: Curves = field(repr=False)
    usage: Usage
    advice: list[Advice]
    dropped_series: int
    run: Run = field(repr=False)

    @classmethod
    def of(cls, cluster: str, job: JobInfo, streams: list[MetricStream]) -> "Report":
        training, system = history.training_curves(streams), history.system_curves(streams)
        usage, remaining_s = usage_of(system), None
        for series, curve in system.items():
            if series.name == "training_remaining_seconds":
                remaining_s = curve.values[-1]
        found = advice.advise(job, usage, training, remaining_s)
        run = run_of(cluster, job, streams, training)
        return cls(cluster, job, training, system, usage, found, history.dropped_series(streams), run)

    @property
    def last(self) -> dict[str, float | str]:
        return {name: plain(curve.values[-1]) for name, curve in self.training.items()}

    @property
    def notices(self) -> list[dict[str, str]]:
        """What was not read. A job that failed as it started had nothing to report."""
        job, observed_s = self.job, self.usage.observed_s
        if observed_s < (advice.ENOUGH_S if job.is_over else PATIENCE_S) and not (
            job.succeeded and self.system
        ):
            return []
        has_utilization = any(gpu.utilization is not None for gpu in self.usage.gpus)
        rules = unwatched_rules(job, main_loss(self.training) is not None, has_utilization)
        values = nothing_read(job, self.training) if observed_s >= advice.ENOUGH_S else ()
        return [each._asdict() for each in (*values, *rules, *too_many_names(self.training))]

    @property
    def verdict(self) -> str | None:
        """None on too little data."""
        if self.advice:
            return self.advice[0].verdict
        return "nothing_to_change" if advice.has_enough(self.job, self.usage) else None

    @property
    def summary(self) -> str:
        if self.verdict is None:
            return f"No verdict: {span(self.usage.observed_s)} of readings is too little to go by."
        if not self.advice and self.job.is_over and self.job.state != JobState.COMPLETED:
            return f"Its size was right. `provision explain {self.job.id}` says why it ended."
        return self.advice[0].finding if self.advice else "Nothing in its readings calls for a change."

    @property
    def submit_line(self) -> str | None:
        recorded = self.job.record.get("settings", {}).get("cluster")  # a playbook's path, it may be
        known = [(each["reference"], each.get("name")) for each in known_clusters()]
        cluster = recorded if (recorded, self.cluster) in known else self.cluster
        return resubmitting.submit_line(self.job, cluster, self.advice)

    def meters(self) -> list[UsageBar]:
        usage, meters = self.usage, []
        for gpu in usage.gpus:
            name = f"GPU {gpu.gpu}" + f" on {gpu.node}" * (len({each.node for each in usage.gpus}) > 1)
            facts = [] if gpu.utilization is None else [f"{gpu.utilization:.0%} busy"]
            if gpu.memory_bytes and gpu.peak_memory_bytes is not None:
                facts.append(f"{amount(gpu.peak_memory_bytes)} of {amount(gpu.memory_bytes)} at most")
            meters.append(UsageBar(name, gpu.utilization, ", ".join(facts) or "no reading"))
        if usage.cpus and (used := usage.cpus_used) is not None:
            meters.append(UsageBar("CPU", used / usage.cpus, f"{used:.1f} of {usage.cpus:.0f} cores"))
        if peak := usage.peak_memory_bytes:
            most = usage.memory_limit_bytes
            text = f"{amount(peak)} of {amount(most)}" if most else amount(peak)
            meters.append(UsageBar("Memory", most and peak / most, f"{text} at most"))
        if (elapsed := self.job.elapsed_s) is not None:
            limit = self.job.resources.time_s
            text = f"{span(elapsed)} of {span(limit)}" if limit else span(elapsed)
            meters.append(UsageBar("Time", limit and elapsed / limit, text))
        if joules := usage.energy_joules:
            energy = f"{joules / 3.6e6:.2f} kWh" if joules >= 3.6e5 else f"{joules / 3600:.1f} Wh"
            meters.append(UsageBar("Energy", None, f"{energy}, of the GPUs alone"))
        return meters

    def facts(self) -> list[tuple[str, str]]:
        """What it ran, and on what."""
        known = self.job.as_json().get("provenance") or {}
        commit, branch, driver = known.get("commit"), known.get("branch"), known.get("driver")
        code = f"{str(commit)[:12]}{f' on {branch}' if branch else ''}" if commit else None
        rows = {
            "Commit": [code, code and known.get("dirty") and "with uncommitted changes"],
            "Environment": [known.get("env_version")],
            "Image": [known.get("image")],
            "Ran on": [known.get("node"), known.get("gpu"), driver and f"driver {driver}"],
        }
        return [
            (name, ", ".join(map(str, filter(None, parts)))) for name, parts in rows.items() if any(parts)
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "cluster": self.cluster,
            **self.job.as_json(),
            "time_limit_s": self.job.resources.time_s,
            "usage": asdict(self.usage) | {"energy_joules": self.usage.energy_joules},
            "last": self.last,
            "verdict": self.verdict,
            "summary": self.summary,
            "advice": [asdict(each) for each in self.advice],
            "notices": self.notices,
            "submit": self.submit_line,
            "dropped_series": self.dropped_series,
        }


def table_of(reports: Iterable[Report]) -> RunTable:
    """A run that was named twice is there once."""
    return RunTable([*{(each.cluster, each.job.id): each.run for each in reports}.values()])
