"""How far the laptop's clock is from a cluster's, and readings' times after that distance has changed.

A spool file's correction is fixed when it first arrives, so that a resend is identical. The age of a reading cannot
be judged by it: the laptop's clock may have jumped since.
"""

from functools import cached_property
from pathlib import Path

from provision.core import records
from provision.metrics.cache import MetricStream, SpoolCache

JUMP_MS = 5000  # less is the link's jitter
_FILE = "clock.json"


def note_skew(cache: SpoolCache, names: list[str], skew_ms: int) -> None:
    """After a pass over these streams, in which the laptop was that far ahead of the cluster."""
    known = _skew_ms(cache.folder)
    if abs(skew_ms - known) > JUMP_MS:
        known = skew_ms if abs(skew_ms) > JUMP_MS else 0
        records.save(cache.folder / _FILE, {"skew_ms": known})
    for stream in map(cache.stream, names):
        skews = stream.note.get("skews", {})
        if new := stream.note["corrections"].keys() - skews.keys():
            stream.keep(skews=skews | dict.fromkeys(new, known))


def laptop_time(cache: SpoolCache, cluster_time: float) -> float:
    return cluster_time + _skew_ms(cache.folder) / 1000


class RetimedStream(MetricStream):
    """Its records have their times by the laptop's clock as it stood at the latest pass."""

    @cached_property
    def _skew_ms(self) -> int:
        return _skew_ms(self.folder.parent.parent)

    def correction_ms(self, path: Path) -> int:
        skew_on_arrival = int(self.note.get("skews", {}).get(path.name, self._skew_ms))
        return super().correction_ms(path) + self._skew_ms - skew_on_arrival


def _skew_ms(cache_folder: Path) -> int:
    return int(records.load(cache_folder / _FILE).get("skew_ms", 0))
