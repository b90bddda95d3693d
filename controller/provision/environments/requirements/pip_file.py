"""requirements.txt, and the same lines under `pip:` in an environment.yml."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from provision.config.text_file import read_text
from provision.core.errors import UsageError
from provision.environments.requirements.model import Requirements

MAX_INCLUDES = 50
_SHORT_OPTIONS = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-f": "--find-links",
    "-i": "--index-url",
}
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")
_PASSED_ON = ("--no-binary", "--only-binary")
_HARMLESS = (
    "--pre",
    "--prefer-binary",
    "--trusted-host",
    "--require-hashes",
    "--use-feature",
    "--no-cache-dir",
)
_TORCH_INDEX = re.compile(
    r"/whl/(torch_stable\.html|(nightly/|lts/[\d.]+/)?(cpu|cu\d+|rocm[\d.]+)(/|/torch\S*)?)$"
)


class PipReader:
    def __init__(self, into: Requirements) -> None:
        self._into = into
        self._read: set[str] = set()

    def read(self, path: Path, is_constraint: bool = False) -> None:
        if (real := os.path.realpath(path)) in self._read:
            return
        self._read.add(real)
        if len(self._read) > MAX_INCLUDES:
            raise UsageError(f"{path} is beyond the limit of {MAX_INCLUDES} included files", "merge some")
        for number, line in _logical_lines(read_text(path)):
            self.add(line, f"{path.name}:{number}", path.parent, is_constraint)

    def add(self, line: str, place: str, folder: Path, is_constraint: bool = False) -> None:
        self._into.admit(line, place)
        option = re.fullmatch(r"(--[\w-]+|-\w)[\s=]*(.*)", line, re.DOTALL)
        if option:
            name = _SHORT_OPTIONS.get(option[1], option[1])
            self._option(name, option[2].strip("\"'"), place, folder, is_constraint)
        elif re.match(r"\.|/|~|file:|[A-Za-z]:\\|[\w./-]+\.whl$", line):
            self._into.notes.append(f"{place}: leaving out {line}, a path on this machine")
        else:
            self._into.add_pip(line, place, is_constraint)

    def _option(self, name: str, value: str, place: str, folder: Path, is_constraint: bool) -> None:
        if name in ("--requirement", "--constraint"):
            self.read(folder / value.replace("\\", "/"), is_constraint or name == "--constraint")
        elif name == "--editable" and not value.startswith("-"):
            self.add(value, place, folder)
        elif name in _INDEX_OPTIONS and "://" not in value:
            self._into.notes.append(f"{place}: leaving out {name} {value}, a path on this machine")
        elif name in _INDEX_OPTIONS and _TORCH_INDEX.search(value) and "pytorch" in value:
            pass  # torch's index is chosen with its build
        elif name in _INDEX_OPTIONS + _PASSED_ON:
            self._into.index_options.append(f"{name} {value}")
        elif name not in _HARMLESS:
            raise UsageError(
                f"{place}: the option {name} is not supported", "remove it, or use env.post_install"
            )


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    first, parts = 1, []
    for number, line in enumerate([*text.split("\n"), ""], start=1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        parts.append(line.removesuffix("\\").strip())
        if not line.endswith("\\"):
            if joined := " ".join(filter(None, parts)):
                yield first, joined
            first, parts = number + 1, []
