"""From a log's bytes, the few lines that are worth parsing. Whole blocks are worked on wherever they can be."""

from __future__ import annotations

import re
from string import ascii_letters, digits
from typing import Iterator

from provision_agent.training.printed.names import COUNTER_OF, MEASURES

MAX_LINE = 32 << 10
MAX_SHAPES = 10_000
# In place of the terminal's codes that tell something: a bar below another, and a line that was rubbed out.
UP, ERASED = "\x01", "\x02"

_CONTROLS = bytes(range(8))
_ESCAPE = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")
_ERASING = re.compile(rb"\x08\x08*")  # a literal first byte is searched for much faster
_SHAPE = bytes.maketrans(digits.encode(), b"0" * 10)
_KEPT = f"{ascii_letters}=|{{\r\n"
_LETTERS = bytes(ord(chr(code).lower()) if chr(code) in _KEPT else 32 for code in range(256))
_SIGNS = (b"=", b"|", b"{", b"loss")  # words in their own right, wherever they stand
_BOX = "\u2502".encode()
_COUNTERS = {name.rpartition("_")[2].encode() for name in COUNTER_OF}
_NAMES = {*_COUNTERS, *(name.strip(digits).encode() for name in MEASURES)}
# The rest of the name, and then a number or a table's next column.
_AFTER_A_NAME = (
    rb"[\w/.@-]{0,60}(?:(?: is| ?\(\w+\)|(?: [\w()%]+){1,9} ?[:=])?\W{0,99}(?:\d|nan|inf|tensor|array|np\.)"
    rb"|(?: \w+)?\)?(?:  |\t| ?\||,\w))"
)
_TITLES = (b"val", b"valid", b"validation", b"test", b"eval", b"evaluation", b"dev")
# A line is parsed only if it has one of these words, and matches that word's pattern.
_KEYWORDS = {
    **{name: re.compile(name + _AFTER_A_NAME) for name in _NAMES},
    **{word: re.compile(word + rb"[a-z ]{0,30}(?::|[*=#-]{3,})\s*$") for word in _TITLES},
    b"metric": re.compile(rb"\Aiou metric: "),
    b"=": re.compile(rb"= ?[-+.]{0,2}(?:\d[\w.,/+-]{0,30}|nan|inf)\W{0,9}$"),
    b"|": re.compile(rb"%\||\]\[|\|\s*$|" + _BOX),
    b"{": re.compile(rb'\{"'),
}
ROW_WORDS = 2  # the most in a row of numbers


class Lines:
    def __init__(self, sifts: bool) -> None:
        self._sifts = sifts
        self.held, self._is_overlong = b"", False
        self.overlong = 0
        self.is_in_table = False  # whose rows and rules may have no word at all
        self.is_in_section = False  # which any line may end
        self._dull: set[bytes] = set()  # the shapes of lines that said nothing
        self._shape: bytes | None = None

    def feed(self, data: bytes) -> Iterator[bytes]:
        data = self.held + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r"), data.rfind(b"\b")) + 1
        block, self.held = data[:end], data[end:]
        if block and self._is_overlong:
            block, self._is_overlong = re.sub(rb"\A[^\r\n\x08]*", b"", block), False
        if len(self.held) > MAX_LINE:
            self.overlong += not self._is_overlong
            self.held, self._is_overlong = b"", True
        return self._sifted(_cleaned(block))

    def unfinished(self) -> bytes:
        """The line that has begun and not ended, unless a bar or a bracket in it was cut short."""
        line, self._shape = _cleaned(self.held), None
        is_cut = line.count(b"[") + line.count(b"{") > line.count(b"]") + line.count(b"}")
        return b"" if is_cut or self._is_overlong else line

    def skip_the_like(self) -> None:
        """The last line said nothing, and so will any that differs from it only in its digits."""
        if self._shape and self._sifts:
            if len(self._dull) >= MAX_SHAPES:
                self._dull.clear()
            self._dull.add(self._shape)

    def _sifted(self, block: bytes) -> Iterator[bytes]:
        letters = block.replace(_BOX, b"|").replace(b"][", b"|").translate(_LETTERS)
        for sign in _SIGNS:
            letters = letters.replace(sign, b" %s " % sign)
        keywords = frozenset(_KEYWORDS)
        for line, words in zip(block.splitlines(), map(bytes.split, letters.splitlines())):
            if len(line) > MAX_LINE:
                self.overlong += 1
            elif (
                not self._sifts
                or self.is_in_section
                or line.isspace()
                or (self.is_in_table and len(words) <= ROW_WORDS)
            ):
                self._shape = None
                yield line
            elif not keywords.isdisjoint(words):
                self._shape = line.translate(_SHAPE)
                if self._shape in self._dull:
                    continue
                lowered = line.lower()
                if words[0] in _COUNTERS or any(
                    _KEYWORDS[word].search(lowered) for word in keywords.intersection(words)
                ):
                    yield line
                else:
                    self.skip_the_like()


def _cleaned(block: bytes) -> bytes:
    block = block.translate(None, _CONTROLS)
    if b"\x1b" in block:
        block = _ESCAPE.sub(b"", block.replace(b"\x1b[A", UP.encode()))
    return _ERASING.sub(f"{ERASED}\n".encode(), block)
