"""Other people's text, made safe for a terminal, a path, or a command that the user may paste."""

import re
import shlex
from collections.abc import Iterable

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?)")
# The last are Unicode's own line breaks, and its marks that reorder text.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\u200e\u200f\u061c]")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s:]+:[^/@\s]*@")
_OUR_LABEL = re.compile(r"(?i) ?(error|hint|warning):")
MAX_REMARK = 10_000


def printable(text: object) -> str:
    """One line that cannot move a cursor or set a title."""
    plain = _CREDENTIALS.sub("***@", _ESCAPE_SEQUENCE.sub("", str(text)))
    return plain if plain.isprintable() else "".join(each if each.isprintable() else " " for each in plain)


def remark(text: object) -> str:
    """Short, and with no run of spaces to push its end to the start of the next row."""
    plain = re.sub(" {4,}", "   ", printable(text))
    return plain if len(plain) <= MAX_REMARK else f"{plain[:MAX_REMARK]}..."


def unlabelled(line: str) -> str:
    """Only provision's own errors, hints and warnings start with those words."""
    return f"> {line}" if _OUR_LABEL.match(line) else line


def without_controls(text: str) -> str:
    """A program's output keeps its lines, tabs and progress bars, and no other hold on the terminal."""
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))


def is_name(text: str) -> bool:
    """As a job's or a node's is: no shell, path or option parser reads anything into it."""
    return bool(re.fullmatch(r"\w[\w.-]{0,199}", text, re.ASCII))


def is_minted_id(job_id: str) -> bool:
    """So that it cannot also be the name of a host, of a module, or of one of the user's folders."""
    return is_name(job_id) and bool(re.search(r"-[0-9a-f]{6}(_\d+)?$", job_id))


def name_or(placeholder: str, text: str) -> str:
    return text if is_name(text) else placeholder


def command_to_paste(words: Iterable[str]) -> str:
    """Control characters go before the quoting: an escape sequence removed later could take a quote with it."""
    return shlex.join("".join(each if each.isprintable() else " " for each in word) for word in words)


def slug(text: str) -> str:
    """The text as a name that is safe in any path."""
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text).strip("-.")[:64] or "default"
