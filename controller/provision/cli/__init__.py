"""Parses, calls the API, and renders. Commands import their work only when they run."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import takewhile
from typing import NoReturn

import click

from provision.cli import completion
from provision.cli.help import add_examples
from provision.cli.output import report_crash, report_error
from provision.cli.root import root
from provision.core.errors import ProvisionError, UsageError

_MODULES = (
    "access completion daemon env health jobs metrics rerun runs services sessions submit transfer views"
)
for name in _MODULES.split():
    module = import_module(f"provision.cli.{name}")
    commands = [each for each in vars(module).values() if isinstance(each, click.Command)]
    inner = [each for group in commands for each in getattr(group, "commands", {}).values()]
    root.commands.update({str(each.name): each for each in commands if each not in inner})
add_examples(root)


class Interrupted(ProvisionError):
    exit_status = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:
        arguments = sys.argv[1:]
        # Most of what a command allocates is its imports, and searching those for garbage takes a tenth of its time.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if arguments and arguments[0] == completion.REQUEST:
        completion.answer_tab(root, [*arguments[1:]])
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
