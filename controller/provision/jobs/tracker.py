"""Reading a cluster's jobs: one remote command, and at most one query of the scheduler, however many there are."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from provision.cluster import Cluster, setup_lines, site_hints
from provision.config.settings import Settings
from provision.connector import Connector
from provision.dialogue import Dialogue
from provision.errors import NotYet
from provision.job_folder.spec import STATE_FUNCTIONS
from provision.jobs.folders import verdict_line
from provision.jobs.ledger import parse_ledger
from provision.jobs.user_job import UserJob
from provision.projects.registry import Registry, registry_query
from provision.remote.base import Remote
from provision.remote.script import Output, script
from provision.schedulers.slurm import QUEUE_FUNCTION, accounting_script
from provision.schedulers.slurm_queue import Accounted, parse_sacct

PATIENCE_S = 1800  # with a link that is down
Result = TypeVar("Result")


class Tracker:
    def __init__(self, connector: Connector, remote: Remote, dialogue: Dialogue) -> None:
        self.connector, self.dialogue, self._remote = connector, dialogue, remote
        self.name = connector.settings.name
        self.roots: dict[str | None, str] = {}  # as last read: the host's, and those of nodes with their own
        self.unreachable: dict[
            str, str
        ] = {}  # nodes that keep jobs of their own, and why they did not answer

    @classmethod
    def of(cls, cluster: Cluster) -> "Tracker":
        return cls(cluster.connector, cluster.remote, cluster.dialogue)

    def remote_at(self, home: str | None) -> Remote:
        return self.connector.to_node(home) if home else self._remote

    def read(self, only: str | None = None, ask_slurm: bool = True) -> list[UserJob]:
        """Oldest first. `only` is one job's id."""
        output = self._ledger(self._remote, only, ask_slurm)
        jobs = self._parse(output, None, only)
        if self._keep_verdicts(jobs):
            jobs = self._parse(self._ledger(self._remote, only, ask_slurm, queue=output), None, only)
        self.unreachable, self.roots = {}, {None: output.section("root")}
        with_own_jobs = filter(self.connector.knows, output.section("nodes").split())
        for node in with_own_jobs if not (only and jobs) else []:
            try:
                own = self._ledger(self.remote_at(node), only, False)
                jobs, self.roots[node] = self._parse(own, node, only) + jobs, own.section("root")
            except NotYet as error:
                self.unreachable[node] = error.cause
        return sorted({job.id: job for job in jobs}.values(), key=lambda job: job.record["created"])

    def patiently(self, work: Callable[[], Result]) -> Result:
        """Through a link that drops, as a laptop's does."""
        deadline, pause = time.monotonic() + PATIENCE_S, 1.0
        while True:
            try:
                return work()
            except NotYet as error:
                if time.monotonic() > deadline:
                    raise
                if pause == 1:
                    self.dialogue.tell("warning", f"{error.cause}; trying again")
            time.sleep(pause)
            pause = min(pause * 2, 60)
            with suppress(NotYet):
                self._remote = _log_in(self.connector)

    def _parse(self, output: Output, home: str | None, only: str | None) -> list[UserJob]:
        jobs, settings = parse_ledger(output, home), self.connector.settings
        if only or not settings.place or not jobs:
            return jobs
        registry = Registry(settings, output.each("project"))
        owned = [registry.owns(job.record) for job in jobs]
        if not (any(owned) or settings.project_name or registry.is_claimed):
            return jobs
        return [replace(job, is_ours=is_ours) for job, is_ours in zip(jobs, owned, strict=True)]

    def _ledger(
        self, remote: Remote, only: str | None, ask_slurm: bool, queue: Output | None = None
    ) -> Output:
        settings = self.connector.settings
        body = script(
            __file__,
            "ledger.sh",
            ROOT=settings.root,
            PATTERN=f"{only or ''}*",
            ASK_SLURM=ask_slurm and not queue,
            READ_PROJECTS=registry_query(settings, '"$root"') if settings.place and not only else None,
        )
        output = remote.run(f"{STATE_FUNCTIONS}\n{QUEUE_FUNCTION}\n{body}").check("read the jobs")
        earlier = (("squeue", queue.section("squeue")),) if queue else ()
        return Output(output.status, output.sections + earlier, output.stderr)

    def _keep_verdicts(self, jobs: list[UserJob]) -> bool:
        """Writes down what only Slurm knows, so that it is asked once. Returns whether sacct had a say."""
        units = [unit for job in jobs for unit in job.tasks or [job]]
        verdicts = {
            unit.id: Accounted(unit.state, unit.standing.exit_code) for unit in units if unit.standing.is_news
        }
        guesses = [unit for unit in units if unit.standing.is_guess and unit.slurm_id]
        if guesses:
            numbers = {str(unit.slurm_id).partition("_")[0] for unit in guesses}
            said = self._remote.run(accounting_script(sorted(numbers))).section("sacct")
            accounts, guesses = parse_sacct(said), guesses if said.endswith("answered") else []
            for unit in guesses:
                account = accounts.get(str(unit.slurm_id))
                verdicts[unit.id] = account if account and account.is_final else Accounted(unit.state, None)
        files: dict[str, str] = defaultdict(str)
        for unit in units:
            if unit.id in verdicts:
                files[f"{unit.layout.job(unit.parent_id)}/verdicts"] += verdict_line(
                    unit.id, verdicts[unit.id]
                )
        if files:
            self._remote.run(
                script(__file__, "verdicts.sh", VERDICTS=[part for pair in files.items() for part in pair])
            )
        return bool(guesses)


@contextmanager
def open_tracker(settings: Settings, dialogue: Dialogue, read_only: bool = False) -> Iterator[Tracker]:
    """Lighter than an open cluster: none of the site's facts are read."""
    with site_hints(settings), Connector(settings, dialogue, read_only) as connector:
        yield Tracker(connector, _log_in(connector), dialogue)


def _log_in(connector: Connector) -> Remote:
    connector.close()
    remote = connector.to_login_node()
    remote.setup = setup_lines(connector.settings)
    return remote
