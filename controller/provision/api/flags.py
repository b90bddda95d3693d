"""Flags as keywords. Each is its flag's name, and takes what the flag takes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Protocol, TypedDict

from provision.core import units
from provision.core.errors import UsageError

Duration = str | float | timedelta
PathName = str | os.PathLike[str]


class HasId(Protocol):
    @property
    def id(self) -> str: ...


JobName = str | HasId


class RerunFlags(TypedDict, total=False):
    name: str | None
    gpus: int | None
    gpu_type: str | None
    gpu_memory: str | None
    cpus: int | None
    mem: str | int | None
    time: Duration | None
    nodes: int | str | None
    partition: str | None
    node: str | None
    account: str | None
    qos: str | None
    parallel: int | None
    no_monitor: bool
    secret: str | Sequence[str]
    env_file: PathName | Sequence[PathName]


class SubmitFlags(RerunFlags, total=False):
    script: PathName | None
    options: Sequence[str]  # the scheduler's own
    env: str | None
    container: PathName | None
    no_env: bool
    stage: str | Sequence[str]
    mail: str | None
    after: JobName | Sequence[JobName] | None
    after_any: JobName | Sequence[JobName] | None
    from_: JobName | None
    requeue: int
    warn_signal: str | None
    warn_before: Duration | None
    sweep: Mapping[str, Iterable[object]] | str | Sequence[str]
    launcher: str | None
    stop_if_idle: Duration | None
    stop_if_diverged: bool | None
    smoke: bool
    smoke_time: Duration | None
    update: JobName | None


def as_words(value: object) -> list[str]:
    """One value or several, as a flag that may be repeated takes."""
    values = (
        value if isinstance(value, Iterable) and not isinstance(value, str) else [value] * (value is not None)
    )
    return [str(getattr(each, "id", each)) for each in values]


def as_text(value: object, name: str) -> str | None:
    """A number will not do, since 2.10 is 2.1."""
    if value is not None and not isinstance(value, str):
        raise UsageError(f"{name} cannot be {value!r}", "give it as a string")
    return value


def as_duration(value: Duration) -> str:
    return f"{value.total_seconds():.0f}s" if isinstance(value, timedelta) else str(value)


def as_seconds(value: Duration | None, name: str) -> int | None:
    try:
        return None if value is None else units.seconds(as_duration(value))
    except ValueError as error:
        raise UsageError(f"{name}: {error}", "write it so, or give a timedelta") from error


class TransferFlags(TypedDict, total=False):
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    delete: bool
    overwrite: bool
    checksum: bool
    follow_links: bool
    dry_run: bool
