"""How things stood at the end of a unit's readings."""

from dataclasses import dataclass

from provision.metrics.cache import MetricStream
from provision.metrics.history import Curve, Series, system_curves

TAIL_BYTES = 256 << 10  # ten minutes of eight GPUs
CURRENT_S = 100  # slow readings come every 30 seconds
EARLIER_S = 600
Row = tuple[str, dict[str, str], float]


@dataclass(frozen=True)
class NodeView:
    node: str
    heard_at: float
    curves: dict[Series, Curve]  # those that were still being read

    def rows(self, seconds_before: float = 0) -> list[Row]:
        def at(curve: Curve) -> float:
            since = self.heard_at - seconds_before
            return next(
                (value for moment, value in zip(curve.times, curve.values, strict=True) if moment >= since),
                curve.values[-1],
            )

        return [(series.name, dict(series.labels), at(curve)) for series, curve in self.curves.items()]

    def values(self, name: str, **labels: str) -> list[float]:
        return [curve.values[-1] for curve in self._matching(name, labels)]

    def value(self, name: str, **labels: str) -> float | None:
        return next(iter(self.values(name, **labels)), None)

    def rate(self, name: str) -> float | None:
        """Of a counter, over its last few readings."""
        for curve in self._matching(name, {}):
            times, values = curve.times[-6:], curve.values[-6:]
            return (values[-1] - values[0]) / (times[-1] - times[0]) if times[-1] > times[0] else None
        return None

    def labels_of(self, name: str) -> list[dict[str, str]]:
        return [dict(series.labels) for series in self.curves if series.name == name]

    def _matching(self, name: str, labels: dict[str, str]) -> list[Curve]:
        wanted = labels.items()
        return [
            curve
            for series, curve in self.curves.items()
            if series.name == name and wanted <= dict(series.labels).items()
        ]


def views_of(stream: MetricStream) -> list[NodeView]:
    curves, views = system_curves([stream], TAIL_BYTES), []
    for node in sorted({series.node for series in curves}):
        own = {series: curve for series, curve in curves.items() if series.node == node}
        heard_at = max(curve.times[-1] for curve in own.values())
        views.append(
            NodeView(node, heard_at, {s: c for s, c in own.items() if heard_at - c.times[-1] < CURRENT_S})
        )
    return views


def first_value(views: list[NodeView], name: str) -> float | None:
    """Of what only one of a job's nodes reports."""
    return next((value for view in views if (value := view.value(name)) is not None), None)
