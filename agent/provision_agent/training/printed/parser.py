"""From a log's bytes to steps, however the bytes are cut into reads."""

from __future__ import annotations

import re
import time
import unicodedata
from contextlib import suppress
from typing import Iterator, Sequence

from provision_agent.training.printed.bars import Bar, KerasBars, TqdmBars
from provision_agent.training.printed.headings import TitledLines, counters_heading
from provision_agent.training.printed.lines import ERASED, UP, Lines
from provision_agent.training.printed.names import is_measure
from provision_agent.training.printed.pairs import from_pairs
from provision_agent.training.printed.steps import Step, from_json, number_in, with_totals
from provision_agent.training.printed.tables import Columns, NamedRows

MAX_PATTERN_S = 1.0  # of CPU, on one line
MAX_LONE_NAMES = 1000
MAX_SWITCHES = 3  # a line with more lists settings

# What `srun --label`, torchrun and Ray put before each line of a process.
_LABEL = re.compile(r"\A(?: *\d+: |\[[a-z]+\d+\]: ?|\([^()]*\bpid=\d+[^()]*\) )")
# What loggers put before a message, and what else only looks like a value.
_NOISE = re.compile(
    r"\b(?:cuda|mps|xla):\d+|(?<![\w/-])[\w/-]+\.(?:py(?::\d+)?|(?:c|cc|cpp|cu|h):\d+)|\(\w+:\d+\)(?= [a-z]+:)"
    r"|(?<![\w.])[a-z_][\w.]*:[a-z_<][\w<>]*:\d+(?![.\d])"
)
_HAS_NUMBER = re.compile(r"[\s:=>'\"(\[](?:[-+.]*\d|[-+]?(?:nan|inf(?!o)))")
_LONE = re.compile(r"[\w/.-]+=\S+\s*")
_IN_A_DUMP = re.compile(r"""[ ]{2,}["']?[\w/.-]+["']?: \S+|\s*["']?[\w/.-]+["']?[:=] ?\S+,\s*""")
_LOSS_OR_ACCURACY = re.compile(r"\s*(?:\w+[_/])?(?:acc|accuracy)\b|\s*(?:(?:train|val|test)_)?loss\b")
_NOT_TRAINING = re.compile(r"namespace\(|config\(|arguments\(|warning:|\werror:")
_REPEATED = re.compile(r"\Awandb: |better model found")  # its summary, and fastai's news of a checkpoint
_SWITCH = re.compile(r"[=:] ?(?:true|false|none)\b")
_CODE = re.compile(r" {2,}(?:return |\S.*(?: = |\w\())|\+ ")
_KERAS_CALLBACK = re.compile(r"epoch \d+: (?:\S+ (?:improved|did not)|saving|\w+ (?:reducing|setting))")


