"""`provision push` and `provision pull`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision.cli import suggestions
from provision.cli.options import Function, Shared, connecting, pass_shared
from provision.cli.output import report_error
from provision.errors import BadInput, ProvisionError
from provision.wording import amount, counted, some

if TYPE_CHECKING:
    from provision.transfer.moving import Moved

SHOWN = 20


def _choices(function: Function) -> Function:
    for option in (
        click.option("--dry-run", "-n", is_flag=True, help="List what would be copied."),
        click.option("--follow-links", "-L", is_flag=True, help="Copy what links point to."),
        click.option("--checksum", is_flag=True, help="Read even the files whose size and time match."),
        click.option(
            "--overwrite", is_flag=True, help="Replace files that were changed at the destination too."
        ),
        click.option("--delete", is_flag=True, help="Remove from the destination what the source lacks."),
        click.option(
            "--exclude", multiple=True, metavar="PATTERN", help="Leave these out; as in .gitignore."
        ),
        click.option("--include", multiple=True, metavar="PATTERN", help="Take only these."),
    ):
        function = option(function)
    return function


def _split(words: tuple[str, ...], overwrites: bool) -> tuple[list[str], str | None]:
    if "" in words:
        raise click.UsageError("a path is empty")
    last = Path(words[-1])
    is_renamed = words[1:] and [last.name] != [Path(word.rpartition(":")[2]).name for word in words[:-1]]
    if is_renamed and not last.is_absolute() and last.is_file() and not overwrites:  # as from `*.pt`
        raise BadInput(
            f"the last path is the destination, and {last} is a file here", "end with . to copy them all"
        )
    return ([*words[:-1]], words[-1]) if words[1:] else ([*words], None)


@click.command()
@click.argument(
    "words", metavar="PATH... [DESTINATION]", nargs=-1, required=True, shell_complete=suggestions.files
)
@_choices
@connecting
@pass_shared
def push(shared: Shared, /, words: tuple[str, ...], **flags: Any) -> int:
    """Copy files to the cluster; by default, to their place in the project's folder there."""
    from provision.jobs.tracker import open_tracker
    from provision.transfer import moving
    from provision.transfer.choices import Choices

    sources, destination = _split(words, flags["overwrite"])
    if absent := next((word for word in sources if not Path(word).exists()), None):
        raise BadInput(f"there is no {absent} on this machine", "check its name")
    with open_tracker(shared.settings(), shared.dialogue) as tracker:
        return _report(shared, moving.push(tracker, sources, destination, Choices(**flags)))


@click.command()
@click.argument(
    "words",
    metavar="[JOB | JOB:PATH | PATH...] [DESTINATION]",
    nargs=-1,
    shell_complete=suggestions.jobs_or_files,
)
@_choices
@connecting
@pass_shared
def pull(shared: Shared, /, words: tuple[str, ...], **flags: Any) -> int:
    """Fetch what a job wrote, or any files. A relative PATH is in the project's folder."""
    from provision.jobs.finding import NoSuchJob
    from provision.jobs.tracker import open_tracker
    from provision.transfer import job_outputs, moving
    from provision.transfer.choices import Choices
    from provision.transfer.copying import NoSuchFile

    (sources, destination), choices = _split(words or ("last",), flags["overwrite"]), Choices(**flags)
    word, _, part = sources[0].partition(":")
    no_job = None
    if len(sources) == 1 and not set(word) & set("/~$") and word.strip("."):
        try:
            with shared.open_job(word) as (tracker, job):
                if word == job.record["name"] and not part:
                    shared.dialogue.tell(
                        "note", f"Pulling job {job.id}; for the folder {word}, write ./{word}."
                    )
                return _report(shared, job_outputs.pull_job(tracker, job, part, destination, choices))
        except NoSuchJob as error:
            no_job = error
    with open_tracker(shared.settings(), shared.dialogue) as tracker:
        try:
            return _report(shared, moving.pull(tracker, sources, destination, choices))
        except NoSuchFile as error:
            raise (BadInput(f"{error.cause}, and no such job", no_job.hint) if no_job else error) from None


def _report(shared: Shared, moved: "Moved") -> int:
    from provision.transfer.copying import ONLY_COPY

    tally, by_reason = moved.tally, defaultdict(list)
    for path, reason in tally.skipped.items():
        by_reason[reason].append(path.removeprefix(f"{moved.destination}/"))
    for reason, paths in by_reason.items():
        shared.dialogue.tell(
            "warning", f"{'kept' if reason == ONLY_COPY else 'left out'} {some(paths)}: {reason}"
        )
    for path, reason in [*tally.failed.items()][1:SHOWN]:
        shared.dialogue.tell("warning", f"{path}: {reason}")
    changes = [*(f"copy {path}" for path in tally.copied), *(f"delete {path}" for path in tally.deleted)]
    parts = [
        f"{'Would copy' if moved.dry_run else 'Copied'} {counted(len(tally.copied), 'file')}"
        f" ({amount(tally.size)}) to {moved.destination}",
        tally.unchanged and f"{tally.unchanged:,} unchanged",
        tally.deleted and f"{len(tally.deleted):,} {'to delete' if moved.dry_run else 'deleted'}",
        not moved.dry_run
        and moved.moved_bytes < tally.size
        and f"{amount(tally.size - moved.moved_bytes)} had come before",
    ]
    summary = "; ".join(map(str, filter(None, parts))) + "."
    deletions = [f"deleted {path}" for path in tally.deleted]
    shared.result(moved.as_json(), [*(changes if moved.dry_run else deletions), summary])
    if tally.conflicts and not tally.failed:
        names = [path.removeprefix(f"{moved.destination}/") for path in tally.conflicts]
        hint = "to compare, pull the cluster's version under another name; --overwrite replaces the destination's"
        report_error(ProvisionError(f"conflict in {some(names)}: both versions are kept", hint))
    if not tally.failed:
        return int(bool(tally.conflicts))
    path, reason = next(iter(tally.failed.items()))
    cause = f"{counted(len(tally.failed), 'file')} could not be copied: {path}: {reason}"
    report_error(ProvisionError(cause, "put that right and run this again: the rest is not sent twice"))
    return 1
