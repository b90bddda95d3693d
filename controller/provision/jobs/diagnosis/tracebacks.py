"""Python's tracebacks in a log, also where several processes print theirs at once. Pure."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from provision.jobs.diagnosis.lines import Line

_MESSAGE_LINES = 12
_START = re.compile(r"Traceback \(most recent call last\)")
_FRAME = re.compile(r'[\s|]{0,40}File "([^"]{1,500})", line \d+(?:, in (\S+))?|│ \S{1,500}:\d+ in (\S+)')
_NAMED = re.compile(
    r"[\s|]{0,12}((?:[\w<>]{1,60}\.){0,12}(?:[A-Z_]\w{0,80}(?:Error|Exception|Interrupt)|(?<=\.)Error|Exception)(?:\(\w{1,80}\))?(?::.*|$))"
)
_ANY_CLASS = re.compile(
    r"((?:\w{1,60}\.){0,12}_?[A-Z]\w{0,80}[a-z](?:: .*|:?$)|(?:\w{1,60}\.){1,12}[a-z]{1,20}: .*)"
)
_METRIC = re.compile(r"\w{0,40}(?:Squared|Absolute|Percentage|Log|Calibration)Error: [\d.e-]{1,30}")
_CHAINED = re.compile(
    r"\s{0,12}(?:(During handling of the above)|The above exception was|Original Traceback)"
)
_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap", "_wrap")
# Hydra leaves the outer frames out.
_FATAL = re.compile("Error executing job with overrides|terminated with the following error")
_IGNORED = re.compile("Exception ignored|Error in atexit|--- Logging error|Error in sys.excepthook")
_FINALIZERS = ("_run_finalizers", "__del__")


@dataclass
class Raised:
    """An exception, with those that it was raised from."""

    line: int  # that names it
    text: str
    process: str
    is_uncaught: bool  # its frames reach the program's first line; a caught one's stop at the handler
    is_ignored: bool  # by Python itself, as it cleans up
    messages: list[int] = field(default_factory=list)
    sources: list[int] = field(default_factory=list)  # the messages of its chain
    is_from_handler: bool = False
    is_wrapped: bool = False  # a later link of its chain stands for it


@dataclass
class _Reader:
    """Of one process's lines."""

    raised: list[Raised]
    code: set[int]
    last: Raised | None = None
    room: int = 0  # for more lines of the last one's message
    is_open: bool = False
    start: int | None = None  # of a traceback whose exception has not come yet
    outermost: str | None = None
    follows_frame: bool = False
    chained: re.Match[str] | None = None
    is_fatal: bool = False
    is_ignored: bool = False

    def read(self, number: int, line: Line) -> None:
        body, follows_frame, self.follows_frame = line.body, self.follows_frame, False
        self.chained = _CHAINED.match(body) or self.chained
        self.is_fatal |= bool(_FATAL.search(body))
        self.is_ignored |= bool(_IGNORED.search(body))
        if _START.search(body):
            self.is_open, self.start, self.outermost, self.room = True, number, None, 0
        elif frame := _FRAME.match(body):
            self.outermost = self.outermost or frame[2] or frame[3] or "<module>"
            self.is_open, self.follows_frame, self.room = True, not frame[3], 0
            self.code.add(number)
        elif named := _NAMED.match(body) or (self.outermost and _ANY_CLASS.match(body)):
            if self.is_open or not _METRIC.fullmatch(named[1]):
                self._add(number, named[1], line.process)
        elif follows_frame or (self.is_open and body.startswith(("  ", "│", "╰"))):
            self.code.add(number)
        elif self.last and self.room and line.level != "remark":
            self.last.messages.append(number)
            self.room -= 1

    def _add(self, number: int, text: str, process: str) -> None:
        is_uncaught = self.is_open and (self.is_fatal or self.outermost in _ENTRY_POINTS)
        is_ignored = self.is_ignored or self.outermost in _FINALIZERS
        new = Raised(number, text, process, is_uncaught, is_ignored, [number])
        if self.chained and self.last:
            new.sources = [*self.last.sources, *self.last.messages][-10 * _MESSAGE_LINES :]
            new.is_from_handler = bool(self.chained[1])
            new.is_ignored |= self.last.is_ignored
            new.is_uncaught |= self.last.is_uncaught and not new.is_from_handler
            self.last.is_wrapped = True
        self.raised.append(new)
        self.last, self.room = new, _MESSAGE_LINES
        self.chained = self.outermost = self.start = None
        self.is_open = self.is_fatal = self.is_ignored = False


def read_tracebacks(lines: Sequence[Line]) -> tuple[list[Raised], set[int], list[int]]:
    """The exceptions, the lines that only quote the program's code, and where tracebacks that break off start."""
    raised: list[Raised] = []
    code: set[int] = set()
    readers: dict[str, _Reader] = {}
    for number, line in enumerate(lines):
        if line.process not in readers:
            readers[line.process] = _Reader(raised, code)
        readers[line.process].read(number, line)
    return raised, code, [each.start for each in readers.values() if each.start is not None]
