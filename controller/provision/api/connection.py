"""A cluster, as a program sees it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from provision.api.flags import (
    Duration,
    JobName,
    PathName,
    SubmitFlags,
    TransferFlags,
    as_seconds,
    as_text,
    as_words,
)
from provision.api.job import Job
from provision.api.requests import env_choice, job_to_update, options_from, request_from, settings_flags
from provision.cluster.client import Client
from provision.config.text_file import is_file, path_from
from provision.core.errors import TemporaryError, UsageError
from provision.core.threads import alongside
from provision.core.ui import UI
from provision.jobs.finding import NoSuchJob
from provision.jobs.job import JobInfo

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from provision.config.settings import Settings
    from provision.environments.requirements.spec import EnvSpec
    from provision.environments.result import ProvisionResult
    from provision.metrics.reports.report import Report
    from provision.metrics.runs.table import RunTable
    from provision.submit.request import Request
    from provision.submit.submission import Submission
    from provision.transfer.push_pull import TransferResult


def connect(
    cluster: PathName | Sequence[PathName] | None = None,
    project: PathName = ".",
    ssh_config: PathName | None = None,
    *,
    user: str | None = None,
    via: str | None = None,
    ui: UI | None = None,
) -> Connection:
    """`project` is the folder that a command would be run in. The login is made when it is first needed."""
    workdir, config = (
        path_from(Path(), str(project)).resolve(),
        path_from(Path(), str(ssh_config)).absolute() if ssh_config else None,
    )
    if not workdir.is_dir():
        raise UsageError(f"there is no folder {workdir}", "give the project's folder")
    if config and not config.is_file():
        raise UsageError(f"there is no file {config}", "give an ssh configuration, or leave it out")
    named = None if cluster is None else ",".join(as_words(cluster))
    client = Client(workdir, ui or UI(), named, config, user, via)
    client.listed()  # a mistake in a playbook shows here
    return Connection(client)


class Connection:
    """Threads may share it. It reads the project's files afresh for each call."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Connection to {self.name} from {self._client.workdir}>"

    @property
    def name(self) -> str:
        return self._client.cluster_name

    def close(self) -> None:
        """Jobs go on, and so does a login that the daemon holds."""
        self._client.logins.close()

    def provision(
        self,
        *,
        torch: str | None = None,
        python: str | None = None,
        source: str | None = None,
        requirements: PathName | None = None,
        env: str | None = None,
        container: PathName | None = None,
        gpu: str | Sequence[str] = (),
        driver: str | None = None,
        partition: str | None = None,
        node: str | None = None,
        proof: Literal["gpu", "cpu", "none"] | None = None,
        wait: Duration = "10m",
        upgrade: bool = False,
        refresh: bool = False,
        no_monitor: bool = False,
        dry_run: bool = False,
        check: bool = True,
    ) -> ProvisionResult:
        """With `check`, a proof that has failed or is still queued raises; otherwise it is the result's `error`."""
        from provision.environments.offer import settings_with_offer

        if proof not in (None, "gpu", "cpu", "none"):
            raise UsageError(f"proof cannot be '{proof}'", "choose from: gpu, cpu, none")
        client, wait_s = self._client, as_seconds(wait, "wait") or 0
        path = str(path_from(client.workdir, str(requirements))) if requirements else None
        wanted = {
            **env_choice(env, container),
            "torch": as_text(torch, "torch"),
            "python": as_text(python, "python"),
            "source": source,
            "requirements": path,
        }
        settings = settings_with_offer(
            client,
            lambda: True,
            not dry_run,
            partition=partition,
            env=wanted,
            gpu=as_words(gpu) or None,
            driver=as_text(driver, "driver"),
        )
        if settings.playbook.env.container and (unused := sorted(settings.flags.keys() - {"gpu", "driver"})):
            raise UsageError(
                f"--{unused[0]} cannot change a container, which is used as it is",
                "leave it out, or give `--container none` to build an environment",
            )
        read_spec = _spec_reader(settings, "environments.provisioning")
        with client.open(settings, dry_run, node, meanwhile=read_spec) as cluster:
            from provision.environments.provisioning import provision
            from provision.environments.result import ProvisionOptions

            env_spec = read_spec()
            for note in env_spec.notes:
                client.ui.tell("warning", note)
            options = ProvisionOptions(dry_run, proof, wait_s, not no_monitor, upgrade, refresh, bool(path))
            result = provision(cluster, env_spec, options)
        if check and result.error:
            raise result.error
        return result

    @overload
    def submit(
        self,
        command: PathName | Sequence[object] = (),
        *,
        dry_run: Literal[False] = False,
        on_submitted: Callable[[Job], object] | None = None,
        **flags: Unpack[SubmitFlags],
    ) -> Job: ...

    @overload
    def submit(
        self,
        command: PathName | Sequence[object] = (),
        *,
        dry_run: Literal[True],
        **flags: Unpack[SubmitFlags],
    ) -> Submission: ...

    def submit(
        self,
        command: PathName | Sequence[object] = (),
        *,
        dry_run: bool = False,
        on_submitted: Callable[[Job], object] | None = None,
        **flags: Unpack[SubmitFlags],
    ) -> Job | Submission:
        """A list is a command, and a path is a batch script.

        If a submit is cut off before `on_submitted` has returned, the same call finds the same job.
        """
        if (
            isinstance(command, str)
            and " " in command
            and not is_file(path_from(self._client.workdir, command))
            and command[0] not in "/~"
        ):
            raise UsageError(f"there is no script '{command}'", "give a command as a list of words")
        if isinstance(command, str | os.PathLike):
            flags["script"], command = command, ()
        client = self._client
        request = request_from(command, flags, client.workdir, client.ui)
        updated = job_to_update(request, flags, dry_run)
        request = self._for_hydra(request, updated)
        settings, request, keep_movable = self._destination(request, flags, updated, dry_run)
        read_spec = _spec_reader(settings, "submit.submit")
        jobs: list[Job] = []

        def announce(info: JobInfo, submission: Submission | None) -> None:
            from provision.metrics.runs import store

            jobs.append(Job(client, cluster.tracker, info, submission))
            store.note_submitted(cluster.tracker.name, info, client.workdir)
            if keep_movable:
                keep_movable(info)
            if on_submitted:
                on_submitted(jobs[0])

        with client.open(settings, dry_run, meanwhile=read_spec) as cluster:
            from provision.submit import submit

            env_spec = read_spec()
            if dry_run:
                return submit.dry_run(cluster, request, env_spec)
            if updated:
                from provision.submit.update import update

                announce(update(cluster, updated, request, env_spec), None)
                return jobs[0]
            if flags.get("smoke") or flags.get("smoke_time"):
                from provision.submit.smoke import smoke_test

                smoke_test(
                    cluster, request, env_spec, as_seconds(flags.get("smoke_time"), "smoke_time") or 60
                )
            submit.submit(
                cluster,
                request,
                env_spec,
                on_submitted=announce,
                is_movable=bool(keep_movable),
            )
        return jobs[0]

    def _for_hydra(self, request: Request, updated: str | None) -> Request:
        from provision.submit import hydra, hydra_usage

        client = self._client
        if not updated:
            return hydra.adapted(request, client.workdir, client.ui)
        if not hydra_usage.is_hydra_program(request, client.workdir):
            return request
        swept = client.find_job(updated)[1].record["request"]["sweep"]
        return replace(request, command=hydra.with_overrides(request.command, swept))

    def _destination(
        self, request: Request, flags: SubmitFlags, updated: str | None, dry_run: bool
    ) -> tuple[Settings, Request, Callable[[JobInfo], None] | None]:
        """And, for a job that may move later, what hands it to the daemon."""
        from provision.environments.offer import settings_with_offer

        client, keys = self._client, {"partition": flags.get("partition"), **settings_flags(flags)}
        names = client.cluster_names
        if updated and names[1:]:
            names = [client.find_job(updated)[0].connector.settings.reference]

        def uses_env() -> bool:
            from provision.submit.program import has_own_environment

            return request.use_env and not updated and not has_own_environment(request, client.workdir)

        settings = settings_with_offer(client, uses_env, not dry_run, name=names[0], **keys)
        if not names[1:]:
            return settings, request, None
        from provision.moves.choosing import choose, keep_movable

        choice = choose(client, [client.settings(name, **keys) for name in names], request, dry_run)
        return (
            choice.settings,
            choice.request,
            partial(keep_movable, choice, client.ui) if choice.candidates else None,
        )

    def job(self, name: JobName = "last") -> Job:
        """By its id, its name, the scheduler's id, or `last`."""
        return Job(self._client, *self._client.find_job(as_words(name)[0]))

    def jobs(self, unreachable: dict[str, str] | None = None) -> list[Job]:
        """Oldest first. Clusters and nodes that did not answer go into `unreachable`; without it, they raise."""
        listed = self._client.list_jobs()
        found, silent = listed.jobs, listed.unreachable
        if unreachable is not None:
            unreachable |= silent
        elif silent:
            raise TemporaryError(
                "the jobs on {} cannot be read: {}".format(*min(silent.items())),
                "give unreachable={} to go on without them",
            )
        return [Job(self._client, *each) for each in found]

    def runs(
        self,
        *jobs: JobName,
        sort: str | None = None,
        last: bool = False,
        where: str | Sequence[str] = (),
        maximize: str | Sequence[str] = (),
        minimize: str | Sequence[str] = (),
        limit: int | None = None,
        all_projects: bool = False,
        offline: bool = False,
    ) -> RunTable:
        """Of these jobs, or else of this project: oldest first, or with `sort`, best first.

        The runs of a cluster that does not answer come from the local copy, and it is named in `unreachable`.
        """
        from provision.metrics.runs.query import RunQuery
        from provision.metrics.runs.reading import read_runs

        query = RunQuery.checked(sort, last, as_words(where), as_words(maximize), as_words(minimize), limit)
        return query.table(*read_runs(self._client, as_words(jobs), all_projects, offline))

    def report(self, *jobs: JobName, html: PathName | None = None) -> list[Report]:
        """One for each job, or for each task of a sweep. `html` is a file to write their page to."""
        from provision.metrics.reports.dashboard import reports_of
        from provision.metrics.reports.page import render

        reports = [
            each for word in as_words(jobs) or ["last"] for each in reports_of(*self._client.find_job(word))
        ]
        if html:
            path_from(self._client.workdir, str(html)).write_text(
                render(reports), encoding="utf-8", newline="\n"
            )
        return reports

    def push(
        self, *paths: PathName, to: str | None = None, check: bool = True, **flags: Unpack[TransferFlags]
    ) -> TransferResult:
        """With `check`, a conflict or a file that could not be copied raises; otherwise it is the result's `error`."""
        from provision.transfer.push_pull import push

        sources, options = _paths(paths), options_from(flags)
        if absent := next(
            (each for each in sources if not path_from(self._client.workdir, each).exists()), None
        ):
            raise UsageError(f"there is no {absent} on this machine", "check its name")
        with self._client.tracker() as tracker:
            return push(tracker, sources, to, options).checked(check)

    def pull(
        self, *paths: PathName, to: PathName | None = None, check: bool = True, **flags: Unpack[TransferFlags]
    ) -> TransferResult:
        """Paths on the cluster, or one JOB or JOB:PATH."""
        from provision.transfer.push_pull import pull
        from provision.transfer.sync import NoSuchFile

        sources, options, no_job = _paths(paths), options_from(flags), None
        word, _, part = sources[0].partition(":")
        if len(sources) == 1 and not set(word) & set("/~$") and word.strip("."):
            try:
                job = self.job(word)
            except NoSuchJob as error:
                no_job = error
            else:
                if word == job.name and not part:
                    self._client.ui.tell(
                        "note",
                        f"Pulling job {job.id} into {to or f'./{job.id}/'}; if you meant a folder, write ./{word}",
                    )
                return job.pull(part, to, check, **flags)
        with self._client.tracker() as tracker:
            try:
                return pull(tracker, sources, None if to is None else str(to), options).checked(check)
            except NoSuchFile as error:
                raise (
                    UsageError(f"{error.cause}, and no such job", no_job.hint) if no_job else error
                ) from None


def _spec_reader(settings: Settings, module: str) -> Callable[[], EnvSpec]:
    """Its first call also imports that module, which takes as long as a cluster takes to tell its facts."""

    @cache
    def read() -> EnvSpec:
        from provision.environments.requirements.spec import read_env_spec

        return alongside(  # a lock file is read by uv, in a process of its own
            partial(read_env_spec, settings.playbook.env, settings.workdir),
            partial(import_module, f"provision.{module}"),
        )

    return read


def _paths(paths: Sequence[PathName]) -> list[str]:
    if not paths or "" in paths:
        raise UsageError("a path is empty" if paths else "no path was given", "name a file or a folder")
    return [*map(str, paths)]
