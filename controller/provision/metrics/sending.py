"""The relay's second half: from the cache to one destination. A cursor moves only once its samples are accepted."""

import heapq
import logging
import struct
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache as once
from functools import lru_cache, partial
from pathlib import Path

from filelock import FileLock

from provision.core import records
from provision.core.fingerprint import SETTLED_NS
from provision.metrics import spool
from provision.metrics.cache import SpoolCache
from provision.metrics.remote_write import STALE, Batch, Destination
from provision.metrics.rewinding import rewind_point
from provision.metrics.run_names import noted_parameters
from provision.metrics.series import MAX_SERIES, SeriesEncoder

BATCH_BYTES, LIVE_BYTES = 512 << 10, 64 << 10
IN_ORDER_SPAN_MS = 600_000  # files take turns this often, so that none falls an hour behind the rest
FUTURE_MS = 600_000
# How long a job's last values stay current. A proof's are left to Prometheus's five minutes: they are there to be seen.
LINGER_MS, TRAINING_LINGER_MS = 30_000, 60_000

log = logging.getLogger(__name__)


@dataclass
class SendResult:
    refused: int = 0
    is_behind: bool = False


def send(cache: SpoolCache, destination: Destination, budget_s: float = float("inf")) -> SendResult:
    """What is live goes first, where the destination can take the rest later. The budget is for that rest."""
    folder, sent = destination.cursors / cache.folder.name, SendResult()
    records.make_private_folder(folder / "done")
    with FileLock(folder / "lock"):
        names, is_open = _unfinished(cache, folder / "done"), cache.names("open")
        parameters = once(partial(noted_parameters, cache))
        feeds = [_Feed(cache, name, destination, folder, sent, parameters) for name in sorted(names)]
        for feed in feeds if destination.window_s else ():
            feed.send_live()
        deadline = time.monotonic() + budget_s
        waiting = [(moment, at, path) for at, feed in enumerate(feeds) for moment, path in feed.backlog()]
        heapq.heapify(waiting)
        while waiting and time.monotonic() < deadline:
            _, number, path = heapq.heappop(waiting)
            if (moment := feeds[number].send_oldest(path)) is not None:
                heapq.heappush(waiting, (moment, number, path))
        behind = {number for _, number, _ in waiting}
        for feed in (feed for number, feed in enumerate(feeds) if number not in behind):
            if feed.end_series() and feed.stream.name not in is_open:
                (folder / "done" / feed.stream.name).touch()
    sent.is_behind = bool(waiting)
    return sent


def _unfinished(cache: SpoolCache, done: Path) -> set[str]:
    """This is asked every few seconds, of thousands of streams, and the answer seldom changes."""
    changed_ns = max(done.stat().st_mtime_ns, cache.streams_changed_ns())
    is_settled = time.time_ns() - changed_ns > SETTLED_NS
    return (_listed if is_settled else _listed.__wrapped__)(cache, done, changed_ns)


@lru_cache(maxsize=64)
def _listed(cache: SpoolCache, done: Path, changed_ns: int) -> set[str]:
    return cache.names() - {path.name for path in done.iterdir()}


