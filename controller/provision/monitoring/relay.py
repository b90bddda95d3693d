"""The relay: one pass that copies new spool lines from a cluster, then sends on what Prometheus has not had."""

import base64
import re
import time
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from provision import records
from provision.fingerprint import fingerprint
from provision.laptop.home import state_folder
from provision.monitoring import prometheus, remote_write, spool
from provision.remote.base import Remote
from provision.remote.script import script

PASS_BYTES = 8 << 20
CLOCK_TOLERANCE_MS = 5000
_SPOOL_PATH = re.compile(r"\w[\w.-]*/attempt-\d+/spool/\w[\w.-]*\.jsonl", re.ASCII)


@dataclass(frozen=True)
class Relay:
    cluster: str
    root: str

    @property
    def copy(self) -> Path:
        return state_folder() / "spool" / fingerprint([self.cluster, self.root])

    def run(self, remote: Remote, prometheus_url: str | None) -> None:
        self.copy.mkdir(parents=True, exist_ok=True)
        with FileLock(self.copy / "lock"):
            while self._fetch(remote) >= PASS_BYTES // 2:
                pass
            if prometheus_url:
                self._send(prometheus_url)

    def _copies(self) -> dict[str, Path]:
        return {path.relative_to(self.copy).as_posix(): path for path in self.copy.glob("*/*/spool/*.jsonl")}

    def _fetch(self, remote: Remote) -> int:
        """A copy is the same bytes as its original, so its length is its cursor."""
        cursors = "".join(f"{path.stat().st_size} {name}\n" for name, path in self._copies().items())
        body = script(__file__, "relay.sh", ROOT=self.root, CURSORS=cursors, BUDGET=PASS_BYTES)
        asked_at = time.time()
        output = remote.run(body, timeout=600).check("read the metrics")
        # The cluster read its clock while we waited, so only an error outside that span is the clock's.
        clock = int(output.section("clock"))
        skew_ms = int(1000 * (min(max(clock, asked_at), time.time()) - clock))
        settled, copied = output.section("settled").splitlines(), 0
        for name, encoded in output.each("spool").items():
            lines = spool.whole_lines(base64.b64decode(encoded), name in settled)
            if lines and _SPOOL_PATH.fullmatch(name):
                self._append(self.copy / name, lines, skew_ms)
                copied += len(lines)
        return copied

    def _append(self, path: Path, lines: bytes, skew_ms: int) -> None:
        note = path.with_suffix(".json")
        if not note.exists():  # fixed once, so that a resend is identical
            newest = max((point.time_ms for point in spool.points(lines, {})), default=0)
            # A compute node can be ahead of the login node, and one future sample blocks all present ones.
            correction = min(skew_ms, int(time.time() * 1000) - newest)
            correction = correction if abs(correction) > CLOCK_TOLERANCE_MS else 0
            records.save(note, {"cluster": self.cluster, "clock_correction_ms": correction})
        with path.open("ab") as file:
            file.write(lines)

    def _send(self, url: str) -> None:
        # Kept with Prometheus's data, so that if the data is deleted everything is sent again.
        cursor_file = prometheus.data_folder() / "provision-cursors" / f"{self.copy.name}.json"
        cursors = records.load(cursor_file).get("sent", {})
        for name, path in self._copies().items():
            with path.open("rb") as file:
                file.seek(cursors.get(name, 0))
                while lines := spool.whole_lines(b"".join(file.readlines(PASS_BYTES)), is_settled=True):
                    labels = {"cluster": self.cluster, "job_id": name.partition("/")[0]}
                    correction = records.load(path.with_suffix(".json")).get("clock_correction_ms", 0)
                    remote_write.send(url, _acceptable(list(spool.points(lines, labels, correction))))
                    cursors[name] = cursors.get(name, 0) + len(lines)
                    records.save(cursor_file, {"sent": cursors})


def _acceptable(points: list[remote_write.Point]) -> list[remote_write.Point]:
    """The rest stay in the copy: too old for Prometheus's window, or so far ahead that they would block it."""
    now = time.time()
    return [point for point in points if now - prometheus.WINDOW_S < point.time_ms / 1000 < now + 600]
