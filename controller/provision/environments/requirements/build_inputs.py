"""The files that a package's build compiles, copies or reads. An edit to one of them needs a new build."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from provision.core import records
from provision.core.fingerprint import fingerprint
from provision.core.home import cache_folder
from provision.environments.requirements.build_system import setup_arguments
from provision.environments.requirements.pyproject import Pyproject
from provision.transfer.fingerprints import Fingerprints

_COMPILED = re.compile(
    r"\.([ch](c|h|pp|xx|\+\+)?|cuh?|hip|inl|pyx|px[di]|rs|[fF](90|95)?|[sS]|cmake|(h|hpp|cpp|cu)\.in)$"
    r"|(^|/)(CMakeLists\.txt|Makefile|Cargo\.(toml|lock))$"
)
_INCLUDE = re.compile(rb"""include(?:_str!\(|_bytes!\()?[ \t]*["<']([^">'\n]{1,300})""")
_PROSE_OR_CODE = re.compile(r"(?i)\.(py|md|rst)$|(^|/)(readme|licen[cs]e|change)[^/]*$")
# Even an editable install copies these. The paths are a table's keys, or else its values.
_COPIED_KEYS = [
    f"tool.hatch.build{target}.{table}"
    for target in ("", ".targets.wheel")
    for table in ("force-include", "force-include-editable", "shared-data")
]
_COPIED_VALUES = (
    "tool.setuptools.data-files",
    "tool.flit.external-data",
    "tool.uv.build-backend.data",
    "tool.pdm.build.wheel-data",
)


def digest_of(project: Path, names: list[str]) -> str:
    return (
        fingerprint(Fingerprints(project, names, purpose=f"{names[0]} {len(names)}").read_all())
        if names
        else ""
    )


def compiled(project: Path, names: list[str]) -> list[str]:
    """With all that they include, whatever it is called."""
    found = [*filter(_COMPILED.search, names)]
    more = found
    while more:
        included = _included_by(project, more)
        more = sorted({name for name in names if name.rpartition("/")[2] in included} - {*found})
        found = [*found, *more]
    return found


def _included_by(project: Path, names: list[str]) -> set[str]:
    """Remembered, since a submodule can hold thousands of headers."""
    path, digest = (
        cache_folder() / "includes" / fingerprint([str(project), names[0]]),
        digest_of(project, names),
    )
    if (record := records.load(path)).get("digest") != digest:
        texts = (file.read_bytes() for name in names if (file := project / name).is_file())
        found = {each.decode(errors="replace") for text in texts for each in _INCLUDE.findall(text)}
        record = {"digest": digest, "names": sorted({each.rpartition("/")[2] for each in found})}
        records.save(path, record)
    return {*record["names"]}


def copied_patterns(pyproject: Pyproject, setup_py: str, setup_cfg: str) -> list[str]:
    """Scripts are not among them: their copies lead to the job's own."""
    found = [name for table in _COPIED_KEYS for name in pyproject.table(table)]
    found += [text for table in _COPIED_VALUES for text in _strings([*pyproject.table(table).values()])]
    found += _argument_strings(setup_py, "data_files")
    return found + re.findall(r"[^\s,=]+", setup_cfg.partition("[options.data_files]")[2].partition("\n[")[0])


def script_patterns(pyproject: Pyproject, setup_py: str) -> list[str]:
    """Those where a new file is a new script."""
    return [
        *pyproject.table("tool.hatch.build.targets.wheel.shared-scripts"),
        *_argument_strings(setup_py, "scripts"),
    ]


def matching(names: list[str], folder: str, patterns: list[str]) -> list[str]:
    """Those that a pattern names, or that are in a folder that it names."""
    wanted = [PurePosixPath("/", folder, each.lstrip("/")) for each in patterns if each.strip("./")]
    return [
        name
        for name in names
        if any(
            each.match(str(pattern))
            for pattern in wanted
            for each in (PurePosixPath("/", name), *PurePosixPath("/", name).parents)
        )
    ]


def lists_of_needs(names: list[str], folder: str, build_text: str) -> list[str]:
    """For a build that works out what the package needs: what it may read them from."""
    words = {*re.findall(r"[\w.-]+", build_text)}
    inside = {name: name.removeprefix(f"{folder}/") for name in names if not _PROSE_OR_CODE.search(name)}
    return [
        name
        for name, path in inside.items()
        if re.fullmatch(r"requirements.*\.(txt|in)", path)
        or (path.count("/") < 2 and path.rpartition("/")[2] in words)
    ]


def _argument_strings(setup_py: str, keyword: str) -> list[str]:
    with suppress(SyntaxError, ValueError, RecursionError):
        return [
            node.value
            for name, value in setup_arguments(setup_py)
            if name == keyword
            for node in ast.walk(value)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
        ]
    return []


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
