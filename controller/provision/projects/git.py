"""Asking git about a folder on this machine."""

import os
import shutil
import subprocess
from pathlib import Path

from provision.core.errors import UsageError, last_line

TIMEOUT_S = 120


def repository_of(folder: Path) -> Path | None:
    """A repository of dotfiles does not count: it tends to ignore everything."""
    top = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    return None if top == Path.home() else top


def ask(folder: Path, *words: str, **variables: str) -> str | None:
    """None where git has no answer."""
    done = _run(folder, words, **variables)
    return os.fsdecode(done.stdout).removesuffix("\n") if done and not done.returncode else None


def list_files(folder: Path, *flags: str) -> list[str] | None:
    """None where there is no git, or no repository."""
    done = _run(folder, ("ls-files", "-z", *flags))
    if not done or b"not a git repository" in done.stderr:
        return None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().partition("\n")[0] or last_line("")
        cause = f"git cannot say which files it ignores: {said}"
        raise UsageError(cause, f"make `git status` work in {folder}")
    return [name for name in os.fsdecode(done.stdout).split("\0") if name]


def _run(
    folder: Path, words: tuple[str, ...], **variables: str
) -> "subprocess.CompletedProcess[bytes] | None":
    if not (program := shutil.which("git")):
        return None
    # A hook that runs provision has these set for its own repository.
    of_a_hook = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in of_a_hook}
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", **variables}
    try:
        return subprocess.run(
            [program, *words],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired as error:
        cause = f"git gave no answer within {TIMEOUT_S} s"
        raise UsageError(cause, f"try `git status` in {folder}") from error
