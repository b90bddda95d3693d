"""What the user asks `submit` for, before any cluster has been looked at."""

import re
from dataclasses import asdict, field, replace
from itertools import accumulate
from pathlib import Path

from provision.config.settings import Settings
from provision.core.errors import UsageError, suggest
from provision.core.frozen import frozen
from provision.core.jobs import Resources
from provision.core.records import Record
from provision.jobs import sweep
from provision.jobs.secret_values import read_secrets

WARNING_SIGNALS = ("USR1", "USR2", "TERM", "INT", "HUP", "URG")
MAX_COMMAND_BYTES = 100_000
MAX_SWEEP_MIB = 4


@frozen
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
        if self.resources.gpu_memory_mib and self.resources.gpus == 0:
            raise UsageError("--gpu-memory was given with --gpus 0", "leave one of them out")
