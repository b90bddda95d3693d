"""Reading a cluster's jobs: one remote command, and at most one query of the scheduler, however many there are."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from provision.core.errors import ProvisionError, TemporaryError
from provision.core.fingerprint import fingerprint
from provision.core.threads import Result, alongside
from provision.core.ui import UI
from provision.core.units import whole_number
from provision.jobs.job import JobInfo
from provision.jobs.ledger import ledger_functions, parse_ledger, verdict_line
from provision.jobs.old_jobs import newly_old
from provision.projects.registry import Registry, registry_query
from provision.schedulers.registry import schedulers
from provision.schedulers.status import NO_TRACE
from provision.ssh.connector import Connector
from provision.ssh.remote import Remote
from provision.ssh.script import Output, pairs, script

PATIENCE_S = 1800  # with a link that is down


class Tracker:
    def __init__(self, connector: Connector, remote: Remote, ui: UI, root: str | None = None) -> None:
        self.connector, self.ui, self._remote, self._root = connector, ui, remote, root
        self.name = connector.settings.name
        self.roots: dict[str | None, str] = {}  # as last read: the host's, and those of nodes with their own
        self.unreachable: dict[str, str] = {}  # nodes that keep jobs of their own, and why
        self.old_count = 0  # of the jobs that the last read left out
        self.old_stamp = ""  # changes when those do, or whose they are

    def remote_at(self, home: str | None) -> Remote:
        return self.connector.to_node(home) if home else self._remote

    def read(
        self,
        *ids: str,
        ask_queue: bool = True,
        within_s: float = 0,
        with_moved: bool = False,
        recent: bool = False,
    ) -> list[JobInfo]:
        """These jobs, or else all the user's, oldest first. It waits `within_s` there for one of them to end.

        A job that is on its way here is another cluster's, and so is one that has left, unless `with_moved`.
        With `recent`, the old ones are left out.
        """
        output = self._ledger(self._remote, ids, ask_queue, within_s, recent)
        jobs = self._parse(output, None, ids)
        if self._keep_verdicts(jobs):  # with the queue as it was just seen
            again = self._ledger(self._remote, ids, False, recent=recent)
            jobs = self._parse(replace(again, sections=again.sections + output.sections), None, ids)
        unreachable = {}
        roots: dict[str | None, str] = {None: output.section("root")}
        with_own_jobs = filter(self.connector.knows, output.section("nodes").split())
        for node in with_own_jobs if not (ids and jobs) else []:
            try:
                own = self._ledger(self.remote_at(node), ids, False)
                jobs, roots[node] = self._parse(own, node, ids) + jobs, own.section("root")
            except TemporaryError as error:
                unreachable[node] = error.cause
        self.unreachable, self.roots = unreachable, roots
        if not ids:
            jobs = [job for job in jobs if not job.is_arriving and (with_moved or not job.is_delivered)]
        jobs = sorted({job.id: job for job in jobs}.values(), key=lambda job: job.record["created"])
        self.old_count = whole_number(output.section("old")) or 0
        owners = output.each("project"), self.connector.settings.project_name
        self.old_stamp = fingerprint([roots[None], self.old_count, output.section("old_list"), owners])
        if recent and (old := newly_old(jobs)):
            self._remote.run(script(__file__, "old_jobs.sh", ROOT=roots[None], JOBS=" ".join(old)))
        return jobs

    def reread(self, jobs: list[JobInfo], ask_queue: bool = True, within_s: float = 0) -> list[JobInfo]:
        found = self.read(*{job.parent_id for job in jobs}, ask_queue=ask_queue, within_s=within_s)
        by_id = {each.id: each for job in found for each in (job, *job.tasks)}
        if gone := next((job for job in jobs if job.id not in by_id), None):
            if self.unreachable:
                cause = self.unreachable.get(str(gone.home)) or min(self.unreachable.values())
                raise TemporaryError(cause, "run this again later")
            hint = "`provision jobs --all` shows whether it still runs"
            raise ProvisionError(f"{gone.folder} has been removed", hint)
        return [by_id[job.id] for job in jobs]

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Through a link that drops, as a laptop's does."""
        import tenacity

        def reconnect(state: tenacity.RetryCallState) -> None:
            if state.attempt_number > 1:
                with suppress(TemporaryError):
                    self.connector.close()
                    self._remote = self.connector.to_login_node()

        def warn(state: tenacity.RetryCallState) -> None:
            if state.attempt_number == 1 and state.outcome:
                self.ui.tell("warning", f"{state.outcome.exception()}; trying again")

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TemporaryError),
            stop=tenacity.stop_after_delay(PATIENCE_S),
            wait=tenacity.wait_exponential(max=60),
            before=reconnect,
            before_sleep=warn,
            reraise=True,
        )(work)

    def _parse(self, output: Output, home: str | None, ids: Sequence[str]) -> list[JobInfo]:
        settings = self.connector.settings
        jobs = [job for job in parse_ledger(output, home) if ids or not job.is_setup]
        if ids or not settings.place or not jobs:
            return jobs
        registry = Registry(settings, output.each("project"))
        owned = [registry.owns(job.record) for job in jobs]
        if not (any(owned) or settings.project_name or registry.is_claimed):
            return jobs
        return [replace(job, is_ours=is_ours) for job, is_ours in zip(jobs, owned, strict=True)]

    def _ledger(
        self, remote: Remote, ids: Sequence[str], ask_queue: bool, within_s: float = 0, recent: bool = False
    ) -> Output:
        settings = self.connector.settings
        body = script(
            __file__,
            "tracker.sh",
            ROOT=self._root or settings.root,
            PATTERNS=" ".join(f"{each}*" for each in ids or [""]),
            RECENT=recent,
            TENTHS=int(within_s * 10),
            READ_PROJECTS=registry_query(settings, '"$root"') if settings.place and not ids else None,
        )
        read = partial(remote.run, f"{ledger_functions(ask_queue)}\n{body}")
        is_imported = schedulers.cache_info().currsize
        return alongside(read, None if is_imported else schedulers).check("read the jobs")

    def _keep_verdicts(self, jobs: list[JobInfo]) -> bool:
        """Writes down what only the scheduler knows, so that it is asked once. Returns whether there is news."""
        ended = [task for job in jobs for task in job.tasks or [job] if task.needs_verdict]
        verdicts = {task.id: task.status for task in ended if task.status.reason != NO_TRACE}
        guesses = [task for task in ended if task.id not in verdicts and task.scheduler_id]
        numbers = [str(each.scheduler_id) for each in guesses]
        said = guesses[0].scheduler.read_accounting(self._remote, numbers) if guesses else None
        for task in guesses if said is not None else ():
            account = (said or {}).get(str(task.scheduler_id))
            verdicts[task.id] = account if account and account.state.is_final else task.status
        files: dict[str, str] = defaultdict(str)
        for task in (task for task in ended if task.id in verdicts):
            files[f"{task.layout.job(task.parent_id)}/verdicts"] += verdict_line(task.id, verdicts[task.id])
        if files:
            self._remote.run(script(__file__, "verdicts.sh", VERDICTS=pairs(files)))
        return said is not None
