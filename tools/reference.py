"""Writes the manual's lists of flags and of metrics from the code: `python -m tools.reference`."""

from collections.abc import Iterator
from pathlib import Path

import click

from provision.cli.root import root
from provision_agent.catalogue import METRICS

DOCS = Path(__file__).parents[1] / "docs"
_MADE = "`python -m tools.reference` writes this page from the code."


def pages() -> dict[str, str]:
    return {"flags.md": _text(_flags()), "metric-names.md": _text(_metrics())}


def _text(lines: Iterator[str]) -> str:
    return "\n".join(lines).rstrip() + "\n"


def _commands(command: click.Command, path: str) -> Iterator[tuple[str, click.Command]]:
    yield path, command
    for name, inner in sorted(getattr(command, "commands", {}).items()):
        yield from _commands(inner, f"{path} {name}")


def _rows(command: click.Command) -> list[str]:
    options = (each for each in command.params if isinstance(each, click.Option) and not each.hidden)
    return [f"| `{_usage(each)}` | {each.help} |" for each in options]


def _usage(option: click.Option) -> str:
    value = option.metavar or "\\|".join(getattr(option.type, "choices", ()))
    return f"{', '.join(option.opts)} {'' if option.is_flag else value}".rstrip()


def _table(rows: list[str]) -> list[str]:
    return ["| Flag | Effect |", "|---|---|", *rows, ""] if rows else []


def _flags() -> Iterator[str]:
    commands = dict(_commands(root, "provision"))
    shared = _rows(commands["provision gpus"])  # it has none of its own
    yield from ("# Flags", "", f"{_MADE} [Commands](commands.md) has exit statuses and JSON.", "")
    yield from ("## Shared flags", "", "A command that connects to no cluster takes only some of these.", "")
    yield from _table(shared)
    for path, command in commands.items():
        summary = " ".join((command.help or "").partition("\n\n")[0].split())
        yield from (f"## {path}", "", summary, "")
        yield from _table([row for row in _rows(command) if row not in shared])


def _metrics() -> Iterator[str]:
    yield from ("# Metric names", "", f"{_MADE} [Metrics](monitoring.md) has their labels.", "")
    yield from ("| Name | Meaning |", "|---|---|")
    yield from (f"| `provision_{name}` | {text} |" for name, text in METRICS.items())


if __name__ == "__main__":
    for page, content in pages().items():
        (DOCS / page).write_text(content, encoding="utf-8", newline="\n")