class _Feed:
    """A file's cursor is three offsets: all before the first has gone, and so has all between the other two."""

    def __init__(
        self,
        cache: SpoolCache,
        name: str,
        destination: Destination,
        folder: Path,
        sent: SendResult,
        parameters: Callable[[], dict[str, str]],
    ) -> None:
        self._cache, self.stream, self._destination, self._sent = cache, cache.stream(name), destination, sent
        self._file, self._series_file = folder / f"{name}.json", folder / f"{name}.series.json"
        self._state: records.Record = {"cursors": {}} | records.load(self._file)
        self._paths, self._parameters = self.stream.files(), parameters
        self._loaded: SeriesEncoder | None = None

    @property
    def _series(self) -> SeriesEncoder:
        if not self._loaded:
            job = self.stream.job
            labels = {"cluster": self._cache.cluster} | ({"job_id": job} if job else {})
            known = records.load(self._series_file).get("series", [])
            self._loaded = SeriesEncoder(labels, known, parameters=self._parameters().get(job, ""))
            self._loaded.superseded.update(map(tuple, self._state.get("superseded", [])))
        return self._loaded

    def send_live(self) -> None:
        for path in self._paths if not self.stream.note.get("ended_ms") else ():
            (done, start, end), size = self._cursor(path), path.stat().st_size
            if start == end:
                start = end = done if size - done <= BATCH_BYTES else _line_start(path, size - LIVE_BYTES)
            while lines := _read(path, end, size, None):
                end += len(lines)
                self._deliver(path, lines, [end, 0, 0] if start == done else [done, start, end])

    def backlog(self) -> Iterator[tuple[int, Path]]:
        return ((moment, path) for path in self._paths if (moment := self._next_time(path)) is not None)

    def send_oldest(self, path: Path) -> int | None:
        """Returns the time of what is left."""
        done, start, end = self._cursor(path)
        span_ms = None if self._destination.window_s else IN_ORDER_SPAN_MS
        lines = _read(path, done, start if start < end else path.stat().st_size, span_ms)
        done += len(lines)
        self._deliver(path, lines, [end, 0, 0] if start < end and done >= start else [done, start, end])
        moment = self._next_time(path) if lines else None
        if moment is None and self.stream.note.get("ended_ms"):
            self._loaded = None  # a long backlog has many jobs in it
        return moment

    def end_series(self) -> bool:
        """Returns whether they have all been ended."""
        ended_ms, now_ms = self.stream.note.get("ended_ms"), int(time.time() * 1000)
        if not ended_ms or self.stream.job.startswith("proof-"):
            return bool(ended_ms)
        # The next attempt may carry on the same series.
        is_followed = self._cache.stream(f"{self.stream.job}@{self.stream.attempt + 1}").folder.exists()
        for stage, linger_ms in enumerate((LINGER_MS, TRAINING_LINGER_MS), start=1):
            moment = ended_ms + (2000 if is_followed else linger_ms)
            if moment > now_ms:
                return False
            if self._state.get("stages_ended", 0) < stage:
                known = self._series.known.items()
                keys = [key for key, labels in known if ("training" in labels["__name__"]) == (stage == 2)]
                if moment > self._earliest_ms(now_ms):
                    self._destination.send({key: [(moment, STALE)] for key in keys}, now_ms)
                self._save(stages_ended=stage)
        self._loaded = None
        return True

    def _cursor(self, path: Path) -> tuple[int, int, int]:
        done, start, end = self._state["cursors"].get(path.name, (0, 0, 0))
        return done, start, end

    def _next_time(self, path: Path) -> int | None:
        done, start, end = self._cursor(path)
        if start == end and done >= path.stat().st_size:
            return None
        with path.open("rb") as file:
            file.seek(done)
            return (spool.time_of(file.read(200)) or 0) + self.stream.correction_ms(path)

    def _earliest_ms(self, now_ms: int) -> int:
        """Older ones stay in the cache."""
        window_s = self._destination.window_s
        return now_ms - int(window_s * 1000 * 0.99) if window_s else 0

    def _deliver(self, path: Path, lines: bytes, cursor: list[int]) -> None:
        series, now_ms = self._series, int(time.time() * 1000)
        count = len(series.known)
        found = spool.records_in(lines, self.stream.correction_ms(path))
        batch = series.batch(found, self._earliest_ms(now_ms), now_ms + FUTURE_MS)
        if len(series.dropped) > self.stream.note.get("dropped_series", 0):
            self._report_cap(batch)
        if len(series.known) > count:
            records.save(self._series_file, {"series": [*series.known.values()]})
        self._sent.refused += self._destination.send(batch, now_ms)
        self._save(cursors=self._state["cursors"] | {path.name: cursor}, superseded=[*series.superseded])

    def _report_cap(self, batch: Batch) -> None:
        count = len(self._series.dropped)
        log.warning("%s has over %d series: %d are not sent", self.stream.name, MAX_SERIES, count)
        records.save(self.stream.folder / "capped.json", {"dropped_series": count})
        self.stream.note["dropped_series"] = count
        newest = max((samples[-1][0] for samples in batch.values() if samples), default=None)
        if newest and (key := self._series.key("relay_dropped_series", "", {}, is_exempt=True)):
            batch[key] = [(newest, struct.pack("<d", count))]

    def _save(self, **news: object) -> None:
        self._state.update(rewind_point(self._state, self._destination.log_segments()), **news)
        records.save(self._file, self._state)


def _line_start(path: Path, near: int) -> int:
    with path.open("rb") as file:
        file.seek(near)
        return near + len(file.readline(spool.MAX_RECORD_BYTES))


def _read(path: Path, start: int, end: int, span_ms: int | None) -> bytes:
    """Whole lines, as many as make one request."""
    with path.open("rb") as file:
        file.seek(start)
        data = file.read(max(0, min(BATCH_BYTES, end - start)))
        if data and not data.endswith(b"\n"):
            data += file.readline(min(spool.MAX_RECORD_BYTES + 1, end - start - len(data)))
    data = spool.whole_lines(data, is_settled=True)
    if span_ms and (first := spool.time_of(data)):
        size = 0
        for line in data.splitlines(keepends=True):
            if size and (spool.time_of(line) or 0) > first + span_ms:
                break
            size += len(line)
        return data[:size]
    return data
