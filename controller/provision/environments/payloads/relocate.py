"""relocate.py OLD NEW: makes NEW a hard-linked copy of the conda environment OLD, with its own path in it.

The two paths are equally long, so one can replace the other in compiled files too.
"""

import json
import mmap
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator, List, Tuple


def relocate(old: Path, new: Path, scratch: Path) -> None:
    with subprocess.Popen(["cp", "-al", str(old), str(new)]) as linking:  # meanwhile, since it takes as long
        own = dict(rewritten(old, new, scratch))
    if linking.returncode:
        sys.exit(linking.returncode)
    for path, copy in own.items():
        path.unlink()  # before a rename over a file, ext4 writes to the disk
        copy.rename(path)


def rewritten(old: Path, new: Path, scratch: Path) -> Iterator[Tuple[Path, Path]]:
    """Each file that NEW cannot share, and what is to take its place."""
    paths = {*filter(is_script, old.glob("bin/*"))}
    for record in old.glob("conda-meta/*.json"):
        listed = json.loads(record.read_bytes())["paths_data"]["paths"]
        paths.update(old / each["_path"] for each in listed if "prefix_placeholder" in each)
    history = old / "conda-meta/history"  # conda appends to it
    for number, path in enumerate(filter(is_plain_file, {*paths, history})):
        offsets = offsets_of(os.fsencode(old), path)
        if offsets or path == history:
            copy = Path(shutil.copyfile(path, scratch / str(number)))
            with copy.open("r+b") as file:
                for offset in offsets:
                    file.seek(offset)
                    file.write(os.fsencode(new))
            shutil.copymode(path, copy)
            yield new / path.relative_to(old), copy


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def is_script(path: Path) -> bool:
    if not is_plain_file(path):
        return False
    with path.open("rb") as file:
        return file.read(4) != b"\x7fELF"


def offsets_of(text: bytes, path: Path) -> List[int]:
    """Mapped, since Python's own binaries are tens of megabytes."""
    if not path.stat().st_size:
        return []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        found, offset = [], content.find(text)
        while offset >= 0:
            found.append(offset)
            offset = content.find(text, offset + len(text))
    return found


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        relocate(source, target, Path(folder))
