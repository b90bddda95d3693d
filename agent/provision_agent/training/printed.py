"""Training values in what a program prints."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from typing import Any, Iterator, Sequence

from provision_agent.training.named_numbers import (
    HELD_OUT,
    Step,
    from_json,
    from_pairs,
    is_measure,
    with_totals,
)
from provision_agent.training.reader import Reader, Tail, TimedStep

LONGEST_SPREAD_S = 6
MAX_LINE = 4096
MAX_PATTERN_S = 1.0  # of CPU, on one line
MAX_UNTITLED_STEPS = 1_500_000

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x07]")
_LONE = re.compile(r"[\w/.-]+=\S+\s*")
_BREAK = re.compile(rb"[\r\n\x08]+")
_BAR = re.compile(
    r"(?:(?<!\d)\d+%\|[^|]*\| *(?P<step>\d+)/(?P<total>\d{1,18})"
    r"|(?<!\S)(?P<count>\d+)(?:it|batch|step)) \[[\d:]+[<,][^\]]*"
)
_KERAS = re.compile(r" *(\d+)/(\d{1,18}) .{0,60}?(?:/step|eta: )")
# What loggers put before a message, and what else only looks like a value.
_NOISE = re.compile(
    r"\b(?:cuda|mps|xla):\d+|(?<![\w/-])[\w/-]+\.py(?::\d+)?|(?<![\w.])[\w.]+:[a-z_<][\w<>]*:\d+|\bv_num[:=] ?[\w.]+"
)
# Other ways to write what from_pairs reads.
_REWRITES = [
    (re.compile(r"\b(\w+) \((train|val|test)\)"), r"\2_\1"),
    (re.compile(r"\b(epoch|step) (\d+) of (\d+)"), r"\1 \2/\3"),
    (re.compile(r"\btrain: (\d+) (\[ *\d+/\d+) \( *\d+%\)\]"), r"[\1]\2]"),  # timm
    (re.compile(r"\biter\(train\) +"), "iter "),  # mmengine
    (re.compile(r"[\u2501\u2578\u257a]{3} +(\d+/\d+) \d+:"), r"batch \1 "),  # Lightning's rich bar
]
_IN_A_DUMP = re.compile(r"""[ ]{2,}["']?[\w/.-]+["']?: \S+|\s*["']?[\w/.-]+["']?[:=] ?\S+,\s*""")
_LOSS_OR_ACCURACY = re.compile(r"\s*(?:\w+[_/])?(?:acc|accuracy)\b|\s*(?:(?:train|val|test)_)?loss\b")
_NOT_TRAINING = re.compile(r"namespace\(|config\(|arguments\(|warning:|\werror:|^ {2,}\S.*(?: = |\w\()|^\+ ")


