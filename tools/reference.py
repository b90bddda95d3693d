"""Writes the manual's lists of flags, keys and metrics from the code: `python -m tools.reference`."""

import ast
import inspect
import json
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path

import click

from provision.cli.commands import add_commands
from provision.cli.root import root
from provision.config.configuration import Configuration
from provision.config.schema import Playbook, Project
from provision.config.section import Section
from provision_agent.catalogue import METRICS

DOCS = Path(__file__).parents[1] / "docs"
_MADE = "`python -m tools.reference` writes this page from the code."


def pages() -> dict[str, str]:
    return {"flags.md": _text(_flags()), "keys.md": _text(_keys()), "metric-names.md": _text(_metrics())}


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
    commands = dict(_commands(add_commands(root), "provision"))
    shared = _rows(commands["provision gpus"])  # it has none of its own
    yield from ("# Flags", "", f"{_MADE} [Commands](commands.md) has exit statuses and JSON.", "")
    yield from ("## Shared flags", "", "A command that connects to no cluster takes only some of these.", "")
    yield from _table(shared)
    for path, command in commands.items():
        summary = " ".join((command.help or "").partition("\n\n")[0].split())
        yield from (f"## {path}", "", summary, "")
        yield from _table([row for row in _rows(command) if row not in shared])


def _meanings(model: type[Section]) -> dict[str, str]:
    """Each field's docstring."""
    found = {}
    for each in model.__mro__[: model.__mro__.index(Section)]:
        (definition,) = ast.parse(inspect.getsource(each)).body
        for field, after in pairwise(ast.iter_child_nodes(definition)):
            match field, after:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                    found[name] = " ".join(text.split())
    return found


def _default(model: type[Section], name: str) -> str:
    if not hasattr(model, name):
        return "Required"
    text = json.dumps(getattr(model, name)).replace('"', "")
    return "" if text in ("null", "[]", "{}") else f"`{text}`"


def _key_rows(model: type[Section], prefix: str = "", leave_out: Collection[str] = ()) -> Iterator[str]:
    meanings, sections = _meanings(model), model.subsections()
    for name in model.key_types():
        if name not in sections:
            yield f"| `{prefix}{name}` | {_default(model, name)} | {meanings[name]} |"
        elif name not in leave_out:
            yield from _key_rows(sections[name], f"{prefix}{name}{'[]' * (getattr(model, name) == [])}.")


def _keys() -> Iterator[str]:
    def table(title: str, rows: Iterator[str]) -> tuple[str, ...]:
        return f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""

    sections = Playbook.subsections()
    shared = ", ".join(f"`{name}`" for name in Project.subsections())
    yield from ("# Keys", "", f"{_MADE} [Playbooks](playbooks.md) says where the files go.", "")
    yield from (
        f"A project file may have these of a playbook's sections too: {shared}. `[]` marks a list.",
        "",
    )
    yield from table("A playbook", _key_rows(Playbook, leave_out=sections))
    yield from table("The project file", _key_rows(Project, leave_out=sections))
    for name, section in sections.items():
        yield from table(name, _key_rows(section, f"{name}."))
    yield from table("The configuration", _key_rows(Configuration))


def _metrics() -> Iterator[str]:
    yield from ("# Metric names", "", f"{_MADE} [Metrics](monitoring.md) has their labels.", "")
    yield from ("| Name | Meaning |", "|---|---|")
    yield from (f"| `provision_{name}` | {text} |" for name, text in METRICS.items())


if __name__ == "__main__":
    for page, content in pages().items():
        (DOCS / page).write_text(content, encoding="utf-8", newline="\n")
