"""VS Code or Cursor on this machine, and the line in ~/.ssh/config by which they find a job."""

import codecs
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from provision.core import records
from provision.core.errors import ProvisionError, UsageError, last_line
from provision.core.frozen import frozen
from provision.core.platform import system
from provision.core.ui import UI
from provision.sessions.ssh_entry import config_path, entries_folder

START_WAIT_S = 10
# By command: its name, and its application's on macOS, where the command is not on PATH at first.
_EDITORS = {"code": ("VS Code", "Visual Studio Code"), "cursor": ("Cursor", "Cursor")}


@frozen
class DesktopEditor:
    command: str
    program: str

    @property
    def title(self) -> str:
        return _EDITORS[self.command][0]

    def open(self, host: str, folder: str) -> None:
        address = f"vscode-remote://ssh-remote+{host}{quote(folder)}"
        hint = "`--editor browser` needs no editor on this machine"
        with tempfile.TemporaryFile() as log:
            try:
                process = system.detach([self.program, "--folder-uri", address], log, Path.home())
                status = process.wait(START_WAIT_S)
            except subprocess.TimeoutExpired:  # some packages stay in the foreground
                return
            except OSError as error:
                raise ProvisionError(f"could not start {self.program}: {error.strerror}", hint) from error
            if status:
                log.seek(0)
                said = last_line(log.read().decode(errors="replace"))
                raise ProvisionError(f"{self.title} did not start: {said}", hint)


def find_editor(choice: str | None) -> DesktopEditor | None:
    """None stands for the browser."""
    if choice == "browser":
        return None
    for command in [choice] if choice else _EDITORS:
        if program := system.desktop_program(command, _EDITORS[command][1]):
            return DesktopEditor(command, program)
    if choice:
        raise UsageError(
            f"there is no `{choice}` on this machine", "put it on PATH, or give --editor browser"
        )
    return None


def ensure_include(editor: DesktopEditor, ui: UI) -> None:
    """One line serves every job, so the user is asked once."""
    path, line = Path.home() / ".ssh" / "config", f"Include {config_path(entries_folder() / '*' / 'config')}"
    try:
        before = path.read_bytes() if path.exists() else b""
        text = before.removeprefix(codecs.BOM_UTF8)
        if os.fsencode(line) in map(bytes.strip, text.splitlines()):
            return
        if ui.ask("confirm", f"{editor.title} finds jobs through {path}. Add `{line}` to it?") != "yes":
            hint = f"give --yes, or add `{line}` as its first line yourself; `--editor browser` needs neither"
            raise UsageError(f"{editor.title} needs a line in {path}", hint)
        # First: after a `Host` line it would apply to that host alone.
        _replace(path.resolve(), before.removesuffix(text) + os.fsencode(f"{line}\n\n") + text)
    except OSError as error:
        hint = f"add `{line}` as its first line, or give --editor browser"
        raise ProvisionError(f"cannot change {path}: {error.strerror}", hint) from error


def _replace(path: Path, content: bytes) -> None:
    records.make_private_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
    if path.exists():
        shutil.copymode(path, temporary)
    Path(temporary).replace(path)
