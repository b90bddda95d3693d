"""Remote scripts: values go in through one quoting function, and output comes back between markers."""

import secrets
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from provision.core.errors import ProvisionError, last_line
from provision.core.frozen import frozen

Value = str | int | bool | Sequence[str] | None


def quote(value: Value) -> str:
    """As one sh word. A list becomes a string of quoted words, for `eval "set -- $LIST"`."""
    if value is None or isinstance(value, bool):
        return "yes" if value else "''"
    return shlex.quote(str(value) if isinstance(value, str | int) else shlex.join(value))


@cache
def _source(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def preload_scripts() -> None:
    """For a process that has to outlive an upgrade of the files."""
    for path in Path(__file__).parents[1].rglob("*.sh"):
        _source(path)


def script(beside: str, *names: str, **values: Value) -> str:
    """The shell files of these names beside a module, with the values set as variables first."""
    assignments = [f"{name}={quote(value)}" for name, value in values.items()]
    return "\n".join([*assignments, *(_source(Path(beside).parent / name) for name in names)])


LIBRARY = script(__file__, "library.sh")
_FRAME = script(__file__, "frame.sh")


@frozen
class Output:
    status: int
    sections: tuple[tuple[str, str], ...]  # the first, named "", is what came before any `section` line
    stderr: str

    @property
    def text(self) -> str:
        return self.sections[0][1]

    def section(self, name: str) -> str:
        return next((text.strip() for title, text in self.sections if title == name), "")

    def each(self, kind: str) -> dict[str, str]:
        """The sections named `KIND rest`, by the rest of their names."""
        prefix = f"{kind} "
        return {title.removeprefix(prefix): text for title, text in self.sections if title.startswith(prefix)}

    def check(self, doing: str) -> "Output":
        if self.status:
            raise failure(f"could not {doing}", self.stderr)
        return self


def pairs(mapping: Mapping[str, str]) -> list[str]:
    """For a script that shifts by two."""
    return [part for pair in mapping.items() for part in pair]


def is_disk_full(said: str) -> bool:
    return any(sign in said.lower() for sign in ("no space left", "quota exceeded"))


def failure(what: str, said: str, hint: str = "put that right, then run this again") -> ProvisionError:
    for line in said.splitlines():
        if is_disk_full(line):
            hint = "free some space (`provision clean`), or set `root` to a roomier volume"
            return ProvisionError(f"{what}: the disk is full: {line.strip()}", hint, "disk")
    return ProvisionError(f"{what}: {last_line(said)}", hint)


class Markers:
    """One run's markers. They are random, so nothing on the cluster can print them by chance or design."""

    def __init__(self) -> None:
        self._marker = f"provision-{secrets.token_hex(8)}"
        self.begin = f"\n{self._marker} begin\n".encode()
        self.end = f"\n{self._marker} end\n".encode()

    def wrap(self, body: str, reads_input: bool) -> bytes:
        """The shell parses the whole group before it runs any, so a cut link runs nothing. It stays as it was."""
        values = f"provision_environment=$(export -p)\nMARKER={self._marker}"
        then = (
            "; exit" if reads_input else " </dev/null || exit"
        )  # unread input must never be taken for script
        return f"{{ (\n{values}\n{LIBRARY}\nprovision_main() {{\n{body}\n}}\n{_FRAME}){then}\n}}\n".encode()

    def unwrap(self, received: bytes) -> Output:
        inside = received.partition(self.begin)[2].partition(self.end)[0].decode(errors="replace")
        stdout, _, ending = inside.rpartition(f"\n{self._marker} status ")
        status, _, stderr = ending.partition("\n")
        parts = (part.partition("\n") for part in f"\n{stdout}".split(f"\n{self._marker} section "))
        return Output(int(status), tuple((title, text) for title, _, text in parts), stderr)


def key_values(text: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
