"""Sweeps of programs that use Hydra, which takes `lr=0.1` and refuses `--lr=0.1`.

The request itself is rewritten, so that the job's record says what ran without the project's files.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from provision.config.text_file import path_from
from provision.core.errors import UsageError
from provision.core.ui import UI
from provision.jobs import sweep
from provision.submit.hydra_usage import (
    CONFIG_NAME,
    asks_for_multirun,
    config_files,
    is_hydra_program,
    other_multirun,
    overrides,
    program_text,
    read_start,
)
from provision.submit.request import Request

_PLUGIN = re.compile(r"hydra[/.](sweeper|launcher|sweep\.|callbacks)")
# Tasks would each start a search of their own, or all write to one folder.
_IN_A_CONFIG = re.compile(r"""hydra/(sweeper|launcher)|\bsweep:\s+dir:\s*["']?(/|\$\{oc\.env)""")
_OTHER_SWEEP = re.compile(r"(glob|interval|range|shuffle|sort|tag|int|float|str|bool)\(.*\)")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_ONE_RUN = "Hydra's runs stay in one job, and show as one run"


def adapted(request: Request, workdir: Path, ui: UI) -> Request:
    if not (request.sweep or asks_for_multirun(request)):
        if place := other_multirun(request, workdir):
            hint = "for a task each, give the values to --sweep instead"
            ui.tell("warning", f"{_ONE_RUN}: {place} asks for the multirun; {hint}")
        return request
    if not is_hydra_program(request, workdir):
        return request
    if asks_for_multirun(request):
        try:
            request = _as_sweep(request, workdir, ui)
        except UsageError as error:
            ui.tell("warning", f"{_ONE_RUN}: {error.cause}; {error.hint}")
    request = replace(request, command=with_overrides(request.command, request.sweep))
    request.check()
    return request


def with_overrides(words: list[str], axes: list[str]) -> list[str]:
    """`lr={lr}` for each swept name that has no place yet. Hydra wants its overrides side by side."""
    placed = sweep.placed_names(words)
    keys = {key.lstrip("+"): key for key in map(sweep.key_of, axes) if key.lstrip("+") not in placed}
    words, end = [*words], len(words)
    for at, override in overrides(words):
        end, name = at + 1, override[1].lstrip("+")
        if keys.pop(name, None):
            words[at] = f"{override[1]}={{{name}}}"
    return [*words[:end], *(f"{key}={{{name}}}" for name, key in keys.items()), *words[end:]]


def _as_sweep(request: Request, workdir: Path, ui: UI) -> Request:
    """Each task keeps -m, with one value for each name, so Hydra configures it as it would have."""
    axes = []
    for _, override in overrides(request.command):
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
    script = read_start(path_from(workdir, request.script)) if request.script else ""
    if any(re.match(r"--array\b|-a", word) for word in request.resources.extra) or re.search(
        r"(?m)^#\w+\s+(--array|-a)", script
    ):
        raise UsageError("the job is already an array", hint)
    if any(map(_PLUGIN.search, request.command)):
        raise UsageError("the command sets up Hydra's sweep itself", hint)
    named = {*re.findall(r"[\w-]+", " ".join(request.command))}
    named.update(CONFIG_NAME.findall(program_text(request, workdir)))
    for path in config_files(workdir):
        if (path.stem in named or path.parent.name == "hydra") and _IN_A_CONFIG.search(read_start(path)):
            raise UsageError(f"{path.name} sets Hydra's sweeper, launcher or sweep folder", hint)
