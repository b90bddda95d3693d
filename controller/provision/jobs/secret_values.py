"""Variables whose values travel only in memory, on a script's standard input."""

import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from provision.config.text_file import UNREADABLE, read_text
from provision.core.errors import UsageError
from provision.ssh.script import quote

MAX_BYTES, MAX_BYTES_IN_ALL = 64 << 10, 100 << 10
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


def read_secrets(names: list[str], env_files: Iterable[Path] = ()) -> dict[str, str]:
    """A later file wins over an earlier one, and a named variable over both."""
    for name in names:
        if not _NAME.fullmatch(name):  # not repeated: it may hold the value
            raise UsageError(
                "--secret takes only a variable's name", "export NAME=... here, and give --secret NAME"
            )
        if not os.environ.get(name):
            shown = name if name.isupper() else "the variable that --secret names"
            raise UsageError(f"{shown} is not set on this machine", "export it here, and give only its name")
    values = {name: value for path in env_files for name, value in _read_env_file(path).items()}
    values |= {name: os.environ[name] for name in names}
    for name, value in values.items():
        if len(value) > MAX_BYTES:
            raise UsageError(f"{name} is longer than the limit of {MAX_BYTES >> 10} KiB", "push it as a file")
    if len(secrets_as_input(values)) > MAX_BYTES_IN_ALL:
        cause = f"the secrets come to more than the limit of {MAX_BYTES_IN_ALL >> 10} KiB"
        raise UsageError(cause, "push the long ones as files")
    return values


def secrets_as_input(values: dict[str, str]) -> bytes:
    lines = (f"export {name}={quote(value)}\n" for name, value in values.items())
    return "".join(lines).encode(errors="surrogateescape")


def _read_env_file(path: Path) -> dict[str, str]:
    """No message repeats a line of it."""
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path)
    for binding in parse_stream(io.StringIO(text)):
        typed = binding.original.string
        place = f"{path}:{binding.original.line + typed[: len(typed) - len(typed.lstrip())].count(chr(10))}"
        if binding.error or (binding.key and (binding.value is None or not _NAME.fullmatch(binding.key))):
            raise UsageError(f"{place} is not NAME=value", "give each variable a line, and close its quotes")
        if UNREADABLE in (binding.value or ""):
            raise UsageError(f"{place} is not in UTF-8", "save the file as UTF-8")
        if re.fullmatch(r"[\u201c\u2018].*[\u201d\u2019]", binding.value or ""):
            raise UsageError(f"{place} has typographic quotes", "write plain ones")
    return {name: value or "" for name, value in dotenv_values(stream=io.StringIO(text)).items()}
