"""The links that pulls have made on this machine, so that no later pull writes through one."""

import os
import unicodedata
from pathlib import Path

from provision.core import home, records
from provision.core.errors import UsageError
from provision.core.fingerprint import fingerprint
from provision.ssh.helpers.tree import Entry
from provision.transfer.hazards import as_any_disk_reads


def remember_links(links: list[Entry]) -> None:
    """By name and target, so that they are still known after their folder has been moved."""
    if new := {_mark(Path(link.name).name, link.detail) for link in links} - (_pulled() if links else set()):
        records.make_private_folder(_pulled_file().parent)
        with _pulled_file().open("a", encoding="ascii") as file:
            file.write("".join(f"{mark}\n" for mark in new))


def refuse_pulled_links(destination: str) -> None:
    """The user's own links are followed. One that a pull made would let a cluster choose the folder."""
    for path in (Path(destination), *Path(destination).parents):
        if os.path.islink(path) and _mark(path.name, os.readlink(path)) in _pulled():  # noqa: PTH114, PTH115
            raise UsageError(
                f"{path} is a link that came from a cluster, and nothing is written through it",
                "remove it, or name another destination",
            )


def _mark(name: str, target: str) -> str:
    return fingerprint([as_any_disk_reads(unicodedata.normalize("NFD", name)), target])


def _pulled_file() -> Path:
    return home.state_folder() / "pulling" / "links"


def _pulled() -> set[str]:
    path = _pulled_file()
    return {*path.read_text(encoding="ascii", errors="replace").split()} if path.exists() else set()
