"""`provision run` and `provision shell`."""

import codecs
import sys
from typing import TYPE_CHECKING, Any, TextIO

import click

from provision.cli import suggestions
from provision.cli.options import Shared, connecting, option, stacked
from provision.cli.output import show_json, show_text
from provision.cli.sizes import request_for, size_options
from provision.core.errors import UsageError

if TYPE_CHECKING:
    from provision.sessions.run import SessionResult
    from provision.sessions.session import SessionIO, Sink

MAX_JSON_OUTPUT = 16 << 20
_OWN_WORDS_FIRST = {"allow_interspersed_args": False}


_session_options = stacked(
    option("--wait DURATION", "How long to queue; by default, until Ctrl-C."),
    option("--job JOB", "Run inside this job, which must be running."),
    option("--on login|transfer|cpu|gpu", "Where: the login or transfer node, or a new CPU or GPU job."),
    click.argument("command", nargs=-1, type=click.UNPROCESSED, shell_complete=suggestions.files),
)


@click.command(context_settings=_OWN_WORDS_FIRST)
@_session_options
@size_options()
@connecting
def run(shared: Shared, /, **flags: Any) -> int:
    """Run a command in the project's folder and environment on the cluster.

    It runs on the login node, unless --on, --job or a size such as --gpus says otherwise. It gets a GPU
    only with --on gpu, --gpus, --gpu-type or --gpu-memory.
    """
    from provision.sessions.session import SessionIO

    if not flags["command"]:
        raise click.UsageError("there is nothing to run: give a command after --")
    kept = {"stdout": bytearray(), "stderr": bytearray()}
    sinks = [_sink(sys.stderr, kept[name]) if shared.json else _sink(getattr(sys, name)) for name in kept]
    result = _start(shared, flags, "run", SessionIO(sinks[0], sinks[1], has_terminal=False), None)
    if shared.json:
        show_json(result.as_json() | {name: text.decode(errors="replace") for name, text in kept.items()})
    return result.exit_code or 0


@click.command(context_settings=_OWN_WORDS_FIRST)
@_session_options
@option("--tmux", "In tmux: detach, and come back with --job.")
@option("--keep", "Keep the allocation afterwards.")
@option("--ssh-entry", "Open no terminal: keep the allocation, and print an ssh_config entry for it.")
@size_options()
@connecting
def shell(shared: Shared, /, **flags: Any) -> int:
    """Open a terminal in a GPU allocation, or run an interactive command there."""
    from provision.core.platform import console
    from provision.sessions.session import SessionIO

    hold = "tmux" if flags["tmux"] else "keep" if flags["keep"] or flags["ssh_entry"] else None
    has_terminal = console.is_present() and not shared.json
    if not has_terminal and not flags["ssh_entry"] and (flags["tmux"] or not flags["command"]):
        raise UsageError("a shell needs a terminal", "for a script, use `provision run --on gpu -- COMMAND`")
    output = sys.stderr if shared.json else sys.stdout
    io = SessionIO(_sink(output, is_raw=has_terminal), _sink(sys.stderr), has_terminal)
    result = _start(shared, flags, "shell", None if flags["ssh_entry"] else io, hold)
    document = result.as_json()
    if flags["ssh_entry"] and result.job:
        from provision.sessions.editor import follow_edits
        from provision.sessions.ssh_entry import ssh_entry

        tracker, job = shared.client.find_job(result.job.id)
        document["ssh_entry"] = ssh_entry(shared.client, tracker, job)
        follow_edits(tracker, job)
    if result.job and result.job.role == "shell" and not result.job.is_over:
        ways = f"`provision shell --job {result.job.id}` enters it, and `provision cancel {result.job.id}` ends it"
        shared.ui.tell("note", f"The allocation on {result.node} is kept: {ways}.")
    shared.result(document, document.get("ssh_entry", "").splitlines())
    return result.exit_code or 0


def _start(
    shared: Shared, flags: dict[str, Any], role: str, io: "SessionIO | None", hold: str | None
) -> "SessionResult":
    from provision.api.requests import env_choice
    from provision.sessions.run import start_session

    request = request_for(shared, role, flags["command"], flags)
    return start_session(
        shared.client,
        request,
        env_choice(flags["env"], flags["container"]),
        io,
        flags["on"],
        flags["job"],
        hold,
        flags["wait"],
    )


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
