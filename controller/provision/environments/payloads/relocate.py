"""relocate.py OLD NEW: NEW is a hard-linked copy of the conda environment OLD. This gives it its own path.

The two paths are equally long, so one can replace the other in compiled files too.
"""

import json
import os
import shutil
import sys
from pathlib import Path


def relocate(old: str, new: Path) -> None:
    paths = {*new.glob("bin/*"), new / "conda-meta/history"}
    for record in new.glob("conda-meta/*.json"):
        listed = json.loads(record.read_bytes())["paths_data"]["paths"]
        paths.update(new / each["_path"] for each in listed if "prefix_placeholder" in each)
    for path in (each for each in paths if each.is_file() and not each.is_symlink()):
        content = path.read_bytes()
        if os.fsencode(old) in content or path.name == "history":
            own = path.with_name(path.name + ".part")
            own.write_bytes(content.replace(os.fsencode(old), os.fsencode(new)))
            shutil.copymode(path, own)
            own.replace(path)


if __name__ == "__main__":
    relocate(sys.argv[1], Path(sys.argv[2]))
