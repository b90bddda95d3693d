"""`provision completion`, and the answer to each Tab.

click finds the candidates, but the scripts are ours: its own break `user@host`, `a,b` and `--flag=value`.
A script runs `provision __complete LINE [PIECE]`, with the line up to the cursor. The first line of the answer
says whether file names fit too, and each of the others is a word, a tab and its description.
"""

import re
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import ShellComplete, split_arg_string

from provision.cli.options import Shared, common
from provision.cli.output import show_json
from provision.core.safe_text import printable

_NEEDS_NO_QUOTING = re.compile(r"[\w@%+=:,./-]+")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@common
def completion(shared: Shared, shell: str) -> None:
    """Print the script that makes Tab complete commands, flags, clusters and jobs.

    \b
    To turn it on, add a line to your shell's start-up file:
      ~/.bashrc                    eval "$(provision completion bash)"
      ~/.zshrc                     eval "$(provision completion zsh)"
      ~/.config/fish/config.fish   provision completion fish | source
    """
    script = Path(__file__).with_suffix(f".{shell}").read_text(encoding="utf-8")
    if shared.json:
        show_json({"shell": shell, "script": script})
    else:
        click.echo(script.encode(), nl=False)  # as bytes, or Windows would add carriage returns


def answer_tab(root: click.Command, request: list[str]) -> None:
    with suppress(Exception, KeyboardInterrupt):  # an error would land in the middle of the user's line
        click.echo("\n".join(_answer(root, *request)).encode())


def _answer(root: click.Command, line: str, piece: str | None = None) -> list[str]:
    """bash breaks words at `@`, `:` and `=` too, and replaces only the last piece."""
    _, *words, typed = split_arg_string(f"{line}.")  # the dot keeps a word that is still empty
    typed = typed[:-1]
    if "--" in words:
        return ["files"]
    items = ShellComplete(root, {}, "provision", "").get_completions(words, typed)
    flag = "".join(typed.partition("=")[:2]) if typed.startswith("-") and "=" in typed else ""
    kept = 0 if piece is None else max(len(typed) - len(piece), 0)
    offered = {
        (flag + item.value)[kept:]: printable(item.help or "")
        for item in items
        if item.type == "plain" and _NEEDS_NO_QUOTING.fullmatch(item.value)
    }
    kind = "files" if any(item.type != "plain" for item in items) else "words"
    return [kind, *(f"{word}\t{description}" for word, description in offered.items())]
