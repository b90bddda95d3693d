"""Putting a job on the cluster, a user's or a set-up job. Doing it twice with one id starts it once."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

from provision.core import records
from provision.core.errors import TemporaryError, UsageError, last_line
from provision.core.frozen import frozen
from provision.core.jobs import SECRETS_VARIABLE, JobSpec
from provision.core.layout import Layout
from provision.core.records import Record
from provision.jobs.job import JobInfo
from provision.jobs.ledger import JobFolder, Ledger
from provision.jobs.secret_values import secrets_as_input
from provision.schedulers.base import Directives, Scheduler
from provision.ssh.script import Output, pairs, script

SUBMIT_TIMEOUT_S = 600  # three tries at a scheduler that times out, after waiting for an earlier one
_TAKE_SECRETS = 'export X="$(cat)"; [ -n "$X" ] || unset X'.replace("X", SECRETS_VARIABLE)


@frozen
class FolderContents:
    record: Record
    files: Callable[[Directives], dict[str, str]]  # run.sh among them
    code: str | None = None  # the snapshot's folder there
    idempotency_key: str | None = None  # names the work, so that any run that wants it finds this job
    replaces: str | None = None  # the job that has that key now
    query: str = ""  # sh to run in the same command
    awaits: Sequence[str] = ()  # the jobs that it depends on, which must not move from now on


@frozen
class Launched:
    job: JobInfo  # another run's, if that holds the key
    directives: Directives
    output: Output


def launch(scheduler: Scheduler, spec: JobSpec, contents: FolderContents) -> Launched:
    """After a refusal it finds out what the site accepts, and asks once more."""
    directives, record, output = _send(scheduler, spec, contents)
    if (refusal := output.section("refused")) and scheduler.learn(spec, refusal):
        directives, record, output = _send(scheduler, spec, contents)
    if refusal := output.section("refused"):
        raise scheduler.refusal(refusal)
    if moved := output.section("moved"):
        raise UsageError(
            f"{moved} is moving to another cluster", f"submit this where `provision jobs {moved}` shows it"
        )
    holder, accepted = output.section("holder"), output.section("accepted")
    if not (holder or accepted):
        cause = f"{scheduler.title} did not confirm the job: {last_line(output.section('unconfirmed'))}"
        raise TemporaryError(cause, "run this again", "scheduler")
    job_id = holder or spec.id
    folder = JobFolder(record, accepted if scheduler.has_queue and accepted else None, is_new=True)
    return Launched(Ledger({job_id: folder}, scheduler.context.layout).job(job_id), directives, output)


def _send(scheduler: Scheduler, spec: JobSpec, contents: FolderContents) -> tuple[Directives, Record, Output]:
    directives = scheduler.directives(spec)
    record = contents.record | {
        "created": contents.record.get("created", time.time()),
        "scheduler": scheduler.name,
        "resources": asdict(directives.resources),
        "options": directives.options,
        "array": spec.array,
        "log": directives.log,
        "error_log": directives.error_log,
    }
    # job.json comes last: it says that the folder is whole.
    files = {**directives.files, **contents.files(directives), "job.json": records.encode(record)}
    prepare = script(
        __file__,
        "launch.sh",
        FOLDERS=[spec.start_in, *directives.folders],
        START_IN=spec.start_in,
        KEY=contents.idempotency_key,
        REPLACES=contents.replaces,
    )
    writer = folder_writer(scheduler.context.layout, spec.id, files, contents.code)
    pin = script(__file__, "pin.sh", PINS=contents.awaits) if contents.awaits else ""
    body = "\n".join([_TAKE_SECRETS, writer, prepare, pin, contents.query, directives.command])
    output = scheduler.remote_for(spec).run(body, SUBMIT_TIMEOUT_S, secrets_as_input(spec.secrets) or None)
    return directives, record, output.check(f"write the job in {spec.folder}")


def folder_writer(layout: Layout, job_id: str, files: Mapping[str, str], code: str | None) -> str:
    """sh that defines `write_job_files`, which writes these in their order."""
    return script(__file__, "write_folder.sh", ROOT=layout.root, JOB=job_id, FILES=pairs(files), CODE=code)
