"""Verifying a host's key. ssh-keygen does the matching, so hashed and wildcard lines mean what they should."""

import subprocess
from dataclasses import replace
from pathlib import Path

from provision.core.frozen import frozen
from provision.core.home import config_folder
from provision.core.records import make_private_folder
from provision.core.ui import UI
from provision.ssh import link
from provision.ssh.ssh_config import Hop


@frozen
class KnownHost:
    marker: str  # "", "@cert-authority" or "@revoked"
    key_type: str
    key: str
    file: Path


def own_file() -> Path:
    """Keys accepted through provision go here: the user's own files are only ever read."""
    return config_folder() / "known_hosts"


def entries_for(hop: Hop) -> list[KnownHost]:
    files = [*hop.files("userknownhostsfile"), *hop.files("globalknownhostsfile"), own_file()]
    entries = _search(hop.known_as, files)
    if hop.port != 22 and all(entry.marker == "@revoked" for entry in entries):
        # ssh accepts a key listed without the port too, but does not hold a different one against the host.
        portless = _search(hop.hostname, files)
        entries += [replace(each, marker=each.marker or "@any-port") for each in portless]
    return entries


def _search(name: str, files: list[Path]) -> list[KnownHost]:
    entries = []
    for file in filter(Path.is_file, files):
        command = ["ssh-keygen", "-F", name.lower(), "-f", str(file)]
        found = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=30)
        for words in map(str.split, found.stdout.splitlines()):
            marker = words.pop(0) if words and words[0].startswith("@") else ""
            if len(words) >= 3 and not words[0].startswith("#"):
                entries.append(KnownHost(marker, words[1], words[2], file))
    return entries


def verify(hop: Hop, entries: list[KnownHost], offered: KnownHost, fingerprint: str, ui: UI) -> bool:
    """Raises unless the key may be trusted. Returns whether it is new."""
    matching = {entry.marker for entry in entries if entry.key == offered.key}
    if "@revoked" in matching:
        raise link.revoked_host_key(hop)
    if matching & {"", "@any-port"}:
        return False
    if known := next((entry for entry in entries if not entry.marker), None):
        raise link.changed_host_key(hop, known.file)
    if not accepts_new(hop, f"{offered.key_type} {fingerprint}", ui):
        raise link.unknown_host_key(hop, fingerprint)
    return True


def accepts_new(hop: Hop, fingerprint: str, ui: UI) -> bool:
    policy = hop.option("stricthostkeychecking")
    question = f"The host key of {hop} ({hop.hostname}) is new: {fingerprint}. Trust it?"
    if policy in ("true", "yes") or (policy == "ask" and ui.ask("confirm", question) != "yes"):
        return False
    ui.tell("note", f"Trusting the new host key of {hop}: {fingerprint}")
    return True


def remember(hop: Hop, offered: KnownHost) -> None:
    make_private_folder(offered.file.parent)
    offered.file.touch(0o600)
    with offered.file.open("a", encoding="utf-8") as file:
        file.write(f"{hop.known_as.lower()} {offered.key_type} {offered.key}\n")
