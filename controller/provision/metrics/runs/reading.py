"""A project's runs: from its clusters, and from the local copy where they do not answer."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from provision.cluster.client import Client, JobList
from provision.core.errors import LoginError, TemporaryError
from provision.core.formatting import counted
from provision.core.jobs import JobState
from provision.jobs.finding import NoSuchJob
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics.cache import SpoolCache
from provision.metrics.fetching import SETTLE_S, fetch
from provision.metrics.notices import log_unreadable
from provision.metrics.results import read_results_of
from provision.metrics.runs import past, store
from provision.metrics.runs.past import PastRuns
from provision.metrics.runs.store import StoredJob
from provision.metrics.runs.table import Run, run_of

Found = list[tuple[Tracker, JobInfo]]
LONG_HISTORY, FEWEST_SHOWN = 1000, 15  # jobs
_NO_ANSWER = (TemporaryError, LoginError)


def read_runs(
    client: Client, words: Sequence[str], all_projects: bool, offline: bool
) -> tuple[list[Run], dict[str, str]]:
    """Oldest first, and why some clusters or nodes did not answer."""
    reader = _RunReader(client, all_projects)
    if offline:
        runs = [run for word in words for run in reader.stored_named(word)] if words else reader.stored()
    else:
        runs = [run for word in words for run in reader.named(word)] if words else reader.listed()
    return sorted({run.job: run for run in runs}.values(), key=lambda run: run.submitted), reader.unreachable


def recent_runs(client: Client, all_projects: bool) -> tuple[list[Run], int] | None:
    """And how many earlier jobs there are. None unless there are so many that nobody would read them all."""
    return _RunReader(client, all_projects).recent()


class _RunReader:
    def __init__(self, client: Client, all_projects: bool) -> None:
        self._client, self._all_projects = client, all_projects
        self._project = store.project_key(client.workdir)
        self.unreachable: dict[str, str] = {}
        self._unsettled: set[str] = set()  # the runs that were read, and may yet change

    def listed(self) -> list[Run]:
        try:
            recent = self._recent_of_many()
            if recent and any(job.is_ours for _, job in _experiments(recent)):
                return self._with_past(recent)
            return self._of_listed(self._client.list_jobs(), store.stored_ids())
        except _NO_ANSWER as error:
            if not (runs := self.stored()):
                raise
            self.unreachable = dict.fromkeys((run.cluster for run in runs), "it did not answer")
            self.unreachable[self._client.listed()[0].name] = error.cause
            return runs

    def _with_past(self, recent: JobList) -> list[Run]:
        listing, stored = [self._project, self._all_projects, sorted(recent.clusters)], store.stored_ids()
        if earlier := past.load(listing, recent.old_stamp):
            return earlier.runs + self._of_listed(recent, stored - earlier.jobs)
        runs = self._of_listed(whole := self._client.list_jobs(), stored)
        current = {task.id for _, job in recent.jobs for task in job.tasks or [job]}
        if not self.unreachable and self._unsettled <= current:
            old = [run for run in runs if run.job not in current]
            past.save(listing, recent.old_stamp, PastRuns(old, (stored | _ids(whole)) - _ids(recent)))
        return runs

    def _of_listed(self, listed: JobList, stored: set[str]) -> list[Run]:
        """And of those among the `stored` jobs that are out of reach, or purged."""
        self.unreachable, absent = listed.unreachable, []
        for job in store.load_each(stored - _ids(listed)):
            if job.cluster in self.unreachable or job.home in self.unreachable:
                absent.append(job)
            elif job.cluster in listed.clusters:
                absent += _results_of_removed(job)
        return self._current(*self._chosen(listed)) + _from_copy([*filter(self._is_listed, absent)])

    def recent(self) -> tuple[list[Run], int] | None:
        with suppress(*_NO_ANSWER):
            if listed := self._recent_of_many():
                found, own = self._chosen(listed)
                if len(found) >= FEWEST_SHOWN:
                    runs = self._current(found, own)
                    return None if self.unreachable else (runs, listed.old_count)
        return None

    def _recent_of_many(self) -> JobList | None:
        if len(store.stored_ids()) < LONG_HISTORY:  # which spares all others a second look at the cluster
            return None
        listed = self._client.list_jobs(recent=True)
        return listed if listed.old_count >= LONG_HISTORY and not listed.unreachable else None

    def _chosen(self, listed: JobList) -> tuple[Found, set[str]]:
        """The jobs to list, and the ids of this project's."""
        experiments = _experiments(listed)
        own = _of_this_project(experiments)
        return experiments if self._all_projects else own, {job.id for _, job in own}

    def named(self, word: str) -> list[Run]:
        try:
            tracker, job = self._client.find_job(word)
        except _NO_ANSWER as error:
            try:
                runs = self.stored_named(word)
            except NoSuchJob:
                raise error from None
            self.unreachable[runs[0].cluster] = error.cause
            return runs
        return self._current([(tracker, job)], {job.id} if job.is_ours and not job.role else set())

    def stored(self) -> list[Run]:
        return _from_copy([*filter(self._is_listed, self._stored_jobs())])

    def stored_named(self, word: str) -> list[Run]:
        """The newest that fits, this project's before others'."""
        matches = []
        for job in self._stored_jobs():
            first = next(iter(job.runs.values()))
            if word in job.runs:
                return _from_copy([replace(job, runs={word: job.runs[word]})])
            if word in (job.id, job.id[-6:], first.name) or (word == "last" and self._is_listed(job)):
                matches.append((self._is_listed(job), first.submitted, job))
        if not matches:
            raise NoSuchJob(
                f"the local copy has no job '{word}'", "`provision runs --offline` lists its runs"
            )
        return _from_copy([max(matches, key=lambda match: match[:2])[2]])

    def _stored_jobs(self) -> list[StoredJob]:
        names = [each.name for each in self._client.listed()] if self._client.cluster else []
        stored = store.load_each(store.stored_ids())
        return [job for job in stored if job.runs and (not names or job.cluster in names)]

    def _is_listed(self, job: StoredJob) -> bool:
        return self._all_projects or self._project in job.projects

    def _current(self, found: Found, own: set[str]) -> list[Run]:
        stored = {job.id: job for job in store.load_each({job.parent_id for _, job in found})}
        stale: dict[tuple[Tracker, str | None, str], list[JobInfo]] = defaultdict(list)
        for tracker, job in found:
            for task in job.tasks or [job]:
                if not _is_final(stored.get(job.parent_id), tracker.name, task):
                    stale[tracker, job.home, job.layout.root].append(task)
        fresh: dict[str, Run] = {}
        final: set[str] = set()
        for (tracker, _, root), tasks in stale.items():
            with tracker.ui.step(f"Reading the metrics of {counted(len(tasks), 'run')}"):
                fresh |= self._read(tracker, SpoolCache(tracker.name, root), tasks, final)
        self._unsettled |= fresh.keys() - final
        runs = []
        for tracker, job in found:
            empty = StoredJob(job.parent_id, tracker.name, job.layout.root, job.home)
            before, ids = stored.get(job.parent_id, empty), [task.id for task in job.tasks or [job]]
            news = {each: fresh[each] for each in ids if each in fresh}
            projects = before.projects | ({self._project} if job.id in own else set())
            if news or projects != before.projects:
                ended = before.final.difference(news) | final.intersection(news)
                store.save(replace(empty, projects=projects, runs=before.runs | news, final=ended))
            runs += [news.get(each) or before.runs[each] for each in ids]
        return runs

    def _read(
        self, tracker: Tracker, copy: SpoolCache, tasks: list[JobInfo], final: set[str]
    ) -> dict[str, Run]:
        """Adds to `final` those that will not change."""
        begun, is_current = {task.id for task in tasks if task.began or task.restarts}, True
        try:
            if begun:
                fetch(copy, tracker.remote_at(tasks[0].home), begun, tracker.ui)
        except _NO_ANSWER as error:
            self.unreachable[tracker.name], is_current = error.cause, False
        streams, still_open = copy.by_job(), {stream.job for stream in copy.open_streams()}
        runs = {task.id: run_of(tracker.name, task, streams.get(task.id, [])) for task in tasks}
        for task in tasks:
            if any(stream.note.get("is_incomplete") for stream in streams.get(task.id, [])):
                tracker.ui.tell("warning", log_unreadable(task.id))
        if is_current:
            # A task that does no training may still end with `score: 3`.
            for job, last in read_results_of(
                tracker, [task for task in tasks if not runs[task.id].last]
            ).items():
                runs[job] = runs[job].with_values({name: [float(value)] for name, value in last.items()})
            settled = (task for task in tasks if task.is_over and time.time() - task.changed_at > SETTLE_S)
            final.update(task.id for task in settled if task.id not in still_open)
        return runs


