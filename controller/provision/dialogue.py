"""How the work talks to whoever started it. The base class hears nothing and answers nothing."""

from contextlib import AbstractContextManager, nullcontext
from typing import Literal

# secret: typed unseen. text: typed in view. confirm: answered "yes" or "no".
Question = Literal["secret", "text", "confirm"]
# note and warning stay on the screen; activity is replaced by the next; passed is for `doctor`.
Remark = Literal["note", "warning", "activity", "passed"]


class Dialogue:
    def ask(self, kind: Question, text: str) -> str | None:
        """The answer, or None where nobody can be asked."""
        return None

    def can_ask(self) -> bool:
        return False

    def tell(self, kind: Remark, text: str) -> None:
        pass

    def step(self, title: str) -> AbstractContextManager[None]:
        return nullcontext()


class Relaying(Dialogue):
    """Passes everything on; a base for listening in."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue

    def ask(self, kind: Question, text: str) -> str | None:
        return self._dialogue.ask(kind, text)

    def can_ask(self) -> bool:
        return self._dialogue.can_ask()

    def tell(self, kind: Remark, text: str) -> None:
        self._dialogue.tell(kind, text)

    def step(self, title: str) -> AbstractContextManager[None]:
        return self._dialogue.step(title)
