"""uv's command line: its action, its own options, and the program's words."""

from __future__ import annotations

import re
from collections import deque
from typing import NamedTuple

_SHORT = {
    "p": "--python",
    "w": "--with",
    "i": "--index-url",
    "f": "--find-links",
    "P": "--upgrade-package",
    "C": "--config-setting",
    "m": "--module",
    "s": "--script",
    "h": "--help",
}
_TAKES_VALUE = re.compile(
    r"--((.+-)?(extra|group|package|index-url)|python(-platform|-preference)?|with(-editable|-requirements)?|env-file"
    r"|directory|project|cache-dir|color|config-file|allow-insecure-host|(default-)?index|find-links|index-strategy"
    r"|keyring-provider|resolution|prerelease|fork-strategy|exclude-newer|link-mode|config-settings?|tls-ca-store)"
)


class Arguments(NamedTuple):
    action: str | None
    options: list[tuple[str, str | None]]
    program: list[str]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names and value is not None]


def parse(words: list[str]) -> Arguments:
    action, rest = None, deque(words)
    options: list[tuple[str, str | None]] = []
    while rest and ((rest[0] != "-" and rest[0].startswith("-")) or not action):
        word = rest.popleft()
        if word == "--":
            break
        if not word.startswith("-"):
            action = word
            continue
        for name, value in [_long(word)] if word.startswith("--") else _short(word):
            is_next = value is None and rest and _TAKES_VALUE.fullmatch(name)
            options.append((name, rest.popleft() if is_next else value))
    return Arguments(action, options, [*rest])


def _long(word: str) -> tuple[str, str | None]:
    name, equals, value = word.partition("=")
    return name, value if equals else None


def _short(word: str) -> list[tuple[str, str | None]]:
    """Such as -qp3.12, whose last option takes the rest."""
    found: list[tuple[str, str | None]] = []
    for at, letter in enumerate(word[1:], 2):
        name = _SHORT.get(letter, f"-{letter}")
        if _TAKES_VALUE.fullmatch(name):
            return [*found, (name, word[at:].lstrip("=") or None)]
        found.append((name, None))
    return found
