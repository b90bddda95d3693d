"""`provision push` and `provision pull`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from provision.cli import suggestions
from provision.cli.options import Shared, connecting, option, stacked
from provision.cli.output import report_error
from provision.core.errors import UsageError
from provision.core.formatting import amount, counted, some

if TYPE_CHECKING:
    from provision.transfer.push_pull import TransferResult

SHOWN = 20


_choices = stacked(
    option("--dry-run -n", "List what would be copied."),
    option("--follow-links -L", "Copy what links point to."),
    option("--checksum", "Read even the files whose size and time match."),
    option("--overwrite", "Replace files that were changed at the destination too."),
    option("--delete", "Remove from the destination what the source lacks."),
    option("--exclude PATTERN...", "Leave these out; as in .gitignore."),
    option("--include PATTERN...", "Take only these."),
)


def _split(words: tuple[str, ...], overwrites: bool) -> tuple[list[str], str | None]:
    if "" in words:
        raise click.UsageError("a path is empty")
    last = Path(words[-1])
    is_renamed = words[1:] and [last.name] != [Path(word.rpartition(":")[2]).name for word in words[:-1]]
    if is_renamed and not last.is_absolute() and last.is_file() and not overwrites:  # as from `*.pt`
        cause = f"the last path is the destination, and {last} is a file here"
        raise UsageError(
            cause, "copy one at a time to keep their places, or end with a folder such as . for them all"
        )
    return ([*words[:-1]], words[-1]) if words[1:] else ([*words], None)


@click.command()
@click.argument(
    "words", metavar="PATH... [DESTINATION]", nargs=-1, required=True, shell_complete=suggestions.files
)
@_choices
@connecting
def push(shared: Shared, /, words: tuple[str, ...], **flags: Any) -> int:
    """Copy files to the cluster; by default, to their place in the project's folder there."""
    sources, destination = _split(words, flags["overwrite"])
    return _report(shared, shared.connection.push(*sources, to=destination, check=False, **flags))


@click.command()
@click.argument(
    "words",
    metavar="[JOB | JOB:PATH | PATH...] [DESTINATION]",
    nargs=-1,
    shell_complete=suggestions.jobs_or_files,
)
@_choices
@connecting
def pull(shared: Shared, /, words: tuple[str, ...], **flags: Any) -> int:
    """Fetch what a job wrote, or any files. A relative PATH is in the project's folder."""
    sources, destination = _split(words or ("last",), flags["overwrite"])
    return _report(shared, shared.connection.pull(*sources, to=destination, check=False, **flags))


def _report(shared: Shared, moved: "TransferResult") -> int:
    from provision.transfer.sync import ONLY_COPY

    stats, by_reason = moved.stats, defaultdict(list)
    for path, reason in stats.skipped.items():
        by_reason[reason].append(path.removeprefix(f"{moved.destination}/"))
    for reason, paths in by_reason.items():
        shared.ui.tell("warning", f"{'kept' if reason == ONLY_COPY else 'left out'} {some(paths)}: {reason}")
    for path, reason in [*stats.failed.items()][1:SHOWN]:
        shared.ui.tell("warning", f"{path}: {reason}")
    changes = [*(f"copy {path}" for path in stats.copied), *(f"delete {path}" for path in stats.deleted)]
    resumed = 0 if moved.dry_run else stats.size - moved.moved_bytes
    parts = [
        f"{'Would copy' if moved.dry_run else 'Copied'} {counted(len(stats.copied), 'file')}"
        f" ({amount(stats.size)}) to {moved.destination}",
        stats.unchanged and f"{stats.unchanged:,} unchanged",
        stats.deleted and f"{len(stats.deleted):,} {'to delete' if moved.dry_run else 'deleted'}",
        resumed > 0 and f"{amount(resumed)} had come before",
    ]
    summary = "; ".join(map(str, filter(None, parts))) + "."
    deletions = [f"deleted {path}" for path in stats.deleted]
    syncing = ["To upload its offline runs to wandb:", f"  {moved.wandb_sync}"] if moved.wandb_sync else []
    shared.result(moved.as_json(), [*(changes if moved.dry_run else deletions), summary, *syncing])
    if moved.error:
        report_error(moved.error)
    return int(bool(moved.error))
