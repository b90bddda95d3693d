"""Small files. Names and texts are UTF-8 on the disk, whatever the job's locale takes them for."""

import json
import os
from contextlib import suppress
from typing import Any, Dict, List


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except FileNotFoundError:
        return ""


def read_json(path: str) -> Dict[str, Any]:
    text = json.dumps(json.loads(read_text(os.path.normpath(path)) or "{}"), ensure_ascii=False)
    found: Dict[str, Any] = json.loads(os.fsdecode(text.encode("utf-8", "surrogateescape")))
    return found


def write_text(path: str, text: str) -> None:
    """Readers see the old file or the new one, never a part."""
    temporary = os.path.join(os.path.dirname(path), f".{os.path.basename(path)}.{os.getpid()}")
    with open(temporary, "wb") as file:
        file.write(os.fsencode(text))
    os.replace(temporary, path)


def write_json(path: str, record: Dict[str, Any]) -> None:
    text = os.fsencode(json.dumps(record, ensure_ascii=False)).decode("utf-8", "surrogateescape")
    write_text(path, json.dumps(json.loads(text)))


def names_in(folder: str, start: str = "") -> List[str]:
    """A listing reads the folder afresh, where NFS would remember that one name was missing."""
    with suppress(OSError):
        return sorted(name for name in os.listdir(folder) if name.startswith(start))
    return []


def make_private(folder: str) -> None:
    """What it has to make is closed to other users."""
    if not os.path.isdir(folder):
        make_private(os.path.dirname(folder))
        os.makedirs(folder, mode=0o700, exist_ok=True)


def say(text: str) -> None:
    """In the job's log, unless its disk is full."""
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    with suppress(OSError):
        os.write(2, f"provision: {line}\n".encode())
