"""What a job used, against what it asked for. Pure."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from provision.core.frozen import frozen
from provision.metrics.curves import Curve
from provision.metrics.history import Series
from provision_agent.collectors.gpu import BUSY_RATIO

LONGEST_GAP_S = 600  # beyond it the job was queued again, or the agent was not there
Curves = dict[Series, Curve]


@frozen
class GpuUsage:
    node: str
    gpu: str
    model: str | None
    utilization: float | None
    working_utilization: float | None  # from when it was first busy to when it last was
    peak_memory_bytes: float | None
    memory_bytes: float | None
    energy_joules: float | None


@frozen
class Usage:
    observed_s: float
    gpus: list[GpuUsage]
    was_gpu_used: bool | None
    cpus_used: float | None  # this and the rest are of the busiest node
    cpus: float | None
    peak_memory_bytes: float | None
    memory_limit_bytes: float | None

    @property
    def energy_joules(self) -> float | None:
        known = [gpu.energy_joules for gpu in self.gpus if gpu.energy_joules is not None]
        return sum(known) if known else None


def usage_of(curves: Curves) -> Usage:
    def named(name: str) -> list[Curve]:
        return [curve for series, curve in curves.items() if series.name == name]

    def peak(name: str) -> float | None:
        return max((max(curve.values) for curve in named(name)), default=None)

    cpu_rates = [_mean(rates_of(curve)) for curve in named("job_cpu_seconds_total")]
    used = peak("job_gpu_used")
    return Usage(
        observed_s=max((sum(span for span, _ in _spans(curve)) for curve in named("job_cpus")), default=0),
        gpus=[*_gpus(curves)],
        was_gpu_used=None if used is None else bool(used),
        cpus_used=max((rate for rate in cpu_rates if rate is not None), default=None),
        cpus=peak("job_cpus"),
        peak_memory_bytes=peak("job_memory_used_bytes"),
        memory_limit_bytes=peak("job_memory_limit_bytes"),
    )


def rates_of(counter: Curve) -> Curve:
    """A counter starts again with each attempt."""
    rates = Curve(counter.times[:1], counter.values[:0])
    rates.values.extend([0] * len(rates.times))
    for (start, before), (end, after) in pairwise(zip(counter.times, counter.values, strict=True)):
        if end > start:
            rates.times.append(end)
            rates.values.append(max(0, after - before) / (end - start))
    return rates


def _gpus(curves: Curves) -> Iterator[GpuUsage]:
    cards: dict[tuple[str, str], dict[str, Curve]] = defaultdict(dict)
    models = {}
    for series, curve in curves.items():
        if (gpu := series.label("gpu")) is not None:
            cards[series.node, gpu][series.name] = curve
            if series.name == "gpu_info":
                models[series.node, gpu] = series.label("model")
    for (node, gpu), card in sorted(cards.items()):
        use, power = card.get("gpu_utilization_ratio", Curve()), card.get("gpu_power_watts")
        busy = [at for at, ratio in enumerate(use.values) if ratio >= BUSY_RATIO] or [0]
        working = Curve(use.times[busy[0] : busy[-1] + 1], use.values[busy[0] : busy[-1] + 1])
        used = max(card.get("gpu_memory_used_bytes", Curve()).values, default=None)
        total = max(card.get("gpu_memory_total_bytes", Curve()).values, default=None)
        energy = sum(span * watts for span, watts in _spans(power)) if power else None
        yield GpuUsage(node, gpu, models.get((node, gpu)), _mean(use), _mean(working), used, total, energy)


def _spans(curve: Curve) -> Iterator[tuple[float, float]]:
    """Each value, with how long it stands for."""
    for (start, end), value in zip(pairwise(curve.times), curve.values[1:], strict=True):
        if 0 < end - start <= LONGEST_GAP_S:
            yield end - start, value


def _mean(curve: Curve) -> float | None:
    total = sum(span for span, _ in _spans(curve))
    return sum(span * value for span, value in _spans(curve)) / total if total else None
