"""Results go to standard output and all else to standard error, with other people's text made harmless."""

import json
import sys
import time
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress

from provision.core.errors import ProvisionError
from provision.core.safe_text import printable, remark, unlabelled, without_controls

MAX_COLUMN = 120


def show(lines: Iterable[str], to_stderr: bool = False) -> None:
    for line in lines:
        _write(f"{unlabelled(printable(line))}\n", to_stderr)


def show_text(text: str, to_stderr: bool = False) -> None:
    _write(without_controls(text), to_stderr)


def _write(plain: str, to_stderr: bool) -> None:
    stream = sys.stderr if to_stderr else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(plain.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)


def show_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [["" if cell is None else remark(cell) for cell in row] for row in rows]
    widths = [min(MAX_COLUMN, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def table_or(if_empty: str, head: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    return table([head, *rows]) if rows else [if_empty]


def indented(rows: Sequence[Sequence[object]]) -> list[str]:
    return [f"  {line}" for line in table(rows)]


def report_error(error: ProvisionError, as_json: bool = False, prefix: str = "") -> None:
    _write(f"error: {remark(prefix + error.cause)}\nhint: {remark(error.hint)}\n", to_stderr=True)
    if as_json:
        show_json(error.as_json())


def exit_status_after(error: ProvisionError | None) -> int:
    """Reports the error, if there is one."""
    if error:
        report_error(error)
    return error.exit_status if error else 0


def report_crash(crash: Exception) -> ProvisionError:
    """The traceback goes to the log, and the user gets a line."""
    from provision.core.home import state_folder
    from provision.core.records import make_private_folder

    log = state_folder() / "provision.log"
    with suppress(OSError):
        make_private_folder(log.parent)
        with log.open("a", encoding="utf-8") as file:
            file.write(f"{time.ctime()}\n{without_controls(''.join(traceback.format_exception(crash)))}\n")
    if isinstance(crash, OSError) and crash.strerror:
        cause = f"{crash.strerror} on this machine" + (f" ({crash.filename})" if crash.filename else "")
        return ProvisionError(cause, "check its disk, and PROVISION_HOME")
    return ProvisionError(f"provision failed unexpectedly: {crash!r}", f"please report it, with {log}")
