"""carry_over.py look|copy OLD NEW: gives a new version the packages that were installed by hand in the old one.

They are copied, since nothing says which index they came from. Prints one line of JSON.
"""

import csv
import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, List, Optional

_OURS_TO_CHOOSE = re.compile(
    r"torch|torchvision|(pytorch-)?triton|nvidia-(?!ml-py).*-cu\d+|cuda-(toolkit|bindings)"
)


class Prefix:
    def __init__(self, prefix: str) -> None:
        self.prefix = Path(prefix)
        self.record = json.loads((self.prefix.parent / "record.json").read_text(encoding="utf-8"))
        self.built = self.record["examined"]
        self.site = self.prefix / "lib" / f"python{self.built['python']}" / "site-packages"
        metadata = [
            json.loads(path.read_text(encoding="utf-8")) for path in self.prefix.glob("conda-meta/*.json")
        ]
        self.conda = {each["name"]: each["version"] for each in metadata}
        owned = {
            name.partition("site-packages/")[2].partition("/")[0]
            for each in metadata
            for name in each["files"]
        }
        self.packages = {
            canonical(path.stem.partition("-")[0]): path for path in self.site.glob("*.dist-info")
        }
        self.by_pip = {name for name, path in self.packages.items() if path.name not in owned}

    def is_as_built(self, name: str) -> bool:
        line, folder = self.built["wheels"].get(name, ""), self.packages[name]
        if " @ " in line:
            return line.rpartition("@")[2] in read(folder / "direct_url.json")
        return bool(line == f"{name}=={release(folder)}") and '"dir_info"' not in read(
            folder / "direct_url.json"
        )

    def files_of(self, name: str) -> List[Path]:
        rows = csv.reader(read(self.packages[name] / "RECORD").splitlines())
        return [
            Path(os.path.normpath(self.site / row[0])) for row in rows if row and not row[0].endswith(".pyc")
        ]


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def release(dist_info: Path) -> str:
    return dist_info.stem.partition("-")[2]


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def obstacle(name: str, old: Prefix, new: Prefix) -> Optional[str]:
    files = old.files_of(name)
    if not files or not all(old.prefix in path.parents and path.exists() for path in files):
        return "its files are missing"
    if name in new.packages:
        contents = new.record["contents"]
        listed = {
            canonical(re.split(r"[^\w.-]", line)[0])
            for line in [*contents["pip"], *contents.get("locked", []), *new.record["compiled"]]
        }
        is_unmoved = old.built["wheels"].get(name) == new.built["wheels"].get(name)
        if name in listed or name not in new.by_pip or not is_unmoved:
            return f"the environment has its own, {release(new.packages[name])}"
    compiled = [path for path in files if ".so" in path.suffixes]
    if old.built["python"] != new.built["python"] and any(".cpython-" in path.name for path in compiled):
        return f"it is compiled for Python {old.built['python']}"
    is_same_torch = all(old.built[key] == new.built[key] for key in ("torch", "cuda"))
    if not is_same_torch and any(links_to_torch(path) for path in compiled):
        return f"it is compiled for torch {old.built['torch']}"
    return None


def links_to_torch(library: Path) -> bool:
    with library.open("rb") as file:
        return any(
            b"libc10" in block or b"libtorch" in block for block in iter(lambda: file.read(1 << 24), b"")
        )


def copy(name: str, old: Prefix, new: Prefix) -> None:
    """Its RECORD comes last, so that a package that is half there is copied again."""
    for path in new.files_of(name) if name in new.packages else []:
        with suppress(FileNotFoundError):
            path.unlink()
    if name in new.packages:
        shutil.rmtree(new.packages[name], ignore_errors=True)
    for source in sorted(old.files_of(name), key=lambda path: path.name == "RECORD"):
        top, other = (old.site, new.site) if old.site in source.parents else (old.prefix, new.prefix)
        target = other / source.relative_to(top)
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            target.unlink()  # it may be a hard link into the cache
        shutil.copy2(source, target)
        if source.parent == old.prefix / "bin" and source.read_bytes().startswith(b"#!"):
            python = re.compile(re.escape(os.fsencode(old.prefix)) + rb"/bin/python[\d.]*")
            target.write_bytes(
                python.sub(lambda _: os.fsencode(new.prefix / "bin/python"), source.read_bytes())
            )


def is_there(name: str, old: Prefix, new: Prefix) -> bool:
    theirs = new.packages.get(name)
    return (
        theirs is not None
        and (theirs.name, read(theirs / "direct_url.json"))
        == (old.packages[name].name, read(old.packages[name] / "direct_url.json"))
        and (theirs / "RECORD").exists()
    )


def main(action: str, old_prefix: str, new_prefix: str) -> None:
    old, new = Prefix(old_prefix), Prefix(new_prefix)
    built_conda = {line.partition("=")[0] for line in old.built["conda"]}
    report: Dict[str, Any] = {
        "pip": [],
        "left": {},
        "conda": [
            f"{name}={version}"
            for name, version in old.conda.items()
            if name not in {*built_conda, *new.conda}
        ],
    }
    for name in sorted(old.by_pip):
        if old.is_as_built(name) or _OURS_TO_CHOOSE.fullmatch(name) or is_there(name, old, new):
            continue
        line, reason = f"{name}=={release(old.packages[name])}", obstacle(name, old, new)
        if reason:
            report["left"][line] = reason
        else:
            report["pip"].append(line)
            if action == "copy":
                copy(name, old, new)
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
