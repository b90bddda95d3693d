"""Failures that a user can act on: one line of cause, one hint, one exit status."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class ProvisionError(Exception):
    exit_status = 1

    def __init__(self, cause: str, hint: str, stage: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.hint = hint
        self.stage = stage  # where the path to a cluster broke; a playbook may have a hint for it

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.hint, self.stage)

    def as_json(self) -> dict[str, Any]:
        return {"error": self.cause, "hint": self.hint, "stage": self.stage, "exit_status": self.exit_status}


class UsageError(ProvisionError):
    """Bad input: a flag, a file or a name."""

    exit_status = 2


class ResolutionError(UsageError):
    """No set of packages meets the requirements."""


class TemporaryError(ProvisionError):
    """Queued or unreachable: the same command may succeed later."""

    exit_status = 75


class LoginError(ProvisionError):
    """A login was refused, or needs an answer that nobody is there to give."""

    exit_status = 77


def from_json(error: dict[str, Any]) -> ProvisionError:
    kinds = {kind.exit_status: kind for kind in (UsageError, TemporaryError, LoginError)}
    return kinds.get(error["exit_status"], ProvisionError)(error["error"], error["hint"], error["stage"])


def last_line(text: str) -> str:
    """What a failed program said last, which is usually why."""
    return next((line.strip() for line in reversed(text.splitlines()) if line.strip()), "it printed nothing")


def nearest(word: str, choices: Iterable[str]) -> str | None:
    matches = get_close_matches(word.lower(), list(choices), n=1)
    return matches[0] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint for a word that is not among the choices."""
    choices = sorted(choices)
    if match := nearest(word, choices):
        return f"did you mean '{match}'?"
    return f"choose from: {', '.join(choices)}"
