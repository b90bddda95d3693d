"""Files that have been edited here since they were pushed or pulled. No program gets the older copy unasked."""

import os
import posixpath
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError
from provision.core.formatting import MAX_LISTED, amount, some
from provision.core.safe_text import command_to_paste
from provision.transfer.history import History
from provision.transfer.ownership import folders_above, is_under
from provision.transfer.project_files import ProjectFiles
from provision.transfer.snapshot import LARGE_MIB
from provision.transfer.upload import MIB


def with_edited_data(
    cluster: Cluster, project_name: str, code: ProjectFiles, is_for_job: bool
) -> ProjectFiles:
    """A job takes a copy of its own. The project's folder is shared, and only `push` replaces data there."""
    settings, there = cluster.settings, cluster.layout.project(project_name)
    history, project = History(settings), settings.project

    def is_data(name: str) -> bool:
        return name not in code.name_set and not is_under(name, project.datasets)

    scripts = {*filter(is_data, history.edited_scripts(there))}
    sizes = {
        name: ((code.project.folder / name).stat().st_size, earlier.size)
        for name, earlier in history.edited_files(
            there, [*project.datasets, *project.outputs], cluster.ui
        ).items()
        if is_data(name) and name not in scripts and not is_under(name, project.outputs)
    }
    sent, unsent = _divide(code.project.folder, sizes, is_for_job) if sizes else ([], {})
    if unsent:
        _confirm_older(cluster, unsent)
    if sent:
        cluster.ui.tell("note", f"The job gets this machine's edited version of {some(sorted(sent))}.")
    code = _without_pushed_credentials(code, history, there)
    return replace(code, names=sorted([*code.names, *scripts, *sent]), edited_data=sorted([*scripts, *sent]))


def _divide(
    top: Path, sizes: dict[str, tuple[int, int]], is_for_job: bool
) -> tuple[list[str], dict[str, str]]:
    """By their present and earlier sizes, into those that a job takes along, and the rest with the reason."""
    from provision_agent.supervisor.work_folder import MAX_ENTRIES

    @cache
    def is_crowded(folder: str) -> bool:
        return len(os.listdir(top / folder)) > MAX_ENTRIES  # noqa: PTH208

    sent: list[str] = []
    unsent, room = {}, LARGE_MIB * MIB
    for name, (size, earlier) in sorted(sizes.items(), key=lambda each: each[1]):
        if earlier > max(MIB, 2 * size):
            unsent[name] = f" (from {amount(earlier)} to {amount(size)}, as if to make a sample)"
        elif not is_for_job:
            unsent[name] = ""
        elif any(map(is_crowded, folders_above(name))):
            unsent[name] = f" (a folder of over {MAX_ENTRIES:,} entries is not copied for a job)"
        elif size > room:
            unsent[name] = f" (a job takes along at most {LARGE_MIB} MiB of edited data)"
        elif len(sent) == MAX_ENTRIES:
            unsent[name] = f" (a job takes along at most {MAX_ENTRIES:,} edited files)"
        else:
            sent.append(name)
            room -= size
    return sent, unsent


def _without_pushed_credentials(code: ProjectFiles, history: History, there: str) -> ProjectFiles:
    """So that they are not said to stay on this machine."""
    if not (private := sorted({*code.credentials, *code.dotenv_files})):
        return code
    pairs = [((code.project.folder / name).as_posix(), f"{there}/{name}") for name in private]
    pushed = {name for name, version in zip(private, history.agreed(pairs), strict=True) if version}
    return replace(
        code,
        credentials=[name for name in code.credentials if name not in pushed],
        dotenv_files=[name for name in code.dotenv_files if name not in pushed],
    )


def _confirm_older(cluster: Cluster, reasons: dict[str, str]) -> None:
    def as_typed(name: str) -> str:
        return posixpath.relpath(f"/{name}", f"/{cluster.settings.checkout.subfolder}")

    def for_each(names: list[str], *command: str) -> str:
        """One path at a time, since the last of several is the destination."""
        paths = map(as_typed, names[:MAX_LISTED])
        return " && ".join(command_to_paste(["provision", *command, path]) for path in paths)

    by_reason = groupby(sorted(reasons, key=lambda name: (reasons[name], name)), reasons.__getitem__)
    listed = [some([*map(as_typed, names)]) + reason for reason, names in by_reason]
    found = f"edited here since the last push or pull: {some(listed)}"
    advice = f"`{for_each(_few_paths(sorted(reasons)), 'push')}` replaces the cluster's version"
    if cluster.ui.ask("confirm", f"{found[0].upper()}{found[1:]}. Use the cluster's version?") != "yes":
        pull = for_each(sorted(reasons), "pull", "--overwrite")  # never a folder, which may hold other edits
        others = f"`{pull}` replaces yours, and --yes goes on with the cluster's"
        raise UsageError(found, f"{advice}, {others}")
    cluster.ui.tell("warning", f"{found}; it is not sent, and {advice}")


def _few_paths(names: list[str]) -> list[str]:
    """A few files by name, and more by their folders."""
    by_top = groupby(names, lambda name: name.partition("/")[0])
    return [posixpath.commonpath([*group]) for _, group in by_top] if names[2:] else names
