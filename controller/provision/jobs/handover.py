"""One copy of a job that can move between clusters, and the steps of a move there. docs/clusters.md has their order."""

from __future__ import annotations

from typing import TYPE_CHECKING

from provision.core import records
from provision.core.errors import TemporaryError
from provision.core.frozen import frozen
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.schedulers.attempts import ATTEMPT_FUNCTIONS
from provision.ssh.remote import Remote
from provision.ssh.script import LIBRARY, Value, script

if TYPE_CHECKING:
    from provision.schedulers.base import Scheduler

# The new copy lapses well before the old one is released, so the two are never runnable together.
HOLD_S, ARRIVAL_S = 600, 240
MOVABLE_FILE = {"movable": "yes\n"}
_ID = "<id>"  # handover.sh puts the scheduler's id in its place


@frozen
class JobCopy:
    remote: Remote
    folder: str
    scheduler: type[Scheduler]
    token: str = ""  # names one try at a move

    @classmethod
    def of(cls, tracker: Tracker, job: JobInfo, token: str = "") -> JobCopy:
        return cls(tracker.remote_at(job.home), job.layout.job(job.parent_id), job.scheduler, token)

    # At the cluster that the job leaves.

    def pin(self) -> bool:
        """False if it has moved already."""
        return self._step("pin") != "moved.json"

    def hold(self) -> bool:
        """False if it has started, or is pinned or cancelled."""
        # One that the scheduler ends by itself outlasts a login node that is restarted, as the timer does not.
        hold = self.scheduler.defer_script(_ID, HOLD_S) or self.scheduler.hold_script(_ID)
        return self._step("hold", HOLD=hold, TIMER=self._timer(HOLD_S)) == "held"

    def give_up(self, to: str) -> bool:
        """From then on it cannot start here. False if it got there first, or the hold has run out."""
        return self._step("give_up", POINTER=records.encode({"cluster": to, "token": self.token})) == "moved"

    def end_hold(self) -> None:
        """Releases it, or takes it out of the queue if it has been given up."""
        self._step("end_hold")

    def close_behind(self) -> None:
        """Once the other copy is admitted."""
        self._step("close_behind")

    # At the cluster that it goes to.

    def make_room(self) -> bool:
        """False if the job is here already, or has been."""
        if (answer := self._step("make_room")) == "busy":
            raise TemporaryError("an earlier copy of the job has yet to end there", "wait a few minutes")
        return answer == "free"

    @property
    def arrival_files(self) -> dict[str, str]:
        return {"arriving": f"{self.token} {ARRIVAL_S}\n", **MOVABLE_FILE}

    @property
    def arrival_script(self) -> str:
        """For the command that submits it."""
        return f"(\n{self._script('start_timer', TIMER=self._timer(ARRIVAL_S))}\n) || exit"

    def admit(self) -> str:
        """`admitted`, `lapsed`, or nothing if this move's copy is not there."""
        return self._step("admit")

    def withdraw(self) -> str:
        """As `admit`."""
        return self._step("withdraw_copy")

    def _timer(self, seconds: int) -> str:
        return f"{LIBRARY}\n{self._script('run_timer', WAIT_S=seconds, SITE_SETUP=self.remote.setup)}\n"

    def _script(self, step: str, **values: Value) -> str:
        release = self.scheduler.defer_script(_ID, 0) or self.scheduler.release_script(_ID)
        values |= {"CANCEL": self.scheduler.cancel_script(_ID, self.folder), "RELEASE": release}
        functions = script(__file__, "handover.sh", FOLDER=self.folder, TOKEN=self.token, **values)
        return f"{ATTEMPT_FUNCTIONS}\n{functions}\n{step}"

    def _step(self, step: str, **values: Value) -> str:
        output = self.remote.run(self._script(step, **values), 200)
        return output.check(f"{step.replace('_', ' ')} in {self.folder}").section("answer")


def keep_here(tracker: Tracker, job: JobInfo) -> None:
    """For a change that a move under way would not carry along."""
    if job.is_movable and JobCopy.of(tracker, job).pin():
        tracker.ui.tell("note", f"{job.id} now stays on {tracker.name}.")
    elif job.is_movable or job.moved_to:
        raise TemporaryError(f"{job.id} is being moved to another cluster", "run this again in a minute")