class Parser:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.compile(each) for each in patterns]
        self.lines = Lines(sifts=not patterns)
        self._tqdm, self._keras = TqdmBars(), KerasBars()
        self._rows, self._columns = NamedRows(), Columns()
        self._heading: Step | None = None  # a counter on a line of its own, for the next values
        self._section = TitledLines()
        self._drawn = ""  # the last step that a bar gave
        self._lone: dict[str, Step | None] = {}  # a setting is printed once, and a value again
        self._pending: tuple[bytes, Step | None] = (b"", None)

    def feed(self, data: bytes) -> Iterator[Step]:
        for line in self.lines.feed(data):
            yield from self._steps_in(line)
            self.lines.is_in_table = bool(self._rows.rows or self._columns.names)
            self.lines.is_in_section = bool(self._section.split)

    def pause(self) -> list[Step]:
        """With all of the log read for now: what has waited since the last pause for something to follow it."""
        line, (earlier_line, earlier_step) = self.lines.unfinished(), self._pending
        # A bar ends its line only as the next begins.
        bar = Bar.find(line.decode(errors="replace")) if line == earlier_line else None
        steps = self._steps_in(line) if bar and not bar.after else []
        if self._tqdm.waiting and self._tqdm.waiting[0] is earlier_step:
            steps += self._tqdm.release()
        self._pending = line, next(iter(self._tqdm.waiting), None)
        return steps

    def finish(self) -> Iterator[Step]:
        line, self.lines.held = self.lines.unfinished(), b""
        yield from self._steps_in(line) if line else ()
        yield from self._tqdm.release() + self._rows.end()

    def _steps_in(self, line: bytes) -> list[Step]:
        text = line.decode(errors="replace")
        if not text.isascii():  # full-width signs, and the lines of boxes
            text = unicodedata.normalize("NFKC", text).replace("\u2502", "|").lstrip("\ufeff")
        plain = text.replace(UP, "").replace(ERASED, "")
        if not plain.strip():
            if plain:
                self._tqdm.clear()
            return []
        given = self._by_pattern(plain) or from_json(plain)
        if given:
            return self._rows.end() + (self._tqdm.place(given) if given.values else [])
        text = _LABEL.sub("", text.lstrip(UP).lower())
        if self._rows.take(text):
            return []
        self._section.note_indent(text)
        table, steps = self._rows.end(), self._from_text(text)
        if steps is None and not self._section.take_prose(text):
            self.lines.skip_the_like()
        return table + (steps or [])

    def _from_text(self, text: str) -> list[Step] | None:
        """None for a line that means nothing, whatever came before it."""
        row, bar = self._columns.read_row(text.rstrip(UP)), Bar.find(text)
        if row:
            return self._unless_redrawn(row) if "step_in_epoch" in row.values else [row]
        has_number = _HAS_NUMBER.search(text)
        if (not has_number or "%" in text) and self._columns.take_header(text):
            return []
        if bar:
            return self._from_bar(bar) if bar.is_whole else []
        if not has_number:
            return None
        steps = self._keras.read(text)
        if steps is not None:
            self._heading = None
            return steps
        return self._from_line(text.replace(UP, "").replace(ERASED, ""))

    def _from_bar(self, bar: Bar) -> list[Step]:
        steps, step = self._tqdm.draw(bar._replace(title=_NOISE.sub("", bar.title)))
        steps += self._unless_redrawn(step) if step and step.values else []
        after = bar.after.replace(UP, "")
        if after and not Bar.find(after):
            given = from_json(after)
            steps += [given] * bool(given.values) if given else self._from_line(after) or []
        return steps

    def _unless_redrawn(self, step: Step) -> list[Step]:
        before, self._drawn = self._drawn, repr(step)
        return [step] if before != self._drawn else []

    def _from_line(self, text: str) -> list[Step] | None:
        if _only_looks_like_values(text) and not self._section.lists(text):
            return None
        step, is_training = from_pairs(_NOISE.sub("", text) if ":" in text or ".py" in text else text)
        if not is_training:
            return [] if step.values and self._take_heading(text, step) else None
        step = self._section.named(step)
        steps = [step]
        name, *others = step.values
        if not others and _LONE.fullmatch(text) and not is_measure(name):
            if name not in self._lone:
                self._lone.update({name: step} if len(self._lone) < MAX_LONE_NAMES else {})
                return []
            steps, self._lone[name] = [*filter(None, [self._lone[name]]), step], None
        elif self._heading:
            step.place_at(self._heading)
            self._heading = None
        return [placed for each in steps for placed in self._tqdm.place(each)]

    def _take_heading(self, text: str, counters: Step) -> bool:
        if _KERAS_CALLBACK.match(text):
            self._keras.go_on()
            return True
        heading = counters_heading(text, counters)
        self._heading = heading or self._heading
        if heading and list(heading.values) == ["epoch"]:
            self._keras.begin(heading)
        return bool(heading)

    def _by_pattern(self, text: str) -> Step | None:
        values = {}
        for found in filter(None, (self._search(pattern, text) for pattern in self._patterns)):
            for name, number in found.groupdict().items():
                with suppress(ValueError, AttributeError):
                    values[name] = number_in(number)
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


def _only_looks_like_values(text: str) -> bool:
    if len(_SWITCH.findall(text)) > MAX_SWITCHES or _REPEATED.search(text):
        return True
    if (_NOT_TRAINING.search(text) or _CODE.match(text)) and "tensor(" not in text:
        return True
    return bool(_IN_A_DUMP.fullmatch(text)) and not _LOSS_OR_ACCURACY.match(text)
