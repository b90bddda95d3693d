"""The keys of playbooks and project files. docs/playbooks.md describes each."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, field_validator

from provision.config.constraints import parse_python, parse_torch
from provision.core import units
from provision.core.errors import UsageError
from provision.core.hardware import checked_driver

MAX_LENGTH = 4096
IMAGE = r"(?a)none|docker://(\w[\w.-]*(:\d+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?|(?!\w+://)[^\x00-\x1f]+\.(sif|simg)"
MAX_HOSTS, MAX_HOPS, MAX_PATTERNS = 64, 8, 20


def short(value: str) -> str:
    if len(value) > MAX_LENGTH:
        raise ValueError(f"this is longer than the limit of {MAX_LENGTH:,} characters; shorten it")
    return value


def _at_most(limit: int) -> AfterValidator:
    def check(values: list[str]) -> list[str]:
        if len(values) > limit:
            raise ValueError(f"there are more than the limit of {limit}; list those you use")
        return values

    return AfterValidator(check)


def matching(pattern: str, expected: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, short(value)):
            raise ValueError(f"'{value}' is not {expected}")
        return value

    return AfterValidator(check)


def _readable_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(value: str) -> str:
        try:
            parse(short(value))
        except UsageError as error:
            raise ValueError(f"{error.cause}; {error.hint}") from error
        return value

    return AfterValidator(check)


def _checked_pattern(text: str) -> str:
    try:
        names = re.compile(short(text)).groupindex
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"'{text}' is not a regular expression: {error}") from error
    if not names:
        raise ValueError(f"'{text}' names no value; write each as (?P<loss>[-+.\\de]+)")
    return text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _split(value: Any) -> Any:
    """A list of words may also be typed on one line: `a, b` or `a b`."""
    return re.findall(r"(?:[^\s,\[]|\[[^\]]*\]?)+", value) if isinstance(value, str) else value


ONE_OR_MORE = BeforeValidator(_listed)
_WORDS = BeforeValidator(_split)
_OR_NONE = AfterValidator(lambda value: None if value == "none" else value)
_LOWER = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

Word = Annotated[str, matching(r"[^\s\x00-\x1f-][^\s\x00-\x1f]*", "a single word")]
Line = Annotated[str, matching(r"[^\x00-\x1f]+", "one line of text")]
Host = Annotated[str, matching(r"(ssh://)?[\w\[][\w.@:%\[\]\\+-]*", "a host, user@host or an ssh alias")]
Url = Annotated[str, matching(r"(https?|file)://\S+", "a URL"), AfterValidator(lambda url: url.rstrip("/"))]
EnvName = Annotated[str, matching(r"(?a)\w[\w.-]{0,63}", "a name of letters, digits, dots and dashes")]
Variable = Annotated[str, matching(r"(?a)[A-Za-z_]\w*", "a variable's name")]
ResourceName = Annotated[str, matching(r"(?a)[A-Za-z][\w.-]*", "a resource's name")]
Folder = Annotated[
    Line, matching(r"(/|~/|\$\{?\w+\}?/).+|\$\{?\w+\}?", "a path that starts with /, ~/ or $VARIABLE")
]
Duration = Annotated[str, _readable_by(units.seconds)]
Omissible = Literal[
    "partition", "mem", "memory", "cpus", "cpus-per-task", "time", "nodes", "ntasks", "exclude"
]
_OPTION_NAME = BeforeValidator(lambda value: value.lower().lstrip("-") if isinstance(value, str) else value)
InProject = Annotated[
    Line,
    AfterValidator(lambda path: path.replace("\\", "/").removeprefix("./").rstrip("/")),
    matching(r"(?!/|~|\.$|(.*/)?\.\.(/|$)).+", "a path inside the project"),
]
_ON_EVERY_CLUSTER = BeforeValidator(lambda value: {"default": value} if isinstance(value, str) else value)
Stage = Literal["lookup", "tcp", "host_key", "login", "shell", "scheduler", "disk"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class SlurmSection(Section):
    partition: Word | None = None
    cpu_partition: Word | None = None
    smoke_partition: Word | None = None
    account: Word | None = None
    qos: Word | None = None
    options: Annotated[list[Annotated[Line, matching(r"-.+", "an sbatch option")]], ONE_OR_MORE] = []
    omit: Annotated[list[Annotated[Omissible, _OPTION_NAME]], _WORDS] = []
    gpu_option: Annotated[Literal["gres", "gpus-per-node", "gpus"], _OPTION_NAME] | None = None
    typed_gpus: bool | None = None
    min_time: Duration | None = None


class QueueSection(Section):
    queue: Word | None = None
    project: Word | None = None
    account: Word | None = None
    options: Annotated[list[Annotated[Line, matching(r"-.+", "an option of qsub")]], ONE_OR_MORE] = []
    omit: Annotated[list[Annotated[Literal["queue", "gpus", "cpus", "memory", "time"], _LOWER]], _WORDS] = []
    gpu_resource: ResourceName | None = None


class GridEngineSection(QueueSection):
    memory_resource: ResourceName | None = None
    parallel_environment: Word | None = None


class Mirrors(Section):
    miniconda: Url | None = None
    miniforge: Url | None = None
    conda_forge: Url | None = None
    pypi: Url | None = None
    pytorch: Url | None = None
    prometheus: Url | None = None
    grafana: Url | None = None


class Repository(Section):
    url: Word
    branch: Word | None = None
    path: Folder | None = None


class GitIdentity(Section):
    name: Line | None = None
    email: Line | None = None


class Env(Section):
    name: EnvName | None = None
    python: Annotated[str, _readable_by(parse_python)] | None = None
    torch: Annotated[str, _readable_by(parse_torch)] | None = None
    source: Annotated[Literal["pypi", "pytorch", "conda-forge"], _LOWER] | None = None
    requirements: Line | None = None
    extras: Annotated[list[Word], _WORDS] = []
    groups: Annotated[list[Word], _WORDS] | None = None
    packages: Annotated[list[Line], ONE_OR_MORE] = []
    conda_packages: Annotated[list[Line], ONE_OR_MORE] = []
    modules: Annotated[list[Word], _WORDS] = []
    setup: Annotated[list[str], ONE_OR_MORE] = []
    vars: dict[Variable, str] = {}
    tmpdir: Folder | None = None
    manager: Annotated[Literal["conda", "venv"], _LOWER] = "conda"
    site_packages: bool = False
    existing: Folder | None = None
    container: (
        Annotated[str, matching(IMAGE, "an image; write docker://NAME:TAG, or the path of a .sif"), _OR_NONE]
        | None
    ) = None
    install_on: Annotated[Literal["login", "job"], _LOWER] = "login"
    post_install: Annotated[list[str], ONE_OR_MORE] = []
    post_install_sources: Annotated[list[Line], ONE_OR_MORE] = []
    cuda_toolkit: bool = True
    repos: Annotated[list[Repository], ONE_OR_MORE] = []
    git: GitIdentity = GitIdentity()
    clean_cache: bool = False
    bashrc: bool = False


class JobSection(Section):
    gpus: Annotated[str, matching(r"[0-9]{1,9}", "a number")] | None = None
    cpus: Annotated[str, matching(r"[1-9][0-9]{0,8}", "a number")] | None = None
    memory: Annotated[str, _readable_by(units.mebibytes)] | None = None
    gpu_memory: Annotated[str, _readable_by(units.gpu_mebibytes)] | None = None
    time: Duration | None = None
    mail: Annotated[str, matching(r"none|[^\s@]+@\S+", "a mail address")] | None = None
    stage: Annotated[list[InProject], _WORDS] = []
    preflight: bool = True
    stop_if_idle: Duration | None = None
    stop_if_diverged: bool = False


class Metrics(Section):
    interval: Duration = "5s"
    patterns: Annotated[
        list[Annotated[str, AfterValidator(_checked_pattern)]], ONE_OR_MORE, _at_most(MAX_PATTERNS)
    ] = []
    tensorboard: Annotated[list[Line], ONE_OR_MORE] = []
    serve: (
        Annotated[str, matching(r"(?a)([\w.-]+:)?([0-5]?\d{1,4}|6[0-4]\d{3})", "a port, or ADDRESS:PORT")]
        | None
    ) = None
    dcgm: bool = False


class Playbook(Section):
    extends: Line | None = None
    description: str | None = None
    host: Annotated[list[Host], _WORDS, _at_most(MAX_HOSTS)] = []
    user: Word | None = None
    via: Annotated[list[Host], _WORDS, _at_most(MAX_HOPS)] = []
    transfer_host: Host | None = None
    try_direct: bool = False
    via_mode: Annotated[Literal["auto", "tunnel", "ssh"], _LOWER] = "auto"
    transport: Annotated[Literal["auto", "fabric", "ssh", "local"], _LOWER] = "auto"
    scheduler: Annotated[Literal["slurm", "gridengine", "pbs", "ssh", "local"], _LOWER] | None = None
    nodes: Annotated[list[Word], _WORDS] = []
    root: Folder | None = None
    gpu: Annotated[list[Line], ONE_OR_MORE] = []
    driver: Annotated[str, _readable_by(checked_driver)] | None = None
    offline: bool = False
    compute_internet: bool | None = None
    services_on: Annotated[Literal["login", "job"], _LOWER] = "login"
    slurm: SlurmSection = SlurmSection()
    gridengine: GridEngineSection = GridEngineSection()
    pbs: QueueSection = QueueSection()
    env: Env = Env()
    job: JobSection = JobSection()
    metrics: Metrics = Metrics()
    purge_after: Duration | None = None
    mirrors: Mirrors = Mirrors()
    ask: dict[Literal["host", "user", "via"], Line] = {}
    hints: dict[Stage, str] = {}

    @property
    def partition(self) -> str | None:
        return self.slurm.partition or self.gridengine.queue or self.pbs.queue


class Project(Section):
    name: EnvName | None = None
    cluster: Annotated[list[Line], ONE_OR_MORE, _at_most(MAX_HOSTS)] | None = None
    env_file: Annotated[list[Line], ONE_OR_MORE] = []
    slurm: SlurmSection = SlurmSection()
    gridengine: GridEngineSection = GridEngineSection()
    pbs: QueueSection = QueueSection()
    env: Env = Env()
    job: JobSection = JobSection()
    metrics: Metrics = Metrics()
    datasets: dict[InProject, Annotated[dict[str, Line], _ON_EVERY_CLUSTER]] = {}
    outputs: Annotated[list[InProject], ONE_OR_MORE] = []

    @field_validator("datasets")
    @classmethod
    def _none_inside_another(cls, datasets: dict[str, Any]) -> dict[str, Any]:
        for name in datasets:
            if any(name[: slash.start()] in datasets for slash in re.finditer("/", name)):
                raise ValueError(f"'{name}' is inside another data set; its link would be made in that data")
        return datasets
