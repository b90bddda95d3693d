"""Progress and prompts on standard error: live at a terminal, plain lines anywhere else."""

import getpass
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING

from provision.core.safe_text import remark, unlabelled
from provision.core.ui import UI, Question, Remark

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.table import Table

PLAIN_ACTIVITY_EVERY_S = 10
_STYLES = {"warning": "yellow", "note": "dim"}


def _attributed(text: str) -> list[str]:
    """A server's prompt starts with (user@host). So must each line, or one could ask for a key's passphrase."""
    first, *rest = text.split("\n")
    server = re.match(r"\([^)]+@[^)]+\) ", first)
    return [first, *(server[0] + line if server else line for line in rest)]


class Screen:
    """Shared by the clusters of one command, so that they take turns to print and to ask."""

    def __init__(self) -> None:
        self.busy: list[TerminalUI] = []
        self.turn = threading.RLock()
        self._live: Live | None = None

    @property
    def is_terminal(self) -> bool:
        return bool(sys.stderr and sys.stderr.isatty()) and self.console.is_terminal

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(stderr=True, highlight=False, soft_wrap=True)

    def print(self, text: str, style: str = "", label: str = "") -> None:
        line = label + remark(text) if label else unlabelled(remark(text))
        with self.turn:
            if self.is_terminal:
                from rich.text import Text

                self.console.print(Text(line, style))
            elif sys.stderr:
                print(line, file=sys.stderr, flush=True)

    def update(self, paused: bool = False) -> None:
        with self.turn:
            wanted = bool(self.busy) and self.is_terminal and not paused
            if wanted and not self._live:
                from rich.live import Live
                from rich.spinner import Spinner

                self._live = Live(
                    get_renderable=partial(self._rows, Spinner("line")),
                    console=self.console,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
            elif self._live and not wanted:
                self._live.stop()
                self._live = None

    def _rows(self, spinner: "Spinner") -> "Table":
        from rich.table import Table
        from rich.text import Text

        rows = Table.grid(padding=(0, 1))
        rows.add_column(width=1)
        rows.add_column(no_wrap=True, overflow="ellipsis", max_width=self.console.width - 3)
        for terminal in [*self.busy]:
            rows.add_row(spinner, Text(remark(terminal.progress)))
        return rows


class TerminalUI(UI):
    def __init__(self, yes: bool = False, screen: Screen | None = None, prefix: str = "") -> None:
        self._yes, self._screen, self._prefix = yes, screen or Screen(), prefix
        self._title, self._activity = "Working", ""
        self._started = self._printed = time.monotonic()

    @property
    def progress(self) -> str:
        activity = f": {self._activity}" if self._activity else ""
        return f"{self._prefix}{self._title} ({time.monotonic() - self._started:.0f} s){activity}"

    def can_ask(self) -> bool:
        return sys.stdin is not None and sys.stdin.isatty()

    def ask(self, kind: Question, text: str) -> str | None:
        if kind == "confirm" and self._yes:
            return "yes"
        if not self.can_ask():
            return None
        *before, prompt = _attributed(text)
        with self._screen.turn:
            self._screen.update(paused=True)
            try:
                for line in before:
                    self._screen.print(line)
                return self._read(kind, remark(self._prefix + prompt))
            except EOFError:
                return None
            finally:
                self._screen.update()

    def tell(self, kind: Remark, text: str) -> None:
        if kind == "activity":
            self._activity = text
            is_due = time.monotonic() - self._printed > PLAIN_ACTIVITY_EVERY_S
            if is_due and not self._screen.is_terminal:
                self._printed = time.monotonic()
                self._screen.print(f"  {self.progress}")
        elif kind in _STYLES:
            self._screen.print(self._prefix + text, _STYLES[kind], "warning: " if kind == "warning" else "")

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        screen, outer = self._screen, (self._title, self._started)
        self._title, self._activity = title, ""
        self._started = self._printed = time.monotonic()
        if not screen.is_terminal:
            screen.print(f"{self._prefix}{title}")
        screen.busy.append(self)
        screen.update()
        try:
            yield
        finally:
            screen.busy.remove(self)
            screen.update()
        if screen.is_terminal:
            self._activity = ""
            screen.print(f"+ {self.progress}", "green")
        if self in screen.busy:
            self._title, self._started = outer

    def _read(self, kind: Question, prompt: str) -> str:
        if kind == "secret":
            return getpass.getpass(prompt)
        print(f"{prompt} [yes/no] " if kind == "confirm" else prompt, end="", file=sys.stderr, flush=True)
        answer = input().strip()
        return answer if kind == "text" else "yes" if answer.lower() in ("y", "yes") else "no"
