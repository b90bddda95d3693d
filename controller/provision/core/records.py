"""Stored records: JSON objects that carry a format version, on the laptop and on clusters alike."""

import json
import os
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from provision.core.errors import ProvisionError

FORMAT = 1
Record = dict[str, Any]


def encode(record: Record) -> str:
    return json.dumps({"format": FORMAT, **record}, sort_keys=True) + "\n"


def decode(text: str) -> Record:
    """The record, or an empty one if it is absent or torn: whatever it described is then made again."""
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        return {}
    if record.pop("format") > FORMAT:
        raise ProvisionError("a newer release of provision wrote some of this state", "upgrade provision")
    return record


def load(path: Path) -> Record:
    try:
        return decode(path.read_text(encoding="utf-8", errors="replace"))
    except FileNotFoundError:
        return {}


def save(path: Path, record: Record) -> None:
    replace_file(path, encode(record))


def lock_beside(path: Path) -> AbstractContextManager[object]:
    """For reading a record, changing it and saving it."""
    from filelock import FileLock  # slow to import, and Tab only reads

    make_private_folder(path.parent)
    return FileLock(path.with_suffix(".lock"))


def make_private_folder(path: Path) -> None:
    """And those above it that are missing, which mkdir would leave to the umask."""
    if not path.parent.exists() and path.parent != path:
        make_private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)


def replace_file(path: Path, text: str) -> None:
    """Write a file that only this user can read, and that is never seen half written."""
    make_private_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8", newline="\n") as file:
        file.write(text)
    Path(temporary).replace(path)
