"""A move, step by step. Each is written down before it is taken, and `settle` goes on from any of them."""

import time
from collections.abc import Callable
from dataclasses import replace
from secrets import token_hex

from provision.cluster.cluster import read_cluster
from provision.core import cluster_state
from provision.core.errors import ProvisionError, TemporaryError
from provision.core.frozen import frozen
from provision.core.layout import Layout
from provision.core.ui import UI
from provision.jobs import handover, launch
from provision.jobs.handover import JobCopy
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics import watchlist
from provision.metrics.runs import store
from provision.moves.journal import Candidate, MovableJob, Move
from provision.projects.checkout import known_id
from provision.schedulers.registry import schedulers
from provision.ssh.connector import Connector
from provision.submit.staging import Staged

Connect = Callable[[Candidate], Connector]


@frozen
class Handover:
    job: MovableJob
    connect: Connect

    def read(self) -> tuple[Tracker, JobInfo | None]:
        """The job where the journal has it, by its files alone."""
        connector = self.connect(self.job.candidate(self.job.at))
        tracker = Tracker(connector, connector.to_login_node(), UI())
        found = next(
            (each for each in tracker.read(self.job.id, ask_queue=False) if each.id == self.job.id), None
        )
        if not found and tracker.unreachable:
            raise TemporaryError(min(tracker.unreachable.values()), "wait for that node")
        return tracker, found

    def move(self, tracker: Tracker, info: JobInfo, to: Candidate, staged: Staged) -> None:
        """As far as the point of no return, or not that far. `settle` must follow, whatever this raises."""
        job, there, token = self.job, staged.plan.cluster, token_hex(8)
        old = JobCopy.of(tracker, info, token)
        new = JobCopy(there.remote, staged.plan.folder, type(there.scheduler), token)
        job.move = Move(
            to.name, token, "hold", time.time(), there.node, there.layout.root, there.scheduler.name
        )
        job.save()
        # After a sleep, the hold could run out before the new copy lapses.
        if not old.hold() or time.time() - job.move.began > handover.HOLD_S - handover.ARRIVAL_S:
            return
        job.next_step("submit")
        contents = staged.contents
        carried = {name: info.record[name] for name in ("created", "request")}
        gated = replace(
            contents,
            record=contents.record | carried | {"moved_from": [*info.moved_from, job.at]},
            files=lambda directives: new.arrival_files | contents.files(directives),
            query=new.arrival_script,
        )
        launch.launch(there.scheduler, staged.plan.spec, gated)
        job.next_step("give up")
        if old.give_up(to.name):
            job.next_step("admit")

    def settle(self) -> bool:
        """Completes the move under way if the job has been given up, and otherwise undoes it. Returns which."""
        job, move = self.job, self.job.move
        assert move
        if move.step in ("hold", "submit", "give up") and not self._is_given_up(move):
            self._withdraw(move)
            self._at_old_copy(move, JobCopy.end_hold)
            # A command whose link was cut may have come through since, but none can once the hold has ended.
            if not self._is_given_up(move):
                return self._end(has_moved=False)
        if move.step != "close":
            job.next_step("admit")
            # A copy that has gone was admitted by another command, and its folder removed since.
            job.is_stranded = self._new_copy(move).admit() == "lapsed"
            if job.is_stranded:
                self._withdraw(move)
                self._at_old_copy(move, JobCopy.end_hold)
                return self._end(has_moved=False)
            job.next_step("close")
        self._note_arrival(move)
        self._at_old_copy(move, JobCopy.close_behind)
        job.candidate(job.at).is_closed, job.at, job.submitted = True, move.to, time.time()
        return self._end(has_moved=True)

    def _end(self, has_moved: bool) -> bool:
        self.job.move = None
        self.job.save()
        return has_moved

    def _is_given_up(self, move: Move) -> bool:
        info = self.read()[1] if move.step == "give up" else None
        return bool(info and info.move_token == move.token and not info.is_cancelled)

    def _new_copy(self, move: Move) -> JobCopy:
        connector = self.connect(self.job.candidate(move.to))
        remote = connector.to_node(move.node) if move.node else connector.to_login_node()
        return JobCopy(remote, Layout(move.root).job(self.job.id), schedulers()[move.scheduler], move.token)

    def _withdraw(self, move: Move) -> None:
        try:
            if move.step != "hold":
                self._new_copy(move).withdraw()
        except ProvisionError:
            if time.time() - move.began < handover.HOLD_S:  # by then it has lapsed by itself
                raise

    def _at_old_copy(self, move: Move, step: Callable[[JobCopy], None]) -> None:
        tracker, info = self.read()
        try:
            if info:
                step(JobCopy.of(tracker, info, move.token))
        except TemporaryError:
            raise
        except ProvisionError:  # a scheduler may refuse to release or cancel a job that has ended
            settings, remote = tracker.connector.settings, tracker.remote_at(None)
            scheduler = read_cluster(settings, tracker.connector, remote, UI()).scheduler
            if info and info.state == "PENDING" and info.scheduler_id in scheduler.live_ids():
                raise

    def _note_arrival(self, move: Move) -> None:
        """So that commands, the relay and the health checks look for it there, even if the old cluster is down."""
        old, new = self.job.candidate(self.job.at).settings, self.job.candidate(move.to)
        cluster_state.note_moved(self.job.id, old.reference, new.settings.reference, known_id(old.checkout))
        store.note_moved(self.job.id, new.name, move.root)
        if self.job.is_monitored:
            connector = self.connect(new)
            for node in {None, move.node}:
                connector.to_node(node) if node else connector.to_login_node()
            watchlist.add(connector, has_news=True, is_kept=True, starts_prometheus=True)
            with watchlist.changing(old.name) as watch:
                watch |= {"news_at": time.time()} if watch else {}
