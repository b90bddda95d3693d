"""A project's uncommitted changes, as a patch that applies. A file that would spoil it is left out, and named."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import field
from pathlib import Path

from provision.core.frozen import frozen
from provision.projects import git

MAX_BYTES = 1 << 20
SHORTEST_SECRET = 8  # a dotenv file also holds values such as 1 and true
# Whatever the user's configuration says.
_DIFF = (
    "-c core.quotePath=false -c diff.relative=false diff --binary --no-color --no-ext-diff --no-textconv"
    " --no-renames --unified=3 --submodule=diff --src-prefix=a/ --dst-prefix=b/"
)


@frozen
class Patch:
    text: str = ""
    left_out: list[str] = field(default_factory=list)  # from the top of the repository


def make_patch(
    folder: Path, new: list[str], unwatched: list[str], without: list[str], secrets: Iterable[str]
) -> Patch:
    """`unwatched` are the files that git has been told to take for unchanged."""
    parts = re.findall(
        r"(?ms)^diff --git .*?(?=^diff --git |^Submodule |\Z)", _diff(folder, new, unwatched, without)
    )
    signs = [
        "PRIVATE KEY",
        *(line for each in secrets for line in each.splitlines() if len(line) >= SHORTEST_SECRET),
    ]
    kept, size = set(), 0
    for part in sorted(parts, key=len):
        added = "\n".join(line for line in part.split("\n") if line.startswith("+"))
        is_text = not re.search("[\0\ud800-\udfff]", part)
        if is_text and size + len(part) <= MAX_BYTES and not any(sign in added for sign in signs):
            kept.add(part)
            size += len(part)
    return Patch(
        "".join(part for part in parts if part in kept), [_name(part) for part in parts if part not in kept]
    )


def _name(part: str) -> str:
    """Its first line has it twice."""
    twice = part.partition("\n")[0].removeprefix("diff --git ")
    return twice[len(twice) // 2 + 1 :].strip('"').removeprefix("b/")


def _diff(folder: Path, new: list[str], unwatched: list[str], without: list[str]) -> str:
    """On a copy of the index, so nothing is written in the repository."""
    paths = git.ask(folder, "rev-parse", "--git-path", "index", "--git-path", "objects") or "\n"
    index, objects = (folder / each for each in paths.split("\n"))
    with tempfile.TemporaryDirectory() as scratch:
        variables = {
            "GIT_INDEX_FILE": f"{scratch}/index",
            "GIT_OBJECT_DIRECTORY": scratch,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(objects),
        }

        def ask(*words: str) -> str | None:
            return git.ask(folder, "-c", "core.splitIndex=false", *words, **variables)

        if index.exists():
            shutil.copy2(index, variables["GIT_INDEX_FILE"])
        for flag in ("--no-assume-unchanged", "--no-skip-worktree") if unwatched else ():
            ask("update-index", flag, "--", *unwatched)
        if new:
            (listed := Path(scratch, "new")).write_bytes("\0".join(new).encode(errors="surrogateescape"))
            ask("--literal-pathspecs", "add", "-Nf", f"--pathspec-from-file={listed}", "--pathspec-file-nul")
        patch = ask(*_DIFF.split(), "HEAD", "--", ".", *(f":(exclude,literal){name}" for name in without))
    return f"{patch}\n" if patch else ""
