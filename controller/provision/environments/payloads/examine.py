"""Prints one line of JSON on this environment: what it holds, whether all its files are there, and if torch loads.

With the argument `files`, torch is left alone; so it is while nothing has changed since it loaded as it was built.
Exits with 1 if anything is wrong.
"""

from __future__ import annotations

import csv
import gc
import hashlib
import json
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

PREFIX = Path(sys.prefix)
SITE = Path(sysconfig.get_paths()["purelib"])
_ADDED_LATER = {"__pycache__", "_provision_startup.py", "~provision.pth"}


def conda_packages() -> list[dict[str, Any]]:
    return [json.loads(path.read_text(encoding="utf-8")) for path in sorted(PREFIX.glob("conda-meta/*.json"))]


def listed_files(conda: list[dict[str, Any]]) -> list[str]:
    """Judged by the installers' current records, so that what the user has upgraded is not damage."""
    # Strings, not Paths: there are tens of thousands.
    listed = [
        f"{PREFIX}/{name}"
        for package in conda
        for name in package["files"]
        if "site-packages/" not in name and not name.startswith(("bin/", "share/man/"))
    ]
    for record in SITE.glob("*.dist-info/RECORD"):
        with record.open(encoding="utf-8", errors="replace", newline="") as rows:
            listed += [f"{SITE}/{row[0]}" for row in csv.reader(rows) if row and not row[0].startswith("..")]
    # conda-forge moves and prunes some files after pip has recorded them, so its own list is the judge of those.
    by_conda = {name.partition("site-packages/")[2] for package in conda for name in package["files"]}
    owned = {name.partition("/")[0] for name in by_conda}
    return [
        path
        for path in listed
        if not path.endswith(".pyc") and not _pruned(path[len(str(SITE)) + 1 :], owned, by_conda)
    ]


def survey(paths: list[str]) -> tuple[list[str], str]:
    """The files that are missing, and a digest of all that decides whether torch loads."""
    missing, seen = [], [os.environ.get(name, "") for name in ("LD_LIBRARY_PATH", "LD_PRELOAD")]
    seen += [sys.version, *platform.libc_ver(), *sorted(set(os.listdir(SITE)) - _ADDED_LATER)]  # noqa: PTH208
    for path in paths:
        try:
            status = os.lstat(path)
            seen.append(f"{status.st_size} {status.st_mtime_ns} {status.st_mode}")
        except OSError:
            missing.append(path)
    return missing, hashlib.sha256(ascii(seen).encode()).hexdigest()


def as_built(digest: str) -> dict[str, Any]:
    """What was found when the version was sealed, if it is untouched. Importing torch takes many seconds."""
    record = PREFIX.parent / "record.json"
    if not record.exists() or sys.prefix != sys.base_prefix:  # a virtualenv rests on files of the site's
        return {}
    found: dict[str, Any] = json.loads(record.read_text(encoding="utf-8"))["examined"]
    return found if found.get("digest") == digest else {}


def _pruned(name: str, owned: set[str], by_conda: set[str]) -> bool:
    return name.partition("/")[0] in owned and name not in by_conda


def wheels(conda: list[dict[str, Any]]) -> dict[str, str]:
    """By name, the requirement that installs each package that did not come from conda."""
    by_conda = {
        name.partition("site-packages/")[2].partition("/")[0] for each in conda for name in each["files"]
    }
    found = {}
    for folder in sorted(SITE.glob("*.dist-info")):
        if folder.name in by_conda or not (folder / "RECORD").exists():
            continue
        name, _, version = folder.stem.partition("-")
        name = re.sub(r"[-_.]+", "-", name).lower()
        origin = folder / "direct_url.json"
        direct = json.loads(origin.read_text(encoding="utf-8")) if origin.exists() else {}
        if "vcs_info" in direct:
            found[name] = f"{name} @ git+{direct['url']}@{direct['vcs_info']['commit_id']}"
        else:
            found[name] = f"{name}=={version}"
    return found


def describe_torch() -> dict[str, Any]:
    import torch

    flags = getattr(torch._C, "_cuda_getArchFlags", None)  # works without a GPU; absent before 1.6
    facts = {"torch": torch.__version__, "cuda": torch.version.cuda, "arch_flags": flags() if flags else None}
    metadata = {
        path.parent.stem: path.read_text("utf-8", "replace") for path in SITE.glob("*.dist-info/METADATA")
    }
    wanted = {
        name: re.search(r"(?m)^Requires-Dist: torch *\(?([<>=~!][^;)\n]*)\)?$", text)
        for name, text in metadata.items()
    }
    facts["torch_wanted"] = {name: found[1] for name, found in wanted.items() if found}
    for companion in ("torchvision", "torchaudio"):
        if companion in sys.argv:
            facts[companion] = __import__(companion).__version__
    facts["loaded"] = [
        path.parent.stem for path in SITE.glob("*.dist-info/RECORD") if _has_loaded_module(path)
    ]
    return facts


def _has_loaded_module(record: Path) -> bool:
    tops = re.findall(r"(?m)^\w+(?=/|\.py,|\.[\w.-]*so,)", record.read_text("utf-8", "replace"))
    return not sys.modules.keys().isdisjoint(tops)


def main() -> int:
    report: dict[str, Any] = {"python": "{}.{}".format(*sys.version_info)}
    try:
        conda = conda_packages()
        report["conda"] = ["{name}={version}={build}".format(**package) for package in conda]
        report["wheels"] = wheels(conda)
        origins = SITE.glob("*.dist-info/direct_url.json")
        report["from_folders"] = [each.parent.stem for each in origins if b'"dir_info"' in each.read_bytes()]
        missing, report["digest"] = ([], None) if "as-it-is" in sys.argv else survey(listed_files(conda))
        if missing:
            report["problem"] = f"{len(missing)} of its files are missing, such as {missing[0]}"
        elif "files" not in sys.argv:
            report.update((report["digest"] and as_built(report["digest"])) or describe_torch())
    except Exception as error:
        report["problem"] = f"{type(error).__name__}: {error}"
    print(json.dumps(report), flush=True)
    if "problem" in report:
        print(report["problem"], file=sys.stderr, flush=True)
    return "problem" in report


if __name__ == "__main__":
    gc.disable()  # collecting among torch's objects, and taking them down at exit, is a third of the time
    os._exit(main())
