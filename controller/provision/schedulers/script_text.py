"""What reading a batch script takes under any scheduler: its directives' words, and the checks of its commands."""

import re
import shlex
from collections.abc import Callable, Iterable

from provision.config.text_file import UNREADABLE
from provision.core.errors import UsageError
from provision.schedulers.batch_script import BatchScript

MAX_DIRECTIVE_CHARACTERS = 64_000
# What is quoted, or a comment, is meant as it stands.
_AS_TYPED = r"""(?P<kept>"[^"]*"|'[^']*'|#.*)"""
_BASH_ONLY = re.compile(r"(?m)^[ \t]*(source|module|function|declare|conda activate)\s|\[\[|&>|<<<|\w=\(")


def check_size(directives: Iterable[str], name: str, prefix: str) -> None:
    if sum(map(len, directives)) > MAX_DIRECTIVE_CHARACTERS:
        cause = f"{name} has more than the limit of {MAX_DIRECTIVE_CHARACTERS:,} characters in {prefix} lines"
        raise UsageError(cause, "is it the right file?")


def header_of(lines: list[str]) -> tuple[int, int | None]:
    """The index of the first command, and of the #! line before it."""
    first_command = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), len(lines))
    shebangs = (n for n, line in enumerate(lines[:first_command]) if re.match(r"\s*#!\s*/", line))
    return first_command, next(shebangs, None)


def directive_words(typed: str, place: str, warnings: list[str], title: str, most_dashes: int) -> list[str]:
    """With what a word processor or a web page did to it undone."""
    text = _repaired(typed, r"[\u201c\u201d\u2018\u2019]", lambda m: '"' if m[0] in "\u201c\u201d" else "'")
    dashes = r"(?<!\S)-?[\u2010-\u2015\u2212]+-?(\w[\w-]*)"
    text = _repaired(text, dashes, lambda m: "-" * min(len(m[1]), most_dashes) + m[1])
    text = _repaired(text, r"(?<!\S)(--[\w-]+|-l +[\w-]+)\s*=\s*(?=[^\s#])", lambda m: f"{m[1]}=")
    if text != typed:
        warnings.append(
            f"{place}: {title} would misread its dashes, quotes or spaces: read as `{text.strip()}`"
        )
    try:
        return shlex.split(text.replace("\xa0", " "), comments=True)
    except ValueError as error:
        raise UsageError(f"{place}: {str(error).lower()}", "close the quote") from error


def _repaired(text: str, mistake: str, repair: Callable[[re.Match[str]], str]) -> str:
    return re.sub(f"{mistake}|{_AS_TYPED}", lambda found: found["kept"] or repair(found), text)


def check_commands(script: BatchScript, submitter: str) -> None:
    name, commands, warn = script.name, script.commands, script.warnings.append
    if not commands.strip():
        raise UsageError(f"{name} has no command in it", "is it the right file?")
    if UNREADABLE in commands:
        raise UsageError(f"{name} has a command that is not in UTF-8", "save the file as UTF-8")
    if script.is_shell and re.search(r"(?m) \\[ \t]+$", commands):
        warn(f"{name} has a space after a line's last \\, so that line is not continued")
    if re.search(r"[/ ]sh\b", script.shebang) and _BASH_ONLY.search(commands):
        script.shebang = re.sub(r"(?<=[/ ])sh\b", "bash", script.shebang)
        warn(
            f"{name} asks for sh but uses `source` or other bash, which fails where sh is dash: bash runs it"
        )
    if re.search(rf"(?<![\w./-]){submitter} ", commands):
        script.cautions.append(
            f"{name} calls {submitter}: the jobs that it submits are not listed, waited for or cancelled with it"
        )
