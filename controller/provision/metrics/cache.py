"""The laptop's cache of a cluster's spools. A file has the same bytes as its original, so its length is its cursor."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.frozen import frozen
from provision.core.home import state_folder
from provision.core.records import Record
from provision.metrics import spool

KEPT_S, MAX_BYTES = 90 * 86400, 4 << 30  # of readings; training records are kept for good
SILENT_S = 300
HEALTH_STREAM = "@provision.health"  # written here, not fetched
STREAM_NAME = re.compile(r"(?:(\w[\w.-]{0,99})@(\d{1,6})|@\w[\w.-]{0,99})", re.ASCII)


@frozen
class MetricStream:
    """One attempt of a job, named JOB@N, or one standing agent, named @NODE."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def job(self) -> str:
        return self.name.partition("@")[0]

    @property
    def attempt(self) -> int:
        return int(self.name.partition("@")[2]) if self.job else 0

    @cached_property
    def note(self) -> Record:
        """`ended_ms`, `ended_seen`, and the `corrections` to each file's clock."""
        return {"corrections": {}} | records.load(self.folder / "unit.json")

    @property
    def is_live(self) -> bool:
        """It is being written: a job's that has not ended, or a standing agent's that is not silent."""
        if self.job:
            return not self.note.get("ended_ms")
        return any(time.time() - each.stat().st_mtime < SILENT_S for each in self.files())

    def keep(self, **news: object) -> None:
        self.note.update(news)
        records.save(self.folder / "unit.json", self.note)

    def files(self, kind: str = "") -> list[Path]:
        return sorted(self.folder.glob(f"{kind}*.jsonl"))

    def correction_ms(self, path: Path) -> int:
        return int(self.note["corrections"].get(path.name, 0))

    def records(self, path: Path, last_bytes: int | None = None) -> Iterator[Record]:
        """The file is closed between reads, since hundreds may be read side by side."""
        offset = max(0, path.stat().st_size - last_bytes) if last_bytes else 0
        while True:
            with path.open("rb") as file:
                file.seek(offset)
                lines = file.read(1 << 18) + file.readline(spool.MAX_RECORD_BYTES)
            if not lines:
                return
            offset += len(lines)
            yield from spool.records_in(lines, self.correction_ms(path))


@frozen
class SpoolCache:
    cluster: str
    root: str

    @classmethod
    def every(cls) -> list["SpoolCache"]:
        found = map(records.load, sorted((state_folder() / "spool").glob("*/copy.json")))
        return [cls(each["cluster"], each["root"]) for each in found if each]

    @property
    def folder(self) -> Path:
        return state_folder() / "spool" / fingerprint([self.cluster, self.root])

    def prepare(self) -> None:
        if not (self.folder / "copy.json").exists():
            for part in ("units", "open"):
                records.make_private_folder(self.folder / part)
            records.save(self.folder / "copy.json", {"cluster": self.cluster, "root": self.root})

    def stream(self, name: str) -> MetricStream:
        return MetricStream(self.folder / "units" / name)

    def names(self, part: str = "units") -> set[str]:
        """Of all streams, or of those that are `open`: more may yet be written to them."""
        return {*filter(STREAM_NAME.fullmatch, self._listing(part))}

    def streams_changed_ns(self) -> int:
        """When one was last added or removed."""
        folder = self.folder / "units"
        return folder.stat().st_mtime_ns if folder.exists() else 0

    def _listing(self, part: str) -> list[str]:
        """There may be tens of thousands, and a Path for each costs more than reading them."""
        try:
            return os.listdir(self.folder / part)  # noqa: PTH208
        except FileNotFoundError:
            return []

    def of_job(self, job: str) -> list[MetricStream]:
        streams = (self.stream(name) for name in self._listing("units") if name.startswith(f"{job}@"))
        return sorted(streams, key=lambda stream: stream.attempt)

    def by_job(self) -> dict[str, list[MetricStream]]:
        """As `of_job`, for all of them in one look."""
        found: dict[str, list[MetricStream]] = {}
        for stream in sorted(map(self.stream, self.names()), key=lambda stream: stream.attempt):
            found.setdefault(stream.job, []).append(stream)
        return found

    def open_streams(self) -> list[MetricStream]:
        return [*map(self.stream, sorted(self.names("open")))]

    def live_streams(self) -> list[MetricStream]:
        return [stream for stream in self.open_streams() if stream.is_live]

    def open(self, name: str) -> None:
        (self.folder / "open" / name).touch()
        self.stream(name).folder.mkdir(exist_ok=True)

    def close(self, name: str) -> None:
        (self.folder / "open" / name).unlink(missing_ok=True)

    def prune(self) -> None:
        """An open stream's file goes only by age, and by then its original has gone, so it is not fetched again."""
        is_open, total = self.names("open"), 0
        found = [(path.stat(), path) for path in self.folder.glob("units/*/system-*.jsonl")]
        for status, path in sorted(found, key=lambda pair: -pair[0].st_mtime):
            total += status.st_size
            is_surplus = total > MAX_BYTES and path.parent.name not in is_open
            if is_surplus or time.time() - status.st_mtime > KEPT_S:
                path.unlink()
        for stream in map(self.stream, self.names() - is_open):
            if not stream.files() and time.time() - stream.folder.stat().st_mtime > KEPT_S:
                shutil.rmtree(stream.folder)
