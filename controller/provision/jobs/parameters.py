"""A run's parameters: from its sweep, its command line, and the configuration that its trainer saved. Pure."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from operator import itemgetter
from pathlib import PurePosixPath

from provision.core.records import Record
from provision.jobs import sweep
from provision.jobs.job import JobInfo
from provision_agent.training.redaction import is_secret, storable

_FLAG = re.compile(r"--?([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)
_ASSIGNMENT = re.compile(r"\+{0,2}([A-Za-z_][\w./@-]*)=(.*)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_SHELLS = ("sh", "bash", "zsh")


def given_parameters(job: JobInfo) -> dict[str, str]:
    """The swept ones first. A value that was put into the command is not listed again under its flag."""
    request, point = job.record["request"], job.point or {}
    typed = [*_pairs(_arguments(request.get("command") or [], bool(request.get("script"))))]
    slots = {f"{{{name}}}" for name in point}
    filled = {name: sweep.filled(point, value) for name, value in typed if value not in slots}
    hidden = {value for name, value in point.items() if is_secret(name, value)}
    hidden |= {point[value[1:-1]] for name, value in typed if value in slots and is_secret(name, "text")}
    found = with_more(point, filled.items())
    return {
        name: value
        for name, value in found.items()
        if not is_secret(name, value)
        and not any(each in value for each in hidden if not _NUMBER.fullmatch(each))
    }


def without_secrets(command: str) -> str:
    """For a page or a file that is made to be passed on."""
    for secret in sorted({*_secrets_in(command)} - {""}, key=len, reverse=True):
        as_quoted = re.escape(secret).replace("'", "['\"]+")
        command = re.sub(rf"(?<![\w-]){as_quoted}(?![\w-])", "***", command)
    return command


def _secrets_in(command: str) -> Iterator[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        words = command.split()
    for name, value in _pairs(words):
        is_script = " " in value and not is_secret(name, "A secret")  # its own words are looked at below
        if not is_script and is_secret(name, value):
            yield value
    for word in words:
        if len(word.split()) > 1 and word != command:  # such as a shell's script
            yield from _secrets_in(word)
        elif (pair := _ASSIGNMENT.fullmatch(word)) and is_secret(pair[1], pair[2]):
            yield pair[2]
        elif "=" not in word and is_secret("", word):
            yield word


def saved_parameters(records: Iterable[Record]) -> dict[str, str]:
    """From the latest of the agent's records."""
    whole = (record for record in records if isinstance(record.get("parameters"), dict))
    latest: Record = max(reversed([*whole]), key=itemgetter("time_ms"), default={"parameters": {}})
    return storable(
        {name: value for name, value in latest["parameters"].items() if isinstance(value, str)}, {}
    )


def with_more(known: dict[str, str], more: Iterable[tuple[str, str]]) -> dict[str, str]:
    """`--batch-size` and `batch_size` are one parameter."""
    taken = {name.replace("-", "_") for name in known}
    return known | {name: value for name, value in more if name.replace("-", "_") not in taken}


@lru_cache(maxsize=1 << 16)
def comparable(value: str | None) -> float | str | None:
    """So that 1e-3 equals 0.001, True equals true, and [1, 2] equals [1,2]."""
    if value is None:
        return None
    if _NUMBER.fullmatch(value):
        return int(value) if value.isdigit() and len(value) < 100 else float(value)
    if value[:1] + value[-1:] in ("[]", "()", "{}"):
        return re.sub(r", +", ",", value)
    return value.lower() if value in ("True", "False") else value


def _arguments(words: list[str], is_script: bool) -> list[str]:
    """The program's own, and the variables set for it: not Python's options, nor a launcher's."""
    if is_script:
        return words
    variables = [*takewhile(_ASSIGNMENT.fullmatch, words[1:] if words[:1] == ["env"] else words)]
    rest = words[len(variables) + (words[:1] == ["env"]) :]
    if len(rest) > 2 and PurePosixPath(rest[0]).name in _SHELLS and re.fullmatch(r"-\w*c", rest[1]):
        return [*variables, *_in_shell(rest[2]), *rest[3:]]
    for at, word in enumerate(rest):
        before = rest[at - 1] if at else ""
        is_file = word.endswith((".py", ".sh")) and "=" not in word and not before.startswith("--config")
        if is_file or (
            before in ("-m", "-c") and "=" not in word and not word.startswith("torch.distributed")
        ):
            return [*variables, *rest[at + 1 :]]
    return [*variables, *rest[1:]]


def _in_shell(text: str) -> list[str]:
    """What every call of its last Python program is given, apart from what the shell has yet to fill in."""
    lexer = shlex.shlex(text.replace("\\\n", " ").replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):
        words = [*lexer]
        starts = [at for at, word in enumerate(words) if word.endswith(".py") and "=" not in word]
        calls = [
            dict(_pairs([*takewhile(lambda word: word.strip("();<>|&"), words[at + 1 :])]))
            for at in starts
            if words[at] == words[starts[-1]]
        ]
        return [
            f"{name}={value}"
            for name, value in (calls[-1].items() if calls else ())
            if not {"$", "`"} & {*value} and all(call.get(name) == value for call in calls)
        ]
    return []


def _pairs(words: list[str]) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(words):
        word, at = words[at], at + 1
        if word in ("-m", "--multirun") and (at == len(words) or not _is_value(word, words[at])):
            continue
        if (flag := _FLAG.fullmatch(word)) and flag[2] is None:
            numbers = [*takewhile(_NUMBER.fullmatch, words[at:])]
            values = numbers or [each for each in words[at : at + 1] if _is_value(flag[1], each)]
            at += len(values)
            yield flag[1], " ".join(values) if values else "true"
        elif pair := flag or _ASSIGNMENT.fullmatch(word):
            yield pair[1], pair[2]


def _is_value(name: str, word: str) -> bool:
    """A secret may look like a flag, or end in `=`, and must not become a parameter's name."""
    if is_secret(name, "A secret") and not word.startswith("--"):
        return True
    return word != "--" and not _FLAG.fullmatch(word) and not _ASSIGNMENT.fullmatch(word)
