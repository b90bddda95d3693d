"""`provision submit`."""

from collections import deque
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import click
from click.shell_completion import CompletionItem

from provision.cli import suggestions
from provision.cli.job_output import conclude, stream
from provision.cli.options import Shared, connecting, duration, pass_shared
from provision.cli.output import show
from provision.cli.sizes import size_options, sized
from provision.cli.submit_output import plan_lines, submitted_lines
from provision.schedulers import sbatch_options as sbatch

if TYPE_CHECKING:
    from provision.submitting.request import Request

_AT_LEAST_ONE = click.IntRange(1)
# The flags that go into the request as they are.
_LISTS = ("command", "after", "after_any", "sweep", "stage")
_VALUES = (
    "script",
    "mail",
    "start_from",
    "requeue",
    "warn_before_s",
    "parallel",
    "launcher",
)


class _SubmitCommand(click.Command):
    """Sorts the words three ways: our flags, sbatch's, and the program's."""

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
            elif not sbatch.is_known(name) and (
                close := get_close_matches(name, takes_value, n=1, cutoff=0.86)
            ):
                raise click.UsageError(f"there is no {name}: did you mean {close[0]}?", context)
            else:
                theirs += [word, *(_next(rest, word) if _sbatch_takes_next(word, rest) else [])]
        left = super().parse_args(context, ours)
        script, *arguments = positional or [""]
        context.params |= {"script": script or None, "command": [*arguments, *rest], "passed_on": theirs}
        return left

    def shell_complete(self, context: click.Context, incomplete: str) -> list[CompletionItem]:
        return super().shell_complete(context, incomplete) or suggestions.files(context, None, incomplete)

    def collect_usage_pieces(self, context: click.Context) -> list[str]:
        return ["[OPTIONS] [SBATCH OPTIONS] (SCRIPT [-- ARGUMENTS] | -- COMMAND...)"]


def _sbatch_takes_next(word: str, rest: deque[str]) -> bool:
    """After a plug-in's switch may come the script."""
    following = rest[0] if rest else None
    is_script = following and "--" not in rest and following.endswith((".sh", ".sbatch", ".slurm", ".py"))
    return sbatch.takes_next_word(word, None if is_script else following)


def _next(words: deque[str], option: str) -> list[str]:
    value = words.popleft() if words else "--"
    if value.startswith("--"):
        raise click.UsageError(f"{option} needs a value, or is no option; the program's own go after --")
    return [value]


