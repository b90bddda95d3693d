"""How a service tells the laptop where it is."""

from __future__ import annotations

import atexit
import json
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

ROOT = Path(os.environ["PROVISION_ROOT"])
_ATTEMPT = Path(os.environ["PROVISION_SPOOL"]).parent
signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def private_folder() -> Path:
    """On the node's own disk, with a path that is short enough for a socket."""
    folder = tempfile.mkdtemp(prefix="provision-", dir="/tmp")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def write_private(path: Path, text: str) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w") as file:
        file.write(text)
    Path(temporary).replace(path)


def announce(address: object, path: str) -> None:
    write_private(_ATTEMPT / "service.json", json.dumps({"format": 1, "address": address, "path": path}))
    with (_ATTEMPT / "notes").open("a") as notes:
        notes.write("ready=yes\n")
