"""The names in an ssh configuration, which `ssh -G` cannot list. They are only ever suggested."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from glob import glob
from pathlib import Path

_DIRECTIVE = re.compile(r"^[ \t]*(host|include)[ \t=]+(.+)", re.IGNORECASE | re.MULTILINE)


def aliases(config: Path | None) -> list[str]:
    return [*_named_in(config or Path.home() / ".ssh" / "config", set())]


def _named_in(config: Path, seen: set[Path]) -> Iterator[str]:
    if not config.is_file() or config.resolve() in seen:
        return
    seen.add(config.resolve())
    with suppress(OSError, ValueError):
        for keyword, rest in _DIRECTIVE.findall(config.read_text(encoding="utf-8", errors="replace")):
            for word in shlex.split(rest, comments=True):
                if keyword.lower() == "include":
                    pattern = Path.home() / ".ssh" / Path(word).expanduser()
                    for name in sorted(glob(str(pattern))):  # noqa: PTH207 - pathlib takes no full pattern
                        yield from _named_in(Path(name), seen)
                elif not set(word) & set("*?!"):
                    yield word