def _ids(listed: JobList) -> set[str]:
    return {job.id for _, job in listed.jobs}


def _experiments(listed: JobList) -> Found:
    return [pair for pair in listed.jobs if not (pair[1].role or pair[1].record["request"].get("smoke_s"))]


def _results_of_removed(job: StoredJob) -> list[StoredJob]:
    """Sites purge old folders, and then the summary here is all that is left."""
    runs = {
        run.job: run if JobState(run.state).is_final else replace(run, state="UNKNOWN")
        for run in _from_copy([job])
        if run.last
    }
    if not runs:
        store.forget(job.id)
        return []
    if (kept := replace(job, runs=runs, final=frozenset(runs))) != job:
        store.save(kept)
    return [kept]


def _of_this_project(found: Found) -> Found:
    """A folder that has submitted nothing gets the jobs that belong to no project, such as a cluster's own scripts."""
    return [pair for pair in found if pair[1].is_ours] or [
        (tracker, job)
        for tracker, job in found
        if not (job.record.get("project_name") or job.record["project"])
    ]


def _is_final(stored: StoredJob | None, cluster: str, task: JobInfo) -> bool:
    """An ended job may yet be queued again by hand."""
    run = stored.runs.get(task.id) if stored and task.id in stored.final else None
    return bool(run and (run.cluster, run.state, run.elapsed_s) == (cluster, task.state, task.elapsed_s))


def _from_copy(jobs: list[StoredJob]) -> list[Run]:
    """With whatever the relay has fetched since they were last listed."""
    streams_in, runs = cache(SpoolCache.by_job), []
    for job in jobs:
        for run in job.runs.values():
            is_final = run.job in job.final
            streams = [] if is_final else streams_in(SpoolCache(job.cluster, job.root)).get(run.job, [])
            # `wait` may have seen its end, while the copy stops short of that.
            is_behind = streams and streams[-1].is_live and JobState(run.state).is_final
            runs.append(run.with_recorded(streams) if streams and not is_behind else run)
    return runs
