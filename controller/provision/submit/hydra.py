"""Sweeps of programs that use Hydra, which takes `lr=0.1` and refuses `--lr=0.1`.

The request itself is rewritten, so that the job's record says what ran without the project's files.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

from provision.config.text_file import path_from
from provision.core.errors import UsageError
from provision.core.ui import UI
from provision.jobs import sweep
from provision.submit.request import Request

MAX_READ_BYTES, MAX_FOLDERS = 256 << 10, 300
_MAIN = re.compile(r"(?m)^[^#\n]*\bhydra\.main\b|^\s*from hydra import .*\bmain\b|^\s*@hydra_runner\b")
_OVERRIDE = re.compile(rf"({sweep.NAME})=(.*)", re.ASCII | re.DOTALL)
_PLUGIN = re.compile(r"hydra[/.](sweeper|launcher|sweep\.|callbacks)")
# Tasks would each start a search of their own, or all write to one folder.
_IN_A_CONFIG = re.compile(r"""hydra/(sweeper|launcher)|\bsweep:\s+dir:\s*["']?(/|\$\{oc\.env)""")
_OTHER_SWEEP = re.compile(r"(glob|interval|range|shuffle|sort|tag|int|float|str|bool)\(.*\)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_MULTIRUN_MODE = re.compile(r"""(?m)^\s*(hydra\.)?mode:\s*["']?MULTIRUN""")
_MULTIRUN_LINE = re.compile(
    r"(?m)^[^#\n]{0,200}?([\w./-]{1,200}\.py) (?:[^#\n]{0,2000} )?(?:-m|--multirun)\b"
)
_ONE_RUN = "Hydra's runs stay in one job, and show as one run"
_NOT_CONFIGS = {"outputs", "multirun", "logs", "data", "wandb", "node_modules", "site-packages"}


def adapted(request: Request, workdir: Path, ui: UI) -> Request:
    if not _asks_for_multirun(request) and (place := _other_multirun(request, workdir)):
        hint = "for a task each, give the values to --sweep instead"
        ui.tell("warning", f"{_ONE_RUN}: {place} asks for the multirun; {hint}")
    if not (request.sweep or _asks_for_multirun(request)) or not is_hydra_program(request, workdir):
        return request
    if _asks_for_multirun(request):
        try:
            request = _as_sweep(request, workdir, ui)
        except UsageError as error:
            ui.tell("warning", f"{_ONE_RUN}: {error.cause}; {error.hint}")
    request = replace(request, command=with_overrides(request.command, request.sweep))
    request.check()
    return request


def is_hydra_program(request: Request, workdir: Path) -> bool:
    if any(key[0] == "+" or "/" in key for key in map(sweep.key_of, request.sweep)):
        return True
    return bool(_MAIN.search(_program_text(request, workdir)))


def with_overrides(words: list[str], axes: list[str]) -> list[str]:
    """`lr={lr}` for each swept name that has no place yet. Hydra wants its overrides side by side."""
    placed = sweep.placed_names(words)
    keys = {key.lstrip("+"): key for key in map(sweep.key_of, axes) if key.lstrip("+") not in placed}
    words, end = [*words], len(words)
    for at, override in _overrides(words):
        end, name = at + 1, override[1].lstrip("+")
        if keys.pop(name, None):
            words[at] = f"{override[1]}={{{name}}}"
    return [*words[:end], *(f"{key}={{{name}}}" for name, key in keys.items()), *words[end:]]


def _as_sweep(request: Request, workdir: Path, ui: UI) -> Request:
    """Each task keeps -m, with one value for each name, so Hydra configures it as it would have."""
    axes = []
    for _, override in _overrides(request.command):
        if len(values := _values_of(override[2])) > 1:
            axes.append(f"{override[1]}={','.join(values)}")
    if not axes:
        return request
    _check_can_split(request, workdir)
    count = len(sweep.grid([*request.sweep, *axes]))
    ui.tell(
        "note", f"Hydra's multirun becomes a sweep of {count:,} tasks, each with the size that you asked for."
    )
    return replace(request, sweep=[*request.sweep, *axes])


def _values_of(text: str) -> list[str]:
    if numbers := re.fullmatch(r"range\((-?\d{1,9}(?:, *-?\d{1,9}){0,2})\)", text):
        with suppress(ValueError):  # a step of 0
            return [*map(str, range(*map(int, numbers[1].split(",")))[: sweep.MAX_POINTS + 1])]
    listed = choice[1] if (choice := re.fullmatch(r"choice\((.*)\)", text)) else text
    if len(sweep.split_values(_QUOTED.sub("x", listed))) == 1 and not _OTHER_SWEEP.fullmatch(text):
        return [text]
    has_quoted_comma = any("," in each for each in _QUOTED.findall(listed))
    if has_quoted_comma or "\\" in listed or _OTHER_SWEEP.fullmatch(text):
        raise UsageError("only Hydra can list the values of one of its overrides", "give them to --sweep")
    return sweep.split_values(listed)


def _check_can_split(request: Request, workdir: Path) -> None:
    hint = "for a task each, use --sweep in place of -m"
    script = _read(path_from(workdir, request.script)) if request.script else ""
    if any(re.match(r"--array\b|-a", word) for word in request.resources.extra) or re.search(
        r"(?m)^#\w+\s+(--array|-a)", script
    ):
        raise UsageError("the job is already an array", hint)
    if any(map(_PLUGIN.search, request.command)):
        raise UsageError("the command sets up Hydra's sweep itself", hint)
    if name := _config_with(_IN_A_CONFIG, request, workdir):
        raise UsageError(f"{name} sets Hydra's sweeper, launcher or sweep folder", hint)


def _other_multirun(request: Request, workdir: Path) -> str | None:
    """The script or configuration that asks for one, where the command line does not."""
    for name, text in _shell_scripts(request, workdir).items():
        if any(_MAIN.search(_read(path_from(workdir, each))) for each in _MULTIRUN_LINE.findall(text)):
            return name
    return _config_with(_MULTIRUN_MODE, request, workdir) if is_hydra_program(request, workdir) else None


def _config_with(setting: re.Pattern[str], request: Request, workdir: Path) -> str | None:
    """Of those that the command or the program names, and Hydra's own."""
    named = {*re.findall(r"[\w-]+", " ".join(request.command))}
    named.update(re.findall(r"""config_name\s*=\s*["'](?:.*?/)?([\w-]+)""", _program_text(request, workdir)))
    for path in _config_files(workdir):
        if (path.stem in named or path.parent.name == "hydra") and setting.search(_read(path)):
            return path.name
    return None


def _asks_for_multirun(request: Request) -> bool:
    """Python's own -m comes before the program."""
    words = request.command[_first_argument(request.command) :]
    return not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(words)


def _overrides(words: list[str]) -> Iterator[tuple[int, re.Match[str]]]:
    for at in range(_first_argument(words), len(words)):
        if override := _OVERRIDE.fullmatch(words[at]):
            yield at, override


def _first_argument(words: list[str]) -> int:
    """0 for a script's arguments, among which the program does not stand."""
    for at, word in enumerate(words):
        is_module = at > 1 and words[at - 1] == "-m" and not word.startswith(("-", "torch.distributed"))
        if "=" not in word and (word.endswith(".py") or is_module):
            return at + 1
    return 0


def _shell_scripts(request: Request, workdir: Path) -> dict[str, str]:
    """By name, with continued lines joined."""
    names = [request.script] if request.script else [word for word in request.command if word.endswith(".sh")]
    return {name: _read(path_from(workdir, name)).replace("\\\n", " ") for name in names}


def _program_text(request: Request, workdir: Path) -> str:
    """The Python files that the command's arguments reach, directly or through a shell script's `$@`."""
    words = [request.script] if request.script else request.command
    for lines in map(str.splitlines, _shell_scripts(request, workdir).values()):
        words = [*words, *(word for line in lines if re.search(r"\$\{?[@*]", line) for word in line.split())]
    names = [word for word in words if word.endswith(".py") and "=" not in word]
    modules = [word.replace(".", "/") for flag, word in pairwise(words) if flag == "-m" and "=" not in word]
    names += [
        f"{top}{each}{end}" for each in modules for top in ("", "src/") for end in (".py", "/__main__.py")
    ]
    return "\n".join(_read(path_from(workdir, name)) for name in names)


def _config_files(workdir: Path) -> Iterator[Path]:
    for folder, inner, files in islice(os.walk(workdir), MAX_FOLDERS):
        searched = (name for name in inner if name[0] != "." and name not in _NOT_CONFIGS)
        inner[:] = sorted(searched, key=lambda name: "conf" not in name)
        yield from (Path(folder, name) for name in files if name.endswith((".yaml", ".yml")))


def _read(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_READ_BYTES).decode(errors="replace")
    return ""