class Parser:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.compile(each) for each in patterns]
        self._held, self._is_overlong = b"", False
        self._last: Step | None = None
        self._heading = Step({}, {})  # Keras prints the epoch on a line of its own
        self._untitled = (0.0, 0.0)  # the step and total of the run's bar, if that has no title
        self.overlong_lines = 0
        self._lone: dict[str, Step | None] = {}  # a setting is printed once, and a value again

    def feed(self, data: bytes) -> Iterator[Step]:
        *lines, self._held = _BREAK.split(self._held + data)
        if lines and self._is_overlong:
            lines[0], self._is_overlong = b"", False
        if len(self._held) > MAX_LINE:
            self.overlong_lines += not self._is_overlong
            self._held, self._is_overlong = b"", True
        if self._held.endswith(b"]") and b"%|" in self._held:  # a bar ends its line only as the next begins
            lines.append(self._held)
        for line in lines:
            yield from self._steps_in(line)

    def finish(self) -> Iterator[Step]:
        """The last line, unless it is a bar or a bracket that was cut short."""
        line, self._held = self._held, b""
        opened = line.count(b"[") + line.count(b"{") - line.count(b"\x1b[")
        if not self._is_overlong and opened <= line.count(b"]") + line.count(b"}"):
            yield from self._steps_in(line)

    def _steps_in(self, line: bytes) -> Iterator[Step]:
        self.overlong_lines += len(line) > MAX_LINE
        if not line or len(line) > MAX_LINE:
            return
        text = _ESCAPE.sub("", line.decode(errors="replace")).replace("\xa0", " ").lstrip("\ufeff")
        step = self._by_pattern(text) or from_json(text) or self._from_text(text.lower())
        if not step or not step.values:
            return
        name, *others = step.values
        if not others and _LONE.fullmatch(text) and not is_measure(name):
            if name not in self._lone:
                self._lone.update({name: step} if len(self._lone) < 1000 else {})
                return
            first, self._lone[name] = self._lone[name], None
            yield from filter(None, [first])
        is_redrawn = "%|" in text and repr(step) == repr(self._last)
        self._last = step
        if not is_redrawn:
            yield step

    def _by_pattern(self, text: str) -> Step | None:
        values = {}
        for found in filter(None, (self._search(pattern, text) for pattern in self._patterns)):
            for name, number in found.groupdict().items():
                with suppress(ValueError, AttributeError):
                    values[name] = float(number.replace(",", ""))
        return with_totals(values) if values else None

    def _search(self, pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
        """The agent's deadline ends a search that runs away. Tried again, it would take a CPU from the job."""
        started = time.process_time()
        try:
            return pattern.search(text)
        except TimeoutError as error:
            if time.process_time() - started < MAX_PATTERN_S:
                raise
            self._patterns.remove(pattern)
            raise TimeoutError(
                f"{pattern.pattern} is dropped: it took over the limit of {MAX_PATTERN_S:g} s on one line"
            ) from error

    def _from_text(self, text: str) -> Step | None:
        is_other = _NOT_TRAINING.search(text) and not _KERAS.match(text) and "tensor(" not in text
        if is_other or (_IN_A_DUMP.fullmatch(text) and not _LOSS_OR_ACCURACY.match(text)):
            return None
        text = _NOISE.sub("", text)
        bar = _BAR.search(text)
        if bar:
            return self._from_bar(text, bar)
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
        step, is_training = from_pairs(text)
        keras = _KERAS.match(text)
        if keras:
            step.values.update(self._heading.values, step_in_epoch=float(keras[1]))
            step.totals.update(self._heading.totals, step_in_epoch=float(keras[2]))
        elif list(step.values) == ["epoch"]:
            self._heading = step
        return step if is_training else None

    def _from_bar(self, text: str, bar: Any) -> Step | None:
        title, total = text[: bar.start()].strip(), float(bar["total"] or 0)
        if text[bar.end() : bar.end() + 1] != "]":
            return None
        postfix = bar[0].partition("[")[2].partition(",")[2].partition(",")[2]
        step, is_training = from_pairs(f"{title} | {postfix}")
        is_titled = re.match(r"\W*(?:epoch|train|step|iter)", title)
        # A bar that begins while another is unfinished is inside it. One of millions counts bytes.
        is_outer = total == self._untitled[1] or self._untitled[0] >= self._untitled[1]
        is_main = is_titled or (not title and is_outer and total < MAX_UNTITLED_STEPS)
        if not is_training and not (is_main and "b/s" not in bar[0]):
            return None
        if not HELD_OUT.search(title):
            counts_epochs = title.startswith("epoch") and "epoch" not in step.values
            counter = "epoch" if counts_epochs else "step"
            step.values.setdefault(counter, float(bar["step"] or bar["count"]))
            self._untitled = self._untitled if title else (step.values[counter], total)
            if total:
                is_in_epoch = counter == "step" and "epoch" in step.values
                step.totals["step_in_epoch" if is_in_epoch else counter] = total
        return step


class PrintedReader(Reader):
    source = "printed"

    def __init__(self, tail: Tail, patterns: list[str]) -> None:
        self._tail, self._parser, self._looked_at = tail, Parser(patterns), time.time()

    def read(self, is_last: bool) -> list[TimedStep]:
        """A line does not say when it was printed, so those since the last look are spread over that time."""
        start, end = self._looked_at, time.time()
        start, self._looked_at = max(start, end - LONGEST_SPREAD_S), end
        steps = list(self._parser.feed(self._tail.read()))
        self.is_behind = self._tail.is_behind
        steps += self._parser.finish() if is_last and not self.is_behind else []
        return [(start + (end - start) * at / len(steps), *step) for at, step in enumerate(steps, start=1)]
