"""Files that have been edited here since they were pushed or pulled. No program gets the older copy unasked."""

import posixpath
import shlex

from provision.cluster.cluster import Cluster
from provision.core.errors import UsageError
from provision.core.formatting import amount, some
from provision.transfer.history import History
from provision.transfer.ownership import is_under
from provision.transfer.project_files import ProjectFiles
from provision.transfer.snapshot import LARGE_MIB
from provision.transfer.upload import MIB


def edited_data(cluster: Cluster, project_name: str, code: ProjectFiles) -> list[str]:
    """Those that travel with the code. Of any other, the user must agree that the cluster's version is used."""
    settings, there = cluster.settings, cluster.layout.project(project_name)
    history, datasets = History(settings), settings.project.datasets

    def is_data(name: str) -> bool:
        return name not in code.name_set and not is_under(name, datasets)

    scripts = {*filter(is_data, history.edited_scripts(there))}
    sizes = {
        name: (earlier.size, (code.project.folder / name).stat().st_size)
        for name, earlier in history.edited_files(there).items()
        if is_data(name) and name not in scripts and not is_under(name, settings.project.outputs)
    }
    sent, room = [], LARGE_MIB * MIB
    for name, (earlier, now) in sorted(sizes.items(), key=lambda each: each[1][1]):
        may_be_sample = earlier > max(MIB, 2 * now)  # cut down to try things here
        if now <= room and not may_be_sample:
            sent.append(name)
            room -= now
    if unsent := sorted(sizes.keys() - {*sent}):
        _confirm_older(cluster, unsent, *sizes[unsent[0]])
    if sent:
        cluster.ui.tell("note", f"Sent with the code, since edited here: {some(sorted(sent))}.")
    return [*scripts, *sent]


def _confirm_older(cluster: Cluster, names: list[str], earlier_size: int, size: int) -> None:
    paths = [posixpath.relpath(f"/{name}", f"/{cluster.settings.checkout.subfolder}") for name in names]
    first = f"{paths[0]} ({amount(size)}, from {amount(earlier_size)})"
    found = f"edited here since the last push or pull: {some([first, *paths[1:]])}"
    advice = f"`provision push {shlex.quote(paths[0])}` sends {'the first' if paths[1:] else 'it'}"
    if cluster.ui.ask("confirm", f"{found[0].upper()}{found[1:]}. Use the cluster's version?") != "yes":
        raise UsageError(
            found, f"{advice}; to use the cluster's version, give --yes or list it in `datasets`"
        )
    cluster.ui.tell("warning", f"{found}; the cluster's version is used, and {advice}")
