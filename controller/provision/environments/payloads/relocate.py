"""relocate.py OLD NEW: NEW is a hard-linked copy of the conda environment OLD. This gives it its own path.

The two paths are equally long, so one can replace the other in compiled files too.
"""

import json
import mmap
import os
import shutil
import sys
from pathlib import Path
from typing import List


def relocate(old: bytes, new: Path) -> None:
    paths = {*filter(is_script, new.glob("bin/*"))}
    for record in new.glob("conda-meta/*.json"):
        listed = json.loads(record.read_bytes())["paths_data"]["paths"]
        paths.update(new / each["_path"] for each in listed if "prefix_placeholder" in each)
    history = new / "conda-meta/history"  # conda appends to it, so it is never shared
    for path in filter(is_plain_file, {*paths, history}):
        offsets = offsets_of(old, path)
        if offsets or path == history:
            own = Path(shutil.copyfile(path, path.with_name(path.name + ".part")))
            with own.open("r+b") as file:
                for offset in offsets:
                    file.seek(offset)
                    file.write(os.fsencode(new))
            shutil.copymode(path, own)
            path.unlink()  # before a rename over a file, ext4 writes to the disk
            own.rename(path)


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
    relocate(os.fsencode(sys.argv[1]), Path(sys.argv[2]))
