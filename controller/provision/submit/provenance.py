"""Which commit a job's code comes from, and how it differs from that commit."""

import posixpath
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from provision.config.settings import Settings
from provision.core.records import Record
from provision.jobs.job import GIT_FILE, PATCH_FILE
from provision.projects import git
from provision.submit import git_answers
from provision.submit.request import Request
from provision.transfer.credentials import holds_credentials
from provision.transfer.project_files import ProjectFiles
from provision.transfer.snapshot import Snapshot

MAX_PATCH_BYTES = 1 << 20
MAX_NEW_FILE_BYTES = 100_000
SHORTEST_SECRET = 8  # a dotenv file also holds values such as 1 and true
# Whatever the user's configuration says, it has to be a patch.
_DIFF = (
    "diff --no-color --no-ext-diff --no-textconv --relative --submodule=diff --src-prefix=a/ --dst-prefix=b/"
)


@dataclass(frozen=True)
class Provenance:
    about: Record = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # for the job's folder


def read_provenance(snapshot: Snapshot | None, request: Request, settings: Settings) -> Provenance:
    """Empty outside a repository, or before its first commit."""
    if not (snapshot and snapshot.project.is_whole and git.repository_of(snapshot.project.folder)):
        return Provenance()
    folder, files = snapshot.project.folder, snapshot.files
    if not (head := git_answers.read_head(folder)):
        return Provenance()
    secrets, env_files = request.secret_values(settings).values(), request.all_env_files(settings)
    inner = _inner_repositories(files)
    untracked = [name for name in files.names if name not in files.tracked]
    changed = [path.removeprefix(head.prefix) for path in head.changed if path.startswith(head.prefix)]
    private = [
        name
        for name in changed
        if holds_credentials((folder / name).parent, posixpath.basename(name), False)
        or folder / name in env_files
    ]
    new = [name for name in untracked if not name.startswith(tuple(f"{each}/" for each in inner))]
    small = [name for name in new if snapshot.sizes[name] <= MAX_NEW_FILE_BYTES]
    patch = _without(secrets, _patch(folder, small, private)) if changed or small else ""
    is_too_long = len(patch) > MAX_PATCH_BYTES
    about = {
        "commit": head.commit,
        "branch": head.branch,
        "dirty": bool(changed or untracked)
        or any(git.ask(folder / each, "status", "-s", "-uno") for each in inner),
        "submodules": {name: git.ask(folder / name, "rev-parse", "--verify", "HEAD") for name in inner},
        "not_in_patch": sorted({*changed, *untracked} if is_too_long else {*private, *untracked} - {*small})[
            :100
        ],
    }
    answering = git_answers.program(folder, head, inner)
    return Provenance(about, {PATCH_FILE: "" if is_too_long else patch, GIT_FILE: answering})


def _inner_repositories(files: ProjectFiles) -> list[str]:
    """Submodules, and clones that were simply made there."""
    folders = {posixpath.dirname(name) for name in files.names}
    folders |= {parent.as_posix() for each in folders for parent in Path(each).parents}
    return sorted(each for each in folders - {"", "."} if (files.project.folder / each / ".git").exists())


def _patch(folder: Path, new: list[str], private: list[str]) -> str:
    """New files are added to a copy of the index, so nothing is written in the repository."""
    paths = git.ask(folder, "rev-parse", "--git-path", "index", "--git-path", "objects") or "\n"
    index, objects = (folder / each for each in paths.split("\n"))
    with tempfile.TemporaryDirectory() as scratch:
        variables = {
            "GIT_INDEX_FILE": f"{scratch}/index",
            "GIT_OBJECT_DIRECTORY": scratch,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(objects),
        }
        if index.exists():
            shutil.copy2(index, variables["GIT_INDEX_FILE"])
        if new:
            (listed := Path(scratch, "new")).write_bytes("\0".join(new).encode())
            adding = [
                "add",
                "--intent-to-add",
                "--force",
                f"--pathspec-from-file={listed}",
                "--pathspec-file-nul",
            ]
            git.ask(folder, "--literal-pathspecs", "-c", "core.splitIndex=false", *adding, **variables)
        left_out = [f":(exclude,literal){name}" for name in private]
        patch = git.ask(folder, *_DIFF.split(), "HEAD", "--", ".", *left_out, **variables)
    return f"{git_answers.as_text(patch)}\n" if patch else ""


def _without(secrets: Iterable[str], text: str) -> str:
    for line in (line for secret in secrets for line in secret.splitlines() if len(line) >= SHORTEST_SECRET):
        text = text.replace(line, "[secret]")
    return text
