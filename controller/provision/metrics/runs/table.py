"""Runs side by side: which parameters differ, which values matter, and which run is best. Pure."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import Any

from provision.core.frozen import frozen
from provision.jobs.job import JobInfo
from provision.jobs.parameters import comparable, given_parameters, saved_parameters, with_more
from provision.metrics import history
from provision.metrics.cache import MetricStream
from provision.metrics.curves import Curve
from provision.metrics.runs.importance import higher_is_better, importance
from provision_agent.spool import plain
from provision_agent.training.progress import main_loss
from provision_agent.training.redaction import is_secret

MAX_LABEL = 60


@frozen
class Run:
    """A job, or one task of a sweep."""

    job: str
    cluster: str
    name: str
    state: str
    parameters: dict[str, str]
    last: dict[str, float]
    best: dict[str, float]  # of the values whose direction is known; never NaN or infinite
    commit: str | None
    dirty: bool | None
    gpu_hours: float
    submitted: float
    elapsed_s: int | None = None
    # The lowest and the highest of each value, for when the user says which is better.
    extremes: dict[str, Sequence[float]] = field(default_factory=dict, repr=False)

    @property
    def has_diverged(self) -> bool:
        if math.isfinite(sum(self.last.values())):
            return False
        name = main_loss(self.last) or next((each for each in self.last if "loss" in each.lower()), "")
        loss = self.last.get(name, 1)
        # Hugging Face shows a NaN loss as 0, and only its gradient tells.
        return not math.isfinite(loss) or (loss == 0 and not math.isfinite(self.last.get("grad_norm", 0)))

    def with_values(self, values: Mapping[str, Sequence[float]]) -> "Run":
        finite = {name: [*filter(math.isfinite, each)] for name, each in values.items()}
        extremes: dict[str, Sequence[float]] = {
            name: [min(each), max(each)] for name, each in finite.items() if each
        }
        last = {name: each[-1] for name, each in values.items() if each}
        return replace(self, last=last, extremes=extremes).judged({})

    def with_recorded(
        self, streams: Sequence[MetricStream], curves: Mapping[str, Curve] | None = None
    ) -> "Run":
        curves = history.training_curves(streams) if curves is None else curves
        saved = saved_parameters(history.parameter_records(streams))
        run = replace(self, parameters=with_more(self.parameters, saved.items()))
        values: dict[str, Sequence[float]] = {name: curve.values for name, curve in curves.items()}
        if "step" in values and (loss := main_loss(values)):  # the last may be of validation's own count
            values["step"] = [*values["step"][:-1], max([*values["step"][-1:], *curves[loss].steps[-1:]])]
        return run.with_values(values) if curves else run

    def judged(self, directions: Mapping[str, bool]) -> "Run":
        """`directions` says for which names higher is better, ahead of what the names suggest."""
        best = {
            name: ends[is_higher]
            for name, ends in self.extremes.items()
            if (is_higher := directions.get(name, higher_is_better(name))) is not None
        }
        return self if best == self.best else replace(self, best=best)

    def as_json(self) -> dict[str, Any]:
        shown = {name: value for name, value in vars(self).items() if name != "extremes"}
        last = {name: plain(value) for name, value in self.last.items()}
        return shown | {"last": last, "diverged": self.has_diverged}


def run_of(
    cluster: str, job: JobInfo, streams: Sequence[MetricStream], curves: Mapping[str, Curve] | None = None
) -> Run:
    """`curves` are the streams' training curves, for a caller that has already read them."""
    provenance, elapsed_s = job.record.get("provenance") or {}, job.elapsed_s
    run = Run(
        job.id,
        cluster,
        job.record["name"],
        str(job.state),
        given_parameters(job),
        {},
        {},
        provenance.get("commit"),
        provenance.get("dirty"),
        gpu_hours(job.record["gpus"], elapsed_s),
        job.record["created"],
        elapsed_s,
    )
    return run.with_recorded(streams, curves) if streams or curves else run


