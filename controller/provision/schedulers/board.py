"""Starting jobs at most once, and following them."""

import time
from collections.abc import Callable, Iterable

from provision.dialogue import Dialogue
from provision.errors import NotYet, ProvisionError, last_line
from provision.job_folder.spec import STATE_FUNCTIONS, JobSpec, folder_script, job_files, new_job_id
from provision.layout import Layout
from provision.remote.base import Remote
from provision.remote.script import failure, script
from provision.schedulers.base import Scheduler
from provision.schedulers.job_status import Job, parse_jobs
from provision.schedulers.slurm import QUEUE_FUNCTION

FIRST_POLL_S = 1.0
SLOWEST_POLL_S = {"waiting": 60.0, "running": 5.0}


class JobBoard:
    def __init__(self, remote: Remote, layout: Layout, by_ticket: dict[str, Job], dialogue: Dialogue) -> None:
        self._remote, self._layout, self._dialogue = remote, layout, dialogue
        self.by_ticket = dict(by_ticket)

    def ensure(self, spec: JobSpec, scheduler: Scheduler, reusable: Callable[[Job], bool]) -> None:
        """Start the job, unless its ticket's is still under way, or is over and its result will do."""
        known = self.by_ticket.get(spec.ticket)
        if known and (not known.is_over or reusable(known)):
            return
        job_id = new_job_id(spec.kind)
        folder = self._layout.job(job_id)
        files = job_files(spec, folder, scheduler.name)
        claim = folder_script(
            self._layout.root,
            job_id,
            files,
            script(
                __file__,
                "ticket.sh",
                TICKET=spec.ticket,
                REPLACES=known.id if known else None,
            ),
        )
        for is_last_try in (False, True):
            output = scheduler.remote_for(spec).run(f"{claim}\n{scheduler.launch_script(spec, job_id)}")
            refusal = output.check(f"start a job under {self._layout.root}").section("refused")
            if not refusal:
                break
            if is_last_try or not scheduler.learn(spec, refusal):
                raise scheduler.refusal(refusal)
        job_id = output.section("holder")
        record = {"scheduler": scheduler.name}
        self.by_ticket[spec.ticket] = Job(job_id, "waiting", None, "", record, "", "", "")

    def wait(self, tickets: Iterable[str], queue_wait_s: float) -> dict[str, Job]:
        """Follow jobs until each is over, or has sat in the queue for that long. A running job is waited for."""
        tickets, pause, started = list(tickets), FIRST_POLL_S, time.monotonic()
        polled = False
        while unfinished := [ticket for ticket in tickets if not self.by_ticket[ticket].is_over]:
            jobs = [self.by_ticket[ticket] for ticket in unfinished]
            queued = all(job.state == "waiting" and job.record["scheduler"] == "slurm" for job in jobs)
            time_left = started + queue_wait_s - time.monotonic()
            if queued and polled and time_left <= 0:
                break
            pause = min(pause * 1.3, SLOWEST_POLL_S["waiting" if queued else "running"])
            self._refresh(unfinished, max(FIRST_POLL_S, min(pause, time_left)) if queued else pause)
            polled = True
        return {ticket: self.by_ticket[ticket] for ticket in tickets}

    def run(self, spec: JobSpec, scheduler: Scheduler, queue_wait_s: float) -> Job:
        """Run a job whose command checks before it acts, or join the one that an earlier run left going."""
        for _ in range(2):
            joined = spec.ticket in self.by_ticket and not self.by_ticket[spec.ticket].is_over
            self.ensure(spec, scheduler, reusable=lambda job: False)
            job = self.wait([spec.ticket], queue_wait_s)[spec.ticket]
            if not job.is_over:
                raise NotYet(
                    f"the {spec.kind} job is still queued ({job.detail})", "run this again: it resumes"
                )
            if job.succeeded or not joined:
                break
        return job

    def failure(self, job: Job, what: str, hint: str | None = None) -> ProvisionError:
        log = f"{self._layout.job(job.id)}/output.log"
        if job.state == "lost" and not job.log.strip():
            return ProvisionError(
                f"{what}: the job ended without a trace ({job.detail or 'it was killed'})",
                "run this again; if it repeats, check that compute nodes see `root` and that its disk has room",
            )
        said = (
            f"{job.log}\nthe job was stopped ({job.detail or 'killed'})" if job.state == "lost" else job.log
        )
        return failure(what, said, f"{hint}; the log is {log}" if hint else f"the log is {log}")

    def _refresh(self, tickets: list[str], pause_s: float) -> None:
        """The last of the pause is spent on the cluster, where a job's end is seen at once."""
        jobs, there_s = (
            [self.by_ticket[ticket] for ticket in tickets],
            min(pause_s, SLOWEST_POLL_S["running"]),
        )
        time.sleep(pause_s - there_s)
        report = script(
            __file__,
            "follow.sh",
            FOLDERS=[self._layout.job(job.id) for job in jobs],
            TENTHS=int(there_s * 10),
            ASK_SLURM=any(job.record["scheduler"] == "slurm" for job in jobs),
        )
        output = self._remote.run(f"{STATE_FUNCTIONS}\n{QUEUE_FUNCTION}\n{report}")
        fresh = parse_jobs(output.check("read the state of a job"))
        for ticket, before in zip(tickets, jobs, strict=True):
            job = self.by_ticket[ticket] = fresh[before.id]
            if job.state == "waiting" and job.detail:
                self._dialogue.tell("activity", f"queued: {job.detail}")
            elif job.state == "running" and job.log.strip():
                self._dialogue.tell("activity", last_line(job.log))
