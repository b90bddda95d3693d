"""Which module has each command, so that running one does not import them all."""

from importlib import import_module

import click

from provision.cli.help import add_examples

TAB_REQUEST = "__complete"
_MODULES = {
    "access": ("init", "login", "doctor"),
    "completion": ("completion",),
    "daemon": ("status", "daemon"),
    "env": ("env", "clean", "resolve"),
    "health": ("health",),
    "jobs": ("jobs", "logs", "wait", "cancel", "explain", "gpus"),
    "metrics": ("metrics", "agent"),
    "rerun": ("rerun", "compare"),
    "runs": ("runs",),
    "services": ("open", "tunnel"),
    "sessions": ("run", "shell"),
    "submit": ("submit",),
    "transfer": ("push", "pull"),
    "views": ("top", "report", "dashboard"),
}


def add_commands(root: click.Group, first_word: str | None = None) -> click.Group:
    """All of them, unless the first word is one."""
    for module in [name for name, commands in _MODULES.items() if first_word in commands] or _MODULES:
        for found in vars(import_module(f"provision.cli.{module}")).values():
            if isinstance(found, click.Command) and found.name in _MODULES[module]:
                root.add_command(found)
    add_examples(root)
    return root