def run_from_results(cluster: str, job: Mapping[str, Any]) -> Run:
    """From a job as `jobs JOB --json` shows it, which has its last values and no others."""
    point = {name: value for name, value in (job["parameters"] or {}).items() if not is_secret(name, value)}
    last = {name: float(value) for name, value in job["results"].items()}
    about = job["job"], cluster, job["name"], str(job["state"])
    used = gpu_hours(job["gpus"], job["elapsed_s"])
    return Run(*about, point, last, {}, None, None, used, job["submitted"], job["elapsed_s"])


def gpu_hours(gpus: int, elapsed_s: int | None) -> float:
    return round(gpus * (elapsed_s or 0) / 3600, 4)


@frozen
class RunTable:
    runs: list[Run]
    directions: Mapping[str, bool] = field(default_factory=dict)  # as the user gave them
    sorted_by: str | None = None
    # Clusters whose runs are from the local copy, and why.
    unreachable: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def parameter_names(self) -> list[str]:
        """Those that differ. Paths go last: most only say where a run wrote."""
        values: dict[str, set[str]] = {}
        counts = Counter(name for run in self.runs for name in run.parameters)
        for run in self.runs:
            for name, value in run.parameters.items():
                values.setdefault(name, set()).add(value)
        varied = {name for name, each in values.items() if len({*map(comparable, each)}) > 1}
        names = [name for name in values if name in varied or counts[name] < len(self.runs)]
        return sorted(
            names, key=lambda name: (name not in varied, any(each[:1] == "/" for each in values[name]))
        )

    @cached_property
    def value_names(self) -> list[str]:
        """The most important first: losses and scores before timings."""
        counts = Counter(name for run in self.runs for name in run.last)

        def priority(name: str) -> tuple[bool, bool, int, int, int]:
            is_told = name in self.directions
            return name != self.sorted_by, not is_told, importance(name), -counts[name], len(name)

        return sorted(counts, key=priority)

    def higher_is_better(self, name: str) -> bool | None:
        """None where neither the user nor the name says."""
        return self.directions.get(name, higher_is_better(name))

    def is_parameter(self, name: str) -> bool:
        """Rather than a value. A logged `lr` only repeats the parameter, but `loss` is a result beside `loss=mse`."""
        is_result = self.higher_is_better(name) is not None and name in self.value_names
        return not is_result and any(name in run.parameters for run in self.runs)

    def label(self, run: Run) -> str:
        """Such as `lr=0.1`, or the run's id where its parameters do not tell it from the others."""
        return self._labels.get((run.cluster, run.job), run.job)

    @cached_property
    def _labels(self) -> dict[tuple[str, str], str]:
        names = self._telling_names()
        labels = {
            (run.cluster, run.job): " ".join(
                f"{name}={run.parameters[name]}" for name in names if name in run.parameters
            )
            for run in self.runs
        }
        counts = Counter(labels.values())
        return {key: text for key, text in labels.items() if counts[text] == 1 and 0 < len(text) <= MAX_LABEL}

    def _telling_names(self) -> list[str]:
        """Each tells apart runs that those before it do not."""
        names: list[str] = []
        groups: list[object] = [None] * len(self.runs)
        for name in self.parameter_names:
            finer: list[object] = [*zip(groups, self.column(name), strict=True)]
            if len({*finer}) > len({*groups}):
                names, groups = [*names, name], finer
        return names

    def column(self, parameter: str) -> Iterable[float | str | None]:
        return (comparable(run.parameters.get(parameter)) for run in self.runs)

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": [run.as_json() | {"label": self.label(run)} for run in self.runs],
            "parameter_names": self.parameter_names,
            "value_names": self.value_names,
            "higher_is_better": {name: self.higher_is_better(name) for name in self.value_names},
            "sorted_by": self.sorted_by,
            "unreachable": dict(self.unreachable),
        }
