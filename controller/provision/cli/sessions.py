"""`provision run` and `provision shell`."""

import codecs
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TextIO

import click

from provision.cli import suggestions
from provision.cli.options import Function, Shared, connecting, duration, pass_shared
from provision.cli.output import show_json, show_text
from provision.cli.sizes import size_options, sized
from provision.errors import BadInput

if TYPE_CHECKING:
    from provision.interactive.running import Visit
    from provision.interactive.session import Attendant, Sink
    from provision.submitting.request import Request

MAX_JSON_OUTPUT = 16 << 20
_OWN_WORDS_FIRST = {"allow_interspersed_args": False}


def _session_options(function: Function) -> Function:
    for option in (
        click.option(
            "--wait", type=duration, metavar="DURATION", help="How long to queue; by default, until Ctrl-C."
        ),
        click.option(
            "--job",
            metavar="JOB",
            shell_complete=suggestions.jobs,
            help="Run inside this job, which must be running.",
        ),
        click.option(
            "--on",
            type=click.Choice(["login", "transfer", "cpu", "gpu"]),
            help="Where: the login or transfer node, or a new CPU or GPU job.",
        ),
        click.argument("command", nargs=-1, type=click.UNPROCESSED, shell_complete=suggestions.files),
    ):
        function = option(function)
    return function


@click.command(context_settings=_OWN_WORDS_FIRST)
@_session_options
@size_options
@connecting
@pass_shared
def run(shared: Shared, /, **flags: Any) -> int:
    """Run a command in the project's folder and environment on the cluster.

    It runs on the login node, unless --on, --job or a size such as --gpus says otherwise. It gets a GPU
    only with --on gpu, --gpus or --gpu-type.
    """
    from provision.interactive.session import Attendant

    if not flags["command"]:
        raise click.UsageError("there is nothing to run: give a command after --")
    kept = {"stdout": bytearray(), "stderr": bytearray()}
    sinks = [_sink(sys.stderr, kept[name]) if shared.json else _sink(getattr(sys, name)) for name in kept]
    visit = _visit(shared, flags, "run", Attendant(sinks[0], sinks[1], has_terminal=False), None)
    if shared.json:
        show_json(visit.as_json() | {name: text.decode(errors="replace") for name, text in kept.items()})
    return visit.exit_code or 0


@click.command(context_settings=_OWN_WORDS_FIRST)
@_session_options
@click.option("--tmux", is_flag=True, help="In tmux: detach, and come back with --job.")
@click.option("--keep", is_flag=True, help="Keep the allocation afterwards.")
@click.option(
    "--ssh-entry",
    is_flag=True,
    help="Open no terminal: keep the allocation, and print an ssh_config entry for it.",
)
@size_options
@connecting
@pass_shared
def shell(shared: Shared, /, **flags: Any) -> int:
    """Open a terminal in a GPU allocation, or run an interactive command there."""
    from provision.interactive.session import Attendant
    from provision.laptop import console

    hold = "tmux" if flags["tmux"] else "keep" if flags["keep"] or flags["ssh_entry"] else None
    has_terminal = console.is_present() and not shared.json
    if not has_terminal and not flags["ssh_entry"] and (flags["tmux"] or not flags["command"]):
        raise BadInput("a shell needs a terminal", "for a script, use `provision run --on gpu -- COMMAND`")
    output = sys.stderr if shared.json else sys.stdout
    attendant = Attendant(_sink(output, is_raw=has_terminal), _sink(sys.stderr), has_terminal)
    visit = _visit(shared, flags, "shell", None if flags["ssh_entry"] else attendant, hold)
    document = visit.as_json()
    if flags["ssh_entry"] and visit.job:
        from provision.interactive.ssh_entry import ssh_entry

        with shared.open_job(visit.job.id) as (tracker, job):
            document["ssh_entry"] = ssh_entry(tracker, job)
    if visit.job and visit.job.role == "shell" and not visit.job.is_over:
        ways = (
            f"`provision shell --job {visit.job.id}` enters it, and `provision cancel {visit.job.id}` ends it"
        )
        shared.dialogue.tell("note", f"The allocation on {visit.node} is kept: {ways}.")
    shared.result(document, document.get("ssh_entry", "").splitlines())
    return visit.exit_code or 0


def _visit(
    shared: Shared, flags: dict[str, Any], role: str, attendant: "Attendant | None", hold: str | None
) -> "Visit":
    from provision.cluster import open_cluster
    from provision.interactive import running
    from provision.requirements.wanted import read_wanted

    request, where = _request(shared, flags, role)
    if where == "job":
        with shared.open_job(flags["job"]) as (tracker, job):
            return running.come_back(tracker, job, request, attendant)
    if where != "allocation" and (hold or not attendant):
        raise click.UsageError("--tmux, --keep and --ssh-entry are for an allocation")
    settings = shared.settings(env={"name": flags["env"]})
    wanted, node = read_wanted(settings.playbook.env), None if where == "allocation" else shared.node
    with open_cluster(settings, shared.dialogue, node=node) as cluster:
        if where == "allocation" or not attendant:
            return running.in_allocation(cluster, request, wanted, attendant, hold, flags["wait"])
        return running.on_login_node(cluster, request, wanted, attendant, where == "transfer")


def _request(shared: Shared, flags: dict[str, Any], role: str) -> tuple["Request", str]:
    """And where it is to run: in a `job`, a new `allocation`, or on the `login` or `transfer` node."""
    from provision.submitting.program import runnable
    from provision.submitting.request import Request

    command, on = [*flags["command"]], flags["on"]
    request = Request(runnable(command) if command else [], role=role, **sized(shared, flags, []))
    request.check()
    is_sized = request.gpus is not None or request.gpu_type or request.options.keys() - {"partition"}
    if flags["job"] and (on or is_sized or flags.get("tmux")):
        raise click.UsageError("--job enters a job as it is")
    if (on in ("login", "transfer") and is_sized) or (on == "cpu" and (request.gpus or request.gpu_type)):
        raise click.UsageError(f"--on {on} does not go with that size")
    if on in ("cpu", "gpu") or (not on and not flags["job"] and (is_sized or role == "shell")):
        wants_none = on == "cpu" or (role == "run" and not on and not request.gpus and not request.gpu_type)
        return replace(
            request, gpus=0 if wants_none else request.gpus or (1 if on else request.gpus)
        ), "allocation"
    return request, "job" if flags["job"] else on or "login"


def _sink(stream: TextIO, kept: bytearray | None = None, is_raw: bool = False) -> "Sink":
    """A pipe or a file gets the bytes as they are; a terminal gets only their text."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(data: bytes) -> None:
        if kept is not None:
            kept.extend(data)
            del kept[:-MAX_JSON_OUTPUT]
        if stream.isatty() and not is_raw:
            show_text(decoder.decode(data), to_stderr=stream is sys.stderr)
        else:
            stream.buffer.write(data)
            stream.buffer.flush()

    return write
