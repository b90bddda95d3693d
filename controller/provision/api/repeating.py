"""From `Job.rerun`'s keywords to the cluster and the settings that the new job gets."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

from provision.api.flags import RerunFlags, SubmitFlags
from provision.api.requests import request_from
from provision.cluster.client import Client
from provision.config.settings import Settings, load_settings, partition_flag
from provision.core.errors import UsageError, suggest
from provision.jobs.job import JobInfo
from provision.jobs.tracker import Tracker
from provision.metrics.runs import store
from provision.submit import rerun as rerunning
from provision.submit.submission import Submission


def rerun(
    client: Client,
    tracker: Tracker,
    job: JobInfo,
    cluster: str | None,
    only_failed: bool,
    flags: RerunFlags,
    announce: Callable[[Tracker, JobInfo, Submission], None],
) -> None:
    if unknown := min(flags.keys() - RerunFlags.__annotations__.keys(), default=None):
        raise UsageError(f"a rerun has no option '{unknown}'", suggest(unknown, RerunFlags.__annotations__))
    news = request_from((), cast(SubmitFlags, flags), client.workdir, client.ui)
    original = rerunning.read_original(tracker, job, only_failed)

    def on_submitted(new: JobInfo, submission: Submission) -> None:
        if original.is_ours:
            store.note_submitted(opened.tracker.name, new, client.workdir)
        if job.task is not None:
            new = new.tasks[0]
            details = submission.details | {"runs in": new.start_in, "log": new.log()}
            submission = replace(submission, job=new.id, folder=new.start_in, log=new.log(), details=details)
        announce(opened.tracker, new, submission)

    reference = cluster or tracker.connector.settings.reference
    with client.open(_settings(client, reference, original, flags.get("partition"))) as opened:
        rerunning.rerun(opened, original, news, on_submitted)


def _settings(
    client: Client, reference: str, original: rerunning.Original, partition: str | None
) -> Settings:
    """The site's playbook as it is now, and the project's file as it was."""
    earlier, now = original.project_keys, client.settings(reference).project
    if original.is_ours:  # another cluster may have been added since
        earlier["datasets"] = {
            name: now.datasets.get(name, {}) | places for name, places in earlier["datasets"].items()
        }
    flags = {"user": client.user, "via": client.via, **partition_flag(partition), **original.flags}
    return load_settings(
        reference,
        flags,
        client.ssh_config,
        client.workdir,
        lambda keys: (keys if original.is_ours else {}) | earlier,
    )
