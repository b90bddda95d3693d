"""Results go to standard output and all else to standard error, with other people's text made harmless."""

import json
import logging
import re
import sys
import time
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress

from provision.errors import ProvisionError

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)?)")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+:[^/@\s]*@")

# paramiko logs the tracebacks of failures that we report ourselves.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("provision").addHandler(logging.NullHandler())


def printable(text: object) -> str:
    """One line that cannot move a cursor or set a title."""
    plain = _CREDENTIALS.sub("***@", _ESCAPE_SEQUENCE.sub("", str(text)))
    return "".join(character if character.isprintable() else " " for character in plain)


def show(lines: Iterable[str], to_stderr: bool = False) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def show_text(text: str, to_stderr: bool = False) -> None:
    """A program's output: it keeps its lines, tabs and progress bars, and no other hold on the terminal."""
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    plain = _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))
    print(plain.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [["" if cell is None else printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def report_error(error: ProvisionError, as_json: bool = False, prefix: str = "") -> None:
    show([f"error: {prefix}{error.cause}", f"hint: {error.hint}"], to_stderr=True)
    if as_json:
        show_json(error.as_json())


def report_crash(crash: Exception) -> ProvisionError:
    """The traceback goes to the log, and the user gets a line."""
    from provision.laptop.home import state_folder

    log = state_folder() / "provision.log"
    with suppress(OSError):
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8") as file:
            file.write(f"{time.ctime()}\n{''.join(traceback.format_exception(crash))}\n")
    if isinstance(crash, OSError) and crash.strerror:
        where = f" ({crash.filename})" if crash.filename else ""
        return ProvisionError(
            f"{crash.strerror} on this machine{where}", "check its disk, and PROVISION_HOME"
        )
    return ProvisionError(f"provision failed unexpectedly: {crash!r}", f"please report it, with {log}")
