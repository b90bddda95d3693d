"""A job's state, or a task's: by its own notes first, and the scheduler's word second. Pure."""

from dataclasses import dataclass, field, replace

from provision.core.frozen import frozen
from provision.core.jobs import JobState, JobStatus
from provision.core.units import whole_number

NO_TRACE = "it ended without recording how"
_MAY_COME_BACK = ("REQUEUED", "PREEMPTED", "NODE_FAIL")


@dataclass
class AttemptRecord:
    notes: dict[str, str] = field(default_factory=dict)
    exit_code: int | None = None
    is_running: bool = False  # known only where there is no queue

    @property
    def status(self) -> JobStatus:
        """Of one that has recorded its end."""
        state = self.notes.get("end") or ("FAILED" if self.exit_code else "COMPLETED")
        return JobStatus(JobState(state), self.exit_code)

    @property
    def ran_s(self) -> int:
        began, ended = (whole_number(self.notes.get(name, "")) for name in ("began", "ended"))
        return max(0, ended - began) if began and ended else 0


@frozen
class QueuedJob:
    id: str  # of the whole job, for a task too
    status: JobStatus
    expected_start: int | None


@frozen
class AttemptState:
    attempt: AttemptRecord
    is_new: bool  # so new that its scheduler may not have it yet
    is_cancelled: bool
    queued: QueuedJob | None = None
    queue_answered: bool = False
    verdict: JobStatus | None = None  # what the scheduler said before it forgot the job
    parent: JobStatus | None = None  # a task's array


def status_in_queue(job: AttemptState) -> JobStatus:
    notes, code, queued, verdict = job.attempt.notes, job.attempt.exit_code, job.queued, job.verdict
    end, said = notes.get("end"), queued.status if queued else verdict
    if code is not None and end not in _MAY_COME_BACK:
        if queued and queued.status.state == JobState.PENDING and queued.id == notes.get("slurm_id"):
            return queued.status  # requeued by hand
        if code and said and said.state == JobState.OUT_OF_MEMORY:
            return replace(said, exit_code=code)
        return job.attempt.status
    if queued and queued.status.state.is_final:
        # A COMPLETED job has written its record, which a shared file system can be slow to show.
        return replace(queued.status, exit_code=0 if queued.status.state == JobState.COMPLETED else code)
    if said:
        return replace(said, reason=NO_TRACE) if said == JobStatus(JobState.FAILED) else said
    is_under_way = "began" in notes and end not in _MAY_COME_BACK
    if job.is_cancelled and (job.queue_answered or not is_under_way):
        return JobStatus(JobState.CANCELLED)
    if not job.queue_answered or (job.is_new and not notes):
        return JobStatus(JobState.RUNNING if is_under_way else JobState.PENDING)
    if end and end != "REQUEUED":
        return JobStatus(JobState(end), code)
    return JobStatus(JobState.FAILED if is_under_way else JobState.CANCELLED, None, NO_TRACE)


def needs_verdict(job: AttemptState, status: JobStatus) -> bool:
    """Whether it has ended in a way that its own record does not say."""
    has_recorded = job.attempt.exit_code is not None and status == job.attempt.status
    is_schedulers_word = job.queued is not None and job.queued.status.state == status.state
    is_unrecorded = status.reason == NO_TRACE or (is_schedulers_word and not has_recorded)
    return status.state.is_final and not job.verdict and is_unrecorded
