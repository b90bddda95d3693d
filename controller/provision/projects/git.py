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


def ask(folder: Path, *words: str) -> str | None:
    """None where git has no answer."""
    done = _run(folder, words)
    return os.fsdecode(done.stdout).removesuffix("\n") if done and not done.returncode else None


def list_files(folder: Path, *flags: str) -> list[str] | None:
    """None where there is no git, or no repository."""
    done = _run(folder, ("ls-files", "-z", *flags))
    if not done or b"not a git repository" in done.stderr:
        return None
    if done.returncode:
        said = os.fsdecode(done.stderr).strip().partition("\n")[0] or last_line("")
        raise UsageError(
            f"git cannot say which files it ignores: {said}", f"make `git status` work in {folder}"
        )
    return [name for name in os.fsdecode(done.stdout).split("\0") if name]


def _run(folder: Path, words: tuple[str, ...]) -> "subprocess.CompletedProcess[bytes] | None":
    if not (program := shutil.which("git")):
        return None
    # A hook that runs provision has these set for its own repository.
    variables = {
        k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    try:
        return subprocess.run(
            [program, *words],
            cwd=folder,
            env=variables | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired as error:
        raise UsageError(
            f"git gave no answer within {TIMEOUT_S} s", f"try `git status` in {folder}"
        ) from error
