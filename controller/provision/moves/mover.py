"""Deciding which pending jobs move, within one estimate a minute for each cluster."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from provision.cluster.cluster import Cluster, read_cluster
from provision.cluster.shared_root import note_separate_home
from provision.core.errors import LoginError, ProvisionError, TemporaryError, UsageError
from provision.core.fingerprint import fingerprint
from provision.core.jobs import JobState
from provision.core.ui import UI
from provision.jobs.following import mark_cancelled
from provision.jobs.handover import JobCopy
from provision.jobs.job import JobInfo
from provision.jobs.kept import read_kept
from provision.jobs.tracker import Tracker
from provision.moves.choosing import lacks_data
from provision.moves.estimates import Offer, clock_ahead_s, is_much_earlier, make_offer
from provision.moves.journal import Candidate, MovableJob
from provision.moves.protocol import Connect, Handover
from provision.moves.restaging import PendingJob

ASK_EVERY_S, FACTS_LAST_S = 60, 1800
PATIENCE_S = 20  # for the job's own scheduler to start it, or to say when it will
REFUSED_FOR_S = (
    900  # a hold can cost a job the priority that it gained by waiting, so a failure is not hurried
)

log = logging.getLogger(__name__)


@dataclass
class Mover:
    connect: Connect
    announce: Callable[[str, str, str], None]  # the cluster, a title and a text
    secrets: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)  # by job
    _asked_at: dict[str, float] = field(default_factory=dict)  # by cluster
    _turn_at: dict[tuple[str, str], float] = field(default_factory=dict)  # by job and cluster
    _facts: dict[str, tuple[float, float, Cluster]] = field(default_factory=dict)  # when, and its clock
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def tend(self, jobs: list[MovableJob], queue: Callable[[], tuple[list[JobInfo], float]]) -> None:
        """For the jobs of one cluster. `queue` gives all that it has, and when they were read."""
        errors, waiting = [], []
        for job in jobs:
            try:
                if not (job.move and self._settle(job)):
                    waiting.append(job)
            except ProvisionError as error:
                errors.append(error)
        if waiting:
            listed, read_at = queue()
            seen = {each.id: each for each in listed}
            for job in sorted(waiting, key=self._last_turn):
                if job.is_stranded or read_at - job.submitted >= PATIENCE_S:
                    try:
                        self._consider(job, seen.get(job.id))
                    except ProvisionError as error:
                        errors.append(error)
        if errors:
            raise errors[0]

    def _last_turn(self, job: MovableJob) -> float:
        return max((self._turn_at.get((job.id, each.name), 0) for each in job.others), default=0)

    def _settle(self, job: MovableJob) -> bool:
        left = job.at
        if has_moved := Handover(job, self.connect).settle():
            self._asked_at.pop(job.at, None)  # it had room, so the next job need not wait its turn
            self.announce(left, f"{job.id} moved to {job.at}", "It can start sooner there, and keeps its id.")
        return has_moved

    def _forget(self, job: MovableJob) -> None:
        job.forget()
        self.secrets.pop(job.id, None)
        for each in job.candidates:
            self._turn_at.pop((job.id, each.name), None)

    def _consider(self, job: MovableJob, queued: JobInfo | None) -> None:
        if queued and not queued.moved_to:
            if queued.is_over or not (queued.is_movable and job.others):
                return self._forget(job)
            if queued.state != JobState.PENDING or queued.scheduler.is_held(queued.status.reason_code or ""):
                return None
        here_s = _wait_s(queued, job.candidate(job.at))
        if not (job.is_stranded or is_much_earlier(0, here_s)) or not any(map(self._is_due, job.others)):
            return None
        handover = Handover(job, self.connect)
        tracker, info = handover.read()
        if not info or info.is_cancelled or not (info.moved_to if job.is_stranded else info.is_movable):
            return self._forget(job)
        if {*info.record["secret_names"]} - self.secrets.get(job.id, {}).keys():
            return self._give_up_on(job, tracker, info)
        pending = PendingJob(read_kept(tracker, info), tracker.remote_at(info.home))
        offers = [(offer, each) for each in job.others if (offer := self._ask(job, pending, each))]
        if offers:
            offer, best = min(offers, key=lambda pair: pair[0].rank)
            if job.is_stranded or is_much_earlier(offer.wait_s, here_s):
                self._move(handover, pending, best)
        return None

    def _give_up_on(self, job: MovableJob, tracker: Tracker, info: JobInfo) -> None:
        why = "The daemon has been restarted, and its secrets were only in memory."
        if job.is_stranded:
            mark_cancelled(tracker.remote_at(info.home), info.folder)
            title, why = "was cancelled before it ran", f"{why} `provision rerun {job.id}` submits it again."
        else:
            title = "stays where it is"
        self.announce(job.at, f"{job.id} {title}", why)
        self._forget(job)

    def _is_due(self, candidate: Candidate) -> bool:
        now = time.time()
        return now >= candidate.retry_at and abs(now - self._asked_at.get(candidate.name, 0)) >= ASK_EVERY_S

    def _ask(self, job: MovableJob, pending: PendingJob, candidate: Candidate) -> Offer | None:
        with self._lock:
            if not self._is_due(candidate):
                return None
            self._asked_at[candidate.name] = self._turn_at[job.id, candidate.name] = time.time()
        key = fingerprint(candidate.keys)
        try:
            if time.time() - self._facts.get(key, (0,))[0] > FACTS_LAST_S:
                opened = self._open(candidate)
                self._facts[key] = time.time(), clock_ahead_s(opened), opened
            _, ahead_s, cluster = self._facts[key]
            candidate.ahead_s, project = ahead_s, candidate.project or cluster.projects.name
            offer = make_offer(cluster, pending.request, pending.program, project, ahead_s)
            if missing := frozenset(job.data) - offer.data:
                raise lacks_data(missing)
        except ProvisionError as error:
            self._facts.pop(key, None)
            self._pass_over(job, candidate, error, isinstance(error, TemporaryError | LoginError))
            return None
        if candidate.problem:
            candidate.problem = None
            job.save()
        return offer

    def _open(self, candidate: Candidate) -> Cluster:
        connector = self.connect(candidate)
        remote = connector.to_login_node()
        return read_cluster(connector.settings, connector, remote, UI())

    def _pass_over(
        self, job: MovableJob, candidate: Candidate, error: ProvisionError, is_brief: bool
    ) -> None:
        log.info("%s: %s is passed over: %s", job.id, candidate.name, error.cause)
        candidate.problem, candidate.retry_at = error.cause, 0 if is_brief else time.time() + REFUSED_FOR_S
        job.save()

    def _move(self, handover: Handover, pending: PendingJob, to: Candidate) -> None:
        job = handover.job
        try:
            cluster = self._open(to)
            to.project = to.project or _claim_project(cluster)
            plan = pending.plan_on(cluster, to.project, self.secrets.get(job.id, {}))
            for view in (cluster, plan.cluster) if plan.cluster.node else (cluster,):
                if not JobCopy(view.remote, view.layout.job(job.id), type(view.scheduler)).make_room():
                    to.is_closed = True
                    raise UsageError("it shares its root with a cluster that has had the job", "set `root`")
            note_separate_home(cluster, plan.cluster)
            staged = pending.stage(plan, to)
            tracker, info = handover.read()  # staging may have outlasted a login
            if info:
                handover.move(tracker, info, to, staged)
        except ProvisionError as error:
            is_old_clusters = bool(job.move and job.move.step != "submit")
            self._pass_over(job, to, error, is_old_clusters or isinstance(error, TemporaryError | LoginError))
        if job.move:
            self._settle(job)


def _wait_s(job: JobInfo | None, cluster: Candidate) -> float | None:
    """An estimate that has passed is none."""
    starts = [each.expected_start for each in (job.tasks or [job]) if each.expected_start] if job else []
    left_s = min(starts, default=0) - cluster.ahead_s - time.time()
    return left_s if left_s > 0 else None


def _claim_project(cluster: Cluster) -> str:
    if not cluster.settings.checkout.folder.is_dir():
        raise UsageError("the project has never been there, and its folder here has gone", "submit it anew")
    return cluster.claim_project()
