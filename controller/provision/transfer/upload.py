"""Large files to the cluster in pieces: a cut link costs one piece, and a file counts only once it is checked."""

from collections.abc import Sequence
from pathlib import Path

from provision.core.errors import ProvisionError
from provision.core.fingerprint import sha256_of
from provision.core.ui import UI
from provision.ssh.remote import Remote, upload_timeout
from provision.ssh.script import script

MIB = 1 << 20
PIECE_MIB = 16


def upload(remote: Remote, files: Sequence[Path], folder: str, ui: UI) -> list[str]:
    """Returns where each file is on the cluster. Its checksum is part of its path, so a name can be reused."""
    digests = {file: sha256_of(file) for file in files}
    targets = {file: f"{folder}/{digests[file][:16]}/{file.name}" for file in files}
    sizes = remote.run(script(__file__, "uploaded.sh", TARGETS=list(targets.values())))
    present = dict(zip(targets, sizes.check(f"look in {folder}").text.split(), strict=True))
    missing = {file: int(size) // MIB for file, size in present.items() if size != "whole"}
    left = sum(file.stat().st_size - start * MIB for file, start in missing.items())
    for file, start in missing.items():
        with file.open("rb") as reader:
            reader.seek(start * MIB)
            is_last = False
            while not is_last:
                ui.tell("activity", f"uploading {file.name}; {left // MIB} MiB to go in all")
                offset, piece = reader.tell() // MIB, reader.read(PIECE_MIB * MIB)
                is_last = reader.tell() == file.stat().st_size
                checksum = digests[file] if is_last else None
                body = script(__file__, "upload.sh", TARGET=targets[file], OFFSET_MIB=offset, SHA256=checksum)
                output = remote.run(body, upload_timeout(piece), piece).check(f"upload {file.name}")
                if output.section("damaged"):
                    cause = f"{file.name} was damaged on its way to the cluster"
                    raise ProvisionError(cause, "run this again")
                left -= len(piece)
    return [targets[file] for file in files]
