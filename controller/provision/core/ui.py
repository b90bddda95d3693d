"""How the work talks to whoever started it. The base class hears nothing and answers nothing."""

from contextlib import AbstractContextManager, nullcontext
from typing import Literal

# secret: typed unseen. text: typed in view. confirm: answered "yes" or "no".
Question = Literal["secret", "text", "confirm"]
# note and warning stay on the screen; activity is replaced by the next; passed is for `doctor`.
Remark = Literal["note", "warning", "activity", "passed"]


class UI:
    def ask(self, kind: Question, text: str) -> str | None:
        """The answer, or None where nobody can be asked."""
        return None

    def can_ask(self) -> bool:
        return False

    def tell(self, kind: Remark, text: str) -> None:
        pass

    def step(self, title: str) -> AbstractContextManager[None]:
        return nullcontext()


class ForwardingUI(UI):
    """Passes everything on; a base for listening in."""

    def __init__(self, ui: UI) -> None:
        self._ui = ui

    def ask(self, kind: Question, text: str) -> str | None:
        return self._ui.ask(kind, text)

    def can_ask(self) -> bool:
        return self._ui.can_ask()

    def tell(self, kind: Remark, text: str) -> None:
        self._ui.tell(kind, text)

    def step(self, title: str) -> AbstractContextManager[None]:
        return self._ui.step(title)
