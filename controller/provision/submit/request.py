"""What the user asks `submit` for, before any cluster has been looked at."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from provision.config.settings import Settings
from provision.config.text_file import path_from
from provision.core import units
from provision.core.errors import UsageError, nearest, suggest
from provision.core.jobs import Resources
from provision.core.records import Record
from provision.core.ui import UI
from provision.jobs import sweep
from provision.schedulers import syntax
from provision.submit.flags import SubmitFlags, as_duration, as_seconds, as_words
from provision.submit.secret_values import read_secrets

WARNING_SIGNALS = ("USR1", "USR2", "TERM", "INT", "HUP", "URG")
MAX_COMMAND_BYTES = 100_000
MAX_SWEEP_MIB = 4


@dataclass(frozen=True)
class Request:
    command: list[str] = field(default_factory=list)  # with a script, its arguments
    script: str | None = None
    name: str | None = None
    resources: Resources = field(default_factory=Resources)
    mail: str | None = None
    after: list[str] = field(default_factory=list)
    after_any: list[str] = field(default_factory=list)
    start_from: str | None = None
    requeue: int = 0
    warn_signal: str | None = None
    warn_before_s: int | None = None
    sweep: list[str] = field(default_factory=list)
    parallel: int | None = None
    launcher: str | None = None
    use_env: bool = True
    monitor: bool = True
    secrets: list[str] = field(default_factory=list)  # names only
    env_files: list[str] = field(default_factory=list)  # dotenv files on the laptop, with more of them
    stage: list[str] = field(default_factory=list)
    role: str | None = None  # what it is for, if it is not the user's own program: `shell`, `jupyter`, ...
    smoke_s: int = 0  # a trial, which has passed if it is still running after this long

    @classmethod
    def from_record(cls, record: Record) -> "Request":
        return replace(cls(**record), resources=Resources(**record["resources"]))

    def as_record(self) -> Record:
        return asdict(self)

    def all_env_files(self, settings: Settings) -> list[Path]:
        return [*settings.env_files, *map(Path, self.env_files)]

    def secret_values(self, settings: Settings) -> dict[str, str]:
        return read_secrets(self.secrets, self.all_env_files(settings))

    def check(self) -> None:
        text = "".join([*self.command, *self.sweep])
        if len(text) > MAX_COMMAND_BYTES:
            raise UsageError(
                f"the command is longer than the limit of {MAX_COMMAND_BYTES:,} characters",
                "put its arguments in a file",
            )
        points = sweep.grid(self.sweep)
        sizes = accumulate(len("".join(sweep.words_at(point, self.command))) for point in points)
        if any(size > MAX_SWEEP_MIB << 20 for size in sizes):
            cause = f"the sweep's commands come to more than the limit of {MAX_SWEEP_MIB} MiB"
            raise UsageError(cause, "put the arguments that they share in a file")
        if re.search("[\ud800-\udfff]", text):
            raise UsageError("an argument is not in UTF-8", "check the terminal's encoding")
        if self.mail and not re.fullmatch(r"none|[\w.+%'-]+@[\w.-]+(,[\w.+%'-]+@[\w.-]+)*", self.mail):
            raise UsageError(f"'{self.mail}' is not a mail address", "give one, or `none` for no more mail")
        if self.warn_signal and self.warn_signal not in WARNING_SIGNALS:
            raise UsageError(f"cannot warn with '{self.warn_signal}'", suggest("", WARNING_SIGNALS))
        if not self.requeue and (self.warn_signal or self.warn_before_s):
            raise UsageError("--warn-signal and --warn-before belong to --requeue", "add --requeue N")
        if self.launcher not in (None, "torchrun"):
            raise UsageError(f"there is no launcher '{self.launcher}'", "use torchrun, or leave it out")
        read_secrets(self.secrets, map(Path, self.env_files))
        if self.resources.gpu_type and self.resources.gpus == 0:
            raise UsageError("--gpu-type was given with --gpus 0", "leave one of them out")


def request_from(
    command: Iterable[object], flags: SubmitFlags, workdir: Path, ui: UI, role: str | None = None
) -> Request:
    """Checked, so that a typo does not cost a login."""
    if unknown := min(flags.keys() - SubmitFlags.__annotations__.keys(), default=None):
        close = nearest(unknown, SubmitFlags.__annotations__)
        hint = (
            f"did you mean '{close}'?" if close else 'give the scheduler\'s own as options=["--name=value"]'
        )
        raise UsageError(f"there is no option '{unknown}'", hint)
    resources, signal = _resources(flags, ui), flags.get("warn_signal")
    request = Request(
        [*map(str, command)],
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
        sweep=sweep.axes_of(swept) if isinstance(swept := flags.get("sweep"), Mapping) else as_words(swept),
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
    return {"env": {"name": flags.get("env")}, "job": rules}


def _resources(flags: SubmitFlags, ui: UI) -> Resources:
    limit, memory, nodes = flags.get("time"), flags.get("mem"), _one(flags.get("nodes"))
    limit = as_duration(limit) if limit is not None else ""
    if caution := syntax.short_time_caution(limit):
        ui.tell("warning", caution)
    try:
        memory_mib = None if memory is None else units.mebibytes(str(memory))
    except ValueError as error:
        raise UsageError(f"--mem: {error}", "write it so") from error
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
    )


def _one(value: object) -> str | None:
    return next(iter(as_words(value)), None)


def _count(flags: SubmitFlags, name: str, least: int) -> int | None:
    if (text := _one(flags.get(name))) is None:
        return None
    if (count := units.whole_number(text)) is None or count < least:
        raise UsageError(f"{name} cannot be {text}", f"give a whole number, of {least} or more")
    return count
