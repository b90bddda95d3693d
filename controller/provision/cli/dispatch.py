"""Runs the command that the arguments name, and turns its end into an exit status."""

from collections.abc import Sequence
from itertools import takewhile

import click

from provision.cli.commands import TAB_REQUEST, add_commands
from provision.cli.output import report_crash, report_error
from provision.cli.root import root
from provision.core.errors import ProvisionError, UsageError


class Interrupted(ProvisionError):
    exit_status = 130


def dispatch(arguments: Sequence[str]) -> int:
    add_commands(root, arguments[0] if arguments else None)
    if arguments and arguments[0] == TAB_REQUEST:
        from provision.cli.completion import answer_tab

        answer_tab(root, [*arguments[1:]])
        return 0
    try:
        return root.main(arguments, prog_name="provision", standalone_mode=False) or 0
    except click.UsageError as usage:
        path = usage.ctx.command_path if usage.ctx else "provision"
        error: ProvisionError = UsageError(usage.format_message(), f"see `{path} --help`")
    except (click.Abort, KeyboardInterrupt):
        hint = "what was under way on the cluster goes on; run this again to resume"
        error = Interrupted("interrupted", hint)
    except ProvisionError as raised:
        error = raised
    except Exception as crash:
        error = report_crash(crash)
    report_error(error, as_json="--json" in takewhile("--".__ne__, arguments))
    return error.exit_status
