"""`provision submit`."""

from collections import deque
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from provision.cli import suggestions
from provision.cli.job_output import conclude, stream
from provision.cli.options import Shared, connecting, option
from provision.cli.output import indented, show
from provision.cli.sizes import job_flags, size_options
from provision.core.safe_text import command_to_paste
from provision.schedulers import syntax

if TYPE_CHECKING:
    from provision.api.job import Job
    from provision.submit.submission import Submission


class _SubmitCommand(click.Command):
    """Sorts the words three ways: our flags, the scheduler's, and the program's."""

    def parse_args(self, context: click.Context, words: list[str]) -> list[str]:
        if context.resilient_parsing:  # Tab was pressed on a line that is not whole yet
            return super().parse_args(context, words)
        options = [each for each in self.get_params(context) if isinstance(each, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        ours, theirs, positional, rest = [], [], [], deque(words)
        while rest:
            word = rest.popleft()
            name = word.partition("=")[0]
            if word == "--":
                break
            if not word.startswith("-"):
                positional.append(word)
            elif name in takes_value:
                ours += [word, *(_next(rest, word) if takes_value[name] and name == word else [])]
            elif not syntax.is_option(name) and (
                close := get_close_matches(name, takes_value, n=1, cutoff=0.86)
            ):
                raise click.UsageError(f"there is no {name}: did you mean {close[0]}?", context)
            else:
                theirs += [word, *(_next(rest, word) if _scheduler_takes_next(word, rest) else [])]
        left = super().parse_args(context, ours)
        script, *arguments = positional or [""]
        context.params |= {"script": script or None, "command": [*arguments, *rest], "options": theirs}
        return left

    def shell_complete(self, context: click.Context, incomplete: str) -> list[CompletionItem]:
        return super().shell_complete(context, incomplete) or suggestions.files(context, None, incomplete)

    def collect_usage_pieces(self, context: click.Context) -> list[str]:
        return ["[OPTIONS] [SBATCH OPTIONS] (SCRIPT [-- ARGUMENTS] | -- COMMAND...)"]


def _scheduler_takes_next(word: str, rest: deque[str]) -> bool:
    """After a plug-in's switch may come the script."""
    following = rest[0] if rest else None
    is_script = following and "--" not in rest and following.endswith((".sh", ".sbatch", ".slurm", ".py"))
    return syntax.takes_next_word(word, None if is_script else following)


def _next(words: deque[str], option: str) -> list[str]:
    value = words.popleft() if words else "--"
    if value.startswith("--"):
        raise click.UsageError(f"{option} needs a value, or is no option; the program's own go after --")
    return [value]


@click.command(cls=_SubmitCommand)
@size_options()
@option("--nodes -N N", "How many nodes (default: 1).", type=str)
@option("--stage NAME...", "Copy this data set to the node's own disk first.")
@option("--mail ADDRESS", "Where the scheduler mails failures, from now on; `none` stops it.")
@option("--after JOB...", "Start once this job has succeeded.")
@option("--after-any JOB...", "Start once this job has ended.")
@option("--from JOB", "Start on a copy of this job's outputs.", dest="from_")
@option("--requeue N", "Go on past the time limit, N times.", type=click.IntRange(0), default=0)
@option("--warn-signal NAME", "The signal that --requeue warns the program with (default: USR1).")
@option("--warn-before DURATION", "How long before the limit it warns (default: 2m).")
@option("--sweep NAME=A,B...", "A task for each value; may be repeated.")
@option("--parallel N", "How many tasks run at once (default: 4).")
@option(
    "--launcher NAME",
    "Start a process for each GPU of each node.",
    type=click.Choice(["torchrun"]),
    metavar=None,
)
@option("--stop-if-idle DURATION", "Stop it once its GPUs have been idle this long.", type=str)
@option("--stop-if-diverged", "Stop it if its loss is no longer a number.", default=None)
@option("--smoke", "Try it briefly on a CPU or debug partition first.")
@option("--smoke-time DURATION", "How long --smoke runs (default: 1m).")
@option("--update JOB", "Swap a pending job's code; it keeps its place.")
@option("--follow -f", "Stream its log, and exit as it does.")
@option("--dry-run", "Show the script and when it would start.")
@connecting
def submit(shared: Shared, /, **flags: Any) -> int:
    """Run a command or a batch script on the cluster, on a snapshot of this project."""
    shared.start_shell()
    connection, given = shared.connection, job_flags(shared, flags)
    if flags["dry_run"]:
        planned = connection.submit(flags["command"], dry_run=True, **given)
        shared.result(planned.as_json(), _plan_lines(planned))
        return 0

    def tell(job: "Job") -> None:
        lines = [f"{job.id} has the new code, and keeps its place."]
        if job.submission:
            lines = submitted_lines(shared, job, job.submission)
        if flags["follow"]:
            show([*lines, ""], to_stderr=True)
        else:
            shared.result((job.submission or job).as_json(), lines)

    job = connection.submit(flags["command"], on_submitted=tell, **given)
    if not flags["follow"]:
        return 0
    stream(job, None, to_stderr=shared.json)
    return conclude(shared, job, job.submission.as_json() if job.submission else {}, to_stderr=True)


def _plan_lines(planned: "Submission") -> list[str]:
    rows = [*planned.details.items(), *(("warning", warning) for warning in planned.warnings)]
    rows += [("would start", planned.estimate)] if planned.estimate else []
    return [*planned.script.expandtabs().splitlines(), "", "Nothing was submitted.", *indented(rows)]


def submitted_lines(shared: Shared, job: "Job", submission: "Submission") -> list[str]:
    number = f" as {submission.scheduler} job {job.slurm_id}" if job.slurm_id else ""
    head = f"Submitted {job.id} to {job.cluster}{number}."
    if submission.already_submitted:
        head = f"An earlier try got through{number}: {job.id} is {job.state}. No new job was started."
    # These are not remembered, and without them the job would be looked for in another account.
    login = [
        *(["--user", shared.user] if shared.user else []),
        *(["--via", shared.via] if shared.via else []),
    ]
    follow = command_to_paste(["provision", "logs", "-f", job.id, *login])
    return [head, *indented([*submission.details.items(), ("next", follow)])]
