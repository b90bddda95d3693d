"""The one place where a file that a user wrote becomes text."""

import os
import re
from pathlib import Path

from provision.core.errors import UsageError
from provision.core.text import decode

MAX_BYTES = 1024 * 1024
UNREADABLE = "\N{REPLACEMENT CHARACTER}"


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    return decode_text(read_bytes(path, max_bytes), str(path), max_bytes)


def read_bytes(path: Path, max_bytes: int = MAX_BYTES) -> bytes:
    """One more than the limit at most, for `decode_text` to refuse."""
    try:
        with path.open("rb") as file:
            return file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "check the file's name") from error


def path_from(folder: Path, typed: str) -> Path:
    """As in a shell, a `~name` that is nobody's stays as it is."""
    return folder / os.path.expanduser(typed)  # noqa: PTH111 - pathlib raises instead


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - pathlib raises for a name that is too long


def decode_text(data: bytes, name: str, max_bytes: int = MAX_BYTES) -> str:
    """UTF-8, -16 or -32. Other bytes become UNREADABLE, which does no harm in a comment."""
    if len(data) > max_bytes:
        limit = f"{max_bytes >> 20} MiB" if max_bytes >> 20 else f"{max_bytes >> 10} KiB"
        raise UsageError(f"{name} is larger than the limit of {limit}", "is it the right file?")
    text = "".join(decode([data]))
    if "\0" in text:
        raise UsageError(f"{name} is not a text file", "save it as plain text, in UTF-8")
    text = text.replace("\N{ZERO WIDTH NO-BREAK SPACE}", "").replace("\N{NO-BREAK SPACE}", " ")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(r"\A```\w*$|^```\s*\Z", "", text, flags=re.MULTILINE)  # pasted from a chat or a wiki
