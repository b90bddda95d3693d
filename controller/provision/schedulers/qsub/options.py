"""qsub's options, from a command line or a script. Each resource is an entry of its own, as `-l h_rt`. Pure."""

import re
import shlex
from collections import deque
from collections.abc import Iterable, Mapping

from provision.config.text_file import decode_text
from provision.core.errors import UsageError
from provision.core.frozen import frozen
from provision.core.jobs import NativeOptions
from provision.schedulers import script_text, syntax
from provision.schedulers.batch_script import BatchScript

_LISTS = ("-l", "-W", "-ac", "-v")
_SOFT = "-soft "


@frozen
class Dialect:
    title: str
    prefix: str  # of a script's directives
    values: Mapping[str, int]  # how many words follow each option
    instead: Mapping[str, str]  # of those that cannot be passed on
    reads_whole_script: bool  # otherwise directives end at the first command
    joins_values: bool = False  # as in -lselect=1
    shell_outranks_sh: bool = False  # -S, over a first line of #!/bin/sh

    def parse(self, words: Iterable[str], place: str, earlier: NativeOptions | None = None) -> NativeOptions:
        options, rest, scope = dict(earlier or {}), deque(words), ""
        while rest:
            flag = rest.popleft()
            if self.joins_values and self.values.get(flag[:2]) and flag[2:]:
                rest.appendleft(flag[2:])
                flag = flag[:2]
            if not re.fullmatch(r"-[A-Za-z@]\w*", flag):
                raise UsageError(f"{place}: '{flag}' is not an option of qsub", "write it as -l name=value")
            if flag in ("-soft", "-hard"):
                scope = _SOFT * (flag == "-soft")
                continue
            for name, value in _entries(flag, self._value(flag, rest, place)):
                if hint := self.instead.get(name) or self.instead.get(f"{name} {(value or '')[:1]}"):
                    raise UsageError(f"{place}: {name} cannot be passed on", hint)
                options[scope * (flag in ("-l", "-q")) + name] = value
        return options

    def parse_texts(
        self, texts: Iterable[str], place: str, earlier: NativeOptions | None = None
    ) -> NativeOptions:
        """Each as it would be typed in a shell."""
        try:
            return self.parse([word for text in texts for word in shlex.split(text)], place, earlier)
        except ValueError as error:
            raise UsageError(f"{place}: {str(error).lower()}", "close the quote") from error

    def _value(self, flag: str, rest: deque[str], place: str) -> str | None:
        """An option that is not listed may be a site's own, and takes the words up to the next."""
        following = next((n for n, word in enumerate(rest) if re.match("-[A-Za-z]", word)), len(rest))
        if (count := self.values.get(flag, following)) > len(rest):
            raise UsageError(f"{place}: {flag} needs a value", "see `man qsub`")
        words = [rest.popleft() for _ in range(count)]
        if not "".join(words).isprintable():
            raise UsageError(
                f"{place}: the value of {flag} is not one line of text", "remove the odd character"
            )
        return (words[0] if self.values.get(flag) == 1 else shlex.join(words)) if words else None

    def words_of(self, name: str, value: str | None) -> list[str]:
        flag, _, key = name.removeprefix(_SOFT).partition(" ")
        if key:
            words = [flag, key if value is None else f"{key}={value}"]
        else:
            words = [flag, *([value or ""] if self.values.get(flag) == 1 else shlex.split(value or ""))]
        return ["-soft", *words, "-hard"] if name.startswith(_SOFT) else words

    def as_words(self, options: NativeOptions) -> list[str]:
        return [word for each in options.items() for word in self.words_of(*each)]

    def header(self, options: NativeOptions) -> list[str]:
        return [f"{self.prefix} {shlex.join(self.words_of(*each))}" for each in options.items()]

    def read_script(self, data: bytes, name: str) -> BatchScript:
        script, lines = BatchScript(name, prefix=self.prefix), decode_text(data, name).split("\n")
        directive = re.compile(rf"\s*{re.escape(self.prefix)}(\s*[-\u2010-\u2015\u2212].*)")
        script_text.check_size(filter(directive.match, lines), name, self.prefix)
        first_command, shebang = script_text.header_of(lines)
        words: list[str] = []
        for index, line in enumerate(lines):
            place, found = f"{name}:{index + 1}", directive.match(line)
            if found and (index < first_command or self.reads_whole_script):
                own = script_text.directive_words(found[1], place, script.warnings, self.title, 1)
                scope = [word for word in words if word in ("-soft", "-hard")][-1:]
                script.options, words = self.parse([*scope, *own], place, script.options), [*scope, *own]
            elif found:
                script.warnings.append(
                    f"{place}: {self.title} ignores `{line.strip()}`: it comes after the first command"
                )
            elif index < first_command and index != shebang and line.strip():
                script.comments.append(line)
        if not words and (other := syntax.directive_in(data)) not in (None, self.prefix):
            cause = f"{name} asks for its size in {other} lines, and this cluster has {self.title}"
            raise UsageError(
                cause, f"write them as {self.prefix} lines, or take them out and use flags such as --gpus"
            )
        shell = script.options.pop("-S", None)
        if shebang is not None:
            script.shebang = lines[shebang].strip()
        if shell and (shebang is None or (self.shell_outranks_sh and script.shebang.endswith("/sh"))):
            script.shebang = f"#!{shell.partition(',')[0].partition('@')[0]}"
        script.body, script.job_name = "\n".join(lines[first_command:]), script.options.get("-N")
        script_text.check_commands(script, "qsub")
        return script


def _entries(flag: str, value: str | None) -> list[tuple[str, str | None]]:
    """A comma also parts the values of one resource, as in depend=afterok:1,afterany:2."""
    if flag not in _LISTS:
        return [(flag, value)]
    parts = re.split(r",\s*(?=[\w.-]+(?:=|,|$))", value or "")
    pairs = (part.partition("=") for part in parts if part)
    return [(f"{flag} {key}", text if equals else None) for key, equals, text in pairs]


def seconds_in(text: str | None) -> int | None:
    """Seconds, or hours:minutes:seconds. None is no limit."""
    if not re.fullmatch(r"(?a)(\d{0,9}:){0,2}\d{0,12}(\.\d+)?", text or "-"):
        return None
    parts = str(text).partition(".")[0].split(":")
    return sum(int(part or 0) * 60**place for place, part in enumerate(reversed(parts))) or None


def hours_text(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def mebibytes_in(text: str | None) -> int | None:
    """A bare number is bytes."""
    size = re.fullmatch(r"(?ai)(\d{1,18}(?:\.\d+)?)([kmgtp]?)b?", text or "")
    return round(float(size[1]) * 1024 ** (" kmgtp".index(size[2].lower() or " ") - 2)) if size else None


def count_in(text: str | None) -> int | None:
    """The least of a range, and the whole part of 2.000000."""
    number = re.match(r"(?a)\d{1,9}(?!\d)", text or "")
    return int(number[0]) if number else None
