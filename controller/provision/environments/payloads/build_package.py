"""build_package.py build|adopt FOLDER: makes the wheel in builds.json, or fits its install to this environment.

An editable wheel points at FOLDER/code, where only what the build has made is left. The rest is each job's own.
"""

import csv
import importlib
import json
import os
import shlex
import shutil
import sys
import sysconfig
import tarfile
import zipfile
from functools import reduce
from pathlib import Path
from typing import Any, Dict

Build = Dict[str, Any]
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "PBR_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)
# They take the place of a script's copy, after its #! line.
_RUN_PYTHON = """import os, runpy
runpy.run_path(os.path.join(os.environ.get("PROVISION_CODE") or {project!r}, {path!r}), run_name="__main__")
"""
_RUN_OTHER = """#!/bin/sh
project={project}
exec {interpreter} "${{PROVISION_CODE:-$project}}"/{path} "$@"
"""


def unpack(source: Path, code: Path) -> Path:
    if source.is_dir():
        shutil.copytree(source, code, symlinks=True)
        return code
    with tarfile.open(source) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(code)
    return next(code.iterdir())


def build(folder: Path, about: Build) -> None:
    source, code = Path(about["source"]), folder / "code"
    shutil.rmtree(code, ignore_errors=True)
    if source.suffix == ".whl":
        shutil.copy(source, folder)
        return
    os.chdir(unpack(source, code) / about["subfolder"])
    for name in () if Path("PKG-INFO").exists() else _VERSION_VARIABLES:  # there is no .git to ask
        os.environ.setdefault(name, "0.0.0")
    sys.path[:1] = [str(Path(each).resolve()) for each in about["backend_path"]]
    module, _, attribute = about["backend"].partition(":")
    backend = reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
    getattr(backend, "build_editable" if about["editable"] else "build_wheel")(str(folder))
    shutil.rmtree("build" if about["editable"] else code, ignore_errors=True)
    if about["editable"]:
        (folder / "scripts.json").write_text(
            json.dumps(find_scripts(folder, source, about["subfolder"])), encoding="utf-8"
        )
    for parent, folders, files in os.walk(source) if about["editable"] else ():
        for path in (code / Path(parent).relative_to(source) / name for name in (*folders, *files)):
            if path.is_symlink() or path.is_file():
                path.unlink()
    for cache in [*code.rglob("__pycache__"), *code.rglob("*.egg-info")]:
        shutil.rmtree(cache, ignore_errors=True)


def find_scripts(folder: Path, source: Path, subfolder: str) -> Dict[str, Dict[str, str]]:
    """The wheel's scripts that are copies of the project's files, but for their first line."""
    found = {}
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        for member in (each for each in wheel.namelist() if ".data/scripts/" in each):
            name, (first, _, body) = Path(member).name, wheel.read(member).partition(b"\n")
            for path in sorted((source / subfolder).rglob(name), reverse=True) if first[:2] == b"#!" else ():
                if path.is_file() and path.read_bytes().partition(b"\n")[2] == body:
                    found[name] = {
                        "path": str(path.relative_to(source)),
                        "interpreter": os.fsdecode(first[2:]).strip(),
                    }
    return found


def redirect_scripts(folder: Path, project: str) -> None:
    for name, script in json.loads((folder / "scripts.json").read_text(encoding="utf-8")).items():
        installed = Path(sysconfig.get_paths()["scripts"], name)
        if script["interpreter"].startswith("python"):
            # An installer starts a Python whose path is too long for #! by two more lines of shell.
            lines = installed.read_text(encoding="utf-8", errors="replace").splitlines(keepends=True)
            text = "".join(lines[: 3 if lines[0] == "#!/bin/sh\n" else 1])
            text += _RUN_PYTHON.format(project=project, path=script["path"])
        else:
            quoted = {"project": shlex.quote(project), "path": shlex.quote(script["path"])}
            text = _RUN_OTHER.format(interpreter=script["interpreter"], **quoted)
        installed.unlink()
        installed.write_text(text, encoding="utf-8")
        installed.chmod(0o755)


def adopt(folder: Path, about: Build) -> None:
    """So that the version needs nothing outside itself, and is checked for those files too."""
    site = Path(sysconfig.get_paths()["purelib"])
    built, own = folder / "code", site / "provision-code" / folder.name
    if not built.exists():
        return
    shutil.rmtree(own, ignore_errors=True)
    shutil.copytree(built, own, symlinks=True)
    if not own.with_suffix(".project").is_symlink():
        own.with_suffix(".project").symlink_to(about["project"])
    redirect_scripts(folder, about["project"])
    origin = next(
        each
        for each in site.glob("*.dist-info/direct_url.json")
        if f"/{folder.name}/".encode() in each.read_bytes()
    )
    with origin.with_name("RECORD").open(encoding="utf-8", newline="") as record:
        rows = [*csv.reader(record)]
    for path in (site / row[0] for row in rows if row[0].endswith((".pth", ".py")) and row[0][:3] != "../"):
        text = path.read_bytes()
        for old in (built.resolve(), built):
            text = text.replace(os.fsencode(old), os.fsencode(own))
        path.unlink()  # it is a hard link into the cache
        path.write_bytes(text)
    rows += [[str(each.relative_to(site)), "", ""] for each in own.rglob("*") if each.is_file()]
    origin.with_name("RECORD").unlink()
    with origin.with_name("RECORD").open("w", encoding="utf-8", newline="") as record:
        csv.writer(record).writerows(rows)


if __name__ == "__main__":
    place, builds = (
        Path(sys.argv[2]),
        json.loads(Path(__file__).with_name("builds.json").read_text(encoding="utf-8")),
    )
    {"build": build, "adopt": adopt}[sys.argv[1]](place, builds[place.name])
