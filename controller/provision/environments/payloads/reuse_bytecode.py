"""reuse_bytecode.py NEW OTHER...: gives the environment NEW the bytecode that the others have for the same files.

Compiling torch and sympy takes longer than installing them. Packages are hard links into one cache, so the same
file has the same inode, and Python checks each file's time and size against its bytecode anyway.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path

MAX_OTHERS = 2


def reuse(new: Path, other: Path) -> None:
    for folder, names, files in os.walk(other):
        place = new / Path(folder).relative_to(other)
        if place.name != "__pycache__":
            names[:] = [name for name in names if name == "__pycache__" or (place / name).is_dir()]
            continue
        for name in files:
            source = name.partition(".")[0] + ".py"
            with suppress(OSError):
                if (place.parent / source).samefile(Path(folder).parent / source):
                    place.mkdir(exist_ok=True)
                    os.link(Path(folder, name), place / name)


def main(new: str, *others: str) -> None:
    packages = "lib/python{}.{}/site-packages".format(*sys.version_info)
    torch, found = Path(new, packages, "torch/version.py"), []
    for other in (each for each in others if each != new):
        with suppress(OSError):
            if torch.samefile(Path(other, packages, "torch/version.py")):
                found.append(Path(other, packages))
    for folder in found[:MAX_OTHERS]:
        reuse(Path(new, packages), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
