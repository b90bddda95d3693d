"""A submitted job, as a program sees it."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TextIO

from provision.api.flags import Duration, PathName, RerunFlags, TransferFlags, as_seconds
from provision.cluster.client import Client
from provision.config.text_file import path_from
from provision.core.errors import TemporaryError, UsageError
from provision.core.jobs import JobState
from provision.jobs import following
from provision.jobs.job import JobInfo
from provision.jobs.logs import LogReader
from provision.jobs.tracker import Tracker
from provision.ssh.connector import site_hints

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from provision.jobs.comparing import Comparison
    from provision.jobs.diagnosis.diagnose import Diagnosis
    from provision.metrics.cache import MetricStream
    from provision.metrics.curves import Curve
    from provision.metrics.reports.report import Report
    from provision.submit.submission import Submission
    from provision.transfer.push_pull import TransferResult

FRESH_S = 1  # so that finding a job and then using it costs one look


@dataclass(init=False, eq=False)
class Job:
    """A job, or one task of a sweep, as it was last read. Every method reads it again."""

    id: str
    cluster: str
    name: str
    state: JobState
    exit_code: int | None
    reason: str | None
    parameters: dict[str, str] | None
    slurm_id: str | None = field(repr=False)
    node: str | None = field(repr=False)
    gpus: int = field(repr=False)
    submitted: float = field(repr=False)
    expected_start: int | None = field(repr=False)
    elapsed_s: int | None = field(repr=False)
    restarts: int = field(repr=False)
    moved_from: list[str] = field(repr=False)
    command: str = field(repr=False)
    folder: str = field(repr=False)
    log: str = field(repr=False)
    provenance: dict[str, Any] = field(repr=False)
    tasks: list[Job] = field(repr=False)
    submission: Submission | None = field(repr=False)

    def __init__(
        self, client: Client, tracker: Tracker, info: JobInfo, submission: Submission | None = None
    ) -> None:
        self._client, self.submission, self.tasks = client, submission, []
        self._show(tracker, info)
        if submission:  # it has not been seen there yet
            self._read_at = -math.inf

    def __eq__(self, other: object) -> bool:
        return self.id == other.id if isinstance(other, Job) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.id)

    def _show(self, tracker: Tracker, info: JobInfo) -> Job:
        self._tracker, self._info, self._read_at = tracker, info, time.monotonic()
        shown = info.as_json()
        known = {task.id: task for task in self.tasks}
        shown["tasks"] = [
            known[each.id]._show(tracker, each) if each.id in known else Job(self._client, tracker, each)
            for each in info.tasks
        ]
        self.id, self.cluster = shown.pop("job"), tracker.name
        vars(self).update(shown)
        return self

    @contextmanager
    def _current(self) -> Iterator[tuple[Tracker, JobInfo]]:
        if time.monotonic() - self._read_at > FRESH_S:
            self.refresh()
        with site_hints(self._tracker.connector.settings):
            yield self._tracker, self._info

    @property
    def is_over(self) -> bool:
        return self.state.is_final

    def as_json(self) -> dict[str, Any]:
        return {"cluster": self.cluster, **self._info.as_json()}

    def refresh(self) -> Job:
        with self._client.tracker(self._tracker.connector.settings) as tracker:
            return self._show(*self._client.follow(tracker, tracker.reread([self._info])[0]))

    def _follow(self, tracker: Tracker, info: JobInfo) -> bool:
        """After a look that may have found it moved. Returns whether it had been."""
        self._show(tracker, info)
        if info.moved_to:
            tracker.retrying(self.refresh)
        return bool(info.moved_to)

    def wait(self, timeout: Duration | None = None) -> Job:
        """Until it has ended, however it ends. Raises TemporaryError if the time is up first."""
        timeout_s = as_seconds(timeout, "timeout")
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while True:
            with self._current() as (tracker, info):
                seen = following.wait(tracker, info, max(0, deadline - time.monotonic()))
            if not self._follow(tracker, seen) or self.is_over or time.monotonic() >= deadline:
                break
        if not self.is_over:
            raise TemporaryError(f"{self.id} is still {following.progress(self._info)}", "run this again")
        return self

    def cancel(self) -> Job:
        while True:
            with self._current() as (tracker, info):
                seen = following.cancel(tracker, info)
            if not self._follow(tracker, seen) or self.is_over:
                return self

    def rerun(
        self,
        cluster: PathName | None = None,
        *,
        failed: bool = False,
        on_submitted: Callable[[Job], object] | None = None,
        **flags: Unpack[RerunFlags],
    ) -> Job:
        """A new job with this one's code, environment and command. A task gives a task, of a new array."""
        from provision.api.repeating import rerun

        jobs: list[Job] = []

        def announce(tracker: Tracker, info: JobInfo, submission: Submission) -> None:
            jobs.append(Job(self._client, tracker, info, submission))
            if on_submitted:
                on_submitted(jobs[0])

        with self._current() as (tracker, info):
            rerun(
                self._client,
                tracker,
                info,
                None if cluster is None else str(cluster),
                failed,
                flags,
                announce,
            )
        return jobs[0]

    def compare(self, other: Job | str) -> Comparison:
        """What differs in their code, packages, parameters and hardware."""
        from provision.jobs.comparing import compare, differences
        from provision.jobs.kept import read_kept
        from provision.jobs.parameters import comparable
        from provision.metrics.runs.table import run_of

        other = other if isinstance(other, Job) else Job(self._client, *self._client.find_job(other))
        jobs = [job.tasks[0] if len(job.tasks) == 1 else job for job in (self, other)]
        first, second = (run_of(job.cluster, job._info, job._streams()).parameters for job in jobs)
        parameters = {
            name: pair
            for name, pair in differences(first, second).items()
            if len({*map(comparable, pair)}) > 1
        }
        return compare(
            read_kept(jobs[0]._tracker, jobs[0]._info), read_kept(jobs[1]._tracker, jobs[1]._info), parameters
        )

    def logs(self, lines: int | None = None) -> str:
        """Its output so far, or the last lines of it."""
        return "".join(self.iter_logs(lines))

    def iter_logs(self, lines: int | None = None, follow: bool = False) -> Iterator[str]:
        """Its output piece by piece, and with `follow`, until it ends."""
        if lines is not None and lines < 1:
            raise UsageError(f"lines cannot be {lines}", "give 1 or more, or leave it out")
        while True:
            with self._current() as (tracker, info):
                reader = LogReader(tracker, info, lines)
                yield from reader.follow() if follow else reader.read()
            if not (self._follow(tracker, reader.job) and follow) or (self._info.moved_to and self.is_over):
                return

    def explain(self) -> Diagnosis:
        """Why it failed, or why it waits. Of a sweep, the task that its state comes from."""
        from provision.api.advice import explained

        with self._current() as (tracker, info):
            return explained(self._client, tracker, info)

    def results(self) -> dict[str, dict[str, float | str]]:
        """The last value of each number, by the id of the job or of each task that has begun."""
        from provision.metrics.results import read_results

        with self._current() as (tracker, info):
            return read_results(tracker, info)

    def metrics(self, resources: bool = False) -> dict[str, list[float]]:
        """Every value that it recorded, by name. With `resources`, the GPU, CPU and memory readings too."""
        return {name: [*curve.values] for name, curve in self.curves(resources).items()}

    def curves(self, resources: bool = False) -> dict[str, Curve]:
        """As `metrics`, with each value's time and step."""
        from provision.metrics.exporting import curves_of

        return curves_of(self._streams(), resources)

    def write_csv(self, file: TextIO | PathName, resources: bool = False) -> None:
        from provision.metrics.exporting import write_csv

        streams = self._streams()
        if isinstance(file, str | os.PathLike):
            with path_from(self._client.workdir, str(file)).open("w", encoding="utf-8", newline="") as opened:
                write_csv(streams, resources, opened)
        else:
            write_csv(streams, resources, file)

    def report(self) -> Report:
        from provision.metrics.reports.report import Report

        streams = self._streams()
        return Report.of(self.cluster, self._info, streams)

    def pull(
        self, path: str = "", to: PathName | None = None, check: bool = True, **flags: Unpack[TransferFlags]
    ) -> TransferResult:
        """What it wrote, and its log; or only that path in its folder."""
        from provision.api.requests import options_from
        from provision.transfer.job_outputs import pull_job

        with self._current() as (tracker, info):
            return pull_job(
                tracker, info, path, None if to is None else str(to), options_from(flags)
            ).checked(check)

    def _streams(self) -> list[MetricStream]:
        from provision.metrics.exporting import recorded

        if self.tasks:
            raise UsageError(f"{self.id} is an array", f"name one of its tasks, such as {self.tasks[0].id}")
        with self._current() as (tracker, info), tracker.ui.step(f"Fetching the metrics of {self.id}"):
            return recorded(tracker, [info])[info.id]
