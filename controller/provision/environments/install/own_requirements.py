"""The requirement lines that this laptop's own files have held. To resolve one can be to run its set-up here."""

from collections.abc import Collection, Iterable
from pathlib import Path

from provision.core import records
from provision.core.errors import ProvisionError
from provision.core.fingerprint import fingerprint
from provision.core.home import state_folder


def _path() -> Path:
    return state_folder() / "requirements.json"


def _known() -> set[str]:
    return {*records.load(_path()).get("lines", [])}


def remember(lines: Iterable[str]) -> None:
    if new := {*map(fingerprint, lines)} - _known():
        records.save(_path(), {"lines": sorted(_known() | new)})


def strangers_among(lines: Iterable[str]) -> set[str]:
    known = _known()
    return {line for line in lines if fingerprint(line) not in known}


def refuse(unverified: Collection[str]) -> None:
    if unverified:
        raise ProvisionError(
            f"only the cluster's record asks for '{min(unverified)}', so this machine does not fetch it",
            "give --requirements again",
        )
