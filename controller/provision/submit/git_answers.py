"""A job has no .git. Its `git` repeats what the laptop's said of the commit, and passes all else to the real one."""

import itertools
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from provision.core.frozen import frozen
from provision.core.threads import in_background
from provision.projects import git
from provision.ssh.script import quote, script

MAX_ANSWER = 20_000
_PLACEHOLDERS = ["%H", "%h", "%s", "%B", "%an", "%ad", "%ai", "%aI", "%at", "%cd", "%ci", "%cI", "%ct"]
Answers = Iterator[tuple[str, str]]  # git's words, and the sh that answers them


@frozen
class Head:
    commit: str
    branch: str | None
    prefix: str  # the project's folder, from the top of the repository
    changed: dict[str, str]  # git's two letters for each tracked file that differs, by its path from that top


def read_head(folder: Path) -> Head | None:
    status = git.ask(folder, "status", "--porcelain=v2", "--branch", "--no-renames", "-uno", "-z") or ""
    prefix, entries = git.ask(folder, "rev-parse", "--show-prefix") or "", status.split("\0")
    headers = dict(each[2:].split(" ", 1) for each in entries if each.startswith("# "))
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit := headers.get("branch.oid", "")):
        return None
    changes = {
        as_text(each.split(" ", 8 if each[0] == "1" else 10)[-1]): each[2:4]
        for each in entries
        if each[:2] in ("1 ", "u ")
    }
    branch = as_text(headers["branch.head"])
    return Head(commit, None if branch == "(detached)" else branch, prefix, changes)


def as_text(said: str) -> str:
    return said.encode(errors="surrogateescape").decode(errors="replace").replace("\0", "\ufffd")


def program(folder: Path, head: Head, inner: list[str]) -> str:
    asking = {
        "log": ["log", "-1", "--no-show-signature", f"--format={'%x00'.join(_PLACEHOLDERS)}"],
        "log -1": ["log", "-1", "--no-color"],
        "status": ["status", "--porcelain"],
        "describe": ["describe", "--long"],
        "describe --tags": ["describe", "--long", "--tags"],
    }
    running = {name: in_background(partial(git.ask, folder, *words)) for name, words in asking.items()}
    said = {name: each.result() for name, each in running.items()}
    last = dict(zip(_PLACEHOLDERS, (said["log"] or "").split("\0"), strict=False))
    answers = [*_of_head(head, last), *_of_changes(folder, head, said["status"])]
    answers += [("log -1", _print(said["log -1"]))] if said["log -1"] else []
    for command in ("describe", "describe --tags"):
        answers += _descriptions(command, said[command], head, last.get("%h", head.commit))
    cases = "".join(f"{quote(_key(words))}) {answer} ;;\n" for words, answer in answers)
    return "#!/bin/sh\n" + script(
        __file__, "git.sh", INNER=inner, ANSWERS=f"case $key in\n{cases}*) pass_on ;;\nesac"
    )


def _key(words: str) -> str:
    """As git.sh makes it: the order of options does not count."""
    command, *options = words.split()
    return " ".join([command, *sorted(options), ""])


def _print(text: str, end: str = "\n") -> str:
    return f"printf %s {quote(as_text(text) + end)}" if len(text) <= MAX_ANSWER else "pass_on"


def _of_head(head: Head, last: dict[str, str]) -> Answers:
    yield "rev-parse HEAD", _print(head.commit)
    yield "rev-parse --is-inside-work-tree", _print("true")
    yield "rev-parse --abbrev-ref HEAD", _print(head.branch or "HEAD")
    yield "branch --show-current", _print(head.branch) if head.branch else ":"
    if not head.prefix:
        yield "rev-parse --show-toplevel", 'printf "%s\\n" "$top"'
    if head.branch:
        yield "symbolic-ref --short HEAD", _print(head.branch)
    for length in range(7, 17):
        yield f"rev-parse --short={length} HEAD", _print(head.commit[:length])
    if len(last) == len(_PLACEHOLDERS):
        yield "rev-parse --short HEAD", _print(last["%h"])
        yield "log -1 --oneline", _print(f"{last['%h']} {last['%s']}")
        for placeholder, text in last.items():
            yield f"log -1 --format={placeholder}", _print(text)
            yield f"log -1 --format=format:{placeholder}", _print(text, end="")


def _of_changes(folder: Path, head: Head, status: str | None) -> Answers:
    if status is not None:
        tracked = "\n".join(line for line in status.split("\n") if not line.startswith("??"))
        for flag, text in (("", status), ("-uno", tracked)):
            yield f"status --porcelain {flag}", _print(text) if text else ":"
    for words in ("diff", "diff HEAD"):
        yield words, 'cat "$own/../changes.patch"'
    staged, unstaged = ([path for path, kind in head.changed.items() if kind[side] != "."] for side in (0, 1))
    compared = {
        "diff": unstaged,
        "diff --cached": staged,
        "diff HEAD": [*head.changed],
        "diff-index HEAD": [*head.changed],
    }
    for words, paths in compared.items():
        yield f"{words} --quiet", f"exit {int(bool(paths))}"
        yield f"{words} --name-only", _print("\n".join(paths)) if paths else ":"
    if head.changed and (listed := git.ask(folder, "diff-index", "HEAD")):
        yield "diff-index HEAD", _print(listed)
    elif not head.changed:
        yield "diff-index HEAD", ":"


def _descriptions(command: str, long: str | None, head: Head, short: str) -> Answers:
    tag, distance, _ = long.rsplit("-", 2) if long else ("", "", "")
    for always, is_long, dirty in itertools.product(("", "--always"), ("", "--long"), ("", "--dirty")):
        words, mark = f"{command} {always} {is_long} {dirty}", "-dirty" * bool(dirty and head.changed)
        if long:
            yield words, _print((tag if distance == "0" and not is_long else long) + mark)
        elif always:
            yield words, _print(short + mark)
        else:
            yield words, "echo 'fatal: No names found, cannot describe anything.' >&2; exit 128"
    if long:
        yield f"{command} --abbrev=0", _print(tag)
