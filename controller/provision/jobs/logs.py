"""A job's output, piece by piece. Each read starts where the last ended, so a dropped link loses no line."""

import base64
import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from provision.core.jobs import JobState
from provision.jobs.following import polls, progress
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.ssh.script import script

READ_BYTES = 4 << 20  # in one remote command, shared among the logs


@dataclass
class _Cursor:
    label: str
    offset: int
    decoder: codecs.IncrementalDecoder = field(
        default_factory=lambda: codecs.getincrementaldecoder("utf-8")("replace")
    )
    held: str = ""  # the start of a line, where several logs share the screen
    is_drained: bool = False


class LogReader:
    def __init__(self, tracker: Tracker, job: JobInfo, last_lines: int | None = None) -> None:
        self.job, self._tracker, self._start = job, tracker, -(last_lines or 0)
        self._cursors: dict[str, _Cursor] = {}

    def follow(self) -> Iterator[str]:
        told = None
        for (job,) in polls(self._tracker, [self.job]):
            self.job = job
            if self.job.state == JobState.PENDING and self.job.status.reason not in (None, told):
                told = self.job.status.reason
                self._tracker.ui.tell("note", f"{self.job.id} is {progress(self.job)}.")
            yield from self.read()

    def read(self) -> Iterator[str]:
        """All that is new: the log, and the error log where a script keeps one apart."""
        tasks = {
            task.log(stream): task
            for task in self.job.tasks or [self.job]
            for stream in ("log", "error_log")
            if task.notes or task.restarts or task.is_over
        }
        for path, task in tasks.items():
            self._cursors.setdefault(path, _Cursor(f"[{task.task}] " if self.job.tasks else "", self._start))
        waiting = [path for path in tasks if not self._cursors[path].is_drained]
        while waiting:
            budget = max(READ_BYTES // len(waiting), 1024)
            pieces = self._tracker.retrying(partial(self._fetch, waiting, budget))
            for path, data in pieces.items():
                cursor = self._cursors[path]
                cursor.is_drained = tasks[path].is_over and len(data) < budget
                if text := self._decode(cursor, data):
                    yield text
            waiting = [path for path, data in pieces.items() if len(data) == budget]

    def _fetch(self, paths: list[str], budget: int) -> dict[str, bytes]:
        places = [part for path in paths for part in (path, str(self._cursors[path].offset))]
        body = script(__file__, "log.sh", LOGS=places, BUDGET=budget)
        pieces = {}
        for path, text in self._tracker.remote_at(self.job.home).run(body, 300).each("log").items():
            offset, _, encoded = text.partition("\n")
            pieces[path] = base64.b64decode(encoded)
            self._cursors[path].offset = int(offset) + len(pieces[path])
        return pieces

    @staticmethod
    def _decode(cursor: _Cursor, data: bytes) -> str:
        text = cursor.held + cursor.decoder.decode(data, final=cursor.is_drained)
        if not cursor.label:
            return text
        *lines, cursor.held = text.split("\n")
        if cursor.held and (cursor.is_drained or len(cursor.held) > READ_BYTES):
            lines, cursor.held = [*lines, cursor.held], ""
        # Of a progress bar, only how it ended.
        return "".join(cursor.label + line.rstrip("\r").rpartition("\r")[2] + "\n" for line in lines)
