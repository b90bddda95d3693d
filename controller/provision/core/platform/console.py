"""The terminal that provision runs in, on Linux, macOS and Windows."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def is_present() -> bool:
    return os.isatty(0) and os.isatty(1)


def size() -> tuple[int, int]:
    """Columns and rows."""
    try:
        columns, rows = os.get_terminal_size(1)
    except OSError:
        columns, rows = shutil.get_terminal_size()
    return columns or 80, rows or 24


if sys.platform == "win32":
    import ctypes

    _VIRTUAL_TERMINAL_INPUT, _VIRTUAL_TERMINAL_OUTPUT = 0x200, 0x4

    @contextmanager
    def raw(keeps_output: bool = False) -> Iterator[None]:
        kernel = ctypes.windll.kernel32
        handles = [kernel.GetStdHandle(-10), kernel.GetStdHandle(-11)]
        modes = [ctypes.c_ulong(), ctypes.c_ulong()]
        for handle, mode in zip(handles, modes, strict=True):
            kernel.GetConsoleMode(handle, ctypes.byref(mode))
        kernel.SetConsoleMode(handles[0], _VIRTUAL_TERMINAL_INPUT)
        kernel.SetConsoleMode(handles[1], modes[1].value | _VIRTUAL_TERMINAL_OUTPUT)
        try:
            yield
        finally:
            for handle, mode in zip(handles, modes, strict=True):
                kernel.SetConsoleMode(handle, mode)

else:
    import termios
    import tty

    @contextmanager
    def raw(keeps_output: bool = False) -> Iterator[None]:
        """Every key goes to the program, Ctrl-C too."""
        before = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSADRAIN)
        if keeps_output:
            now = termios.tcgetattr(0)
            termios.tcsetattr(0, termios.TCSADRAIN, [now[0], before[1], *now[2:]])
        try:
            yield
        finally:
            termios.tcsetattr(0, termios.TCSADRAIN, before)