@click.command(cls=_SubmitCommand)
@size_options
@click.option("--nodes", "-N", metavar="N", help="How many nodes (default: 1).")
@click.option(
    "--stage", multiple=True, metavar="NAME", help="Copy this data set to the node's own disk first."
)
@click.option("--mail", metavar="ADDRESS", help="Where Slurm mails failures, from now on; `none` stops it.")
@click.option(
    "--after",
    multiple=True,
    metavar="JOB",
    shell_complete=suggestions.jobs,
    help="Start once this job has succeeded.",
)
@click.option(
    "--after-any",
    multiple=True,
    metavar="JOB",
    shell_complete=suggestions.jobs,
    help="Start once this job has ended.",
)
@click.option(
    "--from",
    "start_from",
    metavar="JOB",
    shell_complete=suggestions.jobs,
    help="Start on a copy of this job's outputs.",
)
@click.option(
    "--requeue", type=click.IntRange(0), default=0, metavar="N", help="Go on past the time limit, N times."
)
@click.option(
    "--warn-signal", metavar="NAME", help="The signal that --requeue warns the program with (default: USR1)."
)
@click.option(
    "--warn-before",
    "warn_before_s",
    type=duration,
    metavar="DURATION",
    help="How long before the limit it warns (default: 2m).",
)
@click.option("--sweep", multiple=True, metavar="NAME=A,B", help="A task for each value; may be repeated.")
@click.option("--parallel", type=_AT_LEAST_ONE, metavar="N", help="How many tasks run at once (default: 4).")
@click.option(
    "--launcher", type=click.Choice(["torchrun"]), help="Start a process for each GPU of each node."
)
@click.option("--stop-if-idle", metavar="DURATION", help="Stop it once its GPUs have been idle this long.")
@click.option(
    "--stop-if-diverged", is_flag=True, default=None, help="Stop it if its loss is no longer a number."
)
@click.option("--smoke", is_flag=True, help="Try it briefly on a CPU or debug partition first.")
@click.option("--smoke-time", type=duration, metavar="DURATION", help="How long --smoke runs (default: 1m).")
@click.option(
    "--update",
    metavar="JOB",
    shell_complete=suggestions.jobs,
    help="Swap a pending job's code; it keeps its place.",
)
@click.option("--follow", "-f", is_flag=True, help="Stream its log, and exit as it does.")
@click.option("--dry-run", is_flag=True, help="Show the script and when it would start.")
@connecting
@pass_shared
def submit(shared: Shared, /, **flags: Any) -> int:
    """Run a command or a batch script on the cluster, on a snapshot of this project."""
    from provision.cluster import open_cluster
    from provision.jobs.finding import pick
    from provision.jobs.logs import LogReader
    from provision.jobs.tracker import Tracker
    from provision.requirements.wanted import read_wanted
    from provision.submitting import smoke, submit, update

    def tell(document: dict[str, Any], lines: list[str]) -> None:
        if flags["follow"]:
            show([*lines, ""], to_stderr=True)
        else:
            shared.result(document, lines)

    request = _request(shared, flags)
    request.check()  # before connecting: a typo should not cost a login
    rules = {name: flags[name] for name in ("stop_if_idle", "stop_if_diverged")}
    settings = shared.settings(env={"name": flags["env"]}, job=rules)
    wanted = read_wanted(settings.playbook.env)
    with open_cluster(settings, shared.dialogue, read_only=flags["dry_run"]) as cluster:
        if flags["dry_run"]:
            rehearsal = submit.rehearse(cluster, request, wanted)
            shared.result(rehearsal.as_json(), plan_lines(rehearsal))
            return 0
        if flags["update"]:
            document = update.update(cluster, flags["update"], request, wanted).as_json()
            tell(document, [f"{document['job']} has the new code, and keeps its place."])
        else:
            if flags["smoke"] or flags["smoke_time"]:
                smoke.smoke_test(cluster, request, wanted, flags["smoke_time"] or 60)
            document = submit.submit(
                cluster, request, wanted, announce=lambda sent: tell(sent.as_json(), submitted_lines(sent))
            ).as_json()
        if not flags["follow"]:
            return 0
        tracker = Tracker.of(cluster)
        reader = LogReader(tracker, pick(tracker.read(document["job"]), document["job"], tracker.name))
        stream(reader, to_stderr=shared.json)
        return conclude(shared, tracker, reader.job, document, to_stderr=True)


def _request(shared: Shared, flags: dict[str, Any]) -> "Request":
    from provision.submitting.request import Request

    if not (flags["script"] or flags["command"] or flags["update"]):
        raise click.UsageError("there is nothing to run: give a script, or a command after --")
    as_given: dict[str, Any] = {name: [*flags[name]] for name in _LISTS} | {
        name: flags[name] for name in _VALUES
    }
    request = Request(
        warn_signal=flags["warn_signal"] and flags["warn_signal"].upper().removeprefix("SIG"),
        **sized(shared, flags, flags["passed_on"]),
        **as_given,
    )
    is_plain = request == Request(
        request.command, request.script, use_env=request.use_env, monitor=request.monitor
    )
    if flags["update"] and not (
        is_plain and not any(flags[name] for name in ("dry_run", "smoke", "smoke_time"))
    ):
        raise click.UsageError("--update changes a job's code and command, and nothing else")
    return request
