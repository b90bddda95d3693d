"""Parses, calls the API, and renders. Commands import their work only when they run."""

import atexit
import gc
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import NoReturn

import click

from provision.cli.commands import TAB_REQUEST, add_commands
from provision.cli.output import report_crash, report_error
from provision.cli.root import root
from provision.core.errors import ProvisionError, UsageError


class Interrupted(ProvisionError):
    exit_status = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:
        arguments = sys.argv[1:]
        # Most of what a command allocates is its imports, and searching those for garbage takes a tenth of its time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    add_commands(root, arguments[0] if arguments else None)
    if arguments and arguments[0] == TAB_REQUEST:
        from provision.cli.completion import answer_tab

        answer_tab(root, [*arguments[1:]])
        sys.exit(0)
    try:
        sys.exit(root.main(arguments, prog_name="provision", standalone_mode=False) or 0)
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
    sys.exit(error.exit_status)
