"""From keywords to what the rest of the program takes, checked so that a typo does not cost a login."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from provision.api.flags import (
    PathName,
    SubmitFlags,
    TransferFlags,
    as_duration,
    as_seconds,
    as_text,
    as_words,
)
from provision.config.text_file import path_from
from provision.core import units
from provision.core.errors import UsageError, nearest, suggest
from provision.core.jobs import Resources
from provision.core.ui import UI
from provision.jobs import sweep
from provision.schedulers import syntax
from provision.submit.request import Request
from provision.transfer.options import TransferOptions


def options_from(flags: TransferFlags) -> TransferOptions:
    if unknown := min(flags.keys() - TransferFlags.__annotations__.keys(), default=None):
        raise UsageError(f"there is no option '{unknown}'", suggest(unknown, TransferFlags.__annotations__))
    given: dict[str, Any] = {
        name: (value,) if isinstance(value, str) else value for name, value in flags.items()
    }
    return TransferOptions(**given)


def request_from(
    command: Iterable[object], flags: SubmitFlags, workdir: Path, ui: UI, role: str | None = None
) -> Request:
    if unknown := min(flags.keys() - SubmitFlags.__annotations__.keys(), default=None):
        close = nearest(unknown, SubmitFlags.__annotations__)
        hint = (
            f"did you mean '{close}'?" if close else 'give the scheduler\'s own as options=["--name=value"]'
        )
        raise UsageError(f"there is no option '{unknown}'", hint)
    if flags.get("container") and (flags.get("no_env") or flags.get("env")):
        raise UsageError("--container takes the place of an environment", "leave out --env and --no-env")
    if None in (words := [*command]):
        raise UsageError(
            f"word {words.index(None) + 1} of the command is None", "give a value, or leave it out"
        )
    resources, signal = _resources(flags, ui), flags.get("warn_signal")
    request = Request(
        [*map(str, words)],
        _one(flags.get("script")),
        syntax.job_name(
            [*resources.extra, *(f"--job-name={each}" for each in as_words(flags.get("name") or None))]
        ),
        resources,
        mail=flags.get("mail"),
        after=as_words(flags.get("after")),
        after_any=as_words(flags.get("after_any")),
        start_from=_one(flags.get("from_")),
        requeue=_count(flags, "requeue", 0) or 0,
        warn_signal=signal and signal.upper().removeprefix("SIG"),
        warn_before_s=as_seconds(flags.get("warn_before"), "warn_before"),
        sweep=_axes_of(swept) if isinstance(swept := flags.get("sweep"), Mapping) else as_words(swept),
        parallel=_count(flags, "parallel", 1),
        launcher=flags.get("launcher"),
        use_env=not flags.get("no_env"),
        monitor=not flags.get("no_monitor"),
        secrets=as_words(flags.get("secret")),
        env_files=[str(path_from(workdir, each).resolve()) for each in as_words(flags.get("env_file"))],
        stage=as_words(flags.get("stage")),
        role=role,
    )
    request.check()
    return request


def settings_flags(flags: SubmitFlags) -> dict[str, Any]:
    """Those that stand for keys of a playbook."""
    idle = flags.get("stop_if_idle")
    rules = {"stop_if_idle": idle and as_duration(idle), "stop_if_diverged": flags.get("stop_if_diverged")}
    return {"env": env_choice(flags.get("env"), flags.get("container")), "job": rules}


def env_choice(name: str | None, container: PathName | None) -> dict[str, Any]:
    """An environment that is named outranks a container in the project's file."""
    if isinstance(name, Mapping):
        raise UsageError("env names an environment", "variables go in env.vars, or in env_file or secret")
    return {"name": as_text(name, "env"), "container": str(container) if container else name and "none"}


def _resources(flags: SubmitFlags, ui: UI) -> Resources:
    limit, memory, nodes = flags.get("time"), flags.get("mem"), _one(flags.get("nodes"))
    limit = as_duration(limit) if limit is not None else ""
    if caution := syntax.short_time_caution(limit):
        ui.tell("warning", caution)
    try:
        memory_mib = None if memory is None else units.mebibytes(str(memory))
    except ValueError as error:
        raise UsageError(f"--mem: {error}", "write it so") from error
    if memory_mib and memory_mib <= 512 and str(memory).isdecimal():
        ui.tell("warning", f"--mem {memory} is in megabytes; gigabytes are written {memory}G")
    count = units.whole_number(nodes or "") or None
    return Resources(
        _count(flags, "gpus", 0),
        flags.get("gpu_type"),
        _count(flags, "cpus", 1),
        memory_mib,
        (syntax.limit_in_seconds(limit) or 0) if limit else None,
        count,
        flags.get("partition"),
        flags.get("node"),
        flags.get("account"),
        flags.get("qos"),
        (*as_words(flags.get("options")), *[f"--nodes={nodes}"] * bool(nodes and not count)),  # such as 2-4
        _gpu_memory(flags.get("gpu_memory")),
    )


def _gpu_memory(size: object) -> int | None:
    try:
        return None if size is None else units.gpu_mebibytes(str(size))
    except ValueError as error:
        raise UsageError(f"--gpu-memory: {error}", "give the size that the card is sold as") from error


def _one(value: object) -> str | None:
    return next(iter(as_words(value)), None)


def _count(flags: SubmitFlags, name: str, least: int) -> int | None:
    if (text := _one(flags.get(name))) is None:
        return None
    if (count := units.whole_number(text)) is None or count < least:
        raise UsageError(f"{name} cannot be {text}", f"give a whole number, of {least} or more")
    return count


def job_to_update(request: Request, flags: SubmitFlags, dry_run: bool) -> str | None:
    """None for a new job."""
    named = as_words(flags.get("update"))
    if not (request.script or request.command or named):
        raise UsageError("there is nothing to run", "give a script, or a command after --")
    is_plain = request == Request(
        request.command, request.script, use_env=request.use_env, monitor=request.monitor
    )
    if named and (not is_plain or dry_run or any(map(flags.get, ("smoke", "smoke_time", "container")))):
        raise UsageError(
            "--update changes a job's code and command, and nothing else", "leave out the other flags"
        )
    return named[0] if named else None


def _axes_of(values: Mapping[str, Iterable[object]]) -> list[str]:
    """What --sweep takes, from lists of values."""
    texts = {
        name: [*map(str, [listed] if isinstance(listed, str) or not isinstance(listed, Iterable) else listed)]
        for name, listed in values.items()
    }
    axes = {name: ",".join(each.replace(",", "\\,") for each in listed) for name, listed in texts.items()}
    if odd := next(
        (name for name, listed in texts.items() if listed and sweep.split_values(axes[name]) != listed), None
    ):
        raise UsageError(
            f"the values of {odd} cannot be told apart",
            "close their brackets, and end none with a space or \\",
        )
    return [f"{name}={listed}" for name, listed in axes.items()]
