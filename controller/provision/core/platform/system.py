"""All that differs between Linux, macOS and Windows laptops, but for the terminal, which is in console.py."""

import os
import platform
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from provision.core.threads import poll

if TYPE_CHECKING:
    import psutil  # slow to import, and `jobs` on a held login needs none of it

WINDOWS = sys.platform == "win32"
MACOS = sys.platform == "darwin"

if WINDOWS:  # or an ssh.exe or git.exe among pulled files would be found before the real one
    os.environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # noqa: SIM112


def go_platform() -> str:
    """This machine as Go programs' archives name it."""
    machine = platform.machine().lower()
    return f"{platform.system().lower()}-{ {'x86_64': 'amd64', 'aarch64': 'arm64'}.get(machine, machine) }"


def executable(name: str) -> str:
    return f"{name}.exe" if WINDOWS else name


def desktop_program(command: str, application: str) -> str | None:
    """The command of VS Code or one of its forks. Under WSL that is Windows's, which cannot use this side's ssh."""
    if found := shutil.which(command):
        return None if "WSL_DISTRO_NAME" in os.environ and found.startswith("/mnt/") else found
    tops = (Path("/Applications"), Path.home() / "Applications") if MACOS else ()
    bundled = (top / f"{application}.app/Contents/Resources/app/bin" / command for top in tops)
    return next((str(path) for path in bundled if path.is_file()), None)


def is_file_name(name: str) -> bool:
    """Whether this names one thing in a folder here, and nothing beyond it."""
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        return False
    special = r'[\\:*?"<>|\x01-\x1f]|[. ]$|^(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)|~\d'
    return not (WINDOWS and re.search(special, name, re.IGNORECASE))


def file_name_key(name: str) -> str:
    """The same for two names that this machine's disk would take for one."""
    return unicodedata.normalize("NFD", name).casefold() if WINDOWS or MACOS else name


def without_terminal() -> dict[str, Any]:
    """Popen arguments for a child that neither prompts on our terminal nor dies with it."""
    if sys.platform == "win32":
        return {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


def capture(command: Sequence[str], timeout_s: float, **options: Any) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, errors="replace", timeout=timeout_s, **options)


def detach(
    command: list[str], log: IO[bytes], folder: Path, env: dict[str, str] | None = None
) -> "subprocess.Popen[bytes]":
    """It runs in a folder of its own, since it outlives the one that the user was in."""
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
    return subprocess.Popen(command, cwd=folder, env=env, **streams, **without_terminal())


def command_line(arguments: Sequence[str]) -> str:
    return subprocess.list2cmdline(arguments) if WINDOWS else shlex.join(arguments)


def own_program(module: str) -> list[str]:
    """As `python -m`, which would import from the present folder first. That may hold a cluster's files."""
    start = f"import runpy; runpy.run_module('{module}', run_name='__main__')"
    return [sys.executable, "-c", f"import sys; sys.path[:] = filter(None, sys.path); {start}"]


def write_launcher(path: Path, command: Sequence[str]) -> str:
    """A program that runs the command with its own arguments added."""
    if WINDOWS:
        path = path.with_suffix(".cmd")
    line = command_line(command)
    path.write_text(f"@{line} %*\n" if WINDOWS else f'#!/bin/sh\nexec {line} "$@"\n', encoding="utf-8")
    path.chmod(0o700)
    return str(path)


def socket_parent() -> str | None:
    # TMPDIR can be longer than a socket's path may be.
    return None if WINDOWS else "/tmp"


def socket_address(private_folder: str) -> str:
    return rf"\\.\pipe\{Path(private_folder).name}" if WINDOWS else f"{private_folder}/socket"


def is_own_address(address: str) -> bool:
    """Whether no other user can be listening there. The name of a Windows pipe is anyone's to take."""
    with suppress(OSError):
        if sys.platform != "win32":
            return Path(address).parent.lstat().st_uid == os.getuid()
    return False


def unix_socket() -> socket.socket:
    if sys.platform == "win32":
        raise OSError("Windows has no Unix sockets")
    return socket.socket(socket.AF_UNIX)


def acknowledging_at_once(wire: socket.socket) -> socket.socket:
    """A bastion's sshd holds back a small packet until its last one is acknowledged, which Linux delays by 40 ms."""
    if sys.platform != "linux":
        return wire

    class Acknowledging(socket.socket):
        def recv(self, size: int, flags: int = 0, /) -> bytes:
            self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)  # the kernel keeps clearing it
            return super().recv(size, flags)

    timeout, prompt = wire.gettimeout(), Acknowledging(fileno=wire.detach())
    prompt.settimeout(timeout)
    return prompt


def hang_up(connection: Any) -> None:
    """Close a multiprocessing connection so that the peer, and any thread of ours reading it, notice."""
    if not WINDOWS and not connection.closed:
        with socket.socket(fileno=os.dup(connection.fileno())) as duplicate, suppress(OSError):
            duplicate.shutdown(socket.SHUT_RDWR)
    else:
        connection.close()


def process_stamp(pid: int) -> dict[str, float]:
    """Enough to know the process again after its id has been reused."""
    import psutil

    return {"pid": pid, "started": psutil.Process(pid).create_time()}


def stamped_process(stamp: dict[str, Any] | None) -> "psutil.Process | None":
    import psutil

    with suppress(psutil.Error):
        if stamp and abs((process := psutil.Process(stamp["pid"])).create_time() - stamp["started"]) < 2:
            return process if process.status() != psutil.STATUS_ZOMBIE else None
    return None


def end_process(process: "psutil.Process", patience_s: float) -> None:
    """Ask, wait, then insist."""
    import psutil

    stamp = None
    with suppress(psutil.Error):
        stamp = process_stamp(process.pid)
        process.terminate()

    def has_ended() -> bool:
        with suppress(psutil.Error):
            process.wait(0.05)
        # An orphan that nobody reaps stays a zombie, which `wait` would sit out.
        return not stamped_process(stamp)

    if not poll(has_ended, bool, patience_s, 0):
        with suppress(psutil.Error):
            process.kill()


def end_process_tree(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.Error):
                process.terminate()


@contextmanager
def cpu_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in the main thread, even within a regular expression. Windows has no such timer."""
    if sys.platform == "win32":
        yield
        return

    def expire(*_: object) -> None:
        raise TimeoutError

    before = signal.signal(signal.SIGVTALRM, expire)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def notify(text: str) -> None:
    """A desktop notification, where there is a desktop."""
    if MACOS:
        show = 'display notification (item 1 of argv) with title "provision"'
        command = ["osascript", "-e", "on run argv", "-e", show, "-e", "end run", text]
    elif WINDOWS:
        command = ["msg", os.environ.get("USERNAME", "*"), text]
    else:
        command = ["notify-send", "--", "provision", text]
    if shutil.which(command[0]):
        with suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=5)
