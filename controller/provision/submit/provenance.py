"""Which commit a job's code comes from, and how it differs from that commit."""

import posixpath
from dataclasses import field
from pathlib import Path

from provision.config.settings import Settings
from provision.core.frozen import frozen
from provision.core.records import Record
from provision.jobs.job import GIT_FILE, PATCH_FILE
from provision.projects import git
from provision.submit import git_answers
from provision.submit.patch import MAX_BYTES, Patch, make_patch
from provision.submit.request import Request
from provision.transfer.credentials import holds_credentials
from provision.transfer.project_files import ProjectFiles
from provision.transfer.snapshot import Snapshot

MAX_NEW_FILE_BYTES = 100_000
MAX_NAMED = 100


@frozen
class Provenance:
    about: Record = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # for the job's folder


def read_provenance(snapshot: Snapshot | None, request: Request, settings: Settings) -> Provenance:
    """Empty outside a repository, or before its first commit."""
    if not (snapshot and snapshot.project.is_whole and git.repository_of(snapshot.project.folder)):
        return Provenance()
    folder, files, sizes = snapshot.project.folder, snapshot.files, snapshot.sizes
    if not (head := git_answers.read_head(folder)):
        return Provenance()
    inner, env_files = _inner_repositories(files), request.all_env_files(settings)
    untracked = [name for name in files.names if name not in files.tracked]
    changed = [path.removeprefix(head.prefix) for path in head.changed if path.startswith(head.prefix)]
    unwatched = _unwatched_edits(files)
    without = [
        name
        for name in (*changed, *unwatched)
        if holds_credentials((folder / name).parent, posixpath.basename(name), False)
        or folder / name in env_files
        or sizes.get(name, 0) > MAX_BYTES
    ]
    inside = tuple(f"{each}/" for each in inner)
    new = [name for name in untracked if sizes[name] <= MAX_NEW_FILE_BYTES and not name.startswith(inside)]
    secrets = request.secret_values(settings).values()
    patch = make_patch(folder, new, unwatched, without, secrets) if changed or new or unwatched else Patch()
    left_out = {
        *without,
        *(path.removeprefix(head.prefix) for path in patch.left_out),
        *{*untracked} - {*new},
    }
    about = {
        "commit": head.commit,
        "branch": head.branch,
        "dirty": bool(changed or untracked or unwatched)
        or any(git.ask(folder / each, "status", "-s", "-uno") for each in inner),
        "submodules": {name: git.ask(folder / name, "rev-parse", "--verify", "HEAD") for name in inner},
        "not_in_patch": sorted(map(git_answers.as_text, left_out))[:MAX_NAMED],
    }
    return Provenance(about, {PATCH_FILE: patch.text, GIT_FILE: git_answers.program(folder, head, inner)})


def _inner_repositories(files: ProjectFiles) -> list[str]:
    """Submodules, and clones that were simply made there."""
    folders = {posixpath.dirname(name) for name in files.names}
    folders |= {parent.as_posix() for each in folders for parent in Path(each).parents}
    return sorted(each for each in folders - {"", "."} if (files.project.folder / each / ".git").exists())


def _unwatched_edits(files: ProjectFiles) -> list[str]:
    """Those that --assume-unchanged or --skip-worktree hides from git's status."""
    folder = files.project.folder
    blobs: dict[str, str] = {}
    for entry in git.list_files(folder, "-v", "--stage") or ():
        about, _, name = entry.partition("\t")
        if (about[0].islower() or about[0] == "S") and name in files.name_set and len(blobs) < MAX_NAMED:
            blobs[name] = about.split()[2]
    now = (git.ask(folder, "hash-object", "--", *blobs) or "").split() if blobs else []
    return [name for (name, blob), own in zip(blobs.items(), now, strict=False) if blob != own]
